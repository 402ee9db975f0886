"""Optuna's advice on which trial to run next and which to stop, from a study rebuilt out of the storage."""

from collections.abc import Iterable, Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from detectors.sweeps.space import Axis, Params
from detectors.sweeps.storage import Trial

_STARTUP_TRIALS = 8
_TRIALS_BEFORE_PRUNING = 3
_REDRAWS = 200
_STEPS_PER_PHASE = 100_000
_STATES = {
    "running": TrialState.RUNNING,
    "finished": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def suggest(axes: Mapping[str, Axis], trials: Iterable[Trial], seed: int) -> Params | None:
    """A combination that has not been tried, or None if none can be found."""
    trials = list(trials)
    # The "liar" counts running trials as poor, which keeps those that start together apart.
    sampler = optuna.samplers.TPESampler(n_startup_trials=_STARTUP_TRIALS, seed=seed, constant_liar=True)
    study = _study(axes, trials, sampler)
    for _ in range(_REDRAWS):
        drawn = study.ask({key: _distribution(axis) for key, axis in axes.items()}).params
        values = {key: _to_override(axes[key], drawn[key]) for key in axes}
        if all(values != trial.values for trial in trials):
            return values
        if study.sampler is sampler:
            study.sampler = optuna.samplers.RandomSampler(seed)
    return None


def should_prune(axes: Mapping[str, Axis], trials: Iterable[Trial], trial: Trial) -> bool:
    """Whether its best score is below the median that the finished trials had at its latest epoch."""
    study = _study(axes, [other for other in trials if other.number != trial.number])
    return optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING).prune(study, _frozen(axes, trial))


def _study(axes: Mapping[str, Axis], trials: Iterable[Trial], sampler: Any = None) -> optuna.Study:
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_frozen(axes, trial) for trial in trials)
    return study


def _frozen(axes: Mapping[str, Axis], trial: Trial) -> FrozenTrial:
    moments = {tuple(map(int, moment.split("."))): score for moment, score in trial.scores.items()}
    return create_trial(
        state=_STATES[trial.state],
        value=trial.score,
        params={key: _to_param(axes[key], value) for key, value in trial.values.items()},
        distributions={key: _distribution(axis) for key, axis in axes.items()},
        intermediate_values={phase * _STEPS_PER_PHASE + epoch: score for (phase, epoch), score in moments.items()},
    )


def _distribution(axis: Axis) -> BaseDistribution:
    if not axis.bounds:
        return IntDistribution(0, len(axis.values) - 1) if axis.ordered else CategoricalDistribution(axis.values)
    low, high = axis.bounds
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, log=axis.log)
    return FloatDistribution(low, high, log=axis.log)


def _to_override(axis: Axis, drawn: Any) -> str:
    if isinstance(drawn, float):
        return str(min(max(float(f"{drawn:.4g}"), axis.bounds[0]), axis.bounds[1]))
    return axis.values[drawn] if axis.ordered else str(drawn)


def _to_param(axis: Axis, typed: str) -> Any:
    if axis.bounds:
        return type(axis.bounds[0])(typed)
    return axis.values.index(typed) if axis.ordered else typed
