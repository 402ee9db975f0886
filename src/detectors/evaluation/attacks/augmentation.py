"""Attacked copies of training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

from tqdm import tqdm

from detectors.evaluation.attacks.catalogue import AttackConfig, load_attacks
from detectors.evaluation.attacks.edits import attack_record
from detectors.evaluation.attacks.rules import RULES
from detectors.records import Record
from detectors.settings import require_range

# These are undone before encoding, so their copies would be plain duplicates.
_UNDONE = ("homoglyph", "zero_width_space", "whitespace")


@dataclass
class AugmentConfig(AttackConfig):
    names: list[str] = field(default_factory=lambda: [name for name in RULES if name not in _UNDONE])
    share: float = 0.0
    """The share of rows that get one attacked copy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("augment.share", self.share, 0, 1)


def augment(records: Sequence[Record], config: AugmentConfig, seed: int) -> list[Record]:
    """The extra rows alone. Each is a random row under a random one of the attacks that change it."""
    random = Random(seed)
    chosen = sorted(random.sample(range(len(records)), round(config.share * len(records))))
    if not chosen:
        return []
    attacks = load_attacks(config)
    copies = []
    for record in tqdm([records[row] for row in chosen], desc="augmenting", unit="text", delay=2):
        for name in random.sample(list(attacks), len(attacks)):
            copy = attack_record(record, attacks[name], seed)
            if copy.text != record.text:
                copies.append(replace(copy, id=f"{record.id}+{name}"))
                break
    return copies
