import random

import pytest
import tiny
from scipy.stats import binomtest

from detectors import Detector
from detectors.cli.main import main


def human_rows(count, seed, group="plain"):
    """People of the group `formal` use some of the machine's words, and so are flagged more often."""
    rng = random.Random(seed)
    words = tiny.HUMAN_WORDS + tiny.MACHINE_WORDS * (group == "formal")
    return [{"text": " ".join(rng.choices(words, k=rng.randint(12, 30))) + ".", "school": group} for _ in range(count)]


def flagged(detector, rows, **options):
    return sum(row.label != "human" for row in detector.predict([row["text"] for row in rows], **options))


@pytest.fixture
def calibrate(classify_run, tmp_path):
    def run(rows, *options, status=0):
        tiny.write_rows(tmp_path / "human.jsonl", rows)
        paths = [classify_run, tmp_path / "human.jsonl", "--output", tmp_path / "out"]
        assert main(["calibrate", *map(str, paths), *options]) == status
        return None if status else Detector.load(tmp_path / "out")

    return run


def test_each_group_is_held_to_the_rate(calibrate, classify_run, tmp_path, read_json):
    groups = {name: human_rows(300, 0, name) for name in ("plain", "formal")}
    detector = calibrate(
        [*groups["plain"], *groups["formal"], *human_rows(5, 1, "few")], "--group", "school", "--rate", "0.05"
    )
    fresh, before = human_rows(300, 2, "formal"), Detector.load(classify_run)
    assert flagged(before, fresh) > 45
    assert flagged(detector, fresh, groups="formal") <= 15
    thresholds = detector.calibration.groups
    for name, rows in groups.items():
        upper = binomtest(flagged(detector, rows, groups=name), 300, alternative="less").proportion_ci(0.95).high
        assert upper <= thresholds[name].false_positive_bound + 1e-9 <= 0.05
    assert thresholds["plain"].evidence < thresholds["formal"].evidence
    assert thresholds["few"].evidence >= detector.calibration.overall.evidence
    assert (
        flagged(detector, fresh) == flagged(detector, fresh, groups="formal") < flagged(detector, fresh, groups="plain")
    )
    assert detector.predict(fresh[0]["text"])[0].score == before.predict(fresh[0]["text"])[0].score

    tiny.write_rows(tmp_path / "in.jsonl", [row | {"school": "plain"} for row in fresh])
    for name, options in (("plain", []), ("formal", ["--group", "formal"])):
        output = tmp_path / f"{name}.jsonl"
        assert (
            main(["predict", str(tmp_path / "out"), str(tmp_path / "in.jsonl"), "--output", str(output), *options]) == 0
        )
        assert sum(row["label"] != "human" for row in read_json(output)) == flagged(detector, fresh, groups=name)
    card = (tmp_path / "out" / "README.md").read_text()
    assert "| school = formal | 300 |" in card and "share of them flagged" not in card


def test_only_new_human_texts_count_and_a_few_do_not_lower_the_threshold(calibrate, classify_run, corpus, read_json):
    rows, machine = human_rows(20, 0), [row | {"label": "ai"} for row in human_rows(9, 1, "formal")]
    trained_on = read_json(corpus / "classify" / "train.jsonl")[:10]
    after = calibrate([*rows, *rows, *machine, *trained_on, {"text": "river stone"}]).calibration
    assert after.overall.human_texts == 20
    assert after.false_positive_bound == pytest.approx(1 - 0.05 ** (1 / 20))
    assert after.threshold >= Detector.load(classify_run).calibration.threshold


def related_rows():
    """Thirty independent texts, each with a disguised copy, an edited one, and another text on its topic."""
    rng, rows = random.Random(0), []
    for topic in range(30):
        text, other = (tiny.sentence(rng, False, 40) for _ in range(2))
        rows += [{"text": one, "topic_id": str(topic)} for one in (text, other)]
        rows += [{"text": "\u200b".join(text)}, {"text": f"{text} {tiny.sentence(rng, False, 25)}"}]
    return [row | {"label": "human"} for row in rows]


@pytest.mark.parametrize(("options", "trials"), [([], 30), (["data.columns.topic_id=null"], 60)])
def test_related_texts_are_one_trial(calibrate, capsys, options, trials):
    after = calibrate(related_rows(), *options).calibration
    assert (after.overall.human_texts, after.overall.clusters) == (90, trials)
    assert after.false_positive_bound == pytest.approx(1 - 0.05 ** (1 / trials))
    assert f"90 texts in {trials} clusters" in capsys.readouterr().out


def test_a_run_counts_them_likewise(train, corpus, read_json, tmp_path):
    machine = [row for row in read_json(corpus / "classify/valid.jsonl") if row["label"] == "ai"]
    valid = [row | {"id": f"valid-{number}"} for number, row in enumerate([*machine, *related_rows()])]
    tiny.write_rows(tmp_path / "valid.jsonl", valid)
    tiny.write_rows(tmp_path / "train.jsonl", read_json(corpus / "classify/train.jsonl"))
    run = train(f"data.path={tmp_path}", "phases=frozen", "epochs=1", task="classify")
    assert Detector.load(run).calibration.false_positive_bound == pytest.approx(1 - 0.05 ** (1 / 30))


def test_a_long_text_keeps_its_score(calibrate, classify_run):
    rng = random.Random(0)
    texts = [" ".join(tiny.sentence(rng, at < machine) for at in range(80)) for machine in (0, 5, 20)]
    before, after = Detector.load(classify_run), calibrate(human_rows(100, 0, "formal"))
    assert after.calibration.threshold > before.calibration.threshold
    assert [(one.score, one.heads) for one in after.predict(texts)] == [
        (one.score, one.heads) for one in before.predict(texts)
    ]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, ["--group", "scool"], "Did you mean 'school'"),
        ({}, ["--rate", "5"], "must be between"),
        ({"label": "ai"}, [], "no human text"),
        ({"label": "gpt-4"}, [], "row 1: the label 'gpt-4'"),
        ({"text": "too short"}, [], "words that a verdict needs"),
    ],
)
def test_unusable_texts_are_refused(calibrate, tmp_path, capsys, fields, options, message):
    calibrate([row | fields for row in human_rows(3, 0)], *options, status=2)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
