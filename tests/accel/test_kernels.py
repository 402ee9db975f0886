import copy

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from detectors.accel import kernels, speed_up

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def pair(monkeypatch):
    """A plain network, and its twin on oneDNN whatever this processor is."""
    monkeypatch.setattr(kernels, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(kernels, "_LEAST_PRODUCTS", 1)
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Linear(8, 24), nn.ReLU(inplace=True), nn.Linear(24, 5, bias=False), nn.Linear(5, 1))
    fast = copy.deepcopy(plain)
    speed_up(fast)
    assert type(fast[0]) is kernels.FastLinear
    return plain, fast


LAYOUTS = {
    "dense": lambda values: values,
    "transposed": lambda values: values.transpose(0, 1),
    "first tokens": lambda values: values[:, 0],
    "expanded": lambda values: values[:1, :1].expand(4, 3, 8),
    "vector": lambda values: values[0, 0],
    "empty": lambda values: values[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("recompute", [False, True])
def test_outputs_and_gradients_are_those_of_torch(pair, layout, recompute):
    values, results = torch.randn(3, 7, 8, requires_grad=True), []
    for network in pair:
        network[2].requires_grad_(False)
        inputs = LAYOUTS[layout](values)
        output = checkpoint(network, inputs, use_reentrant=False) if recompute else network(inputs)
        trained = [values, *(weight for weight in network.parameters() if weight.requires_grad)]
        with torch.no_grad():
            scored = network(inputs)
        results.append((output, scored, torch.autograd.grad(output.sum(), trained), network.state_dict()))
    torch.testing.assert_close(*results)


def test_autocast_and_export_see_a_plain_layer(pair):
    plain, fast = pair
    values = torch.randn(4, 8)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(fast(values), plain(values), atol=0, rtol=0)
    assert "mkldnn" not in str(torch.export.export(fast, (values,)).graph)


@pytest.mark.parametrize("lengths", [None, [230, 229, 1]])
def test_attention_over_long_texts_is_that_of_torch(monkeypatch, lengths):
    monkeypatch.setattr(kernels, "onednn_is_faster", lambda: True)
    query, key, value = torch.randn(3, 3, 230, 2, 8, generator=torch.Generator().manual_seed(0)).transpose(2, 3)
    real = torch.arange(230) < torch.tensor(lengths or [230] * 3)[:, None]
    mask = real[:, None, None] if lengths else None
    expected = nn.functional.scaled_dot_product_attention(query, key, value, mask)
    monkeypatch.delattr(nn.functional, "scaled_dot_product_attention")
    with torch.no_grad():
        found = kernels.attend(query, key, value, mask, 0.0)
    torch.testing.assert_close(found.transpose(1, 2)[real], expected.transpose(1, 2)[real])


@pytest.mark.parametrize("queries", [1, 9])
def test_attention_in_pieces_and_its_gradients_are_those_of_torch(monkeypatch, queries):
    monkeypatch.setattr(kernels, "_PIECE_SCORES", 400)
    generator = torch.Generator().manual_seed(0)
    parts = [torch.randn(3, 2, *shape, generator=generator).requires_grad_() for shape in ((9, 8), (11, 8), (11, 4))]
    mask = (torch.rand(3, 1, queries, 11, generator=generator) < 0.6) | (torch.arange(11) == 0)
    outputs = (
        kernels.attend(*(part.bfloat16() for part in parts), mask, 0.0).float(),
        nn.functional.scaled_dot_product_attention(*parts, mask),
    )
    results = [(output, torch.autograd.grad(output.sin().sum(), parts)) for output in outputs]
    torch.testing.assert_close(*results, atol=0.04, rtol=0.02)
