from itertools import permutations

import numpy as np
import pytest
import torch

from detectors.detr.config import DetrConfig
from detectors.detr.criterion import detr_loss
from detectors.detr.denoising import Target, Targets
from detectors.detr.geometry import from_ends, generalized_iou, to_ends
from detectors.detr.matcher import match, matching_costs
from detectors.detr.model import Detr

CONFIG = DetrConfig(width=16, attention_heads=2, feedforward=16, encoder_layers=1, decoder_layers=2, num_queries=5)
LENGTHS, COUNTS = [9, 4, 7], [3, 0, 1]


@pytest.fixture
def case():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = Detr(CONFIG, 8).eval()
    torch.nn.init.normal_(model.refine[-1].weight, std=0.3)
    mask = torch.arange(9) < torch.tensor(LENGTHS)[:, None]
    targets = [Target.draw(np.sort(rng.random(2 * count)).reshape(-1, 2), 5, rng) for count in COUNTS]
    return model, torch.randn(3, 9, 8), mask, targets


def collate(targets):
    return Targets.collate(targets, CONFIG, torch.device("cpu"))


def plain_giou(a, b):
    overlap = max(0, min(a[1], b[1]) - max(a[0], b[0]))
    union, hull = a[1] - a[0] + b[1] - b[0] - overlap, max(a[1], b[1]) - min(a[0], b[0])
    return overlap / union - (hull - union) / hull


def test_the_published_sizes_give_the_published_parameter_count():
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Detr(DetrConfig(), 4096).parameters()) == 7_974_237


def test_giou_agrees_with_its_definition_and_survives_zero_width():
    ends = torch.rand(50, 2, 2, generator=torch.Generator().manual_seed(0)).sort(-1).values
    got = generalized_iou(from_ends(ends[:, 0]), from_ends(ends[:, 1]))
    assert got.tolist() == pytest.approx([plain_giou(*pair) for pair in ends.tolist()], abs=1e-5)
    assert generalized_iou(torch.tensor([0.5, 0.0]), torch.tensor([0.5, 0.0])).isfinite()


def test_matching_and_loss_agree_with_brute_force(case):
    model, states, mask, targets = case
    batch = collate(targets)
    with torch.no_grad():
        output = model(states, mask, batch)
    pairs = match(matching_costs(output, batch, CONFIG), batch.counts).T.tolist()
    anchors, expected = to_ends(output.anchors).numpy(), 0.0
    for layer in range(2):
        for row, count in enumerate(COUNTS):
            boxes, logits, true = output.intervals[layer, row], output.logits[layer, row], batch.intervals[row]
            p = logits.softmax(-1)[:, 0].numpy()

            def geometry(box, target):
                return float((box - target).abs().sum()), plain_giou(to_ends(box).tolist(), to_ends(target).tolist())

            def cost(query, target, boxes=boxes, true=true, p=p):
                l1, giou = geometry(boxes[query], true[target])
                focal = -0.25 * (1 - p[query]) ** 2 * np.log(p[query]) + 0.75 * p[query] ** 2 * np.log(1 - p[query])
                return 5 * l1 - giou + 2 * focal + np.linalg.norm(to_ends(boxes[query]).numpy() - anchors[query])

            best = min(permutations(range(5), count), key=lambda qs: sum(cost(q, t) for t, q in enumerate(qs)))
            assert {(q, t) for *where, q, t in pairs if where == [layer, row]} == {(q, t) for t, q in enumerate(best)}
            for target, query in enumerate(best):
                l1, giou = geometry(boxes[query], true[target])
                expected += 10 * l1 / 2 + 1 - giou
                for group in range(5):
                    l1, giou = geometry(output.denoised[layer, row, group * 3 + target], true[target])
                    expected += (9 * l1 / 2 + 3 * (1 - giou)) / 5
            for query, (machine, background) in enumerate(logits.sigmoid().tolist()):
                right, wrong = (machine, background) if query in best else (background, machine)
                expected -= 2 * (0.75 * (1 - right) ** 2 * np.log(right) + 0.25 * wrong**2 * np.log(1 - wrong))
    assert float(detr_loss(output, batch, CONFIG)) == pytest.approx(expected, rel=1e-4)


def test_matching_queries_ignore_the_targets(case):
    model, states, mask, targets = case
    with_targets, without = model(states, mask, collate(targets)), model(states, mask)
    torch.testing.assert_close(with_targets.intervals, without.intervals)
    torch.testing.assert_close(with_targets.logits, without.logits)


def test_denoising_groups_do_not_see_each_other(case):
    model, states, mask, targets = case
    changed = targets[0].noise.copy()
    changed[1:] *= -1
    before = model(states, mask, collate(targets)).denoised[:, 0]
    after = model(states, mask, collate([Target(targets[0].ends, changed), *targets[1:]])).denoised[:, 0]
    torch.testing.assert_close(before[:, :3], after[:, :3])
    assert not torch.allclose(before[:, 3:], after[:, 3:])


def test_a_texts_loss_does_not_depend_on_its_batch(case):
    model, states, mask, targets = case

    def loss(rows, length):
        batch = collate([targets[row] for row in rows])
        return detr_loss(model(states[rows, :length], mask[rows, :length], batch), batch, CONFIG)

    torch.testing.assert_close(loss([0, 1, 2], 9), sum(loss([row], LENGTHS[row]) for row in range(3)))


def test_an_all_human_batch_reaches_every_parameter(case):
    model, states, mask, targets = case
    batch = collate([targets[1]] * 3)
    detr_loss(model(states, mask, batch), batch, CONFIG).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in model.parameters())


def test_a_nan_reaches_the_loss_without_stopping_the_solver(case):
    model, states, mask, targets = case
    batch = collate(targets)
    assert detr_loss(model(states * torch.nan, mask, batch), batch, CONFIG).isnan()
