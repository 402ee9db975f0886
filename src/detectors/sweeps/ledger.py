"""A sweep's folder. Its files are the sweep's whole state, so any process can read it and a kill loses none."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from detectors.errors import InputError
from detectors.files import remove, write_json
from detectors.sweeps.space import Space, Values
from detectors.training.build import Setup
from detectors.training.run_dir import open_run

PLAN = "sweep.json"


@dataclass
class Trial:
    number: int
    values: Values
    state: str = "running"
    """Then `finished`, `pruned` or `failed`."""
    basis: str | None = None
    """Equal for trials whose scores can be compared."""
    monitor: list[str] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    """`PHASE.EPOCH` -> the score on `valid`."""
    score: float | None = None
    """On `valid`, of the checkpoint that was exported."""
    held_out: dict[str, Any] | None = None
    encoded_tokens: int = 0
    error: str | None = None

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.values.items())


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records, self._claims = folder / "trials", folder / "trials" / "claims"

    def resumed(self, space: Space, search: bool) -> Values | None:
        """The combination that opened the sweep, if it has begun. One that varied other things is refused."""
        if not (self.folder / PLAN).exists():
            return None
        before, now = json.loads((self.folder / PLAN).read_text(encoding="utf-8")), _plan(space, search)
        if any(before[key] != now[key] for key in now):
            raise InputError(f"Cannot resume {self.folder}: it was {_described(before)} and is now {_described(now)}.")
        return before["first"]

    def open(self, space: Space, values: Values, first: Setup, resume: bool) -> None:
        """Record the sweep, or refuse to resume it with other settings or data. `first` stands for all its trials."""
        search = bool(first.config.sweep.trials)
        if self.resumed(space, search) is not None and not resume:
            raise InputError(f"Another sweep has taken {self.folder} since this one started. Choose another output=.")
        try:
            write_json(self.folder / PLAN, _plan(space, search) | {"first": values})
        except OSError as error:
            raise InputError(f"Cannot write to output={self.folder}: {error.strerror}.") from None
        open_run(self._records, replace(first, config=replace(first.config, resume=True)))
        remove(self._claims)
        self._claims.mkdir()

    def claim(self, number: int) -> bool:
        """Whether this process is the first to ask for a trial."""
        try:
            (self._claims / str(number)).mkdir()
        except FileExistsError:
            return False
        return True

    def trials(self) -> dict[int, Trial]:
        paths = sorted(self._records.glob("[0-9]*.json"), key=lambda path: int(path.stem))
        return {int(path.stem): Trial(**json.loads(path.read_text(encoding="utf-8"))) for path in paths}

    def write(self, trial: Trial) -> None:
        write_json(self._records / f"{trial.number}.json", asdict(trial))

    def run_of(self, number: int) -> Path:
        return self.folder / str(number)


def _plan(space: Space, search: bool) -> dict[str, Any]:
    return {"search": search, "axes": [[key, asdict(axis)] for key, axis in space.axes.items()]}


def _described(plan: dict[str, Any]) -> str:
    axes = " ".join(f"{key}={','.join(map(str, axis['values'] or axis['bounds']))}" for key, axis in plan["axes"])
    return f"a {'search' if plan['search'] else 'grid'} of {axes}"
