"""Each mistake gets one message that shows the offending value, before any weights load."""

import shutil

import psutil
import pytest
import tiny

from detectors.cli.main import main
from detectors.encoder.source import Source
from detectors.training.config import load_config


@pytest.fixture
def refusal(settings, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(Source, "load", lambda *_, **__: pytest.fail("weights were loaded"))

    def run(*extra, **choices):
        overrides = settings(f"output={tmp_path / 'run'}", *extra, **choices)
        capsys.readouterr()
        assert main(["train", *overrides]) == 2
        assert not (tmp_path / "run/config.yaml").exists()
        message = capsys.readouterr().err
        assert message.count("error: ") == 1
        return message

    return run


@pytest.mark.parametrize(
    ("task", "overrides", "shown"),
    [
        ("detect", "epoch=3", "'epoch'. Did you mean 'epochs'?"),
        ("detect", "heads.intervals.num_querys=3", "'heads.intervals.num_querys'. Did you mean 'num_queries'?"),
        ("detect", "heads.interval.num_queries=3", "heads.interval."),
        ("detect", "heads.intervals.num_queries=0", "num_queries=0"),
        ("detect", "preset.decoder.num_querys=3", "num_querys"),
        ("detect", "phases.0.epochz=1", "epochz"),
        ("detect", "phases.3.lr=1", "phases.3.lr"),
        ("detect", "seed=abc", "abc"),
        ("detect", "lang=de", "lang/de"),
        ("detect", "encoder.layer=9", "encoder.layer=9 must be between 1 and 3"),
        ("detect", "encoder.name=/no/such/model", "/no/such/model"),
        ("detect", "data.path=/no/such (данные)", "/no/such (данные)"),
        ("detect", "monitor=[intervals.map5]", "intervals.map5"),
        ("detect", "phases.0.lr=0", "phases.0 trains nothing"),
        ("classify", "phases.0.train=top", "phases.0 trains nothing"),
        ("classify", "phases=lora;encoder.lora.targets=[q_proj]", "'q_proj' matches no layer of BertModel"),
        ("classify", "encoder.quantization=4bit;phases=full", "encoder.quantization=4bit"),
        ("classify", "+head@heads.tone=classifier;heads.tone.column=tone", "head 'tone' in 'tone'"),
        ("classify", "+head@heads.intervals=intervals", "ai_char_intervals"),
        ("classify", "+head@heads.domain=domain;main=domain", "heads.domain.human"),
    ],
)
def test_bad_settings(refusal, task, overrides, shown):
    assert shown in refusal(*overrides.split(";"), task=task)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"ai_char_intervals": [[5, 9999]]}, "9999"),
        ({"label": "human", "ai_char_intervals": [[0, 5]]}, "human"),
        ({"data_type": "poem"}, "'data_type' is 'poem' in valid"),
    ],
)
def test_bad_rows(refusal, corpus, tmp_path, read_json, change, shown):
    data = shutil.copytree(corpus / "detect", tmp_path / "data")
    rows = read_json(data / "valid.jsonl")
    rows[2] |= change
    tiny.write_rows(data / "valid.jsonl", rows)
    message = refusal(f"data.path={data}", "+head@heads.domain=domain")
    assert "valid.jsonl, row 3" in message
    assert shown in message


def test_an_empty_split(refusal, corpus, tmp_path):
    data = shutil.copytree(corpus / "detect", tmp_path / "data")
    (data / "valid.jsonl").write_text("")
    assert "valid" in refusal(f"data.path={data}")


def test_a_run_folder_is_never_overwritten(refusal, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/notes.txt").write_text("mine")
    assert "never overwritten" in refusal()
    assert "never overwritten" in refusal("resume=true")
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["notes.txt"]


def test_a_7b_encoder_on_a_small_machine(refusal, monkeypatch):
    small = psutil.virtual_memory()._replace(total=16e9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: small)
    assert "encoder=minilm-multi" in refusal("encoder.name=mistralai/Mistral-7B-v0.3", encoder="mistral")


@pytest.mark.parametrize(
    ("overrides", "name", "trains"),
    [
        ("task=detect lang=bi", "mistralai/Mistral-7B-v0.3", ["heads"]),
        ("task=classify", "mistralai/Mistral-7B-v0.3", ["lora"]),
        ("task=joint", "mistralai/Mistral-7B-v0.3", ["lora"]),
        ("task=pan_binary", "microsoft/deberta-v3-base", ["heads", "all"]),
        ("task=pan_binary lang=ru", "microsoft/mdeberta-v3-base", ["heads", "all"]),
        ("task=pan_collab lang=bi", "microsoft/mdeberta-v3-base", ["heads", "all"]),
        ("experiment=advacheck_task2", "microsoft/deberta-v3-base", ["heads", "all"]),
    ],
)
def test_defaults(overrides, name, trains):
    config = load_config(overrides.split())
    assert (config.encoder.name, [phase.train for phase in config.phases]) == (name, trains)


def test_first_token_pooling_on_a_causal_encoder(refusal):
    assert "pooling=first" in refusal("heads.authorship.pooling=first", task="classify", encoder="llama")


def test_a_head_from_an_export_keeps_its_meaning(classify_run, refusal):
    assert "pooling first" in refusal(f"init_from={classify_run}", "heads.authorship.pooling=mean", task="classify")


def test_an_export_brings_its_preset(classify_run):
    assert load_config(["task=classify", f"init_from={classify_run}"]).preset.name == "minilm-multi"


def test_init_from_does_not_trade_a_bound_for_a_far_weaker_one_unasked(settings, classify_run, tmp_path, capsys):
    given = [f"init_from={classify_run}/export", "data.max_rows.valid=8", "max_steps=1", f"output={tmp_path}"]
    assert main(["train", *settings(*given, task="classify")]) == 2
    message = capsys.readouterr().err
    assert "independent human texts support only" in message
    assert not list(tmp_path.iterdir())
    assert main(["train", *settings(*given, message.split()[-1].rstrip("."), task="classify")]) == 0
