"""The settings of a quality report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from detectors.configuration import compose_config
from detectors.data.config import DataConfig
from detectors.settings import require_choice, require_range, strict

PAIR_METRICS = ("meteor", "bertscore", "ngram", "edit_distance", "language_mismatch")
METRICS = ("phd", "shift", *PAIR_METRICS, "mauve")


@dataclass
class QualityConfig:
    data: DataConfig = field(default_factory=DataConfig)
    metrics: list[str] = field(default_factory=lambda: list(METRICS))
    texts: int = 500
    """Texts of each label and language for the dimension and the shift."""
    pairs: int = 1000
    """Pairs of each machine label and language for the measures of similarity."""
    phd_model: str = "FacebookAI/roberta-base"
    shift_model: str = "intfloat/multilingual-e5-large"
    similarity_model: str = "google-bert/bert-base-multilingual-cased"
    bertscore_layer: int = 9
    precision: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        for metric in self.metrics:
            require_choice("metrics", metric, METRICS)
        require_choice("precision", self.precision, ("auto", "fp32", "bf16"))
        for key, lowest in (("texts", 1), ("pairs", 1), ("bertscore_layer", 0), ("seed", 0)):
            require_range(key, getattr(self, key), lowest)

    def models(self) -> dict[str, str]:
        """The models that the chosen metrics need, by setting."""
        users = {"phd_model": {"phd"}, "shift_model": {"shift"}, "similarity_model": {"bertscore", "mauve"}}
        return {key: getattr(self, key) for key, metrics in users.items() if metrics.intersection(self.metrics)}


def quality_config(overrides: Sequence[str], config_dir: Path | None = None) -> QualityConfig:
    return strict(QualityConfig, compose_config("corpus/quality", overrides, config_dir))
