"""A trained detector, ready for texts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from detectors.data.config import MAX_CHARACTERS
from detectors.encoder.module import Encoder
from detectors.errors import InputError
from detectors.exports.folder import Export
from detectors.inference.calibration import Calibration
from detectors.inference.findings import Finding, find, scoring_tokens
from detectors.inference.verdicts import judge
from detectors.metrics.verdicts import verdict_metrics
from detectors.model import Model, build_heads
from detectors.precision import Precision
from detectors.predictions import Prediction
from detectors.records import Record, text_digest
from detectors.settings import strict
from detectors.text.batching import scoring_batches

# A stream is scored in chunks: enough texts to batch them by length, few enough to keep memory flat.
_CHUNK_CHARACTERS = 1_000_000
_CHUNK_TEXTS = 2048


@dataclass
class Detector:
    """`Detector.load("RUN/export").predict(["some text"])`"""

    model: Model = field(repr=False)
    main: str
    """The head that gives the score."""
    calibration: Calibration = field(default_factory=Calibration)
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    """What it was trained on, and how it scored."""
    seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64), repr=False)
    """Digests of the texts that it was trained on."""

    @classmethod
    def load(
        cls,
        source: str | Path,
        device: str | torch.device | None = None,
        precision: str = "auto",
        revision: str | None = None,
    ) -> Self:
        """Load an export from a folder or a hub id. No code in it is ever run."""
        export = Export.open(source, revision)
        device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        encoder = Encoder(export.source(), device, Precision.choose(precision, device))
        with torch.random.fork_rng([]):
            model = Model(encoder, build_heads(export.manifest.heads, encoder.source.width))
            model.load_trained(export.weights())
        encoder.loaded()
        calibration = strict(Calibration, export.manifest.calibration, "calibration")
        return cls(model.eval(), export.manifest.main, calibration, export.manifest.provenance, export.seen())

    def predict(self, texts: str | Iterable[str], ids: Iterable[str] | None = None) -> list[Prediction]:
        """One prediction for each text, in order. Without `ids`, texts are numbered from 0."""
        return list(self.stream(_records(texts, ids)))

    def stream(self, records: Iterable[Record]) -> Iterator[Prediction]:
        """Predictions in order, for any number of records, in flat memory."""
        for chunk in _chunks(records):
            yield from self.judge(chunk, self.find(chunk))

    def find(self, records: Sequence[Record]) -> list[Finding]:
        """The model's output before calibration."""
        windower = self.model.encoder.source.windower
        return [
            finding for chunk in _chunks(records) for finding in find(self.model, self.main, windower.tokenize(chunk))
        ]

    def judge(self, records: Sequence[Record], findings: Sequence[Finding]) -> list[Prediction]:
        main = self.model.heads[self.main]
        return [
            judge(record, finding, self.calibration, main) for record, finding in zip(records, findings, strict=True)
        ]

    def is_machine(self, record: Record) -> bool | None:
        """Whether the record's label says that it holds machine writing; None if it has no label."""
        answers = (head.is_machine(record) for head in (self.model.heads[self.main], *self.model.heads.values()))
        return next((answer for answer in answers if answer is not None), None)

    def measure(self, records: Sequence[Record], predictions: Sequence[Prediction]) -> dict[str, dict[str, Any]]:
        """Each head's metrics, and under `verdict` those of the score and label."""
        metrics = {name: head.measure(records, predictions) for name, head in self.model.heads.items()}
        truth = [self.is_machine(record) for record in records]
        labelled = [prediction for prediction, machine in zip(predictions, truth, strict=True) if machine is not None]
        metrics["verdict"] = verdict_metrics(
            np.array([machine for machine in truth if machine is not None], bool), labelled
        )
        return metrics

    @torch.no_grad()
    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """The encoder's mean state for each text, (texts, D)."""
        encoder = self.model.eval().encoder
        tokenized = encoder.source.windower.tokenize(list(_records(texts, None)))
        pairs = [(row, window) for row, text in enumerate(tokenized) for window in encoder.source.windower.cut(text)]
        totals = np.zeros((len(tokenized), encoder.source.width), dtype=np.float32)
        for batch in scoring_batches([len(window) for _, window in pairs], scoring_tokens(self.model)):
            rows, windows = zip(*(pairs[index] for index in batch), strict=True)
            np.add.at(totals, list(rows), encoder(windows).pool("mean").cpu().numpy())
        return totals / np.bincount([row for row, _ in pairs], minlength=len(totals))[:, None]

    def first_window_end(self, text: str) -> int:
        """Where a detector that reads one full window and no more would stop, in characters."""
        windower = self.model.encoder.source.windower
        (tokenized,) = windower.tokenize([Record("", text)])
        return windower.window(tokenized, 0, min(windower.capacity, len(tokenized.ids))).extent[1]

    def trained_on(self, records: Sequence[Record]) -> list[bool]:
        digests = np.array([text_digest(record.text) for record in records], dtype=np.uint64)
        return np.isin(digests, self.seen).tolist()


def _records(texts: str | Iterable[str], ids: Iterable[str] | None) -> Iterator[Record]:
    listed = [texts] if isinstance(texts, str) else list(texts)
    names = [str(name) for name in (range(len(listed)) if ids is None else ids)]
    if len(names) != len(listed):
        raise InputError(f"There are {len(listed)} texts and {len(names)} ids.")
    for name, text in zip(names, listed, strict=True):
        if not isinstance(text, str):
            raise InputError(f"Text {name} is {text!r:.60}, not a string.")
        yield Record(name, text)


def _chunks(records: Iterable[Record]) -> Iterator[list[Record]]:
    chunk, size = [], 0
    for record in records:
        if len(record.text) > MAX_CHARACTERS:
            raise InputError(f"Text {record.id} has {len(record.text):,} characters; the limit is {MAX_CHARACTERS:,}.")
        chunk.append(record)
        size += len(record.text)
        if size >= _CHUNK_CHARACTERS or len(chunk) >= _CHUNK_TEXTS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
