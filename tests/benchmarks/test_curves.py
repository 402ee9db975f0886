"""Both sides of each comparison really learn, and following ours changes nothing in it."""

import pytest

from benchmarks import curves


def follow(name, corpus, encoders, output, *extra):
    given = [name, f"encoder.name={encoders('bert')}", *extra, "--data", corpus, "--output", output, "--points", "2"]
    curves.main(list(map(str, given)))


@pytest.mark.parametrize(
    ("name", "epochs"),
    [
        ("lora-trainer", [3]),
        ("multitask-advacheck", [1, 1]),
        pytest.param("lora-published", [20], marks=pytest.mark.slow),
    ],
)
def test_a_baseline_learns(name, epochs, corpus, encoders, tmp_path, read_json):
    follow(name, corpus, encoders, tmp_path / "curve.json", "--lr", "0.1" if "trainer" in name else "5e-3")
    curve = read_json(tmp_path / "curve.json")
    assert curve["complete"]
    assert len(curve["points"]) == 2 * sum(epochs)
    assert curve["points"][-1]["epochs"] == epochs
    assert max(point["score"] for point in curve["points"]) > 0.9


def test_our_curve_passes_through_an_ordinary_runs_scores(corpus, encoders, train, tmp_path, read_json):
    given = [
        "lang=all",
        "preset.tuned.batch_tokens=512",
        "preset.tuned.warmup_steps=2",
        "dropout=0.1",
        "epochs=2",
        "phases=two_phase",
    ]
    follow("multitask-ours", corpus, encoders, tmp_path / "curve.json", *given)
    points = read_json(tmp_path / "curve.json")["points"]
    log = read_json(train(*given, task="pan_binary") / "log.jsonl")
    whole = [point["score"] for point in points if point["epochs"][-1] % 1 == 0]
    assert whole == pytest.approx([row["valid/score"] for row in log if "valid/score" in row])


def test_a_curve_that_runs_out_of_time_says_so(corpus, encoders, tmp_path, read_json):
    follow("lora-ours", corpus, encoders, tmp_path / "curve.json", "--seconds", "0")
    curve = read_json(tmp_path / "curve.json")
    assert (len(curve["points"]), curve["complete"]) == (1, False)
