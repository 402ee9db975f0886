import math

import numpy as np
import pytest
import torch

from detectors.accel import speed_up
from detectors.accel.kernels import FastDropout
from detectors.batch import Features, Window
from detectors.detr.pooling import DecayPooling
from detectors.inference.intervals import non_max_suppression
from detectors.model import build_heads
from detectors.records import Record

SMALL = {"width": 8, "attention_heads": 2, "feedforward": 8, "encoder_layers": 1, "num_queries": 4, "mixing": "pooling"}


@pytest.mark.parametrize("lengths", [[7, 4], [1], [16, 15], [70, 33, 17]])
def test_averages_agree_with_a_loop(lengths):
    values, mask = torch.randn(len(lengths), lengths[0], 4), torch.arange(lengths[0]) < torch.tensor(lengths)[:, None]
    found = DecayPooling(mask, 2).averages(values)
    for row, length in enumerate(lengths):
        for token in range(length):
            expected = []
            for side in (range(token + 1), range(token, length)):
                for channels, reach in ((slice(2), 2.5), (slice(2, 4), 160)):
                    weights = torch.tensor([math.exp(-abs(token - other) / reach) for other in side])
                    expected.append(weights @ values[row, list(side), channels] / (weights.sum() + 0.5))
            torch.testing.assert_close(found[row, token], torch.cat(expected))


@pytest.mark.parametrize("kind", [{"kind": "tagger"}, {"kind": "intervals", "tagger_weight": 1.0}])
@pytest.mark.parametrize("runs", [3, 6, 40])
def test_a_window_with_more_intervals_than_queries_loses_none(kind, runs, monkeypatch):
    (head,) = build_heads({"marks": SMALL | kind}, 8).values()
    tokens = 10 * runs
    machine = torch.tensor([False, *(index % 10 >= 5 for index in range(tokens)), False])
    monkeypatch.setattr(head.crf.inside, "forward", lambda memory: 100 * machine[None, :, None] - 50.0)
    starts = np.array([0, *range(0, 2 * tokens, 2), 2 * tokens])
    ends = np.array([0, *range(1, 2 * tokens, 2), 2 * tokens - 1])
    window = Window(Record("0", "a " * tokens), 0 * starts, starts, ends, (0, 2 * tokens), (0, 2 * tokens))
    with torch.no_grad():
        (reading,) = head.eval().decode(head(Features(machine[None] | True, torch.randn(1, tokens + 2, 8))), [window])
    sure = sorted((found for found in reading.candidates if found[2] > 0.5), key=lambda found: -found[2])
    assert [found[:2] for found in non_max_suppression(sure)] == [(20 * run + 10, 20 * run + 19) for run in range(runs)]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_quick_dropout_drops_its_share_at_each_place_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = FastDropout(rate)(torch.ones(20_001, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.015)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("mixing", ["pooling", "attention"])
@pytest.mark.parametrize("kind", [{"kind": "tagger"}, {"kind": "intervals", "tagger_weight": 1.0}])
def test_bf16_products_hardly_change_the_loss_or_its_gradient(kind, mixing):
    torch.manual_seed(0)
    (head,) = build_heads({"marks": SMALL | kind | {"width": 32, "mixing": mixing, "activation": "gelu"}}, 8).values()
    speed_up(head)
    for weight in head.eval().parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    offsets = np.arange(0, 100, 2)
    window = Window(Record("0", "a " * 50, ((20, 59),)), 0 * offsets, offsets, offsets + 1, (0, 100), (0, 100))
    targets = [head.target(window, np.random.default_rng(0))] * 4
    mask, states, results = torch.ones(4, 50, dtype=torch.bool), torch.randn(4, 50, 8).bfloat16(), []
    for bf16 in (True, False):
        loss = head.loss(Features(mask, states, allow_bf16=bf16), targets)
        results.append((loss, torch.cat([part.flatten() for part in torch.autograd.grad(loss, head.parameters())])))
    (loss, gradient), (exact_loss, exact_gradient) = results
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(exact_loss.item(), rel=0.02)
    assert 0 < (gradient - exact_gradient).norm() < 0.1 * exact_gradient.norm()
