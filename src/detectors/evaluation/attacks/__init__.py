"""Disguises of a text that keep its intervals right: for testing a detector, and for training it."""

from detectors.evaluation.attacks.augmentation import AugmentConfig, augment
from detectors.evaluation.attacks.catalogue import AttackConfig, load_attacks
from detectors.evaluation.attacks.edits import Attack, attack_record

__all__ = ["Attack", "AttackConfig", "AugmentConfig", "attack_record", "augment", "load_attacks"]
