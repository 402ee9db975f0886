"""The settings of an evaluation."""

from dataclasses import dataclass, field
from pathlib import Path

from detectors.data.config import DataConfig
from detectors.errors import InputError
from detectors.evaluation.attacks import AttackConfig
from detectors.settings import require_range


@dataclass
class RobustnessConfig(AttackConfig):
    rows: int = 200
    """The size of the sample that is attacked, three quarters of it machine texts. 0 turns attacks off."""


@dataclass
class BaselinesConfig:
    tfidf: bool | None = None
    """Unset, it runs when there is a `model`, so that scoring a file of predictions stays quick."""
    characters: int = 15_000_000
    """Baselines learn from a sample of `train` with about this much text."""
    zero_shot: str | None = None
    """A causal language model, for Fast-DetectGPT."""


@dataclass
class MapConfig:
    rows: int = 300
    """The size of the sample that is embedded. 0 turns the map off."""
    by: list[str] | None = None
    """The columns to colour it by."""


@dataclass
class EvaluateConfig:
    output: str = "???"
    model: str | None = None
    """An export's folder or hub id."""
    predictions: str | None = None
    """Saved predictions, ours or another detector's. With `model` too, they spare it scoring the split again."""
    threshold: float | None = None
    """For files that give scores without labels: a text above it is flagged."""
    compare: list[str] = field(default_factory=list)
    """More exports, or files of predictions."""
    data: DataConfig = field(default_factory=DataConfig)
    languages: list[str] = field(default_factory=list)
    split: str = "test"
    slices: list[str] | None = None
    """Columns, `words` for length, or crossings such as `lang+source`."""
    resamples: int = 1000
    seed: int = 0
    examples: int = 5
    """How many of the worst errors of each kind the report quotes."""
    attacks: RobustnessConfig = field(default_factory=RobustnessConfig)
    baselines: BaselinesConfig = field(default_factory=BaselinesConfig)
    map: MapConfig = field(default_factory=MapConfig)

    @property
    def folder(self) -> Path:
        return Path(self.output).expanduser()

    def __post_init__(self) -> None:
        if not self.model and not self.predictions:
            raise InputError("Say what to evaluate: model=RUN/export, or predictions=FILE.")
        if not self.model and (self.attacks.synonym_model or self.attacks.paraphrase_model):
            raise InputError("Attacked texts need a detector to score them. Add model=RUN/export.")
        require_range("threshold", self.threshold, float("-inf"))
        require_range("resamples", self.resamples, 200, 100_000)
        require_range("seed", self.seed, 0, 2**32 - 1)
        require_range("examples", self.examples, 0, 1000)
        require_range("attacks.rows", self.attacks.rows, 0)
        require_range("baselines.characters", self.baselines.characters, 1000)
        require_range("map.rows", self.map.rows, 0, 10_000)
