import copy
import pickle
import shutil

import numpy as np
import pytest
import tiny
import torch
import transformers

from detectors.accel.norm import fuse_norms
from detectors.encoder.config import EncoderConfig, LoraConfig
from detectors.encoder.module import Encoder
from detectors.encoder.rows import folded_tables
from detectors.encoder.source import Source
from detectors.encoder.tuning import is_adapter, named_weights
from detectors.errors import InputError
from detectors.exports.merging import merged
from detectors.precision import Precision, fast_dtype
from detectors.records import Record

CPU = torch.device("cpu")
TEXTS = ["river stone", "delve moreover the robust landscape of дом река and soup"]


def make(folder, **settings):
    encoder = Encoder(Source.resolve(EncoderConfig(str(folder), **settings)), CPU, Precision.choose("fp32", CPU))
    windower = encoder.source.windower
    return encoder, [windower.cut(text)[0] for text in windower.tokenize([Record("0", text) for text in TEXTS])]


@pytest.mark.parametrize("kind", ["bert", "deberta", "mistral", "llama"])
def test_a_middle_layer_is_read_without_loading_those_above(encoders, kind):
    encoder, windows = make(encoders(kind), layer=2)
    whole = transformers.AutoModel.from_pretrained(encoders(kind), dtype=torch.float32)
    features = encoder(windows)
    for row, window in enumerate(windows):
        expected = whole(torch.from_numpy(window.ids)[None].long(), output_hidden_states=True).hidden_states[2][0]
        expected = whole.norm(expected) if hasattr(whole, "norm") else expected
        torch.testing.assert_close(features.states[row, : len(window)], expected, atol=1e-5, rtol=1e-4)
        torch.testing.assert_close(features.pool("last")[row], expected[-1], atol=1e-5, rtol=1e-4)
    assert not any(".2." in name for name in named_weights(encoder.backbone))


