"""Training the interval decoder as GigaCheck does, and in a plain loop over cached features."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from benchmarks.baselines.base import Baseline, Example, Setting
from detectors.batch import Features, Window
from detectors.detr.criterion import detr_loss
from detectors.detr.denoising import Targets
from detectors.detr.model import DetrOutput
from detectors.heads.published_intervals import PublishedConfig, PublishedIntervals
from detectors.training.build import Setup
from detectors.training.phase import Phase


class _Decoder(Baseline):
    """The published network and losses. They are our modules, with no tagger and outside our `Model`."""

    def __init__(self, setup: Setup, config: PublishedConfig) -> None:
        super().__init__(setup)
        self.head = PublishedIntervals(setup.config.main, config, self.width).to(self.device)

    def features(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """States (B, T, D) in fp32, and their mask (B, T)."""
        raise NotImplementedError

    def decoded(self, examples: Sequence[Example], targets: Targets) -> DetrOutput:
        return self.head.detr(*self.features(examples), targets)

    def loss(self, examples: Sequence[Example]) -> Tensor:
        rng, config = np.random.default_rng(0), self.head.config
        targets = Targets.collate([self.head.target(example.window, rng) for example in examples], config, self.device)
        output = self.decoded(examples, targets)
        layers = [
            replace(output, **{key: getattr(output, key)[[layer]] for key in ("intervals", "logits", "denoised")})
            for layer in range(config.decoder_layers)
        ]
        return sum(detr_loss(layer, targets, config) for layer in layers) / max(sum(targets.counts), 1)

    def predict(self, examples: Sequence[Example]) -> Tensor:
        return self.head.detr(*self.features(examples)).intervals[-1]


class PublishedDetector(_Decoder):
    name = "the published recipe"
    phases = (Phase(epochs=150, batch_rows=64, lr=2e-4, weight_decay=1e-4),)
    pads_to_window = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, PublishedConfig(coordinates="characters"))
        self.encoder = self.load(dtype=self.setting.dtype).requires_grad_(False)

    def use(self, setting: Setting) -> None:
        super().use(setting)
        self.encoder.to(setting.dtype)

    @torch.no_grad()
    def features(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(examples)
        return self.encoder.eval()(**inputs).last_hidden_state.float(), inputs["attention_mask"].bool()


class PublishedDecoder(_Decoder):
    """The published step less its encoder: random states stand in for those of padded windows."""

    name = "the published decoder"
    phases, pads_to_window = PublishedDetector.phases, True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, PublishedConfig(coordinates="characters"))
        self.states = torch.randn(self.setting.rows, self.windower.size, self.width, device=self.device)

    def features(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        return self.states[: len(examples)], self.inputs(examples)["attention_mask"].bool()


class PlainLoop(_Decoder):
    """The published decoder at the size of ours. Its features are all in memory, and each pass is a step."""

    name = "a plain loop"
    phases = (Phase(lr=2e-4),)

    def __init__(self, setup: Setup) -> None:
        ours = setup.model.heads[setup.config.main].config
        super().__init__(setup, replace(ours, mixing="attention", num_queries=20))
        self.held: dict[Window, Tensor] = {}

    @torch.no_grad()
    def hold(self, examples: Sequence[Example], encode: Callable[[Sequence[Window]], Features]) -> None:
        self.held = {example.window: encode([example.window]).tokens[0].cpu() for example in examples}

    def features(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        states = torch.nn.utils.rnn.pad_sequence([self.held[example.window] for example in examples], batch_first=True)
        return states.to(self.device).float(), self.inputs(examples)["attention_mask"].bool()

    def decoded(self, examples: Sequence[Example], targets: Targets) -> DetrOutput:
        with self.computing(learning=True):
            return super().decoded(examples, targets)
