"""Composing the packaged Hydra configs with a user's overrides."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from detectors.errors import InputError
from detectors.settings import suggest

_PACKAGE = Path(__file__).parent
# A wheel carries `conf` inside the package; a checkout keeps it at its root.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

_PLAIN_OVERRIDE = re.compile(r"(?P<key>\w+(\.\w+)*)=(?P<value>.*)", re.DOTALL)
_PATH_KEYS = ("path", "output", "dir", "name", "model", "init_from")


def compose_config(name: str, overrides: Sequence[str], config_dir: Path | None = None) -> dict[str, Any]:
    """The config `conf/<name>.yaml` as plain values. `config_dir` adds a user's own groups.

    Any key may be set without Hydra's `+`, as the dataclasses hold the defaults and refuse unknown keys.
    """
    roots = [CONF, *([config_dir.resolve()] if config_dir else [])]
    if not roots[-1].is_dir():
        raise InputError(f"The config folder {config_dir} does not exist.")
    arguments = [_as_hydra_reads_it(override, roots) for override in overrides]
    if config_dir:
        arguments.append(f"hydra.searchpath=['file://{roots[-1]}']")
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return cast(dict[str, Any], OmegaConf.to_container(compose(name, arguments), resolve=True))
    except MissingConfigException as error:
        missing = error.missing_cfg_file or ""
        hint = suggest(missing.rpartition("/")[2], error.options) if error.options else ""
        raise InputError(f"There is no config '{missing}'. {hint}") from None
    except (HydraException, OmegaConfBaseException) as error:
        # The key alone is shown, as a value may be a secret.
        culprit = getattr(error, "override", "").partition("=")[0].lstrip("+")
        reason = "its value cannot be parsed; put it in quotes" if culprit else str(error).strip().splitlines()[0]
        raise InputError(f"Cannot read the setting{f' {culprit}' if culprit else 's'}: {reason}") from None


def _as_hydra_reads_it(override: str, roots: list[Path]) -> str:
    plain = _PLAIN_OVERRIDE.fullmatch(override)
    if not plain or any((root / plain["key"]).is_dir() for root in roots):
        return override
    key, value = plain["key"], plain["value"]
    if key.rpartition(".")[2] in _PATH_KEYS and value != "null" and not value.startswith(("'", '"', "[", "{")):
        # Hydra's grammar refuses brackets, `=` and Cyrillic, all of which occur in file names.
        value = "'" + value.replace("'", r"\'") + "'"
    return f"++{key}={value}"
