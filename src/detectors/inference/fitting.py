"""Fitting a calibration to a model's findings on labelled texts."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from detectors.inference.calibration import Calibration, VerdictConfig
from detectors.inference.findings import Finding
from detectors.inference.verdicts import disjoint, merged, passing
from detectors.records import Record, Span, text_digest, within

_JOINED_CHARACTERS = 1_500_000
_DOCUMENT_CHARACTERS = 30_000


def digests_of(records: Sequence[Record]) -> np.ndarray:
    return np.array([text_digest(record.text) for record in records], dtype=np.uint64)


def staleness(records: Sequence[Record], seen: np.ndarray) -> list[str | None]:
    """Why each record is no evidence of how a model does on new texts, or None if it is."""
    digests = digests_of(records)
    first = np.isin(np.arange(len(records)), np.unique(digests, return_index=True)[1])
    return [
        "were in the training data" if trained_on else None if is_first else "repeat an earlier one"
        for trained_on, is_first in zip(np.isin(digests, seen), first, strict=True)
    ]


def long_documents(human: Sequence[Record]) -> list[Record]:
    """Human texts of one language joined end to end, to learn what full windows of human writing score."""
    shuffled = random.Random(0).sample(list(human), len(human))
    documents: dict[object, list[str]] = defaultdict(lambda: [""])
    size = 0
    for record in shuffled:
        if size > _JOINED_CHARACTERS:
            break
        parts = documents[record.fields.get("lang")]
        if len(parts[-1]) > _DOCUMENT_CHARACTERS:
            parts.append("")
        parts[-1] += record.text[:_DOCUMENT_CHARACTERS] + "\n\n"
        size += min(len(record.text), _DOCUMENT_CHARACTERS)
    texts = [(text, language) for language, parts in documents.items() for text in parts]
    return [Record(f"joined-{index}", text, (), {"lang": language}) for index, (text, language) in enumerate(texts)]


def fit_calibration(
    config: VerdictConfig,
    records: Sequence[Record],
    machine: Sequence[bool | None],
    findings: Sequence[Finding],
    long_findings: Sequence[Finding] = (),
) -> Calibration:
    """`machine` says which records hold machine writing; `long_findings` are those of `long_documents`."""
    judged = [
        (finding, label)
        for finding, label in zip(findings, machine, strict=True)
        if label is not None and finding.words >= config.min_words
    ]
    human = [finding for finding, label in judged if not label]
    calibration = with_lengths(Calibration(config), human, long_findings)
    if human:
        calibration = with_threshold(calibration, human, -np.inf, wording=False)
    evidence = np.array([calibration.evidence(finding.evidence) for finding, _ in judged])
    slope, intercept = _platt(evidence, np.array([label for _, label in judged], dtype=bool))
    calibration = replace(calibration, slope=slope, intercept=intercept)
    threshold = _interval_threshold(records, findings)
    return replace(
        with_threshold(calibration, human, calibration.even_odds),
        interval_threshold=threshold,
        marks_likely=_likely_helps(records, findings, threshold),
    )


def with_lengths(
    calibration: Calibration, human: Sequence[Finding], long: Sequence[Finding], never_lower: bool = False
) -> Calibration:
    """Refit what human writing reaches by chance as a text grows. `long` are the findings of `long_documents`."""
    calibration = calibration.with_wording([finding.stretches for finding in long], never_lower)
    for sample in (human, long):
        calibration = calibration.with_tails([finding.evidence for finding in sample], never_lower)
    return calibration


def with_threshold(
    calibration: Calibration, human: Sequence[Finding], floor: float, wording: bool = True
) -> Calibration:
    texts = [(finding.evidence, finding.stretches if wording else None) for finding in human]
    calibration = calibration.sparing([stretches for _, stretches in texts])
    return replace(calibration, overall=calibration.fit_threshold(texts, floor))


def _platt(evidence: np.ndarray, machine: np.ndarray) -> tuple[float, float]:
    """Platt's fit: smoothed labels keep it finite on separable data, and a positive slope keeps the ranking."""
    if machine.all() or not machine.any():
        return 1.0, 0.0
    labels = np.where(machine, (machine.sum() + 1) / (machine.sum() + 2), 1 / ((~machine).sum() + 2))
    centre, spread = evidence.mean(), max(evidence.std(), 0.1)
    inputs = np.stack([(evidence - centre) / spread, np.ones_like(evidence)], axis=1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = inputs @ weights
        return (np.logaddexp(0, odds) - labels * odds).sum(), (expit(odds) - labels) @ inputs

    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.01, None), (None, None)], tol=1e-12).x
    return float(slope / spread), float(intercept - slope * centre / spread)


def _interval_threshold(records: Sequence[Record], findings: Sequence[Finding]) -> float:
    """The candidate score that mislabels the fewest characters of the texts that hold machine writing."""
    # A text's best candidate is marked at any threshold.
    optional = [
        (score, _gain([(start, end)], record.spans))
        for record, finding in zip(records, findings, strict=True)
        if record.spans and finding.candidates
        for start, end, score in disjoint(finding.candidates)
        if score < finding.candidates[0][2]
    ]
    scores, gains = np.array(optional).reshape(-1, 2).T
    # Of thresholds that do equally well, the one nearest 0.5 is likeliest to hold on other texts.
    thresholds = sorted((step / 40 for step in range(1, 40)), key=lambda value: abs(value - 0.5))
    return max(thresholds, key=lambda threshold: gains[scores >= threshold].sum())


def _likely_helps(records: Sequence[Record], findings: Sequence[Finding], threshold: float) -> bool:
    """Whether the likely stretches, added to the candidates that pass, mislabel no more characters than they mend."""
    gain = 0
    for record, finding in zip(records, findings, strict=True):
        if record.spans and finding.candidates:
            sure = passing(finding.candidates, threshold)
            gain += _gain(merged([*sure, *finding.likely]), record.spans) - _gain(sure, record.spans)
    return gain >= 0


def _gain(marked: Sequence[Span], truth: Sequence[Span]) -> int:
    """The characters that marking gets right, less those that it gets wrong."""
    return 2 * sum(end - start for start, end in within(marked, truth)) - sum(end - start for start, end in marked)
