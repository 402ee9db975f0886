import shutil

import numpy as np
import pytest
import tiny
import torch
import transformers

from detectors.encoder.config import EncoderConfig
from detectors.encoder.module import Encoder
from detectors.encoder.source import Source
from detectors.encoder.tuning import is_adapter, named_weights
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
    assert not any(".2." in name for name in named_weights(encoder.body))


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
    before = {name: weight.clone() for name, weight in named_weights(encoder.body).items()}
    scale = torch.ones(32, requires_grad=True)
    optimizer = torch.optim.SGD([scale, *encoder.parameters()], lr=0.1)
    for _ in range(2):
        (encoder.train()(windows).states * scale).sin().sum().backward()
        optimizer.step()
    changed = {name for name, weight in named_weights(encoder.body).items() if not torch.equal(weight, before[name])}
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
    assert Precision.choose("auto", CPU) == Precision(torch.float32, dtype)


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
