"""An evaluation from its settings to its folder."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import detectors
from detectors.evaluation.attacks import load_attacks
from detectors.evaluation.baselines import constant, trained_baselines
from detectors.evaluation.config import EvaluateConfig
from detectors.evaluation.embedding_map import MIN_TEXTS, embedding_map
from detectors.evaluation.findings import findings
from detectors.evaluation.inputs import Inputs, read_inputs
from detectors.evaluation.published import published_protocol
from detectors.evaluation.report import write_report
from detectors.evaluation.results import Results, break_down
from detectors.evaluation.robustness import attack_study
from detectors.evaluation.rows import LabelledRows, labelled_machine, require_authors
from detectors.evaluation.saved import write_predictions
from detectors.evaluation.scoring import predict, require_same_model, with_right_class
from detectors.evaluation.systems import Answers, System
from detectors.files import write_json
from detectors.records import Record

if TYPE_CHECKING:
    from detectors import Detector


def evaluate(config: EvaluateConfig) -> Results:
    """Write `metrics.json`, `report.json`, `report.html` and any new `predictions.jsonl` to `config.output`."""
    inputs = read_inputs(config)
    config, records, output = inputs.config, inputs.records, Path(config.output)
    detector = detectors.Detector.load(config.model) if config.model else None
    authors = [_is_machine(record, detector) for record in records]
    require_authors(records, authors)
    rows = LabelledRows.of(records, authors)
    known = np.flatnonzero([author is not None for author in authors])
    # Language models are loaded before the long pass, so that a wrong name costs no time.
    attacks = load_attacks(config.attacks) if detector and config.attacks.rows else {}
    zero_shot = _zero_shot(config.baselines.zero_shot, records)

    answers = _own_answers(inputs, detector)
    others = [
        inputs.saved.get(name) or _answers(detectors.Detector.load(name), name, records) for name in config.compare
    ]
    notes = inputs.notes(len(records) - len(known))
    baselines = [*zero_shot, *trained_baselines(config, records, notes), constant(records)]
    systems = [System(one.subset(known), rows) for one in (answers, *others, *baselines)]
    main = systems[0]
    heads = detector.measure(records, answers.predictions) if detector else main.head_metrics()
    metrics = heads | {"verdict": main.verdict_metrics()}
    write_json(output / "metrics.json", metrics)

    seen = np.array(detector.trained_on(rows.records) if detector else [False] * len(known))
    results = Results(
        subject=inputs.subject,
        counts=rows.counts(),
        metrics=metrics,
        main_head=detector.main if detector else main.label_head,
        breakdown=break_down(systems, inputs.slices, seen, config.resamples, config.seed),
        protocol=published_protocol(main, detector, inputs.test_paths),
        resamples=config.resamples,
        left_out=inputs.left_out,
        threshold=answers.threshold,
        notes=notes,
    )
    if detector:
        results.trained_on = int(seen.sum()) if len(detector.seen) else None
        results.threshold = detector.calibration.threshold
        results.false_positive_bound = detector.calibration.false_positive_bound
        if attacks:
            results.robustness = attack_study(detector, main, attacks, config)
        sample = rows.subset(rows.shuffled(config.seed)[: config.map.rows])
        if len(sample.records) >= MIN_TEXTS:
            vectors = detector.embed([record.text for record in sample.records])
            results.map = embedding_map(vectors, sample, inputs.colours, config.seed)
    results.findings = findings(results)
    write_json(output / "report.json", asdict(results))
    write_report(output / "report.html", results, systems, config.examples)
    return results


def _is_machine(record: Record, detector: "Detector | None") -> bool | None:
    """The model's own reading of the labels comes first, as it knows which of its classes are human."""
    machine = detector.is_machine(record) if detector else None
    return labelled_machine(record) if machine is None else machine


def _own_answers(inputs: Inputs, detector: "Detector | None") -> Answers:
    config = inputs.config
    if detector and not config.predictions:
        answers = _answers(detector, str(config.model), inputs.records)
        write_predictions(Path(config.output, "predictions.jsonl"), answers.predictions)
        return answers
    answers = inputs.saved[str(config.predictions)]
    if not detector:
        return answers
    require_same_model(detector, inputs.records, answers)
    return with_right_class(detector, inputs.records, answers)


def _answers(detector: "Detector", name: str, records: list[Record]) -> Answers:
    return with_right_class(detector, records, Answers(name, predict(detector, records, f"scoring with {name}")))


def _zero_shot(name: str | None, records: list[Record]) -> list[Answers]:
    if not name:
        return []
    from detectors.evaluation.zero_shot import FastDetectGPT

    return [FastDetectGPT(name).answer(records)]
