"""A run that is stopped, in any way and at any moment, goes on to the weights it would have had."""

import os
import random
import shutil
import signal
from functools import partial

import pytest
from distributed import faults
from distributed.processes import distance, facts, fork

from detectors import Detector
from detectors.cli.main import main
from detectors.training.optim import Optimizer

# Dropout stays on, and there are two phases of two epochs, the first with a cache and averaged weights.
RUN = ["phases=two_phase", "phases.0.average=0.9", "dropout=0.1", "data.max_rows={train:40,valid:12,test:6}"]
STEP = "detectors.training.optim:Optimizer.step"


@pytest.fixture(scope="module")
def whole(train):
    return train(*RUN)


def stop_after(monkeypatch, steps):
    original, taken = Optimizer.step, []

    def step(*arguments):
        taken.append(1)
        if len(taken) == steps - 1:  # the signal is seen in the next step
            os.kill(os.getpid(), signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(Optimizer, "step", step)


def test_sigterm_in_each_phase_and_resume_give_exactly_the_same_run(settings, whole, tmp_path, monkeypatch, read_json):
    given = ["train", *settings(*RUN, f"output={tmp_path}", "resume=true")]
    total = facts(whole)["steps"]
    for steps in (2, total // 2):
        with monkeypatch.context() as patch:
            stop_after(patch, steps)
            assert main(given) == 143
    assert main([*given, "checkpoint.keep=1", "tracking.every=10"]) == 0
    assert total // 2 < facts(tmp_path)["resumed_from_step"] == 2 + total // 2 < total
    assert distance(whole, tmp_path) == 0
    assert (tmp_path / "predictions.jsonl").read_text() == (whole / "predictions.jsonl").read_text()
    logged = [
        [(row["step"], row.get("valid/score")) for row in read_json(run / "log.jsonl")] for run in (whole, tmp_path)
    ]
    assert logged[0] == logged[1]
    assert len(list((tmp_path / "checkpoints").iterdir())) <= 2  # the last and the best


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (["resume=true", "seed=5"], "seed was 0 and is now 5"),
        (["resume=true", "heads.intervals.num_queries=9"], "heads.intervals.num_queries was 6 and is now 9"),
        (["resume=true", "phases.1.lr=0.5"], "phases.1.lr was 0.001 and is now 0.5"),
        (["resume=true", "augment.share=0.5"], "augment.share was 0.0 and is now 0.5"),
        ([], "never overwritten"),
    ],
)
def test_a_changed_config_is_refused_by_name(settings, whole, capsys, change, message):
    before = (whole / "config.yaml").read_text()
    assert main(["train", *settings(*RUN, f"output={whole}", *change)]) == 2
    assert message in capsys.readouterr().err
    assert (whole / "config.yaml").read_text() == before


def test_data_may_move_but_not_change(settings, whole, corpus, tmp_path, capsys):
    moved = shutil.copytree(corpus / "detect", tmp_path / "data")
    given = ["train", *settings(*RUN, f"output={whole}", "resume=true", f"data.path={moved}")]
    assert main(given) == 0
    (moved / "train.jsonl").write_text((moved / "train.jsonl").read_text().replace("river", "stone"))
    assert main(given) == 2
    assert "the data have changed" in capsys.readouterr().err


def test_a_non_finite_loss_names_its_rows_and_reaches_no_checkpoint(settings, tmp_path, monkeypatch, capsys):
    from detectors.heads.intervals import Intervals

    original, factors = Intervals.loss, iter([1, 1, float("nan")])
    monkeypatch.setattr(Intervals, "loss", lambda *arguments: original(*arguments) * next(factors))
    assert main(["train", *settings(f"output={tmp_path}", "checkpoint.steps=1")]) == 2
    assert "not finite at step 3, on the rows detect-train-" in capsys.readouterr().err
    assert max(path.name for path in (tmp_path / "checkpoints").iterdir()) == "step-00000002"


DAMAGES = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[: len(data) // 3] + bytes(len(data) // 3) + data[2 * (len(data) // 3) :],
    "replaced": lambda data: b"{}\n",
    "deleted": None,
}


