"""A setting means the same in an override and in a YAML file."""

import pytest
import torch
from omegaconf import OmegaConf

from detectors import precision
from detectors.training.build import prepare
from detectors.training.config import load_config

SMALL = {"task": "classify", "encoder": "minilm-multi"}


@pytest.fixture
def both_ways(tmp_path):
    def load(groups, *settings):
        defaults = [{f"override /{group}": name} for group, name in groups.items()]
        values = OmegaConf.merge({"defaults": defaults}, OmegaConf.from_dotlist(list(settings)))
        (tmp_path / "experiment").mkdir(exist_ok=True)
        (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\n{OmegaConf.to_yaml(values)}")
        typed = load_config([*(f"{group}={name}" for group, name in groups.items()), *settings])
        assert load_config(["experiment=mine"], tmp_path) == typed
        return typed

    return load


@pytest.mark.parametrize(
    ("groups", "settings", "trains", "rate"),
    [
        ({}, [], "all", 1e-4),
        ({}, ["encoder.lora.rank=4", "preset.tuned.lora_lr=0.1"], "all", 1e-4),
        ({}, ["encoder.quantization=4bit"], "lora", 1e-3),
        ({"phases": "lora"}, [], "lora", 1e-3),
        ({"encoder": "smollm"}, [], "lora", 5e-4),
    ],
)
def test_the_small_classifier_trains_in_full_unless_it_cannot(both_ways, groups, settings, trains, rate):
    (phase,) = both_ways(SMALL | groups, *settings).phases
    assert (phase.train, phase.encoder_lr) == (trains, rate)


def test_the_recipe_can_be_left_out():
    (phase,) = load_config(["task=classify", "encoder=minilm-multi", "~recipe"]).phases
    assert (phase.train, phase.encoder_lr) == ("lora", 5e-4)


def test_epochs_are_added_only_to_a_phase_whose_own_are_unset(both_ways):
    def lengths(config):
        return [(phase.epochs, phase.min_steps) for phase in config.phases]

    assert lengths(both_ways(SMALL)) == [(2, 150)]
    assert lengths(both_ways(SMALL, "preset.tuned.epochs=2")) == [(2, 0)]
    assert lengths(load_config(["phases=two_phase", "phases.0.epochs=5"])) == [(5, 0), (3, 150)]
    assert lengths(load_config(["phases=two_phase", "phases.1.epochs=5"])) == [(3, 0), (5, 0)]
    assert lengths(load_config(["phases=lora", "phases.0.epochs=5", "phases.0.min_steps=9"])) == [(5, 9)]


@pytest.mark.parametrize(
    ("groups", "preset"),
    [
        ({}, "deberta"),
        ({"lang": "ru"}, "mdeberta"),
        ({"lang": "ru", "encoder": "deberta"}, "deberta"),
        ({"lang": "ru", "encoder": "auto/deberta"}, "mdeberta"),
    ],
)
def test_an_encoder_that_is_named_is_never_replaced(both_ways, groups, preset):
    assert both_ways({"task": "pan_binary"} | groups).preset.name == preset


def test_a_model_that_is_named_is_never_replaced(both_ways):
    assert both_ways({"task": "pan_binary", "lang": "ru"}, "encoder.name=my/model").encoder.name == "my/model"


def test_an_export_fills_in_only_what_is_unset(both_ways, train):
    start = f"init_from={train('max_steps=1', 'heads.intervals.token_scale=0.5', 'heads.intervals.sole_author=false')}"
    config = both_ways({"task": "detect"}, start, "heads.intervals.sole_author=true")
    head = config.heads["intervals"]
    assert (config.preset.name, head["token_scale"], head["sole_author"]) == ("minilm-multi", 0.5, True)
    assert both_ways({"encoder": "mistral"}, start).preset.name == "mistral"


def test_dropout_leaves_the_precision_alone(settings, monkeypatch):
    monkeypatch.setattr(precision, "fast_dtype", lambda device: torch.bfloat16)
    setup = prepare(load_config(settings("dropout=0")), torch.device("cpu"))
    assert setup.model.encoder.precision.train_dtype == torch.bfloat16
