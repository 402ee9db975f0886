import random

import pytest

from detectors.inference.stitch import stitch
from detectors.records import within

ZONES = [(0, 100), (100, 200), (200, 300)]


def test_one_window_is_ranked_as_it_is():
    assert stitch([(0, 50)], [[(0, 10, 0.25), (5, 50, 0.75)]]) == [(5, 50, 0.75), (0, 10, 0.25)]


def test_an_interval_across_three_windows_becomes_one():
    windows = [[(60, 120, 0.9)], [(80, 220, 0.8)], [(180, 260, 0.7)]]
    assert stitch(ZONES, windows) == [(60, 260, pytest.approx((40 * 0.9 + 100 * 0.8 + 60 * 0.7) / 200))]


def test_an_interval_in_the_overlap_is_reported_once():
    assert stitch(ZONES, [[(85, 95, 0.5)], [(85, 95, 0.75)], []]) == [(85, 95, 0.5)]


def test_a_sure_interval_is_not_extended_by_an_unlikely_one():
    assert stitch(ZONES, [[(50, 110, 0.75)], [(80, 190, 0.125)], []]) == [(50, 110, 0.75), (80, 190, 0.125)]


def test_clipping_agrees_with_sets_of_characters():
    rng = random.Random(0)
    for _ in range(50):
        spans, bounds = (
            [*zip(*[iter(sorted(rng.sample(range(40), 2 * rng.randint(0, 4))))] * 2, strict=True)] for _ in "ab"
        )
        first, second, both = (
            {at for span in part for at in range(*span)} for part in (spans, bounds, within(spans, bounds))
        )
        assert both == first & second
