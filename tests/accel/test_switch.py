"""With `accel` off the layers are the libraries' own, and with it on they compute the same."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from detectors import Detector, Record
from detectors.accel import kernels
from detectors.cli.main import main
from detectors.encoder import module
from detectors.encoder.config import EncoderConfig, LoraConfig
from detectors.encoder.source import Source
from detectors.heads.classifier import Classifier, ClassifierConfig
from detectors.model import Batch, Model, build_heads
from detectors.precision import Precision

CPU = torch.device("cpu")
TEXTS = ["river stone and soup by the river", "delve moreover the robust landscape of дом река and soup " * 30]
SIZES = {"kind": "intervals", "width": 8, "attention_heads": 2, "feedforward": 8, "num_queries": 4}
QUIET = {"dropout": 0.0, "attention_dropout": 0.0, "input_dropout": 0.0, "activation": "gelu"}
HEADS = {
    "published": SIZES | QUIET,
    "first token": {"kind": "classifier", "column": "label", "pooling": "first", "dropout": 0.0}
    | {"classes": {"human": ["human"], "ai": ["ai"]}, "human": ["human"]},
}


@pytest.fixture(autouse=True)
def every_kernel(monkeypatch):
    """Whatever this processor is, and however small the model."""
    monkeypatch.setattr(kernels, "onednn_is_faster", torch.backends.mkldnn.is_available)
    monkeypatch.setattr(kernels, "_LEAST_PRODUCTS", 1)


def encoder_of(folder, accel=True, **settings):
    config = EncoderConfig(str(folder), dropout=0.0, lora=LoraConfig(rank=2, dropout=0.0), **settings)
    return module.Encoder(Source.resolve(config), CPU, Precision.choose("fp32", CPU), accel)


def windows_of(encoder):
    records = [Record("0", TEXTS[0], (), {"label": "human"}), Record("1", TEXTS[1], ((6, 90),), {"label": "ai"})]
    return [encoder.source.windower.cut(text)[0] for text in encoder.source.windower.tokenize(records)]


def is_stock(model):
    parts = [part for layer in model.modules() for part in (type(layer), layer.forward, *vars(layer).values())]
    return not any(str(getattr(part, "__module__", "")).startswith("detectors.accel") for part in parts)


@pytest.mark.parametrize("part", ["lora", "all"])
@pytest.mark.parametrize(
    ("kind", "head"), [("bert", "first token"), ("bert", "published"), ("deberta", "published"), ("llama", "published")]
)
def test_losses_gradients_and_scores_are_those_of_the_stock_layers(encoders, kind, head, part):
    results = []
    for accel in (True, False):
        encoder = encoder_of(encoders(kind), accel)  # making a tiny model draws random numbers
        torch.manual_seed(0)
        model = Model(encoder, build_heads({"own": HEADS[head]}, encoder.source.width))
        encoder.tune(part)
        for weight in encoder.tuned_weights().values():
            weight.data += 0.02 * torch.randn_like(weight)  # an adapter starts as no change
        windows = windows_of(encoder)
        targets = [model.heads["own"].target(window, np.random.default_rng(0)) for window in windows]
        loss, _ = model.train()(Batch(windows, {"own": targets}), torch.ones(1))
        loss.backward()
        gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}
        encoder.prepare_inference()
        results.append((loss, gradients, torch.tensor([row["own"].evidence for row in model.eval().read(windows)])))
        assert is_stock(model) != accel
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_the_switch_reaches_training_and_scoring_but_not_the_export(train, tmp_path, monkeypatch, read_json):
    with monkeypatch.context() as patch:
        for user in ("model", "encoder.module"):
            patch.setattr(f"detectors.{user}.speed_up", lambda *_: pytest.fail("the switch is off"))
        run = train("accel=false", "max_steps=2")
        stock = Detector.load(run, accel=False).predict(TEXTS)
        assert main(["predict", str(run), *TEXTS, "--no-accel", "--output", str(tmp_path / "out.jsonl")]) == 0
    assert '"accel"' not in json.dumps(read_json(run / "export/detector.json"))
    fast = Detector.load(run)
    assert not is_stock(fast.model)
    expected = pytest.approx([one.score for one in stock], abs=1e-5)
    assert [one.score for one in fast.predict(TEXTS)] == expected
    assert [row["score"] for row in read_json(tmp_path / "out.jsonl")] == expected


def test_each_side_of_the_switch_caches_its_own_features(encoders):
    assert encoder_of(encoders("bert")).identity() != encoder_of(encoders("bert"), accel=False).identity()


def test_the_layers_of_a_users_head_keep_their_classes(encoders):
    class Own(Classifier):
        pass

    head = Own("own", ClassifierConfig(classes={"human": [], "ai": []}), 8)
    Model(encoder_of(encoders("bert")), {"own": head})
    assert [type(layer) for layer in head.layers] == [nn.Dropout, nn.Linear]


def test_cudnn_attention_is_off_in_both_passes_of_checkpointing_and_nowhere_else(encoders, monkeypatch):
    monkeypatch.setitem(module._SDPA_BACKENDS, "cpu", module._SDPA_BACKENDS["cuda"])
    encoder, enabled = encoder_of(encoders("mistral"), gradient_checkpointing=True), []
    encoder.tune("lora")
    attention = encoder.backbone.layers[0].self_attn
    attention.register_forward_pre_hook(lambda *_: enabled.append(torch.backends.cuda.cudnn_sdp_enabled()))
    encoder.train()(windows_of(encoder)).states.sum().backward()
    assert enabled == [False, False]
    assert torch.backends.cuda.cudnn_sdp_enabled()
