import time

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from scipy.stats import norm

from detectors.corpus.quality.dimension import persistent_homology_dimension, tree_lengths
from detectors.corpus.quality.divergence import divergences


def tree_length(points):
    return minimum_spanning_tree(cdist(points, points)).sum()


def plain_dimension(points, rng):
    sizes = range(40, len(points), (len(points) - 40) // 7)
    slopes = []
    for _ in range(3):
        lengths = [
            np.median([tree_length(rng.choice(points, size, replace=False)) for _ in range(7)]) for size in sizes
        ]
        slopes.append(np.polyfit(np.log(sizes), np.log(lengths), 1)[0])
    return 1 / (1 - np.mean(slopes))


def test_tree_lengths_equal_scipys():
    rng = np.random.default_rng(0)
    points = rng.normal(50, 1, (60, 20)).astype(np.float32)
    members = rng.permuted(np.arange(60) < np.array([60, 41, 41, 7, 2])[:, None], axis=1)
    assert tree_lengths(points, members) == pytest.approx([tree_length(points[row]) for row in members], rel=1e-5)


TOO_LOW = pytest.mark.xfail(strict=True, reason="the published estimator reads 11 to 13% low on these cubes")


@pytest.mark.parametrize("dimension", [2, 3, 4, 5, *(pytest.param(high, marks=TOO_LOW) for high in (6, 7, 8))])
def test_cubes_of_known_dimension(dimension):
    rng = np.random.default_rng(0)
    estimates = [persistent_homology_dimension(rng.random((510, dimension)), rng) for _ in range(10)]
    assert np.mean(estimates) == pytest.approx(dimension, rel=0.1)


@pytest.mark.parametrize("dimension", range(2, 9))
def test_spheres_of_known_dimension(dimension):
    rng = np.random.default_rng(0)
    clouds = rng.normal(size=(5, 510, dimension + 1))
    clouds /= np.linalg.norm(clouds, axis=2, keepdims=True)
    assert np.mean([persistent_homology_dimension(cloud, rng) for cloud in clouds]) == pytest.approx(dimension, rel=0.1)


def test_it_agrees_with_plain_scipy_at_over_twice_the_speed():
    rng = np.random.default_rng(0)
    points = rng.random((200, 4)) @ rng.normal(size=(4, 768))
    results, seconds = [], []
    for estimate in (persistent_homology_dimension, plain_dimension):
        start = time.thread_time()
        results.append(estimate(points, rng))
        seconds.append(time.thread_time() - start)
    assert results[0] == pytest.approx(results[1], rel=0.1)
    assert 2 * seconds[0] < seconds[1]


@pytest.mark.parametrize("points", [np.random.default_rng(0).random((46, 3)), np.ones((100, 3))])
def test_too_few_distinct_points_have_no_dimension(points):
    assert np.isnan(persistent_homology_dimension(points, np.random.default_rng(0)))


def test_jensen_shannon_sees_the_shift_that_kl_tts_misses():
    values = norm.ppf(np.linspace(0.001, 0.999, 2000))
    apart, wider = divergences(values, values + 2, seed=0), divergences(values, values * 2, seed=0)
    assert apart["kl_tts"] < 0.01
    # Of two unit Gaussians two apart, by numerical integration.
    assert apart["js_divergence"] == pytest.approx(0.486, abs=0.02)
    assert apart["js_by_chance"] < 0.01
    assert wider["kl_tts"] > 0.2
    assert divergences(values[:19], values, seed=0)["kl_tts"] is None