OTHERS = {
    "gpt2": lambda: transformers.GPT2Model(transformers.GPT2Config(n_embd=16, n_layer=2, n_head=2, vocab_size=500)),
    "t5": lambda: transformers.T5Model(transformers.T5Config(d_model=16, d_ff=16, d_kv=8, num_layers=2, num_heads=2)),
    "roberta": lambda: transformers.RobertaModel(transformers.RobertaConfig(**tiny.SIZES, max_position_embeddings=66)),
    "qwen3": lambda: transformers.Qwen3Model(
        transformers.Qwen3Config(**tiny.SIZES, num_key_value_heads=1, vocab_size=500)
    ),
    "distilbert": lambda: transformers.DistilBertModel(transformers.DistilBertConfig(dim=16, n_layers=2, n_heads=2)),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_architectures_take_a_full_window_and_an_adapter(tmp_path, kind):
    OTHERS[kind]().save_pretrained(tmp_path)
    tiny.make_tokenizer(causal=True).save_pretrained(tmp_path)
    encoder, _ = make(tmp_path, depth=0.5)
    windower = encoder.source.windower
    (text,) = windower.tokenize([Record("0", "river " * 600)])
    encoder.tune("lora")
    encoder([windower.window(text, 0, windower.capacity)]).states.square().sum().backward()
    assert all(weight.grad is not None for weight in encoder.tuned_weights().values())


@pytest.mark.parametrize(
    ("part", "changes"),
    [("heads", lambda name: False), ("lora", is_adapter), ("top", lambda name: "layers.2." in name), ("all", bool)],
)
def test_only_the_chosen_part_changes(encoders, part, changes):
    encoder, windows = make(encoders("mistral"), gradient_checkpointing=True)
    encoder.loaded()
    encoder.tune(part, layers=1)
    before = {name: weight.clone() for name, weight in named_weights(encoder.backbone).items()}
    scale = torch.ones(32, requires_grad=True)
    optimizer = torch.optim.SGD([scale, *encoder.parameters()], lr=0.1)
    for _ in range(2):
        (encoder.train()(windows).states * scale).sin().sum().backward()
        optimizer.step()
    changed = {
        name for name, weight in named_weights(encoder.backbone).items() if not torch.equal(weight, before[name])
    }
    assert changed == set(filter(changes, before)) == set(encoder.tuned_weights())


def test_a_4bit_encoder_keeps_its_gradients_through_train_eval_train(encoders):
    encoder, windows = make(encoders("llama"), quantization="4bit", dropout=0.0)
    encoder.tune("lora")

    def gradients():
        encoder.zero_grad()
        torch.manual_seed(0)
        encoder.train()(windows).states.sin().sum().backward()
        return [weight.grad.clone() for weight in encoder.tuned_weights().values()]

    first = gradients()
    with torch.no_grad():
        encoder.eval()(windows)
    assert any(gradient.any() for gradient in first)
    torch.testing.assert_close(gradients(), first)


@pytest.mark.parametrize(("features", "dtype"), [({"avx2": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)])
def test_precision_follows_the_hardware(monkeypatch, features, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert fast_dtype(CPU) == dtype
    assert Precision.choose("auto", CPU) == Precision(torch.float32, dtype, dtype)
    assert Precision.choose("auto", CPU, exact_gradients=True) == Precision(torch.float32, dtype, torch.float32)


def test_a_tokenizer_that_comes_as_a_sentencepiece_model_as_debertas_does(encoders, tmp_path):
    import sentencepiece

    shutil.copy(encoders("deberta") / "config.json", tmp_path)
    names = {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"}
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS),
        model_prefix=tmp_path / "spm",
        vocab_size=35,
        hard_vocab_limit=False,
        **names,
        **ids,
    )
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    _, (window, _) = make(tmp_path)
    assert (window.ids[0], window.ids[-1]) == (1, 2)
    assert window.to_characters(window.to_tokens(np.array([[6, 11]]))).tolist() == [[6, 11]]


def tokens_of(windows):
    return np.unique(np.concatenate([window.ids for window in windows]))


def descend(encoder, windows, steps=3):
    optimizer = torch.optim.SGD(encoder.parameters(), lr=0.05)
    for _ in range(steps):
        optimizer.zero_grad()
        encoder.train()(windows).pool("mean").sin().sum().backward()
        optimizer.step()
    return encoder.eval()(windows).pool("mean").detach()


@pytest.mark.parametrize("kind", ["bert", "deberta", "mistral"])
def test_training_the_rows_in_use_is_training_the_whole_table(encoders, kind):
    (whole, windows), (rows, _) = (make(encoders(kind), dropout=0.0) for _ in range(2))
    whole.tune("all")
    rows.tune("all", tokens=tokens_of(windows))
    torch.testing.assert_close(descend(rows, windows), descend(whole, windows), atol=1e-4, rtol=1e-3)
    ((name, table),) = folded_tables(rows.backbone).items()
    torch.testing.assert_close(table, whole.tuned_weights()[name], atol=1e-4, rtol=1e-3)
    assert name not in rows.tuned_weights()


@pytest.mark.parametrize("part", ["lora", "top", "all"])
def test_tuned_rows_are_stored_merged_and_kept_when_more_are_opened(encoders, part):
    (encoder, windows), (other, _) = (make(encoders("bert"), lora=LoraConfig(embeddings=True)) for _ in range(2))
    encoder.tune("all", tokens=tokens_of(windows[1:]))
    descend(encoder, windows)
    encoder.tune(part, 1, tokens_of(windows[1:]))
    expected = descend(encoder, windows)
    stored = copy.deepcopy({name: weight.detach() for name, weight in encoder.tuned_weights().items()})
    assert stored["embeddings.word_embeddings.row_changes"].any()
    other.load_tuned(stored)
    assert other.identity() == encoder.identity()
    other.tune("all", tokens=np.arange(50))
    torch.testing.assert_close(other.eval()(windows).pool("mean"), expected)
    plain = merged(other)(torch.from_numpy(windows[0].ids)[None].long()).last_hidden_state
    torch.testing.assert_close(plain.mean(1)[0], expected[0], atol=1e-5, rtol=1e-4)
    stored["embeddings.word_embeddings.row_tokens"] += 10_000
    with pytest.raises(InputError, match="row_tokens"):
        other.load_tuned(stored)


def test_a_fused_adapter_learns_as_pefts_does(encoders):
    from peft.tuners import lora

    results = []
    for fused in (True, False):
        encoder, windows = make(encoders("bert"), dropout=0.0, lora=LoraConfig(rank=2, alpha=3, dropout=0.0))
        torch.manual_seed(0)
        encoder.tune("lora")
        layers = [layer for layer in encoder.modules() if isinstance(layer, lora.Linear)]
        assert layers and all(type(layer) is not lora.Linear for layer in layers)
        for layer in [] if fused else layers:
            layer.__class__ = lora.Linear
        results.append((descend(encoder, windows), encoder.tuned_weights()))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("part", ["lora", "all"])
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_the_first_token_alone_has_the_same_state_and_gradients(tmp_path, kind, part):
    config = transformers.AutoConfig.for_model(kind, **tiny.SIZES, vocab_size=500)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    tiny.make_tokenizer(causal=False).save_pretrained(tmp_path)
    encoder, windows = make(tmp_path, dropout=0.0, gradient_checkpointing=True, lora=LoraConfig(dropout=0.0))
    encoder.tune(part)
    results = []
    for first_only in (False, True):
        features = encoder.train()(windows, first_only=first_only)
        first = features.pool("first")
        results.append((first, torch.autograd.grad(first.sin().sum(), list(encoder.tuned_weights().values()))))
    assert features.tokens.shape[1] == 1
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_the_norms_that_a_gpu_gets_compute_the_same(encoders):
    encoder, windows = make(encoders("mistral"))
    for weight in (weight for name, weight in encoder.loaded().named_parameters() if "norm" in name):
        weight.uniform_(0.5, 2)
    expected = encoder(windows).states
    fuse_norms(encoder.backbone)
    assert type(encoder.backbone.norm).__name__ == "FusedRMSNorm"
    torch.testing.assert_close(encoder(windows).states, expected)
    torch.testing.assert_close(pickle.loads(pickle.dumps(encoder))(windows).states, expected)


@pytest.mark.parametrize("onednn", [False, torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize("kind", ["bert", "deberta", "mistral"])
def test_a_settled_encoder_gives_the_same_states_and_follows_new_weights(encoders, monkeypatch, kind, onednn):
    monkeypatch.setattr("detectors.accel.kernels.onednn_is_faster", lambda: onednn)
    encoder, windows = make(encoders(kind))
    encoder.tune("lora")
    first = descend(encoder, windows, 1), copy.deepcopy(encoder.tuned_weights())
    second = descend(encoder, windows, 1)
    encoder.prepare_inference()
    with torch.no_grad():
        for scorer in (encoder, copy.deepcopy(encoder)):
            torch.testing.assert_close(scorer(windows).pool("mean"), second, atol=1e-5, rtol=1e-4)
        encoder.load_tuned(first[1])
        torch.testing.assert_close(encoder(windows).pool("mean"), first[0])
    assert not torch.allclose(first[0], second, atol=1e-4)


def test_loading_fetches_no_kernels_from_the_hub(encoders, monkeypatch):
    asked = []
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", lambda model, use, *_, **__: asked.append(use))
    make(encoders("mistral"))[0].loaded()
    assert asked == [False]


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_scoring_without_padding_gives_the_states_that_learning_does(tmp_path, kind, first_only):
    config = transformers.AutoConfig.for_model(kind, **tiny.SIZES, vocab_size=500, initializer_range=0.2)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    tiny.make_tokenizer(causal=False).save_pretrained(tmp_path)
    encoder, windows = make(tmp_path, dropout=0.0, lora=LoraConfig(dropout=0.0))
    encoder.tune("lora")
    assert not encoder.pads()
    for _ in range(2):  # the second time, the weights that it had packed are stale
        descend(encoder, windows, 1)
        expected = encoder(windows)
        real = slice(None) if first_only else expected.mask
        for dtype, tolerance in ((torch.bfloat16, 0.15), (torch.float32, 2e-5)):
            with torch.no_grad():
                found = encoder(windows, dtype, first_only).states
            wanted = expected.states[:, :1] if first_only else expected.states
            torch.testing.assert_close(found[real], wanted[real], atol=tolerance, rtol=1e-4)


@pytest.mark.parametrize("part", ["lora", "all"])
def test_gradients_in_bf16_point_where_those_in_fp32_do(encoders, part):
    encoder, windows = make(encoders("bert"), dropout=0.0, lora=LoraConfig(rank=2, dropout=0.0))
    encoder.tune(part)
    descend(encoder, windows)
    weights, gradients = list(encoder.tuned_weights().values()), []
    for dtype in (torch.bfloat16, torch.float32):
        loss = encoder.train()(windows, dtype).pool("mean")[:, :8].sin().sum()
        gradients.append(torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, weights)]))
    rough, exact = gradients
    assert 0 < (rough - exact).norm() < 0.05 * exact.norm()
