"""The measurements. Each part loads its own model, so that its peak memory is its own."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.baselines.base import Baseline, Example, Setting
from benchmarks.baselines.classifiers import PublishedLora, TrainerLora
from benchmarks.baselines.detectors import PlainLoop, PublishedDecoder, PublishedDetector
from benchmarks.gpu.stand_in import write_corpus
from benchmarks.speed.contest import alike, score, typical
from benchmarks.speed.ours import CONTEXT, Ours
from benchmarks.speed.timing import Cost, Work, measure, race
from detectors.batch import Window
from detectors.inference.scoring import scoring_tokens
from detectors.text.batching import scoring_batches
from detectors.training.build import SweepState

Result = tuple[str, dict[str, Any]]
_corpus = cache(write_corpus)


@dataclass
class Parts:
    folder: Path
    overrides: Sequence[str]
    window: int
    tokens: int
    """In each made-up corpus: enough for sorted batches to hold as little padding as in a real one."""
    step_tokens: int
    """One GPU's share of our step."""
    rounds: int
    states: dict[str, SweepState] = field(default_factory=dict)

    def matmul(self) -> Iterator[Result]:
        side, dtype = 8 * self.window, self.dtype
        left, right = torch.randn(2, side, side, device=CONTEXT.device, dtype=dtype)
        cost = self.timed(lambda: sum((left @ right).numel() * 0 for _ in range(100)))
        yield "matmul", asdict(cost) | {"flops": 100 * 2 * side**3, "note": f"{side} x {side} x {side}"}

    def encode_ours(self) -> Iterator[Result]:
        backbone = None
        for mix in ("short", "long"):
            ours = self.ours("detect", mix)
            ours.model.encoder.backbone = backbone
            backbone, windows = ours.model.eval().encoder.loaded(), ours.batches(ours.setup.training_windows, 2)
            cost = self.timed(partial(_encode, ours, windows))
            yield f"encode {mix}, ours", asdict(cost) | {"flops": flops(backbone.config, windows)}

    def decoder_ours(self) -> Iterator[Result]:
        ours = self.ours("detect", "detect")
        stages = ours.stages(0, 8, 2)
        yield "cache fill", asdict(measure(stages["encode train"])) | {"note": "with writing to disk"}
        ours.model.encoder.backbone = None
        gc.collect()
        yield from self.own_steps("decoder", ours, stages, 8)

    def lora_ours(self) -> Iterator[Result]:
        ours = self.ours("classify", "classify")
        yield from self.own_steps("LoRA", ours, ours.stages(0, 3, 1), 3)

    def detector_published(self) -> Iterator[Result]:
        baseline = PublishedDetector(self.ours("detect", "detect").setup)
        yield from self.steps("detector {}, published", baseline, 64, [Setting(64, self.dtype)])
        for mix in ("short", "long"):
            baseline.setup = self.ours("detect", mix).setup
            examples = typical(baseline, 32)
            cost = self.timed(partial(_features, baseline, examples))
            useful = flops(baseline.encoder.config, [example.window for example in examples])
            yield f"encode {mix}, padded", asdict(cost) | {"flops": useful, "note": "32 rows; FLOPs of real tokens"}

    def decoder_baselines(self) -> Iterator[Result]:
        setup = self.ours("detect", "detect").setup
        yield from self.steps("decoder {}, published", PublishedDecoder(setup), 256, [Setting(64, torch.float32)], 0)
        plain = PlainLoop(setup)
        yield from self.steps(
            "decoder {}, plain loop", plain, 256, [Setting(rows, torch.float32) for rows in (16, 32, 64)], 0
        )

    def lora_published(self) -> Iterator[Result]:
        settings = [Setting(4, self.dtype), Setting(8, self.dtype)]
        yield from self.steps(
            "LoRA {}, published", PublishedLora(self.ours("classify", "classify").setup), 16, settings
        )

    def lora_trainer(self) -> Iterator[Result]:
        # Without checkpointing, a pass must be small enough for the longest texts to fit.
        settings = [Setting(4, self.dtype), Setting(32, self.dtype, checkpointing=True)]
        yield from self.steps("LoRA {}, Trainer", TrainerLora(self.ours("classify", "classify").setup), 64, settings)

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if CONTEXT.device.type == "cuda" else torch.float32

    def ours(self, task: str, mix: str) -> Ours:
        data = _corpus(self.folder / mix, mix, self.window, self.tokens)
        given = [f"task={task}", f"data.path={data}", f"phases.0.batch_tokens={self.step_tokens}", *self.overrides]
        return Ours(given, self.folder, self.states.setdefault(mix, SweepState()))

    def timed(self, work: Work) -> Cost:
        return race({"": work}, self.rounds)[""]

    def own_steps(self, name: str, ours: Ours, stages: dict[str, Work], steps: int) -> Iterator[Result]:
        cost = self.timed(stages["train"])
        note = f"{1000 * cost.wall / steps:,.0f} ms for a step of up to {self.step_tokens:,} tokens"
        yield f"{name} step, ours", asdict(cost) | {"epochs": ours.epochs[0], "note": note}
        yield f"{name} validation, ours", asdict(self.timed(stages["valid"]))

    def steps(
        self, name: str, baseline: Baseline, rows: int, settings: Sequence[Setting], scored: int = 16
    ) -> Iterator[Result]:
        """At the fastest of `settings` that fits."""
        baseline.begin(0)
        examples, costs = typical(baseline, rows), {}
        if isinstance(baseline, PlainLoop):
            baseline.held = {
                example.window: torch.randn(len(example), baseline.width).to(self.dtype) for example in examples
            }
        for setting in settings:
            baseline.use(setting)
            try:
                costs[setting] = self.timed(partial(baseline.fit, examples)).less(self.timed(baseline.start_and_stop))
            except torch.OutOfMemoryError:
                baseline.zero_grad()
        if not costs:
            raise torch.OutOfMemoryError(f"{baseline.name} fits with none of: {'; '.join(map(str, settings))}")
        best = min(costs, key=lambda setting: costs[setting].wall)
        step = baseline.phase.batch_rows or best.rows
        note = f"{1000 * costs[best].wall * step / len(examples):,.0f} ms for a step of {step} rows; {best}"
        counted = {"rows": len(examples)} if baseline.pads_to_window else {}
        yield name.format("step"), asdict(costs[best]) | counted | {"epochs": baseline.epochs[0], "note": note}
        if scored:
            valid = alike(baseline.examples("valid"), scored)
            baseline.use(Setting(scored, best.dtype))
            counted = {"rows": len(valid)} if baseline.pads_to_window else {}
            yield name.format("validation"), asdict(self.timed(partial(score, baseline, valid))) | counted


def flops(config: Any, windows: Sequence[Window]) -> int:
    """Of a forward pass over the real tokens: two for each weight of the layers, and causal attention."""
    queries, keys = (heads * config.head_dim for heads in (config.num_attention_heads, config.num_key_value_heads))
    weights = config.hidden_size * (2 * queries + 2 * keys + 3 * config.intermediate_size)
    return config.num_hidden_layers * sum(2 * weights * size + 2 * queries * size**2 for size in map(len, windows))


@torch.no_grad()
def _encode(ours: Ours, windows: Sequence[Window]) -> int:
    for batch in scoring_batches([len(window) for window in windows], scoring_tokens(ours.model)):
        ours.model.encoder([windows[index] for index in batch], ours.model.encoder.precision.cache_dtype)
    return sum(map(len, windows))


def _features(baseline: PublishedDetector, examples: Sequence[Example]) -> int:
    baseline.features(examples)
    return sum(map(len, examples))
