"""How different two samples of dimensions are."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

MIN_VALUES = 20
_SHUFFLES = 100

Values = NDArray[np.float64]


def divergences(human: Values, machine: Values, seed: int) -> dict[str, float | None]:
    """KL_TTS in nats, the Jensen-Shannon divergence in bits, and the latter's mean when the labels are shuffled."""
    if min(len(human), len(machine)) < MIN_VALUES:
        return dict.fromkeys(("kl_tts", "js_divergence", "js_by_chance"))
    pooled = np.concatenate([human, machine])
    edges = bin_edges(pooled)
    first, second = (_histogram(values, edges) for values in (human, machine))
    rng = np.random.default_rng(seed)
    shuffled = (np.split(rng.permutation(pooled), [len(human)]) for _ in range(_SHUFFLES))
    return {
        "kl_tts": float(abs(entropy(first, second) - entropy(second, first))),
        "js_divergence": _jensen_shannon(first, second),
        "js_by_chance": float(
            np.mean([_jensen_shannon(_histogram(a, edges), _histogram(b, edges)) for a, b in shuffled])
        ),
    }


def bin_edges(values: Values) -> Values:
    """Sturges's number of bins, over a range that a few wild estimates do not widen."""
    return np.histogram_bin_edges(np.clip(values, *np.percentile(values, [1, 99])), "sturges")


def _histogram(values: Values, edges: Values) -> Values:
    """Half a count more in each bin keeps the Kullback-Leibler divergence finite."""
    return np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0] + 0.5


def _jensen_shannon(first: Values, second: Values) -> float:
    return float(jensenshannon(first, second, base=2) ** 2)
