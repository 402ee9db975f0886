import json

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from detectors.cli.main import main
from detectors.corpus.config import GeneratorConfig
from detectors.corpus.demo import build_demo_corpus, reference_passages
from detectors.corpus.generators import local
from detectors.corpus.generators.base import TOKEN_LIMIT, Request
from detectors.corpus.sentences import sentence_spans

WORDS = ["<end>", "\n", *(f"Word{letter}" for letter in "abcdefghijklmnopqrst"), "Done.", "Over.", "Finished."]
SIZES = {"vocab_size": len(WORDS), "eos_token_id": 0, "bos_token_id": 0, "initializer_range": 0.3}
SIZES |= {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 64}
PROMPTS = ["Worda", "Wordb Wordc Wordd Worde Wordf", "Wordg Wordh Done."]


@pytest.fixture(params=["gpt2", "llama"])
def tiny(request, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "fast_dtype", lambda device: torch.float32)
    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "Worda"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")
    if request.param == "gpt2":
        model = GPT2LMHeadModel(GPT2Config(**SIZES))
    else:
        model = LlamaForCausalLM(LlamaConfig(**SIZES, intermediate_size=32, num_key_value_heads=2))
    tokenizer.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    return str(tmp_path), model.eval(), tokenizer


def replies(folder, requests, **settings):
    found = {}
    local.LocalGenerator(GeneratorConfig(folder, **settings)).generate(requests, found.__setitem__, 0)
    return [found[request] for request in requests]


def test_a_padded_shrinking_batch_equals_the_librarys_greedy_search(tiny):
    folder, model, tokenizer = tiny
    requests = [Request(prompt, limit, 0, "en") for prompt, limit in zip(PROMPTS, (20, 5, 12), strict=True)]
    for request, reply in zip(requests, replies(folder, requests, temperature=0), strict=True):
        prompt = torch.tensor([tokenizer(request.prompt).input_ids])
        expected = model.generate(prompt, max_new_tokens=request.max_tokens, do_sample=False, suppress_tokens=[0])
        assert reply.text == tokenizer.decode(expected[0, prompt.shape[1] :])
        assert reply.fault == TOKEN_LIMIT


def test_samples_follow_the_models_probabilities(tiny):
    folder, model, tokenizer = tiny
    drawn = [
        reply.text
        for reply in replies(folder, [Request("Worda", 1, seed, "en") for seed in range(2000)], batch_size=2000)
    ]
    expected = (model(torch.tensor([tokenizer("Worda").input_ids])).logits[0, -1, 1:] / 0.9).softmax(0)
    assert [drawn.count(word) / 2000 for word in WORDS[1:]] == pytest.approx(expected.tolist(), abs=0.035)


def test_a_reply_ends_a_sentence_and_does_not_depend_on_its_batch(tiny):
    requests = [Request(prompt, 55, seed, "en", min_length=6, one_line=True) for seed in range(3) for prompt in PROMPTS]
    together = replies(tiny[0], requests, temperature=2)
    assert together == replies(tiny[0], requests, temperature=2, batch_size=1)
    finished = [reply.text for reply in together if not reply.fault]
    assert len(finished) > 4
    assert all(text.endswith(".") and "\n" not in text and len(text.split()) > 4 for text in finished)


def test_a_prompt_past_the_window_is_a_fault(tiny):
    assert "window" in replies(tiny[0], [Request("Worda " * 64, 5, 0, "en")])[0].fault


def test_the_demos_passages_share_no_sentence():
    passages = [record.text for record in reference_passages()]
    sentences = [text[start:end] for text in passages for start, end in sentence_spans(text, "en")]
    assert len(passages) > 300
    assert len(set(sentences)) == len(sentences)


@pytest.mark.slow
def test_the_demo_corpus_is_sound(tmp_path):
    build_demo_corpus(tmp_path)
    figures = json.loads((tmp_path / "build.json").read_text())
    assert figures["rows"]["detect/test"]["human"] >= 40
    assert max(figures["length_auroc"]["detect"].values()) < 0.55
    assert main(["data", "check", str(tmp_path / "detect")]) == 0
