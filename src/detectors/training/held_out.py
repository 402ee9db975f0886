"""How a run does on the test rows of a kind that `data.hold_out` kept from it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from detectors.data.selection import Filters
from detectors.errors import InputError
from detectors.predictions import Prediction
from detectors.training.setup import Setup


def held_out_metrics(setup: Setup, predictions: Sequence[Prediction]) -> dict[str, Any] | None:
    """`predictions` are of `test`. A kind with no human text of its own is measured against all of `test`'s."""
    data, records = setup.config.data, setup.dataset.splits.get("test")
    if not records or all(values is None for values in data.hold_out.values()):
        return None
    choice = replace(data, keep={}, drop={}, validate_on_held_out=True)
    try:
        held = Filters(choice, {"valid": records}).apply("valid", records)
    except InputError:  # test lacks the column
        return None
    by_id = {prediction.id: prediction for prediction in predictions}
    return setup.detector.measure(held, [by_id[record.id] for record in held]) if held else None
