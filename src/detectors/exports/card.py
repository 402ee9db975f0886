"""The model card that goes with an export."""

from detectors.exports.folder import Manifest
from detectors.inference.calibration import Calibration


def model_card(manifest: Manifest, calibration: Calibration) -> str:
    return (
        f"# Detector of machine-written text\n\nEncoder: `{manifest.encoder.name}`. "
        f"Heads: {', '.join(manifest.heads)}.\n\nA text is flagged above a score of {calibration.threshold:.3f}, "
        f"which holds false positives to {calibration.false_positive_bound:.2%}.\n"
    )
