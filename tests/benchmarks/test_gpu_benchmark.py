"""The GPU benchmark runs on a tiny model, and its arithmetic matches independent counts."""

import json
from types import SimpleNamespace

import pytest
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.gpu import stand_in
from benchmarks.gpu.__main__ import main
from benchmarks.gpu.parts import Parts, flops
from benchmarks.gpu.projection import project


def test_it_runs_and_goes_on_after_a_part_fails(tmp_path, monkeypatch, capsys):
    def exhausted(self):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Parts, "matmul", exhausted)
    assert main(["--tiny", "--output", str(tmp_path / "report.json")]) == 1
    report, printed = json.loads((tmp_path / "report.json").read_text()), capsys.readouterr()
    assert report["failed"] == ["matmul"], printed.err
    assert all(result["tokens"] > 0 and name in printed.out for name, result in report["results"].items())
    assert len(report["projection"]) == 6
    assert "A projection, not a measurement" in printed.out


def test_the_matmul_runs(tmp_path):
    assert main(["matmul", "--tiny", "--output", str(tmp_path / "report.json")]) == 0


def test_flops_agree_with_torchs_counter_at_full_size():
    config = transformers.MistralConfig(**stand_in.MISTRAL_7B)
    with torch.device("meta"):
        model = transformers.MistralModel(config)
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            for layer in model.layers.modules():
                if isinstance(layer, torch.nn.Linear):
                    layer(torch.empty(100, layer.in_features))
            heads = torch.empty(32, 32, 100, 128)
            torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    counts = {str(operation): count for operation, count in counter.get_flop_counts()["Global"].items()}
    linear = counts.pop("aten.mm")
    assert flops(config, [range(100)]) == linear + sum(counts.values()) / 2  # a causal mask halves attention
    assert sum(weight.numel() for weight in model.parameters()) == pytest.approx(7.11e9, rel=0.001)


def test_a_worked_projection():
    second = SimpleNamespace(wall=1, tokens=1, rows=64, epochs=150)
    (line,) = project({f"detector {stage}, published": vars(second) for stage in ("step", "validation")})
    assert line.endswith(f"= {150 * (54_311 + 11_443) / 64 / 8 / 60:.1f} min")
