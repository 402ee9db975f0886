import pytest
import tiny
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

from detectors.records import Record
from detectors.text import encoding
from detectors.text.encoding import encode_whole, fastest_encoder
from detectors.text.windows import Windower

PIECES = [*"ab яд,1   \n\u00a0\u0301😀中▁", " river", " delve", "</s>"]
texts = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=6)


def tables(tokenized):
    return [(text.ids.tolist(), text.starts.tolist(), text.ends.tolist()) for text in tokenized]


@pytest.fixture(scope="module", params=[(True, True), (True, False), (False, True), (False, False)])
def bulk(request):
    causal, undisguise = request.param
    windower = Windower(tiny.make_tokenizer(causal), 32, 0.25, undisguise)
    return windower, windower.in_bulk()


@settings(derandomize=True, max_examples=80, deadline=None)
@given(texts=texts)
def test_word_by_word_gives_the_tokens_of_each_text_alone(bulk, texts):
    windower, encode = bulk
    records = [Record("", text) for text in texts]
    alone = [windower.tokenize([record])[0] for record in records]
    assert tables(windower.tokenize(records, encode)) == tables(alone)


def test_a_word_is_tokenised_once_until_memory_is_full(bulk, monkeypatch):
    windower, asked = bulk[0], []
    encode, records = windower.in_bulk(), [Record("", "river bank bank bank")]
    expected = tables(windower.tokenize(records))
    monkeypatch.setattr(encoding, "encode_whole", lambda *given: asked.append(given[1]) or encode_whole(*given))
    assert tables(windower.tokenize(records, encode)) == tables(windower.tokenize(records, encode)) == expected
    monkeypatch.setattr(encoding, "_REMEMBERED", 1)
    assert tables(windower.tokenize(records, encode)) == expected
    assert asked == [["river", " bank"], [], ["river", " bank"]]


def trained(split):
    tokenizer = Tokenizer(models.BPE(unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=split)
    trainer = trainers.BpeTrainer(special_tokens=["?"], show_progress=False)
    tokenizer.train_from_iterator(["a new york", "in new york", "b c d"], trainer)
    return tokenizer


@pytest.mark.parametrize("kind", ["merges across spaces", "a phrase", "a token that strips", "a prefix"])
def test_a_tokenizer_that_looks_across_spaces_is_given_whole_texts(kind):
    tokenizer = trained(split=kind != "merges across spaces")
    if kind == "a prefix":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif kind != "merges across spaces":
        tokenizer.add_tokens(["new york" if kind == "a phrase" else AddedToken("new", rstrip=True)])
    text = "in new york a new york"
    assert fastest_encoder(tokenizer)([text])[0][0].tolist() == tokenizer.encode(text).ids
