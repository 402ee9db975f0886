"""Whole sweeps."""

import signal
from functools import partial

import pytest
from distributed import faults
from distributed.processes import distance, facts, finish, fork, start_launcher

from detectors import Detector
from detectors.cli.main import main
from detectors.data import cached_dataset
from detectors.sweeps.run import Sweep

FEW = ["max_steps=3", "data.max_rows={train:40,valid:12,test:12}"]
QUERIES = "heads.intervals.num_queries"


@pytest.fixture
def sweep(settings, tmp_path):
    places = [f"output={tmp_path}/sweep", f"cache.dir={tmp_path}/cache"]
    return lambda *extra, **choices: ["-m", *settings(*FEW, *places, *extra, **choices)]


@pytest.fixture
def results(tmp_path, read_json):
    return lambda: read_json(tmp_path / "sweep" / "results.json")


def test_a_grid_survives_a_failure_ranks_on_valid_and_resumes(sweep, results, tmp_path, monkeypatch, capsys):
    reads, load, folder = [], cached_dataset.locate, tmp_path / "sweep"
    monkeypatch.setattr(cached_dataset, "locate", lambda *arguments: reads.append(1) or load(*arguments))
    given = ["train", *sweep(f"{QUERIES}=0,3,8")]
    assert main(given) == 0
    assert len(reads) == 1
    assert "left_out.jsonl" in (folder / ".gitignore").read_text().split()
    assert [trial["state"] for trial in results()["trials"]] == ["failed", "finished", "finished"]
    assert f"Trial 0 failed: {QUERIES}=0 must be at least 1" in capsys.readouterr().out
    runs = {number: facts(folder / str(number)) for number in (1, 2)}
    assert runs[1]["encoded_tokens"] == results()["encoded_tokens"] > runs[2]["encoded_tokens"] == 0
    best = max(runs, key=lambda number: runs[number]["valid"]["intervals"]["map50_95"])
    assert results()["best"] == best
    assert Detector.load(folder / "export").model.heads["intervals"].config.num_queries == {1: 3, 2: 8}[best]

    before = results()
    assert main(given) == 2
    assert main([*given, "resume=true", "seed=4"]) == 2
    assert "seed was 0 and is now 4" in capsys.readouterr().err
    assert main(["train", *sweep(f"{QUERIES}=3,8", "resume=true")]) == 2
    assert f"it was a grid of {QUERIES}=0,3,8" in capsys.readouterr().err
    assert main([*given, "resume=true"]) == 0
    assert "Training in" not in capsys.readouterr().err
    assert results() == before


