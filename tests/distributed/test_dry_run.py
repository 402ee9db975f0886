"""What a run will need, worked out from the default encoders' real shapes with no weights at hand."""

import re

import pytest
import tiny
import torch
import transformers
from distributed.processes import facts, weights

from detectors.cli.main import main
from detectors.encoder.source import Source
from detectors.errors import InputError
from detectors.precision import Precision
from detectors.training import memory
from detectors.training.config import load_config
from detectors.training.features.cache import CacheBuilder

CARD = 80e9
MISTRAL_PARAMETERS = 7_248_023_552 - 32_768 * 4096  # the published count, less the output layer


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """A folder for each default encoder's name, with its config and no weights."""
    mistral = transformers.MistralConfig(vocab_size=32_768, max_position_embeddings=32_768, sliding_window=None)
    deberta = transformers.DebertaV2Config(
        vocab_size=128_100,
        hidden_size=768,
        num_hidden_layers=12,
        num_attention_heads=12,
        intermediate_size=3072,
        relative_attention=True,
        position_biased_input=False,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
    )
    folders = {}
    for name, config in {"mistralai/Mistral-7B-v0.3": mistral, "microsoft/deberta-v3-base": deberta}.items():
        folders[name] = tmp_path_factory.mktemp("shape")
        config.save_pretrained(folders[name])
        tiny.make_tokenizer(causal=config is mistral).save_pretrained(folders[name])
    return folders


def on_a_gpu(shapes, *overrides):
    config = load_config(overrides)
    config.encoder.name = str(shapes[config.encoder.name])
    return config, memory.phase_budgets(config, Source.resolve(config.encoder), Precision(*[torch.bfloat16] * 3))


@pytest.mark.parametrize("task", ["detect", "classify", "joint", "pan_binary", "pan_collab"])
def test_each_tasks_default_fits_an_80_gb_card(shapes, task):
    for needs in on_a_gpu(shapes, f"task={task}")[1]:
        print(f"{task}: {needs.trainable:,} train, {needs.held() / 1e9:.1f} + {needs.activations / 1e9:.1f} GB")
        assert needs.held() + needs.activations < 0.6 * CARD  # the rest is for heads and for error


def test_all_of_mistral_needs_fsdp_and_then_fits(shapes, monkeypatch):
    config, (needs,) = on_a_gpu(shapes, "task=classify", "phases=full")
    assert needs.trainable == MISTRAL_PARAMETERS
    assert needs.held() == 16 * MISTRAL_PARAMETERS  # weights, gradients and Adam's two moments, in fp32
    assert needs.held(8) == (16 / 8 + 4) * MISTRAL_PARAMETERS
    print(f"full: {needs.held() / 1e9:.1f} GB, {needs.held(8) / 1e9:.1f} sharded, + {needs.activations / 1e9:.1f}")
    assert needs.held(8) + needs.activations < 0.9 * CARD
    monkeypatch.setattr("detectors.encoder.memory.device_memory", lambda device: CARD)
    memory.require_memory(config, [needs], torch.device("cuda"), shards=8)
    with pytest.raises(InputError, match=r"needs 114 GB.*FSDP"):
        memory.require_memory(config, [needs], torch.device("cuda"), shards=1)


def test_it_needs_no_weights_and_writes_nothing(shapes, corpus, tmp_path, capsys):
    encoder = shapes["mistralai/Mistral-7B-v0.3"]
    given = [
        f"encoder.name={encoder}",
        f"data.path={corpus}/detect",
        f"output={tmp_path}/run",
        f"cache.dir={tmp_path}/c",
    ]
    assert main(["train", "task=detect", "dry_run=true", "precision=bf16", *given]) == 0
    printed = capsys.readouterr().out
    assert "train: 121 rows" in printed
    assert "14.23 GB encoder" in printed
    assert not list(tmp_path.iterdir())


def test_the_headline_run_keeps_its_features_on_eight_cards(shapes, corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(CacheBuilder, "size", lambda *_: 214e9)  # LLMTrace's 26 million tokens, at 8 KiB each
    given = [f"encoder.name={shapes['mistralai/Mistral-7B-v0.3']}", f"data.path={corpus}/detect"]
    assert main(["train", "task=detect", "lang=bi", "dry_run=true", *given]) == 0
    printed = capsys.readouterr().out
    print(printed)
    assert re.search(r"of 80 GB: 214.00 GB in GPU memory \(each has room for [\d.]+ GB and holds 28.1\)", printed)
    assert re.search(r"of 40 GB: 214.00 GB in GPU memory \(.* holds 28.1, of which [\d.]+ wait in host memory", printed)
    assert float(re.search(r"([\d.]+) GB of checkpoints", printed)[1]) < 1


def test_its_figures_are_those_of_the_run(settings, train, tmp_path, capsys):
    given = ["phases=two_phase", "max_steps=1", f"cache.dir={tmp_path}", "data.max_rows={train:30,valid:9,test:3}"]
    assert main(["train", *settings(*given, "dry_run=true")]) == 0
    printed = capsys.readouterr().out
    tokens, trainable = (
        [int(number.replace(",", "")) for number in re.findall(rf"([\d,]+) {unit}", printed)]
        for unit in ("tokens", "trainable")
    )
    run = train(*given)
    assert tokens[1] + tokens[2] == facts(run)["encoded_tokens"]  # after the window's size come train and valid
    stored = [
        weight for name, weight in weights(run).items() if name.startswith("last/") and weight.is_floating_point()
    ]
    assert trainable[-1] == sum(weight.numel() for weight in stored)
