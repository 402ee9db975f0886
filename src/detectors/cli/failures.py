"""How a command ends when it fails, on one process or on many."""

import sys
import traceback
from collections.abc import Callable

from detectors.cli.terminal import printable
from detectors.distributed import DistributedContext, launched
from detectors.errors import InputError, PeerError, StoppedError

EXPECTED = (InputError, PeerError, StoppedError)


def report(error: Exception, speak: bool = True) -> int:
    """Print one of the `EXPECTED` errors, and give the exit status."""
    stopped = isinstance(error, StoppedError)
    if speak:
        print(error if stopped else printable(f"error: {error}", lines=True), file=sys.stderr)
    return 143 if stopped else 2


def on_all_processes(command: Callable[[DistributedContext], int | None]) -> int:
    """A failure that all share is printed once on each machine, before any process leaves."""
    with launched() as context:
        try:
            return command(context) or 0
        except Exception as error:
            if context.world_size == 1 or not context.is_shared(error):
                raise
            if isinstance(error, EXPECTED):
                return report(error, speak=context.local_rank == 0)
            traceback.print_exc()
            return 1
