"""From a model's logits to a score, and the threshold above which a text is flagged. See docs/verdicts.md."""

from detectors.inference.calibration.state import Calibration
from detectors.inference.calibration.threshold import Threshold, VerdictConfig

__all__ = ["Calibration", "Threshold", "VerdictConfig"]
