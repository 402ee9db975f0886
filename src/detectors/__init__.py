"""Train, evaluate and ship detectors of machine-written text.

Tensor shapes are written with one legend throughout the package:
B windows in a batch, T tokens, D the encoder's width, d a head's width,
Q queries, N true intervals, L decoder layers, C classes.
"""

from typing import TYPE_CHECKING, Any

from detectors.errors import InputError
from detectors.predictions import Prediction

if TYPE_CHECKING:
    from detectors.inference.detector import Detector

__all__ = ["Detector", "InputError", "Prediction"]


def __getattr__(name: str) -> Any:
    # torch takes seconds to import, which `detectors --help` should not pay.
    if name == "Detector":
        from detectors.inference.detector import Detector

        return Detector
    raise AttributeError(f"module 'detectors' has no attribute {name!r}")
