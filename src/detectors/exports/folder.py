"""Reading the folder that holds an export or a checkpoint."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from safetensors import SafetensorError
from torch import Tensor

from detectors.encoder.config import EncoderConfig
from detectors.encoder.source import Source
from detectors.errors import InputError
from detectors.settings import require_choice, strict

FORMAT_VERSION = 1
MANIFEST = "detector.json"
WEIGHTS = "weights.safetensors"
SEEN = "seen.safetensors"
TOKENIZER = "tokenizer"
ENCODER = "encoder"


@dataclass
class Manifest:
    """The contents of `detector.json`."""

    encoder: EncoderConfig
    heads: dict[str, Any]
    main: str
    calibration: dict[str, Any]
    provenance: dict[str, Any] = field(default_factory=dict)
    bundled: bool = False
    """Whether the encoder's weights are in the folder, or at `encoder.name` and its revision."""
    base_identity: str | None = None
    """Of the weights at `encoder.name`, which in a local folder may have changed since."""
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Export:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, source: str | Path, revision: str | None = None) -> Self:
        """`source` is an export, a checkpoint, a run's folder or a hub id."""
        folder = _locate(source, revision)
        if (folder / "export" / MANIFEST).is_file():
            folder /= "export"
        try:
            values = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            version = values["format_version"]
        except FileNotFoundError:
            raise InputError(f"{source} is not an export: it has no {MANIFEST}.") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged: {error}") from None
        if version != FORMAT_VERSION:
            raise InputError(f"{source} has format version {version}; this release reads {FORMAT_VERSION}. Upgrade it.")
        manifest = strict(Manifest, values, MANIFEST)
        require_choice(f"{MANIFEST}.main", manifest.main, manifest.heads)
        return cls(folder, manifest)

    def source(self, config: EncoderConfig | None = None) -> Source:
        """The pretrained model under this detector. `config` may change its settings."""
        config = config or self.manifest.encoder
        if self.manifest.bundled:
            config = replace(config, name=str(self.folder / ENCODER), revision=None)
        tokenizer = self.folder / TOKENIZER
        source = Source.resolve(config, tokenizer if tokenizer.is_dir() else None)
        if not self.manifest.bundled and source.identity != self.manifest.base_identity:
            raise InputError(f"The encoder at {config.name} is no longer the one that {self.folder} was trained on.")
        return source

    def weights(self) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load_file(self.folder / WEIGHTS)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{self.folder / WEIGHTS} is missing or damaged: {error}") from None

    def seen(self) -> np.ndarray:
        path = self.folder / SEEN
        return safetensors.numpy.load_file(path)["digests"] if path.is_file() else np.empty(0, np.uint64)


def _locate(source: str | Path, revision: str | None) -> Path:
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    # A mistyped path under a folder that is here is not sent to the hub.
    if isinstance(source, Path) or source.count("/") != 1 or folder.parent.exists():
        raise InputError(f"There is no export at {source}.")
    try:
        patterns = ["*.json", "*.safetensors", f"{TOKENIZER}/*"]
        return Path(snapshot_download(source, revision=revision, allow_patterns=patterns))
    except (OSError, ValueError, HfHubHTTPError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{source} is neither a folder nor a hub model that can be read: {reason}") from None
