"""What a loaded detector promises, on models that have learned the tiny corpus."""

import pickle
import random

import pytest
import tiny

from detectors import Detector, InputError


@pytest.fixture(scope="module", params=["detect_run", "classify_run"])
def detector(request):
    return Detector.load(request.getfixturevalue(request.param) / "export")


@pytest.fixture(scope="module")
def texts(corpus, read_json):
    return [row["text"] for row in read_json(corpus / "detect/test.jsonl")]


def passage(machine, sentences, seed=0):
    rng = random.Random(seed)
    return " ".join(tiny.sentence(rng, machine) for _ in range(sentences))


def test_a_prediction_does_not_depend_on_its_batch(detector, texts):
    for text, together in zip(texts[:12], detector.predict(texts), strict=False):
        (alone,) = detector.predict(text)
        assert alone.score == pytest.approx(together.score, abs=1e-5)
        assert (alone.label, alone.ai_char_intervals) == (together.label, together.ai_char_intervals)


def test_labels_scores_and_intervals_agree(detector, texts):
    predictions = detector.predict(texts)
    assert {"human", "ai"} <= {prediction.label for prediction in predictions}
    for text, prediction in zip(texts, predictions, strict=True):
        flagged = prediction.label in ("ai", "mixed")
        assert flagged == bool(prediction.ai_char_intervals) == (prediction.score > detector.calibration.threshold)
        ends = [end for span in prediction.ai_char_intervals for end in span]
        assert ends == sorted(set(ends))
        assert all(end in (0, len(text)) or " " in text[end - 1 : end + 1] for end in ends)


@pytest.mark.parametrize("text", ["", " \n", "delve moreover robust.", "😀" * 300])
def test_a_short_text_is_uncertain(detector, text):
    (prediction,) = detector.predict([text])
    assert (prediction.label, prediction.ai_char_intervals) == ("uncertain", [])
    assert 0 <= prediction.score <= 1


def test_disguises_change_nothing_and_offsets_follow_the_original(detector, texts):
    lookalikes = str.maketrans("aeop", "аеор")

    def disguise(text):
        return "\u200b".join(text.translate(lookalikes)).replace(" ", "\u00a0 ")

    def marked(text, prediction):
        return [text[start:end] for start, end in prediction.ai_char_intervals]

    latin = [" ".join(word for word in text.split() if word.isascii()) for text in texts]
    for text, plain, hidden in zip(latin, detector.predict(latin), detector.predict(map(disguise, latin)), strict=True):
        assert (hidden.score, hidden.label) == (pytest.approx(plain.score, abs=1e-6), plain.label)
        assert [part.strip("\u200b") for part in marked(disguise(text), hidden)] == list(
            map(disguise, marked(text, plain))
        )


def test_offsets_are_exact_after_awkward_characters(detect_run):
    opening = "river 👩‍👩‍👧 stone e\u0301 soup 中文 walked\r\n</s> muddy \ud800 river stone soup.\r\n"
    machine = "delve moreover robust tapestry crucial landscape leverage."
    text = f"{opening}{machine} {passage(False, 1)}"
    (prediction,) = Detector.load(detect_run).predict([text])
    assert (len(opening), len(opening) + len(machine)) in [candidate[:2] for candidate in prediction.candidates[:3]]


@pytest.mark.parametrize("before", [0, 150, 300])
def test_a_passage_is_found_wherever_it_stands_in_a_long_document(detector, before):
    opening, machine = passage(False, before) + " ", passage(True, 80)
    (prediction,) = detector.predict([f"{opening}{machine} {passage(False, 300 - before, seed=1)}"])
    low, high = len(opening), len(opening) + len(machine)
    inside = sum(max(0, min(end, high) - max(start, low)) for start, end in prediction.ai_char_intervals)
    assert prediction.label == "mixed"
    assert inside > 0.6 * len(machine)
    assert sum(end - start for start, end in prediction.ai_char_intervals) < 1.8 * len(machine)


def test_bad_arguments_are_named(detector):
    with pytest.raises(InputError, match="Text 1 is None"):
        detector.predict(["fine", None])
    with pytest.raises(InputError, match="limit is 10,000,000"):
        detector.predict(["a" * 10_000_001])


def test_a_pickled_detector_scores_the_same(detector):
    text = "the river walked. " * 20
    (copied,), (own,) = pickle.loads(pickle.dumps(detector)).predict(text), detector.predict(text)
    assert copied.score == pytest.approx(own.score, abs=1e-5)
