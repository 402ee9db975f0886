"""Hydra's sweep syntax, and Optuna's part in a search."""

import random

import pytest

from detectors.errors import InputError
from detectors.sweeps import search
from detectors.sweeps.space import SearchSpace
from detectors.sweeps.storage import Trial
from detectors.training.config import settled_heads


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("seed=1,2,1", ["1", "2"]),
        ("seed=range(1,6,2)", ["1", "3", "5"]),
        ("heads.a.hidden=[8,4],[2]", ["[8,4]", "[2]"]),
        ("data.hold_out.source='a, b','вики'", ["'a, b'", "'вики'"]),
        ("encoder=glob(mistral*)", ["mistral", "mistral-4bit"]),
        ("+head@heads.extra=choice(domain,family)", ["domain", "family"]),
    ],
)
def test_hydras_forms_of_a_sweep(text, values):
    assert [list(trial.values()) for trial in SearchSpace.parse([text]).grid()] == [[value] for value in values]


def test_a_shuffle_is_repeatable_and_leaves_the_global_generator_alone():
    orders = []
    for seed in (1, 2):
        random.seed(seed)
        orders.append(SearchSpace.parse(["seed=shuffle(range(0,20))"]).axes["seed"].values)
        assert random.getstate() == random.Random(seed).getstate()
    assert orders[0] == orders[1] != sorted(orders[0], key=int)


def test_lists_and_paths_that_hydra_cannot_parse_stay_fixed():
    fixed = ["monitor=[intervals.map50,verdict.auroc]", "data.path=/данные (1)/x"]
    space, config = SearchSpace.parse([*fixed, "seed=1,2", "encoder.name=a/b,c/d"]).completed()
    assert (space.fixed, config.data.path) == (fixed, "/данные (1)/x")
    configs = map(space.config, space.grid())
    assert [(one.seed, one.encoder.name) for one in configs] == [(1, "a/b"), (1, "c/d"), (2, "a/b"), (2, "c/d")]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["output=a,b"], "whole sweep"),
        (["seed=1,2", "seed=3"], "both swept and set"),
        (["dropout=interval(0,0.5)"], "sweep.trials"),
        (["dropout=tag(log,interval(0,1))"], "above 0"),
        (["seed=range(1,1000000000)"], "10,000"),
        (["seed=range(1,200)", "epochs=range(1,200)"], "39,601 trials"),
        (["sweep.trials=3"], "nothing is swept"),
        (["seeds=1,2"], "Did you mean 'seed'"),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(InputError, match=message):
        SearchSpace.parse(overrides).completed()


@pytest.mark.parametrize(("name", "task"), [("decoder", "detect"), ("classifier", "classify")])
def test_the_shipped_searches_propose_valid_settings(name, task):
    space, config = SearchSpace.parse([f"task={task}", "phases=frozen", f"+search={name}"]).completed()
    values = search.suggest(space.axes, [], 0)
    proposed = space.config(values)
    assert settled_heads(proposed)
    assert proposed.phases[0].lr == float(values["preset.frozen.lr"]) != config.phases[0].lr


def test_a_search_closes_in_on_a_peak_and_repeats_nothing():
    axes = SearchSpace.parse(["x=interval(0,1)", "n=int(interval(1,9))", "r=range(0,40,10)"]).axes
    trials = []
    for number in range(30):
        values = search.suggest(axes, trials, number)
        assert 1 <= int(values["n"]) <= 9 and values["r"] in ("0", "10", "20", "30")
        trials.append(Trial(number, values, "finished", score=-abs(float(values["x"]) - 0.8)))
    assert sum(trial.score for trial in trials[-10:]) / 10 > -0.17  # at random, -0.34

    axes, trials = SearchSpace.parse(["a=1,2", "b=x,y"]).axes, []
    while values := search.suggest(axes, trials, len(trials)):
        trials.append(Trial(len(trials), values))
    assert len(trials) == 4


def test_only_a_trial_below_the_median_is_poor():
    axes = SearchSpace.parse(["x=interval(0,1)"]).axes
    done = [
        Trial(n, {"x": "0.5"}, "finished", scores={"0.1": score}, score=1.0) for n, score in enumerate([0.2, 0.5, 0.9])
    ]
    low, high = (Trial(9, {"x": "0.1"}, scores={"0.1": score}) for score in (0.45, 0.55))
    assert search.should_prune(axes, done, low)
    assert not search.should_prune(axes, done, high)
    assert not search.should_prune(axes, done[:2], low)
