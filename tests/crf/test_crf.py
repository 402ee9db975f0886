from itertools import groupby, product

import pytest
import torch

from detectors.crf.model import Crf, CrfConfig
from detectors.crf.proposals import propose, snap_to_boundaries

LENGTHS = [9, 5, 2]


@pytest.fixture(params=[False, True], ids=["chain", "sole author"])
def chain(request):
    torch.manual_seed(0)
    crf = Crf(CrfConfig(sole_author=request.param), 4).requires_grad_(False)
    for parameter in crf.parameters():
        parameter.normal_(std=0.7)
    return crf(torch.randn(3, 9, 4), torch.arange(9) < torch.tensor(LENGTHS)[:, None])


def runs_of(tags):
    groups = [list(group) for machine, group in groupby(range(len(tags)), tags.__getitem__) if machine]
    return [(group[0], group[-1] + 1) for group in groups]


def log_probabilities(chain, row):
    """Of each tagging of the tokens between the special ones."""
    paths = [(0, *inner, 0) for inner in product((0, 1), repeat=LENGTHS[row] - 2)]
    scores = []
    for path in paths:
        runs = (chain.start[row, i] + chain.emissions[row, i:j].sum() + chain.end[row, j] for i, j in runs_of(path))
        score = sum(runs, torch.zeros(()))
        authors = set(path[1:-1])
        scores.append(score + chain.sole[row, authors.pop()].exp().log1p() if len(authors) == 1 else score)
    return dict(zip(paths, torch.stack(scores).double().log_softmax(0), strict=True))


def all_paths(chain, row):
    return {path: float(value.exp()) for path, value in log_probabilities(chain, row).items()}


@pytest.mark.parametrize("path", [(0, 0, 0, 0, 0), (0, 1, 1, 1, 0), (0, 1, 0, 1, 0)])
def test_gradients_agree_with_enumeration(chain, path):
    scores = [part.requires_grad_() for part in (chain.emissions, chain.start, chain.end, chain.sole)]
    tags = torch.tensor([*path, 0, 0, 0, 0], dtype=torch.bool).expand(3, -1)
    found = torch.autograd.grad(chain.loss(tags)[1], scores)
    expected = torch.autograd.grad(-log_probabilities(chain, 1)[path], scores)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("row", [0, 1])
def test_loss_and_posterior_agree_with_enumeration(chain, row):
    paths, posterior = all_paths(chain, row), chain.posterior()
    for path, probability in [*list(paths.items())[::5], list(paths.items())[-1]]:
        tags = torch.zeros(3, 9, dtype=torch.bool)
        tags[row, : len(path)] = torch.tensor(path)
        assert float((-chain.loss(tags)[row]).exp()) == pytest.approx(probability, rel=1e-3)

    def mass(holds):
        return pytest.approx(sum(p for path, p in paths.items() if any(map(holds, runs_of(path)))), abs=1e-5)

    assert float(posterior.evidence[row].sigmoid()) == mass(lambda run: True)
    for i in range(9):
        assert float(posterior.starts[row, i].exp()) == mass(lambda run, i=i: run[0] == i)
        assert float(posterior.ends[row, i].exp()) == mass(lambda run, i=i: run[1] == i)
        assert float(posterior.machine[row, i]) == mass(lambda run, i=i: run[0] <= i < run[1])
        for j in range(i + 1, 9):
            exact = (posterior.opening[row, i] + posterior.closing[row, j]).exp()
            exact += posterior.whole[row].exp() * ((i, j) == (1, LENGTHS[row] - 1))
            assert float(exact) == mass(lambda run, wanted=(i, j): run == wanted)


def test_the_first_proposal_has_the_best_expected_fit(chain):
    paths = all_paths(chain, 0)

    def expected(i, j):
        ious = (
            (p, (min(j, b) - max(i, a)) / (max(j, b) - min(i, a)))
            for path, p in paths.items()
            for a, b in runs_of(path)
        )
        return sum(p * min(max(2 * iou - 0.9, 0), 1) for p, iou in ious)

    ranges, scores = propose(chain.posterior(), 4)
    best = max(expected(i, j) for i in range(1, 8) for j in range(i + 1, 9))
    assert expected(*ranges[0, 0].tolist()) == pytest.approx(best, rel=0.02)
    assert float(scores[0, 0]) == pytest.approx(best, rel=0.02)
    assert len({tuple(pair) for pair in ranges[0].tolist()}) == 4
    assert not scores[2].any()


def test_boundaries_are_never_in_the_padding(chain):
    assert snap_to_boundaries(torch.full((3, 1, 2), 8.0), chain.posterior())[1].max() <= 4
