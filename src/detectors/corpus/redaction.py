"""A corpus is for publishing. A path may name its author, and a URL a private server."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from detectors.corpus.config import CorpusConfig, GeneratorConfig

_URL = re.compile(r"[\w+.-]+://[^/?#]*(?P<path>[^?#]*)")
_PATH_START = re.compile(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]")
_ACCESS_SETTINGS = ("base_url", "api_key_env")


def public_name(name: str) -> str:
    """The last part of a path or URL. A hub id or a provider's name for a model stays whole."""
    if url := _URL.match(name):
        return PurePosixPath(url["path"]).name or "a URL"
    if os.path.exists(name):  # noqa: PTH110  Path takes '' for '.', and raises on a long string.
        name = os.path.abspath(name)  # noqa: PTH100  A link keeps its own name.
    # A server often calls a model by its path there. Windows paths take either separator.
    return PureWindowsPath(name).name or "a local folder" if _PATH_START.match(name) else name


def public_values(settings: Any) -> Any:
    """`settings` with `public_name` in place of every string."""
    if isinstance(settings, dict):
        return {key: public_values(value) for key, value in settings.items()}
    if isinstance(settings, list):
        return [public_values(value) for value in settings]
    return public_name(settings) if isinstance(settings, str) else settings


def model_names(generators: Mapping[str, GeneratorConfig]) -> dict[str, str]:
    """Each model's public name. Folders that share one are told apart by their generators' names."""
    keys = {generator.model: key for key, generator in generators.items()}
    names = {model: public_name(model) for model in keys}
    uses = Counter(names.values())
    return {model: f"{name} ({keys[model]})" if uses[name] > 1 else name for model, name in names.items()}


def public_config(config: CorpusConfig) -> dict[str, Any]:
    settings, names = asdict(config), model_names(config.generators)
    for generator in settings["generators"].values():
        generator["model"] = names[generator["model"]]
        for key in _ACCESS_SETTINGS:
            del generator[key]
    return settings | {key: public_values(settings[key]) for key in ("data", "edits")}