@pytest.fixture(scope="module")
def stopped(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    with pytest.MonkeyPatch.context() as patch:
        stop_after(patch, 2)
        assert main(["train", *settings(*RUN, "tracking.every=1", f"output={folder}")]) == 143
    return folder


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["config.yaml", "run.json", "log.jsonl", "progress.json", "optimizer.pt", "weights.*"])
def test_a_damaged_file_gives_a_message_or_the_same_run(settings, stopped, whole, tmp_path, capsys, name, damage):
    run = shutil.copytree(stopped, tmp_path / "run")
    (path,) = run.rglob(name)
    path.write_bytes(DAMAGES[damage](path.read_bytes())) if DAMAGES[damage] else path.unlink()
    if main(["train", *settings(*RUN, f"output={run}", "resume=true")]):
        assert str(run) in capsys.readouterr().err.partition("error: ")[2]
    else:
        assert name == "log.jsonl"
        assert distance(whole, run) == 0


def test_a_damaged_record_of_a_finished_run_is_named(settings, whole, tmp_path, capsys):
    run = shutil.copytree(whole, tmp_path / "run")
    (run / "metrics.json").write_text("{}")
    given = ["train", *settings(*RUN, f"output={run}", "resume=true")]
    assert main(given) == 2
    assert "metrics.json is damaged" in capsys.readouterr().err
    (run / "metrics.json").unlink()
    assert main(given) == 0
    assert distance(whole, run) == 0


@pytest.mark.slow
def test_kill_9_at_twenty_moments(settings, tmp_path):
    def given(name):
        return settings(
            *RUN, "checkpoint.steps=3", "resume=true", f"output={tmp_path}/{name}", f"cache.dir={tmp_path}/c{name}"
        )

    seconds = {}
    for size in (1, 2):
        fork(size, given(f"whole{size}"), partial(faults.note_cpu_seconds, tmp_path / "time")).succeeded()
        seconds[size] = float((tmp_path / "time").read_text())
    inside_writes = [
        (2, "numpy:save", 1, "c{}/features-*/*/.partial-*"),
        (1, "numpy:save", 2, "c{}/features-*/*/.partial-*"),
        (2, "torch:save", 2, "{}/checkpoints/.partial-*"),
        (1, "torch:save", 5, "{}/checkpoints/.partial-*"),
        (1, "detectors.training.checkpoint:remove", 1, "{}/checkpoints/.partial-step-*"),
        (1, "detectors.exports.writing:write_weights", 1, "{}/.partial-*-export"),
    ]
    kills = [
        (size, partial(faults.signal_at, target, call, signal.SIGKILL, 0), leftover)
        for size, target, call, leftover in inside_writes
    ]
    rng = random.Random(0)
    for size in [1] * 15 + [2] * 5:
        kills.append(
            (size, partial(faults.kill_after, rng.uniform(0.01, 0.85) * seconds[size], rng.randrange(size)), "")
        )

    resumed_from = []
    for name, (size, kill, leftover) in enumerate(kills):
        assert -signal.SIGKILL in fork(size, given(name), kill).codes
        assert not leftover or list(tmp_path.glob(leftover.format(name)))
        fork(size, given(name)).succeeded()
        assert facts(tmp_path / str(name))["world_size"] == size
        assert distance(tmp_path / f"whole{size}", tmp_path / str(name)) == 0
        assert not list((tmp_path / str(name)).rglob(".partial-*"))
        resumed_from.append(facts(tmp_path / str(name))["resumed_from_step"])
    print("resumed from the steps", resumed_from)
    assert len(set(resumed_from[len(inside_writes) :])) >= 4


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_whole(settings, whole, tmp_path):
    given = settings(*RUN, "checkpoint.steps=1", f"output={tmp_path}")
    outcome = fork(1, given, partial(faults.fill_disk_at, STEP, 3))
    assert outcome.codes == [2]
    assert "Is the disk full?" in outcome.text
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["step-00000001", "step-00000002"]
    assert Detector.load(tmp_path / "checkpoints" / "step-00000002").predict(["the river"])
    fork(1, [*given, "resume=true"]).succeeded()
    assert distance(whole, tmp_path) < 1e-5  # `whole` ran in this process, perhaps on more threads


@pytest.mark.slow
def test_sigterm_to_one_process_saves_and_the_run_goes_on_with_another_number(settings, train, tmp_path):
    given = settings(*RUN, "dropout=0", "precision=fp32", f"output={tmp_path}", "resume=true")
    outcome = fork(2, given, partial(faults.signal_at, STEP, 2, signal.SIGTERM, 1))
    assert outcome.codes == [143, 143]
    assert outcome.text.count("Stopped at step 3") == 1
    fork(3, given).succeeded()
    assert (facts(tmp_path)["world_size"], facts(tmp_path)["resumed_from_step"]) == (3, 3)
    assert distance(train(*RUN, "dropout=0", "precision=fp32"), tmp_path) < 1e-5
