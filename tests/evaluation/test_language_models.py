"""The attacks and the baseline that use a model, on real model classes at a tiny size."""

from random import Random

import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from detectors.errors import InputError
from detectors.evaluation.attacks import AttackConfig, attack_record, load_attacks
from detectors.evaluation.zero_shot import FastDetectGPT, curvature
from detectors.records import Record

WORDS = [f"{a}{b}word" for a in "abcdef" for b in "abcdef"]
SIZE = {"vocab_size": len(WORDS) + 3, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
HUMAN, MACHINE = " ".join(WORDS[:20]), " ".join(WORDS[20:])
MIXED = Record("", f"{HUMAN} {MACHINE} {HUMAN}", ((len(HUMAN) + 1, len(HUMAN) + 1 + len(MACHINE)),))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    vocabulary = {token: index for index, token in enumerate(["[PAD]", "[UNK]", "[MASK]", *WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="[PAD]", unk_token="[UNK]", mask_token="[MASK]"
    )
    torch.manual_seed(0)
    bert = transformers.BertConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=24,
        **SIZE,
    )
    gpt = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=1.0, **SIZE)
    root = tmp_path_factory.mktemp("language-models")
    for name, model in {"bert": transformers.BertForMaskedLM(bert), "gpt": transformers.GPT2LMHeadModel(gpt)}.items():
        model.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
    return root


def test_synonyms_replace_whole_words_in_every_window(folders):
    attack = load_attacks(AttackConfig(names=[], synonym_model=str(folders / "bert")))["synonym"]
    attacked = attack_record(MIXED, attack, seed=0)
    changed = [old != new for old, new in zip(MIXED.text.split(), attacked.text.split(), strict=True)]
    assert any(changed[:20]) and any(changed[-10:]) and not all(changed)
    assert set(attacked.text.split()) <= set(WORDS)


def test_paraphrase_rewrites_the_machine_part_alone(folders):
    attack = load_attacks(AttackConfig(names=[], paraphrase_model=str(folders / "gpt")))["paraphrase"]
    attacked = attack_record(MIXED, attack, seed=0)
    ((start, end),) = attacked.spans
    assert (attacked.text[:start], attacked.text[end:]) == (f"{HUMAN} ", f" {HUMAN}")
    assert attacked.text[start:end] != MACHINE
    assert not list(attack(Record("", HUMAN, None, {"label": "human"}), Random(0)))
    assert list(attack(Record("", HUMAN, None, {"label": "ai"}), Random(0)))


def test_curvature_agrees_with_sampling():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(12, 7, generator=generator)
    tokens, log_p = logits.argmax(-1), logits.log_softmax(-1)
    samples = log_p.gather(1, log_p.exp().multinomial(100_000, replacement=True, generator=generator)).sum(0)
    expected = (log_p[range(12), tokens].sum() - samples.mean()) / samples.std()
    assert curvature(logits, tokens) == pytest.approx(float(expected), abs=0.03)


def test_zero_shot_prefers_the_models_own_writing(folders):
    model = transformers.AutoModelForCausalLM.from_pretrained(folders / "gpt")
    own = model.generate(torch.tensor([[5]]), max_new_tokens=19, do_sample=False)[0]
    text = transformers.AutoTokenizer.from_pretrained(folders / "gpt").decode(own)
    answers = FastDetectGPT(str(folders / "gpt")).answer(
        [Record("own", text), Record("other", HUMAN), Record("", "\ud800")]
    )
    own, other, single_token = (prediction.score for prediction in answers.predictions)
    assert own > single_token == 0 > other


@pytest.mark.parametrize(("name", "message"), [("bert", "not a causal"), ("absent", "Cannot load")])
def test_an_unfit_zero_shot_model_is_refused(folders, name, message):
    with pytest.raises(InputError, match=message):
        FastDetectGPT(str(folders / name))