def test_a_damaged_file_is_named_on_resuming(sweep, results, tmp_path, capsys):
    given, folder = ["train", *sweep("seed=1,2", "max_steps=1", "resume=true")], tmp_path / "sweep"
    assert main(given) == 0
    before, paths = results(), [folder / "sweep.json", *folder.glob("trials/[!.]*.*")]
    assert {path.name for path in paths} >= {"0.json", "1.json", "config.yaml", "run.json"}
    for path in paths:
        whole = path.read_bytes()
        half = whole[: len(whole) // 2]
        for damaged in (half, half.rpartition(b"\n")[0], b"", bytes(len(whole))):
            path.write_bytes(damaged)
            capsys.readouterr()
            assert main(given) == 2
            assert f"error: {path} is damaged" in capsys.readouterr().err
        path.write_bytes(whole)
    assert main(given) == 0
    assert results() == before


def test_settings_that_no_trial_can_run_leave_no_folder(sweep, tmp_path, capsys):
    assert main(["train", *sweep(f"{QUERIES}=3,8", f"data.path={tmp_path}/absent")]) == 2
    assert capsys.readouterr().err.count("absent") == 1
    assert main(["train", *sweep(f"{QUERIES}=3,8")[1:]]) == 2
    assert "add -m" in capsys.readouterr().err
    assert not (tmp_path / "sweep").exists()


def test_a_live_sweep_keeps_another_out_of_its_folder(sweep, results, monkeypatch, capsys):
    given, statuses, begin = ["train", *sweep("seed=1,2", "max_steps=1", "resume=true")], [], Sweep._train

    def interrupted(self, trial):
        if not statuses:
            statuses.append(None)
            statuses[0] = main(given)
        begin(self, trial)

    monkeypatch.setattr(Sweep, "_train", interrupted)
    assert main(given) == 0
    assert statuses == [2]
    assert "Another run is writing" in capsys.readouterr().err
    assert [trial["state"] for trial in results()["trials"]] == ["finished"] * 2


def test_leaving_one_out_ranks_nothing_and_shows_the_held_out_rows(sweep, results, tmp_path, corpus, read_json):
    from sklearn.metrics import roc_auc_score

    assert main(["train", *sweep("data.hold_out.model=gpt-4,llama-3-70b", "data.max_rows={train:40}")]) == 0
    assert results()["best"] is None
    assert not (tmp_path / "sweep" / "export").exists()
    rows = {row["id"]: row for row in read_json(corpus / "detect" / "test.jsonl")}
    for trial, model in zip(results()["trials"], ["gpt-4", "llama-3-70b"], strict=True):
        assert trial["rank"] is None
        scored = read_json(tmp_path / "sweep" / str(trial["number"]) / "predictions.jsonl")
        held = [row for row in scored if rows[row["id"]]["model"] in (model, "human")]
        auroc = roc_auc_score([rows[row["id"]]["label"] != "human" for row in held], [row["score"] for row in held])
        assert trial["held_out"]["verdict"]["auroc"] == pytest.approx(auroc)
        assert f"{auroc:.4f}" in (tmp_path / "sweep" / "results.txt").read_text()


@pytest.mark.slow
def test_trials_with_different_metrics_are_ranked_apart(sweep, results):
    assert main(["train", *sweep("monitor=[intervals.map50],[verdict.auroc]", "seed=1,2")]) == 0
    assert results()["best"] is None
    ranks = [trial["rank"] for trial in results()["trials"]]
    assert sorted(ranks[:2]) == sorted(ranks[2:]) == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("parallel", [False, True])
def test_a_search_stops_poor_trials_early(sweep, results, tmp_path, parallel):
    rates = "preset.frozen.lr=tag(log,interval(1e-6,1e-2))"
    given = ["phases=frozen", "max_steps=null", "epochs=4", "heads.authorship.pooling=mean", rates]
    given += ["monitor=[authorship.macro_f1]", "data.max_rows={}", "sweep.trials=9", f"sweep.parallel={parallel}"]
    fork(2, sweep(*given, task="classify")).succeeded()
    trials = results()["trials"]
    pruned = [trial for trial in trials if trial["state"] == "pruned"]
    assert {trial["state"] for trial in trials} == {"finished", "pruned"}
    assert len(trials) == 9
    assert all(2 <= len(trial["scores"]) < 4 and trial["rank"] is None for trial in pruned)
    assert facts(tmp_path / "sweep" / str(results()["best"]))["world_size"] == (1 if parallel else 2)


@pytest.mark.slow
def test_under_the_launcher_each_process_takes_its_own_trials_from_one_cache(sweep, results, train, tmp_path):
    given = sweep(f"{QUERIES}=3,4,5,6", "sweep.parallel=true")
    outcome = finish(start_launcher("8gpu", given, "--num_processes", "2")).succeeded()
    assert 0 < outcome.text.count("Training in") < 4  # only the first process speaks
    for number in "0123":
        run = tmp_path / "sweep" / number
        assert (facts(run)["world_size"], facts(run)["encoded_tokens"]) == (1, 0)
        assert "epoch 1" in (run / "train.log").read_text()
        assert Detector.load(run / "export").predict(["the river"])
    single = train(*FEW, f"{QUERIES}=6", "export.bundle=false", f"cache.dir={tmp_path}/other")
    assert results()["encoded_tokens"] == facts(single)["encoded_tokens"]
    assert distance(single, tmp_path / "sweep" / "3") < 1e-5


@pytest.mark.slow
def test_on_two_processes_a_sweep_outlives_a_failure_on_one_and_a_kill(sweep, results, tmp_path):
    given = sweep("seed=1,2,3", "resume=true", "checkpoint.steps=1")
    fails = partial(faults.raise_at, "detectors.heads.intervals:Intervals.loss", 2, RuntimeError("out of memory"), 1)
    fork(2, sweep("seed=1,2,3", f"output={tmp_path}/whole"), fails).succeeded()
    assert "Trial 0 failed: process 1: RuntimeError: out of memory" in (tmp_path / "whole" / "results.txt").read_text()

    kill = partial(faults.signal_at, "detectors.training.optim:Optimizer.step", 6, signal.SIGKILL, 0)
    assert -signal.SIGKILL in fork(2, given, kill).codes
    fork(2, given).succeeded()
    assert [trial["state"] for trial in results()["trials"]] == ["finished"] * 3
    assert [facts(tmp_path / "sweep" / number)["resumed_from_step"] for number in "012"] == [0, 2, 0]
    for number in "12":
        assert facts(tmp_path / "sweep" / number)["world_size"] == 2
        assert distance(tmp_path / "whole" / number, tmp_path / "sweep" / number) == 0


@pytest.mark.slow
def test_a_failure_in_a_last_backward_pass_ends_a_shared_sweep_which_resumes(sweep, results, tmp_path):
    given = sweep("seed=1,2", "resume=true")
    assert all(fork(2, given, partial(faults.raise_in_backward, RuntimeError("out of memory"), 1)).codes)
    fork(2, given).succeeded()
    assert [trial["state"] for trial in results()["trials"]] == ["finished"] * 2
    assert facts(tmp_path / "sweep" / "1")["world_size"] == 2
