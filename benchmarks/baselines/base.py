"""What the baselines have in common: padding, precision, and a plain training loop."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from detectors.batch import Window
from detectors.encoder.source import Source, quiet_transformers
from detectors.training.build import Setup
from detectors.training.loader import draw_crop
from detectors.training.phase import Phase


@dataclass(frozen=True)
class Setting:
    """What a user tunes for the machine. Passes of `rows` are accumulated up to the recipe's batch."""

    rows: int
    dtype: torch.dtype
    checkpointing: bool = False

    def __str__(self) -> str:
        dtype = "bf16" if self.dtype == torch.bfloat16 else "fp32"
        return f"passes of {self.rows} in {dtype}" + (", checkpointed" if self.checkpointing else "")


@dataclass(frozen=True)
class Example:
    window: Window
    head: str
    target: Any

    def __len__(self) -> int:
        return len(self.window)


class Baseline(nn.Module):
    name: str
    phases: Sequence[Phase]
    pads_to_window = False
    groups_by_length = False

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup, own = setup, setup.model.encoder
        self.device, self.weights_dtype = own.device, own.precision.eval_dtype
        self.windower, self.width, self.causal = own.source.windower, own.source.width, own.source.is_causal
        self.setting = Setting(self.phases[0].batch_rows or 32, own.precision.cache_dtype)
        self.encoder: Any = None
        # cuDNN's attention is the quickest at one length, but builds a new plan for each new one.
        torch.backends.cuda.enable_cudnn_sdp(self.pads_to_window)

    @property
    def epochs(self) -> list[int]:
        return [phase.epochs for phase in self.phases]

    def loss(self, examples: Sequence[Example]) -> Tensor:
        """The mean over a batch."""
        raise NotImplementedError

    def predict(self, examples: Sequence[Example]) -> Tensor:
        raise NotImplementedError

    def load(self, auto_class: Any = transformers.AutoModel, dtype: torch.dtype | None = None) -> Any:
        """All the layers of our encoder, with the same dropout, as transformers loads them."""
        config = replace(self.setup.config.encoder, layer=None, depth=1.0)
        architecture = Source.resolve(config).architecture
        architecture.pad_token_id = architecture.pad_token_id or 0
        options = {"config": architecture, "dtype": dtype or self.weights_dtype, "device_map": {"": self.device}}
        with quiet_transformers():
            return auto_class.from_pretrained(config.name, revision=config.revision, use_kernels=False, **options)

    def use(self, setting: Setting) -> None:
        if setting.checkpointing and not self.setting.checkpointing:
            self.encoder.activation_checkpointing_enable({"use_reentrant": False})
        elif self.setting.checkpointing and not setting.checkpointing:
            self.encoder.activation_checkpointing_disable()
        self.setting = setting

    def begin(self, index: int) -> None:
        self.phase = phase = self.phases[index]
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(trained, phase.lr, weight_decay=phase.weight_decay, fused=True)

    def examples(self, split: str, rng: np.random.Generator | None = None) -> list[Example]:
        """One window a text, for each head that has a target in it. Given `rng`, the recipe may crop at random."""
        crop, capacity, found = rng and self.phase.crop, self.windower.capacity, []
        rng = rng or np.random.default_rng(0)
        heads = self.setup.model.heads
        for text in self.setup.texts[split]:
            stretch = draw_crop(text, crop, capacity, rng) if crop else (0, min(len(text.ids), capacity))
            window = self.windower.window(text, *stretch)
            names = heads if split == "train" else [self.setup.config.main]
            found += [Example(window, name, heads[name].target(window, rng)) for name in names]
        return [example for example in found if example.target is not None]

    def inputs(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        length = self.windower.size if self.pads_to_window else max(map(len, examples))
        ids, mask = np.zeros((2, len(examples), length), dtype=np.int64)
        for row, example in enumerate(examples):
            ids[row, : len(example)], mask[row, : len(example)] = example.window.ids, 1
        return {
            "input_ids": torch.tensor(ids, device=self.device),
            "attention_mask": torch.tensor(mask, device=self.device),
        }

    @contextmanager
    def computing(self, learning: bool = False) -> Iterator[None]:
        half = self.setting.dtype == torch.bfloat16
        # On a CPU, fused attention's backward pass in bf16 is slower than plain attention.
        plain = half and self.device.type == "cpu" and torch.is_grad_enabled() and (learning or not self.phase.frozen)
        plain &= not self.setting.checkpointing  # its second pass would run outside this choice
        with (
            torch.autocast(self.device.type, torch.bfloat16, half),
            sdpa_kernel(SDPBackend.MATH) if plain else nullcontext(),
        ):
            yield

    def fit(self, examples: Sequence[Example]) -> int:
        """Train on examples of one head, in order. Returns their tokens."""
        self.train()
        for step in batched(examples, self.phase.batch_rows or self.setting.rows):
            for batch in batched(step, self.setting.rows):
                (self.loss(batch) * len(batch) / len(step)).backward()
            nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], self.phase.clip)
            self.optimizer.step()
            self.optimizer.zero_grad()
        return sum(map(len, examples))

    def start_and_stop(self) -> int:
        """The part of `fit` that a real run does once, and so must not be extrapolated."""
        return 0

    @torch.no_grad()
    def score(self, examples: Sequence[Example]) -> Tensor:
        self.eval()
        return torch.cat([self.predict(batch) for batch in batched(examples, self.setting.rows)]).float().cpu()

    def learn(self, after_step: Callable[[int, float], None]) -> None:
        """The whole recipe. `after_step` is told the phase, and the epochs done in it."""
        rng = np.random.default_rng(self.setup.config.seed)
        for index, phase in enumerate(self.phases):
            self.begin(index)
            taken = itertools.count()
            for epoch in range(phase.epochs):
                examples, steps = self.examples("train", rng), []
                for head in self.setup.config.heads:
                    own = [examples[row] for row in rng.permutation(len(examples)) if examples[row].head == head]
                    steps += batched(own, phase.batch_rows)
                for position, step in enumerate(rng.permutation(len(steps))):
                    share = phase.rate_share(next(taken), (epoch + position / len(steps)) / phase.epochs)
                    self.optimizer.param_groups[0]["lr"] = phase.lr * share
                    self.fit(steps[step])
                    after_step(index, epoch + (position + 1) / len(steps))


def batched(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
