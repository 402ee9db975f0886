"""One passage in a long text, told by its wording where the network's odds have levelled off."""

import json
import random
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import tiny
from scipy.stats import norm
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from detectors import Detector, InputError
from detectors.cli.main import main
from detectors.inference.calibration import Calibration, VerdictConfig
from detectors.inference.calibration.fit import fit_calibration, with_lengths, with_threshold
from detectors.inference.calibration.length import GaussianNull, Stretches
from detectors.inference.calibration.state import margin, text_logit
from detectors.inference.calibration.threshold import clopper_pearson
from detectors.inference.findings import Finding
from detectors.inference.verdicts import judge
from detectors.inference.wording import Wording
from detectors.records import Record
from detectors.text.windows import Tokenized

HEAD = SimpleNamespace(name="main", human_classes=())
VOCABULARY, WINDOW = 80, 200


def write(rng, machine, size):
    """Machines lean to the higher ids."""
    chances = np.linspace(1, 2.2, VOCABULARY)[:: 1 if machine else -1] ** 3
    return rng.choice(VOCABULARY, size, p=chances / chances.sum()).astype(np.int32)


def text_of(ids, spans=None, **fields):
    starts = 2 * np.arange(len(ids))
    return Tokenized(Record("0", "a " * len(ids), spans, fields), ids, starts, starts + 1, 100)


def fit(texts):
    return Wording.fit(len(texts), texts.__getitem__, lambda record: record.fields["label"] != "human")


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    return [text_of(write(rng, label == "ai", 256), label=label) for label in ["human", "ai"] * 200]


@pytest.fixture(scope="module")
def wording(texts):
    return fit(texts)


def found(wording, ids, evidence):
    """By a network that gives its windows this evidence."""
    zones = [(2 * start, 2 * min(start + WINDOW, len(ids))) for start in range(0, len(ids), WINDOW)]
    windows = np.resize(np.asarray(evidence, float), len(zones))
    return Finding("0", 100, zones, windows, {}, None, (), wording.read(text_of(ids), zones, windows))


@pytest.fixture(scope="module")
def calibration(wording):
    rng = np.random.default_rng(1)

    def windows(count):
        return np.where(rng.random(count) < 0.03, 3.0, rng.normal(-3, 0.1, count))

    human = [found(wording, write(rng, False, 150), min(windows(1)[0], 2.5)) for _ in range(600)]
    machine = [found(wording, write(rng, True, 150), rng.uniform(2, 3)) for _ in range(600)]
    long = [found(wording, write(rng, False, 100_000), windows(500))]
    return fit_calibration(VerdictConfig(), human, np.arange(600), machine, long)


