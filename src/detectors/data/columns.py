"""Which of a file's columns plays which part."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from detectors.data.config import SourceConfig
from detectors.data.names import COLUMNS, fold
from detectors.data.problems import brief
from detectors.errors import InputError


class Columns:
    """Resolves headers under one dataset's settings. `key` is the column without which a row is of no use."""

    def __init__(self, config: SourceConfig, key: str = "text") -> None:
        self._config = config
        self.key = key
        mapped = config.columns.get(key) or "?"
        self.key_is_named = not mapped.endswith("?") or (key == "text" and bool(config.texts or config.parts))
        self._found: set[str] = set()
        self._seen: dict[str, None] = {}
        # Rows of JSON need not share their keys, but nearly always do.
        self.roles = lru_cache(maxsize=256)(self._resolve)

    def _resolve(self, header: tuple[str, ...]) -> dict[str, str]:
        """Our name -> the column of `header` that it stands for."""
        mapped = {role: name.removesuffix("?") for role, name in self._config.columns.items() if name}
        roles = {role: found[0] for role, name in mapped.items() if (found := _matches(header, [name]))}
        self._found.update(roles)
        if len(self._seen) < 100:
            self._seen.update(dict.fromkeys(header))
        free = [name for name in header if name not in roles.values()]
        for role, others in COLUMNS.items():
            if role in roles or role not in self._spellings(role):
                continue
            found = _matches(free, [role]) or _matches(free, others)
            if len(found) > 1 and role in ("text", "label") and role not in found:
                raise InputError(
                    f"Either of the columns {brief(found[0])} and {brief(found[1])} could be the {role}. "
                    f"Choose with data.columns.{role}={found[0]}."
                )
            if found:
                roles[role] = found[0]
        return roles

    def texts(self, header: Iterable[str]) -> dict[str, str]:
        """The columns that `data.texts` names, each with its label."""
        patterns = self._config.texts.items()
        return {name: label for name in header for glob, label in patterns if fnmatchcase(fold(name), fold(glob))}

    def parts(self, header: Iterable[str]) -> dict[str, str]:
        """The columns that `data.parts` names, in its order, each with its author."""
        return {found[0]: author for name, author in self._config.parts.items() if (found := _matches(header, [name]))}

    def recognised(self, header: Iterable[str]) -> int:
        """How many of these names mean something; 0 unless the key column is among them."""
        names = list(header)
        folded = set(map(fold, names))
        known = {role: not folded.isdisjoint(map(fold, self._spellings(role))) for role in COLUMNS}
        pieces = [*self.texts(names), *self.parts(names)]
        stand_ins = pieces or known["sentences"] if self.key == "text" else []
        return len(pieces) + sum(known.values()) if known[self.key] or stand_ins else 0

    def no_key(self, header: Iterable[str]) -> str:
        wanted = [*self._config.texts, *self._config.parts] or self._spellings(self.key)[:1]
        return (
            f"there is no column {' or '.join(map(repr, wanted))} among {_listing(header)}. "
            f"Name the one that holds the {self.key} with data.columns.{self.key}=NAME."
        )

    def require_mapped(self, path: str, roles: Iterable[str] = COLUMNS) -> None:
        """Refuse a mapping to a column that no row has had."""
        for role in roles:
            name = self._config.columns.get(role)
            if name and not name.endswith("?") and role not in self._found:
                raise InputError(f"data.columns.{role}={name}: {path} has no such column among {_listing(self._seen)}.")

    def _spellings(self, role: str) -> list[str]:
        """The names that `role` may have. Only an optional mapping leaves the usual ones in force."""
        mapped = self._config.columns.get(role, f"{role}?")
        if not mapped:
            return []
        return [mapped[:-1], role, *COLUMNS[role]] if mapped.endswith("?") else [mapped]


def _matches(header: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The names in `header` that spell one of `wanted`, exact spellings first."""
    names = list(header)
    return [
        name
        for spelling in wanted
        for name in sorted((name for name in names if fold(name) == fold(spelling)), key=spelling.__ne__)
    ]


def _listing(header: Iterable[str]) -> str:
    return ", ".join(map(brief, list(header)[:30])) or "no columns"
