"""The heads of an export that the new run does not name."""

import pytest
import tiny
import torch
import yaml
from distributed.processes import distance, fork

from detectors import Detector
from detectors.cli.main import main

TEXT = "the river and the stone delve moreover robust tapestry of the landscape."


@pytest.fixture(scope="module")
def start(train):
    return train("max_steps=3", "+head@heads.domain=domain", task="joint")


@pytest.fixture
def refusal(settings, start, tmp_path, capsys):
    def run(*extra):
        capsys.readouterr()
        assert main(["train", *settings(f"init_from={start}", f"output={tmp_path}/run", *extra, task="classify")]) == 2
        return capsys.readouterr().err

    return run


def test_on_a_frozen_encoder_a_head_trains_if_it_has_labels_and_else_stays_as_it_is(train, start):
    run = train(f"init_from={start}", "phases=frozen", "max_steps=3", "sanity_check=true", task="classify")
    before, after = Detector.load(start), Detector.load(run)
    assert set(after.model.heads) == {"authorship", "intervals", "domain"}
    old, new = before.model.trained_weights(), after.model.trained_weights()
    assert {name.split(".")[1] for name in old if not torch.equal(old[name], new[name])} == {"authorship", "domain"}
    assert after.predict([TEXT])[0].candidates == before.predict([TEXT])[0].candidates != []


@pytest.mark.slow
def test_two_processes_keep_a_head_as_one_does(train, settings, start, tmp_path):
    given = [f"init_from={start}", "phases=frozen", "max_steps=3", "dropout=0", "precision=fp32"]
    fork(2, settings(*given, f"output={tmp_path}", task="classify")).succeeded()
    assert distance(train(*given, task="classify"), tmp_path) < 1e-5


def test_a_head_that_would_go_stale_is_refused_until_it_is_dropped(train, start, refusal):
    message = refusal()
    assert "head 'intervals' of init_from" in message and "'keep_heads=[domain]'" in message
    run = train(f"init_from={start}", "keep_heads=[domain]", "heads.domain.weight=2", "max_steps=1", task="classify")
    heads = Detector.load(run).model.heads
    assert (set(heads), heads["domain"].config.weight) == ({"authorship", "domain"}, 2)


@pytest.mark.parametrize("every", [1, 30])
def test_a_label_that_a_kept_head_does_not_know_is_refused(refusal, corpus, tmp_path, read_json, every):
    for split in ("train", "valid"):
        rows = read_json(corpus / f"classify/{split}.jsonl")
        for row in rows[every - 1 :: every]:
            row["data_type"] = "poem"
        tiny.write_rows(tmp_path / f"data/{split}.jsonl", rows)
    assert "head 'domain' knows only news, story" in refusal(f"data.path={tmp_path}/data", "phases=frozen")


def test_only_the_exports_own_heads_can_be_kept(refusal):
    assert "'domian' is not one of" in refusal("keep_heads=[domian]")


def test_a_run_that_dropped_heads_without_the_setting_is_told_how_to_resume(train, start, refusal, tmp_path):
    given = [f"init_from={start}", "phases=frozen", "max_steps=1"]
    stored = train(*given, "keep_heads=[]", task="classify", output=tmp_path / "run") / "config.yaml"
    values = yaml.safe_load(stored.read_text())
    del values["keep_heads"]
    stored.write_text(yaml.safe_dump(values, sort_keys=False))
    assert refusal(*given, "resume=true").endswith("add: 'keep_heads=[]'\n")