def test_the_odds_are_those_of_scikit_learns_own_features(texts):
    # Scikit-learn hashes nothing. Of the 930 features of 30 tokens, only some 930² / 2¹⁹ = 2 pairs share a hash.
    texts = [replace(text, ids=text.ids * 30 // VOCABULARY) for text in texts]
    wording = fit(texts).teacher

    def words(ids):
        return " ".join(f"t{token}" for token in ids)

    features = TfidfVectorizer(ngram_range=(1, 2), binary=True, min_df=2)
    table = features.fit_transform(words(text.ids) for text in texts)
    model = LogisticRegression(C=10, tol=1e-8).fit(table, [text.record.fields["label"] == "ai" for text in texts])
    rng = np.random.default_rng(2)
    ids = np.concatenate([write(rng, False, 320), write(rng, True, 320)]) * 30 // VOCABULARY
    expected = model.decision_function(features.transform(words(ids[at : at + 256]) for at in range(0, 385, 64)))
    distinct = [len(set(features.build_analyzer()(words(ids[at : at + 256])))) for at in range(0, 385, 64)]
    expected *= np.sqrt(np.minimum(distinct, 300) / 300)
    np.testing.assert_allclose(found(wording, ids, 0).stretches.logits, expected, atol=0.1)


def test_a_mixed_text_teaches_by_its_intervals_or_not_at_all(texts, wording):
    pairs = zip(texts[::2], texts[1::2], strict=True)
    mixed = [text_of(np.concatenate([human.ids, ai.ids]), ((512, 1023),), label="mixed") for human, ai in pairs]
    unmarked = [text_of(text.ids, label="mixed") for text in texts[::2]]
    np.testing.assert_allclose(fit([*mixed, *unmarked]).teacher.weights, wording.teacher.weights, atol=0.01)


def test_too_little_of_either_kind_gives_no_model(texts):
    assert fit([*texts[::2], *texts[1:100:2]]) is None


@pytest.mark.parametrize("before", [0, 1, 3000, 3037, 3100, 6000])
def test_a_passage_is_found_anywhere_though_human_windows_score_as_high(wording, calibration, before):
    rng = np.random.default_rng(before)
    ids = np.concatenate([write(rng, False, before), write(rng, True, 260), write(rng, False, 6000 - before)])
    evidence = np.full(32, -3.0)
    evidence[[7, 23, before // WINDOW, (before + 200) // WINDOW]] = 3
    finding, record = found(wording, ids, evidence), text_of(ids).record
    assert judge(record, replace(finding, stretches=None), calibration, HEAD).label == "human"
    prediction = judge(record, finding, calibration, HEAD)
    ((start, end),) = prediction.ai_char_intervals
    assert (prediction.label, prediction.score > calibration.threshold) == ("mixed", True)
    assert abs(start / 2 - before) < 160
    assert abs(end / 2 - before - 260) < 160


def test_wording_alone_accuses_nobody(wording, calibration):
    ids = write(np.random.default_rng(3), True, 2000)
    assert judge(text_of(ids).record, found(wording, ids, -1), calibration, HEAD).label == "human"


@pytest.mark.parametrize("tokens", [400, 4000, 20_000])
def test_false_alarms_do_not_grow_with_length(wording, calibration, tokens):
    rng = np.random.default_rng(tokens)
    documents = [found(wording, write(rng, False, tokens), 3).stretches for _ in range(600_000 // tokens)]
    assert sum(margin(calibration, stretches).max() > 0 for stretches in documents) <= 1 + 0.01 * len(documents)


def stretches(odds, language=None):
    odds = np.asarray(odds, float)
    return Stretches(odds, np.full(len(odds), 9.0), np.zeros((len(odds), 2), int), language)


def with_wording(calibration, human):
    return with_lengths(calibration, [], [Finding("0", 100, [], np.zeros(1), {}, None, (), text) for text in human])


def bar(calibration, among):
    return -margin(calibration, stretches([0]), among)[0]


def test_each_language_is_held_to_its_own_tail():
    languages, evenly = {"eng": (-5, 2.1), "ru": (0.5, 0.6)}, (np.arange(40_000) + 0.5) / 40_000  # no sampling error
    fitted = with_wording(Calibration(), [stretches(norm.ppf(evenly, *bell), name) for name, bell in languages.items()])
    for among in (2, 3000):
        expected = max(norm.isf(0.005 / among, *bell) for bell in languages.values())
        assert bar(fitted, among) == pytest.approx(expected, abs=0.01)


def test_few_stretches_set_no_bar():
    assert not with_wording(Calibration(), [stretches(np.random.default_rng(0).normal(-5, 1, 100))]).wording


def test_a_refrain_says_little_however_often_it_is_repeated(wording):
    rng = np.random.default_rng(0)
    prose, refrain = write(rng, True, 600), np.resize(np.argsort(-np.bincount(write(rng, True, 9999)))[:8], 600)
    assert found(wording, refrain, 3).stretches.logits.max() < found(wording, prose, 3).stretches.logits.min() / 2


@pytest.mark.parametrize("texts", [100, 2000])
def test_people_flagged_by_wording_count_against_the_bound(texts):
    rng = np.random.default_rng(0)
    human = [
        Finding("0", 100, [], np.full(2, rng.normal()), {}, None, (), stretches([rng.normal(1)])) for _ in range(texts)
    ]
    calibration = with_threshold(Calibration(wording=[GaussianNull()]), human, np.arange(texts), 0.0)
    flagged = sum(text_logit(calibration, one.evidence, one.stretches) > calibration.threshold_for() for one in human)
    assert (flagged, calibration.false_positive_bound) == clopper_pearson(texts, VerdictConfig())
    assert calibration.threshold_for() < 4


@pytest.fixture(scope="module")
def run(train, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("long"), random.Random(0)
    for split, size in (("train", 240), ("valid", 160), ("test", 10)):
        rows = [tiny.make_row(rng, f"{split}-{row}", ["human", "ai"][row % 2], 55) for row in range(size)]
        tiny.write_rows(folder / f"{split}.jsonl", rows)
    head = ["heads.authorship.pooling=mean", "preset.frozen.lr=1e-2", "preset.frozen.batch_tokens=8192"]
    return train("phases=frozen", f"data.path={folder}", "data.leaks=keep", *head, task="classify")


def test_every_route_to_an_export_keeps_the_wording(run, tmp_path):
    best = json.loads((run / "metrics.json").read_text())["run"]["best_checkpoint"]
    assert main(["export", str(run), "--output", str(tmp_path / "standalone")]) == 0
    assert main(["export", str(run / "checkpoints" / best), "--output", str(tmp_path / "checkpoint")]) == 0
    rng = random.Random(1)
    tiny.write_rows(tmp_path / "own.jsonl", [tiny.make_row(rng, str(row), "human", 55) for row in range(20)])
    assert main(["calibrate", str(run), str(tmp_path / "own.jsonl"), "--output", str(tmp_path / "own")]) == 0
    record = Record("0", " ".join(tiny.sentence(rng, 100 <= at < 135) for at in range(200)))
    own = Detector.load(run)
    expected = own.find([record])[0].stretches
    assert margin(own.calibration, expected).max() > 0
    assert Detector.load(tmp_path / "own").predict(record.text)[0].score == own.predict(record.text)[0].score
    for name in ("standalone", "checkpoint", "own"):
        detector = Detector.load(tmp_path / name)
        assert detector.calibration.wording
        assert bar(detector.calibration, 50) >= bar(own.calibration, 50) - 1e-6
        np.testing.assert_allclose(detector.find([record])[0].stretches.logits, expected.logits, atol=1e-5)


def test_an_export_that_has_lost_its_wording_is_refused(run, tmp_path):
    path = shutil.copytree(run / "export", tmp_path / "export") / "weights.safetensors"
    weights = safetensors.torch.load_file(path)
    safetensors.torch.save_file({name: value.clone() for name, value in weights.items() if "rarity" not in name}, path)
    with pytest.raises(InputError, match=r"weights\.safetensors is damaged"):
        Detector.load(path.parent)
