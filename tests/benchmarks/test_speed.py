"""Every timed path runs at a tiny size, and the harness's arithmetic matches worked examples."""

import json
import time
from pathlib import Path

import pytest
import tiny

from benchmarks.speed import __main__ as command
from benchmarks.speed import table
from benchmarks.speed.harness import Row
from benchmarks.speed.quality import PhaseCost, Side, compare
from benchmarks.speed.timing import Cost, measure, python, race

IN_PROCESS = ["detector", "decoder", "lora", "multitask"]


@pytest.mark.parametrize(
    "path", [path if path in IN_PROCESS else pytest.param(path, marks=pytest.mark.slow) for path in command.PATHS]
)
def test_a_path_runs(path, corpus, encoders, tmp_path, request, capsys):
    given = [path, f"encoder.name={encoders('bert')}", *tiny.SMALL_DECODER, "--data", corpus]
    given += ["--output", tmp_path / "report.json", "--scale", "0.001", "--rounds", "1", "--texts", "short"]
    for task in ("classify", "detect") if path in ("scoring", "reading", "startup") else ():
        given += [f"--{task}-export", request.getfixturevalue(f"{task}_run") / "export"]
    assert command.run(command.parse(list(map(str, given)))) == 0
    rows, printed = json.loads((tmp_path / "report.json").read_text())["rows"], capsys.readouterr().out
    assert rows
    for row in rows:
        assert row["ours"]["cpu"] > 0
        assert table.line(row) in printed
        assert "equal quality" not in row["path"]  # no curves were given


def test_sides_take_turns_and_waiting_is_not_cpu_time():
    order = []

    def side(name):
        return lambda: order.append(name) or time.sleep(0.1) or 7

    costs = race({name: side(name) for name in "ab"}, rounds=2, warm_up=False)
    assert order == list("abba")
    assert costs["a"].wall >= 0.1 > 2 * costs["a"].cpu
    assert costs["a"].tokens == 7


def test_a_command_is_charged_its_own_time_and_memory():
    script = "import time\nheld = b'x' * 100_000_000\nwhile time.process_time() < 0.4: pass"
    cost = measure(lambda: python("-c", script))
    assert cost.cpu >= 0.4
    assert 100e6 < cost.memory < 150e6


def test_a_row_is_judged_by_its_clock_and_its_conditions():
    ours, theirs = Cost(wall=2, cpu=1), Cost(wall=1, cpu=1).times(3)
    assert table.judged(Row("", "", ours, theirs, target=2), "cpu")["met"] is True
    assert table.judged(Row("", "", ours, theirs, target=2), "wall")["met"] is False
    assert table.judged(Row("", "", ours, theirs, target=2, valid=False), "cpu")["met"] is False
    assert table.judged(Row("", "", ours, limit=1.5), "wall")["met"] is False
    assert "| ~3x |" in table.line(table.judged(Row("", "", ours, theirs), "cpu"))


@pytest.mark.parametrize(("best", "seconds", "equal"), [(0.6, (12, 300), True), (0.9, (13, 300), False)])
def test_equal_quality_is_the_best_score_that_both_reach(tmp_path: Path, best, seconds, equal):
    for name, scores in {"a": [0.5, 0.65, 0.7], "b-poor": [0.1], "b-good": [0.2, 0.4, best, 0.5]}.items():
        points = [{"epochs": [epoch], "score": score} for epoch, score in enumerate(scores, 1)]
        (tmp_path / f"{name}.json").write_text(json.dumps({"points": points, "complete": True}))
    ours = Side("a", [PhaseCost(once=Cost(10, 10), epoch=Cost(1, 1))], [3])
    theirs = Side("b", [PhaseCost(once=Cost(0, 0), epoch=Cost(100, 100))], [150])
    epoch, stated, row = compare("", "", ours, theirs, "", 20, tmp_path)
    assert (epoch.ours.cpu, stated.ours.cpu, stated.baseline.cpu) == (1, 13, 15000)
    assert epoch.target is stated.target is None
    assert (row.ours.cpu, row.baseline.cpu) == seconds
    assert table.judged(row, "cpu")["met"] is equal
