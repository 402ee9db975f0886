"""A corpus in; `quality.json` and a report out."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from detectors.corpus.quality.aggregate import Aggregator
from detectors.corpus.quality.config import QualityConfig
from detectors.corpus.quality.measure import measure
from detectors.corpus.quality.report import write_report
from detectors.corpus.quality.sample import draw_sample
from detectors.corpus.quality.synonyms import require_wordnet
from detectors.corpus.reading import read_records
from detectors.corpus.redaction import public_values
from detectors.errors import InputError
from detectors.files import require_unused, write_json
from detectors.settings import require_range


def grade_corpus(config: QualityConfig, output: Path) -> dict[str, Any]:
    """The top level compares human with `ai` texts. `mixed` has the same metrics for mixed ones."""
    require_unused(output)
    # A built corpus has every text in `detect/`.
    if config.data.path and (whole := Path(config.data.path, "detect")).is_dir():
        config = replace(config, data=replace(config.data, path=str(whole)))
    sample = draw_sample(read_records(config.data), config)
    if {"meteor", "shift"}.intersection(config.metrics):
        require_wordnet()
    _require_models(config)
    aggregator = Aggregator(sample, measure(sample, config), config.seed)
    quality = aggregator.of_label("ai")
    if "mixed" in sample.rows:
        quality["mixed"] = aggregator.of_label("mixed")
    quality |= {"rows": sample.rows, "config": public_values(asdict(config))}
    write_json(output / "quality.json", quality)
    write_report(output, quality, aggregator, config)
    return quality


def _require_models(config: QualityConfig) -> None:
    for key, name in config.models().items():
        try:
            layers = AutoConfig.from_pretrained(name).num_hidden_layers
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {key}={name}: {str(error).splitlines()[0]}") from None
        if key == "similarity_model" and "bertscore" in config.metrics:
            require_range("bertscore_layer", config.bertscore_layer, 0, layers)
