"""The progress bar of a run."""

import os
import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, show: bool, done: int = 0) -> Any:
    """It shows the time left. In a scheduler's log file it is redrawn rarely."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "token",
        disable=not show or "TQDM_DISABLE" in os.environ,  # set on all processes but the first
        mininterval=interval,
        maxinterval=2 * interval,
        smoothing=0.02,
        dynamic_ncols=True,
        leave=False,
    )
