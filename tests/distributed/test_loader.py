"""What a step trains on, and how it is divided."""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from detectors.distributed import DistributedContext
from detectors.training.build import prepare
from detectors.training.config import load_config
from detectors.training.loader import BatchLoader
from detectors.training.phase import Crop, Phase


@pytest.fixture(scope="module")
def setup(settings):
    return prepare(load_config(settings(task="joint")), torch.device("cpu"))


def loader(setup, phase, rank=0, size=1, weights=None):
    rows, context = setup.texts["train"] if phase.crop else setup.training_windows, DistributedContext(rank, size)
    return BatchLoader(phase, (0, 0), rows, weights or setup.dataset.weights, setup.model, None, 128, context)


@hypothesis_settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(1, 500), min_size=1, max_size=60), st.integers(1, 8))
def test_every_row_goes_to_one_process_and_loads_are_even(lengths, processes):
    shares = DistributedContext(0, processes).shard(lengths)
    assert sorted(row for share in shares for row in share) == list(range(len(lengths)))
    loads = [sum(lengths[row] for row in share) for share in shares]
    assert max(loads) - min(loads) <= max(lengths)


def test_a_process_fetches_its_own_rows_alone_and_keeps_to_micro_tokens(setup, monkeypatch):
    one = loader(setup, Phase(batch_rows=64), rank=3, size=8)
    fetched, fetch = [], one._window
    monkeypatch.setattr(one, "_window", lambda row, rng: fetched.append(row) or fetch(row, rng))
    batches = one.step(0, one.batch_indices(0)[0]).batches
    assert len(fetched) == sum(len(batch.windows) for batch in batches) == 8
    assert all(len(b.windows) * max(map(len, b.windows)) <= 128 or len(b.windows) == 1 for b in batches)


def test_an_epoch_shows_each_row_once_in_an_order_of_its_own(setup):
    one = loader(setup, Phase(batch_tokens=300))
    assert sorted(row for step in one.batch_indices(0) for row in step) == list(range(len(one.rows)))
    assert (
        one.batch_indices(0)
        == loader(setup, Phase(batch_tokens=300), rank=2, size=3).batch_indices(0)
        != one.batch_indices(1)
    )


def test_a_datasets_weight_is_how_often_its_rows_are_shown(setup):
    weighted = loader(setup, Phase(), weights=setup.dataset.weights | {"detect": 2.0})
    shown = Counter(row for step in weighted.batch_indices(0) for row in step)
    counts = {(weighted.rows[row].record.fields["dataset"], times) for row, times in shown.items()}
    assert counts == {("detect", 2), ("classify", 1)}


def test_crops_and_noise_depend_on_the_step_and_the_row_alone(setup):
    phase = Phase(batch_rows=40, crop=Crop(probability=1, mixed_probability=1, min_tokens=5))
    rows = loader(setup, phase).batch_indices(0)[0]

    def drawn(size, number):
        batches = [
            batch for rank in range(size) for batch in loader(setup, phase, rank, size).step(number, rows).batches
        ]
        return {
            window.record.id: (window.extent, target.noise.tolist())
            for batch in batches
            for window, target in zip(batch.windows, batch.targets["intervals"], strict=True)
            if target is not None and np.size(target.noise)
        }

    assert drawn(1, 7) == drawn(3, 7) != drawn(1, 8)


def test_attacked_copies_join_train_alone(settings, setup):
    augmented = prepare(load_config(settings("augment.share=0.5", task="joint")), torch.device("cpu"))
    assert 1.45 < len(augmented.texts["train"]) / len(setup.texts["train"]) <= 1.5  # no attack changes a few rows
    assert len(augmented.training_windows) >= len(augmented.texts["train"])
    assert [len(augmented.texts[split]) for split in ("valid", "test")] == [86, 82]


def test_the_reading_thread_works_on_its_own_processs_gpu(setup, monkeypatch):
    one, chosen = loader(setup, Phase()), []
    one.context = replace(one.context, assigned_device=torch.device("cuda", 5))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 5)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: chosen.append((index, threading.get_ident())))
    next(one.steps(one.batch_indices(0), 0))
    ((index, thread),) = chosen
    assert index == 5
    assert thread != threading.get_ident()
