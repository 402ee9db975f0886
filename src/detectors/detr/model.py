"""The network: a projection, a transformer encoder, and a decoder that refines anchors layer by layer."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from detectors.detr.config import DetrConfig
from detectors.detr.context import Context
from detectors.detr.denoising import Targets
from detectors.detr.geometry import logit, sine, to_ends
from detectors.detr.layers import ACTIVATIONS, DecoderLayer, NormMlp


@dataclass(frozen=True)
class DetrOutput:
    intervals: Tensor
    """(L, B, Q, 2)"""
    logits: Tensor
    """(L, B, Q, 2): machine, background."""
    denoised: Tensor
    """(L, B, G·N, 2)"""
    anchors: Tensor
    """Where the queries started: (Q, 2) if learned, (B, Q, 2) if proposed."""

    def final(self) -> tuple[Tensor, Tensor]:
        """The last layer's ends (B, Q, 2) in [0, 1], and their logits against the background, (B, Q)."""
        return to_ends(self.intervals[-1]).clamp(0, 1), self.logits[-1, ..., 0] - self.logits[-1, ..., 1]


@dataclass(frozen=True)
class Proposals:
    """Anchors (B, Q, 2) found for each sequence, and scores (B, Q) in [0, 1] for the decoder to correct."""

    anchors: Tensor
    priors: Tensor


class Detr(Context):
    def __init__(self, config: DetrConfig, input_width: int, learn_anchors: bool = True) -> None:
        super().__init__(config, input_width)
        self.config = config
        width, activation = config.width, ACTIVATIONS[config.activation]
        self.decoder = nn.ModuleList(DecoderLayer(config, first=not index) for index in range(config.decoder_layers))
        self.anchor_logits = nn.Parameter(torch.empty(config.num_queries, 2)) if learn_anchors else None
        self.contents = nn.Parameter(torch.empty(2, width - 1))  # of denoising queries; of matching queries
        self.anchor_embedding = NormMlp(width, width, width, config.dropout, config.activation)
        self.query_scale = (
            NormMlp(width, width, width, config.dropout, config.activation) if config.decoder_layers > 1 else None
        )
        self.reference_width = NormMlp(width, width, 1, config.dropout, config.activation)
        self.norm = nn.LayerNorm(width)
        self.refine = nn.Sequential(
            nn.Linear(width, width), activation(), nn.Linear(width, width), activation(), nn.Linear(width, 2)
        )
        self.classify = nn.Linear(width, 2)
        self._initialise()

    def forward(self, states: Tensor, mask: Tensor, targets: Targets | None = None) -> DetrOutput:
        """`states` is (B, T, D) and `mask` (B, T). `targets` add denoising queries and change nothing else."""
        return self.decode(*self.encode(states, mask), mask, targets)

    def decode(
        self,
        memory: Tensor,
        positions: Tensor,
        mask: Tensor,
        targets: Targets | None,
        proposals: Proposals | None = None,
    ) -> DetrOutput:
        anchors = self.get_parameter("anchor_logits").sigmoid() if proposals is None else proposals.anchors
        x, anchor, visible = self._queries(anchors, memory.shape[0], targets)
        x, starting = x.to(memory.dtype), anchor
        intervals, logits = [], []
        for index, layer in enumerate(self.decoder):
            code = sine(anchor, self.config.width // 2, self.config.temperature).flatten(-2)
            modulated = code * anchor[..., 1:] / self.reference_width(x).float().sigmoid()
            if index and self.query_scale is not None:
                modulated = modulated * self.query_scale(x)
            x = layer(x, self.anchor_embedding(code), modulated, visible, memory, positions, mask)
            normed = self.norm(x)
            intervals.append((self.refine(normed) + logit(starting)).sigmoid())
            logits.append(self.classify(normed).float())
            if index + 1 < len(self.decoder):
                # The next prediction's loss trains this refinement; the next layer's attention does not.
                starting = (self.refine(x) + logit(anchor)).sigmoid()
                anchor = starting.detach()

        queries, stacked = anchors.shape[-2], torch.stack(intervals)
        matching_logits = torch.stack(logits)[:, :, :queries]
        if proposals is not None:
            prior = (proposals.priors + 1e-9).log() - (1 - proposals.priors).clamp(min=1e-3).log()
            matching_logits = matching_logits + torch.stack([prior, -prior], dim=-1) / 2
        return DetrOutput(stacked[:, :, :queries], matching_logits, stacked[:, :, queries:], anchors)

    def _queries(self, anchors: Tensor, rows: int, targets: Targets | None) -> tuple[Tensor, Tensor, Tensor]:
        """Contents (B, Q', d), anchors (B, Q', 2) and visibility (B, Q', Q'), denoising queries included."""
        queries = anchors.shape[-2]
        denoising, matching = torch.cat([self.contents, self.contents.new_tensor([[1.0], [0.0]])], dim=1)
        x, anchor = matching.expand(rows, queries, -1), anchors.expand(rows, -1, -1)
        if targets is None:
            return x, anchor, torch.ones(1, queries, queries, dtype=torch.bool, device=x.device)
        noisy = logit(targets.noisy.flatten(1, 2)).sigmoid()
        x = torch.cat([x, denoising.expand(rows, noisy.shape[1], -1)], dim=1)
        return x, torch.cat([anchor, noisy], dim=1), targets.visibility(queries)

    @torch.no_grad()
    def _initialise(self) -> None:
        published = self.anchor_logits is not None  # under a tagger, the front starts as a tagger's does
        for name, parameter in self.named_parameters():
            if parameter.dim() > 1 and (published or not name.startswith(("projection.", "encoder."))):
                nn.init.xavier_uniform_(parameter)
        if published:
            nn.init.xavier_uniform_(self.get_parameter("projection.2.weight"), gain=nn.init.calculate_gain("relu"))
        for parameter in self.refine[-1].parameters():
            parameter.zero_()
        self.classify.bias.fill_(math.log(0.3 / 0.7))
        if self.anchor_logits is None:
            self.classify.weight.zero_()  # so that scores start at their priors
            return
        self.classify.weight.normal_(std=self.config.width**-0.5)
        self.anchor_logits[:, 0] = logit(torch.rand(self.config.num_queries))
        self.anchor_logits[-1] = logit(torch.tensor([0.5, 1.0]))
