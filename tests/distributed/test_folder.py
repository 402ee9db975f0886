"""Two runs that want one folder."""

import shlex
import shutil

import yaml

from detectors.cli.main import main
from detectors.training import fit
from detectors.training.checkpoint import Checkpoints

SHORT = ["max_steps=3", "checkpoint.steps=1", "data.max_rows={train:40,valid:12,test:12}"]


def once_before(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def wrapped(*arguments):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, wrapped)


def test_a_live_run_cannot_be_resumed_by_another(settings, tmp_path, monkeypatch, capsys):
    given, statuses = ["train", *settings(*SHORT, f"output={tmp_path}", "resume=true")], []
    once_before(monkeypatch, Checkpoints, "_prune", lambda: statuses.append(main(given)))
    assert main(given) == 0
    assert statuses == [2]
    assert "Another run is writing" in capsys.readouterr().err
    assert main(given) == 0


def test_a_run_that_ends_while_another_prepares_is_kept(settings, train, tmp_path, monkeypatch, capsys):
    once_before(monkeypatch, fit, "set_up", lambda: train(*SHORT, "seed=1", output=tmp_path))
    assert main(["train", *settings(*SHORT, "seed=2", f"output={tmp_path}")]) == 2
    assert "since this one started" in capsys.readouterr().err
    assert "\nseed: 1\n" in (tmp_path / "config.yaml").read_text()


def test_a_users_copy_of_a_checkpoint_is_not_pruned(train, tmp_path, monkeypatch):
    folder, copy = tmp_path / "checkpoints", "step-00000001-good"
    once_before(monkeypatch, Checkpoints, "_prune", lambda: shutil.copytree(folder / "step-00000001", folder / copy))
    train(*SHORT, "checkpoint.keep=1", output=tmp_path)
    assert (folder / copy / "weights.safetensors").exists()
    assert not (folder / "step-00000001").exists()


def test_a_refusal_to_resume_gives_the_settings_that_would_match(settings, train, tmp_path, capsys):
    train(*SHORT, "seed=3", "monitor=[verdict.auroc]", output=tmp_path)
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text())
    del stored["phases"][0]["clip"], stored["heads"]["intervals"]["weight"]  # as if a later release had added them
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    given = ["train", *settings(*SHORT, f"output={tmp_path}", "resume=true")]
    assert main(given) == 2
    advice = shlex.split(capsys.readouterr().err.partition("add: ")[2])
    assert advice == ['monitor=["verdict.auroc"]', "seed=3"]
    assert main([*given, *advice]) == 0
