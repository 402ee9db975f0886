"""Running the model over texts: everything about a text that comes before calibration."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detectors.batch import Features, Reading, Window
from detectors.encoder.memory import device_memory
from detectors.inference.calibration.length import Stretches
from detectors.inference.stitch import stitch
from detectors.inference.wording import Wording
from detectors.model import Model
from detectors.predictions import Candidate
from detectors.records import Span, within
from detectors.text.batching import scoring_batches
from detectors.text.windows import Tokenized

_PASS_TOKENS = 96  # a CPU encodes about so many tokens in the time that a pass takes whatever its size


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    words: int
    zones: list[Span]
    evidence: np.ndarray
    """The main head's log-odds of machine writing, for each window."""
    probabilities: dict[str, dict[str, float]]
    candidates: list[Candidate] | None
    """None where no head marks intervals."""
    likely: Sequence[Span] = ()
    """As in `Reading`, each window speaking for its zone."""
    stretches: Stretches | None = None
    marker: str = ""
    """The head that `candidates` and `likely` come from: the main one, or else the first that marks intervals."""
    others: Sequence["Finding"] = ()
    """The same finding with those of each further head that marks intervals."""


def scoring_tokens(model: Model) -> int:
    """Tokens in a batch: a CPU is quickest while a batch fits its caches, a GPU when it is full."""
    encoder = model.encoder
    if encoder.device.type == "cpu":
        return 2048
    # A tenth of the memory, at 30 numbers for each channel of a token.
    token_bytes = 30 * encoder.source.width * encoder.precision.eval_dtype.itemsize
    return min(32768, device_memory(encoder.device) // 10 // token_bytes)


def find(
    model: Model,
    main: str,
    texts: Sequence[Tokenized],
    cached: Callable[[Sequence[Window]], Features] | None = None,
    advance: Callable[[int], object] | None = None,
    wording: Wording | None = None,
) -> list[Finding]:
    """One finding a text, in order. `advance` is told of each batch's tokens."""
    if model.training:  # visiting every module would be a tenth of a short text's time
        model.eval()
    by_text = [model.encoder.source.windower.cut(text) for text in texts]
    windows = [window for group in by_text for window in group]
    readings: dict[Window, dict[str, Reading]] = {}
    lengths = [len(window) for window in windows]
    plan = scoring_batches(lengths, scoring_tokens(model))
    if cached is None and model.encoder.device.type == "cpu" and model.encoder.pads():
        plan = [part for indices in plan for part in _with_little_padding(indices, lengths)]
    for indices in plan:
        batch = [windows[index] for index in indices]
        readings.update(zip(batch, model.read(batch, cached(batch) if cached else None), strict=True))
        if advance:
            advance(sum(map(len, batch)))
    return [
        _join(text, [window.zone for window in group], [readings[window] for window in group], main, wording)
        for text, group in zip(texts, by_text, strict=True)
    ]


def _with_little_padding(indices: list[int], lengths: Sequence[int]) -> Iterator[list[int]]:
    """Cut a batch, which runs from long to short, wherever its padding would cost more than another pass."""
    start = padding = 0
    for place, index in enumerate(indices):
        padding += lengths[indices[start]] - lengths[index]
        if padding > _PASS_TOKENS:
            yield indices[start:place]
            start, padding = place, 0
    yield indices[start:]


def _join(
    text: Tokenized, zones: list[Span], readings: list[dict[str, Reading]], main: str, wording: Wording | None
) -> Finding:
    evidence = np.array([reading[main].evidence for reading in readings], dtype=np.float64)
    if not np.isfinite(evidence).all():
        raise FloatingPointError(f"Head '{main}' gave no finite evidence for the text '{text.record.id}'.")
    sizes = np.array([max(end - start, 1) for start, end in zones])
    probabilities = {}
    for name, first in readings[0].items():
        if first.probabilities:
            table = np.array([list(reading[name].probabilities.values()) for reading in readings])
            probabilities[name] = dict(zip(first.probabilities, (sizes @ table / sizes.sum()).tolist(), strict=True))
    stretches = wording.read(text, zones, evidence) if wording else None
    markers = [name for name in dict.fromkeys([main, *readings[0]]) if readings[0][name].candidates is not None]
    unmarked = Finding(text.record.id, text.words, zones, evidence, probabilities, None, (), stretches)
    if not markers:
        return unmarked
    leading, *others = (_marked(unmarked, name, [reading[name] for reading in readings]) for name in markers)
    return replace(leading, others=others)


def _marked(finding: Finding, head: str, readings: list[Reading]) -> Finding:
    candidates = stitch(finding.zones, [reading.candidates or [] for reading in readings])
    pairs = zip(finding.zones, readings, strict=True)
    likely = [span for zone, reading in pairs for span in within(reading.likely, [zone])]
    return replace(finding, marker=head, candidates=candidates, likely=likely)
