"""Reading the folder that holds an export or a checkpoint."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import safetensors.torch
import xxhash
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError
from safetensors import SafetensorError
from torch import Tensor

from detectors.encoder.config import EncoderConfig
from detectors.encoder.source import Source
from detectors.errors import InputError
from detectors.inference.calibration import Calibration, Threshold
from detectors.settings import require_choice, strict

FORMAT_VERSION = 1
MANIFEST = "detector.json"
WEIGHTS = "weights.safetensors"
WORDING = "wording."
"""How the names of its weights start."""
SEEN = "seen.safetensors"
TOKENIZER = "tokenizer"
ENCODER = "encoder"
_DATA_FILES = ("*.json", "*.safetensors", f"{TOKENIZER}/*")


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
    """Of the pretrained weights that training began from, which in a local folder may have changed since."""
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Export:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, source: str | Path, revision: str | None = None) -> Self:
        """`source` is an export, a checkpoint, a run's folder or a hub id."""
        folder = locate(source, revision, _DATA_FILES)
        if (folder / "export" / MANIFEST).is_file():
            folder /= "export"
        try:
            values = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            version = values["format_version"]
        except FileNotFoundError:
            raise InputError(f"{source} is not an export: it has no {MANIFEST}.{_what_it_may_be(folder)}") from None
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / MANIFEST} is damaged: {error}") from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{source} has format version {version}; this release reads {FORMAT_VERSION}. Install a newer release."
            )
        manifest = strict(Manifest, values, MANIFEST)
        require_choice(f"{MANIFEST}.main", manifest.main, manifest.heads)
        return cls(folder, manifest)

    @property
    def calibration(self) -> Calibration:
        """A checkpoint holds the calibration of an earlier step, whose bound says nothing of its own weights."""
        stored = strict(Calibration, self.manifest.calibration, "calibration")
        return replace(stored, overall=Threshold(stored.overall.evidence)) if self.is_checkpoint else stored

    @property
    def is_checkpoint(self) -> bool:
        return (self.folder / "progress.json").is_file()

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
        try:
            return safetensors.numpy.load_file(path)["digests"] if path.is_file() else np.empty(0, np.uint64)
        except (KeyError, SafetensorError) as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def digest(self) -> str:
        """Changes whenever a prediction could, and not when the folder is moved."""
        digest = xxhash.xxh3_128()
        for pattern in (MANIFEST, WEIGHTS, f"{TOKENIZER}/*.*", f"{ENCODER}/*.*"):
            for path in sorted(self.folder.glob(pattern)):
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()


def _what_it_may_be(folder: Path) -> str:
    if checkpoints := sorted(folder.glob(f"checkpoints/step-*/{MANIFEST}")):
        return f" Its run has not finished. `detectors export` takes a checkpoint, such as {checkpoints[-1].parent}."
    if (folder / "config.json").is_file():
        return " If it is a GigaCheck checkpoint, convert it with `detectors import`."
    return ""


def locate(source: str | Path, revision: str | None, patterns: Sequence[str]) -> Path:
    """A folder as it is, or the files of a hub model that match `patterns`."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        return folder
    # A mistyped path under a folder that is here is not sent to the hub.
    if isinstance(source, Path) or source.count("/") != 1 or folder.parent.exists():
        raise InputError(f"There is no folder {source}.")
    try:
        return Path(snapshot_download(source, revision=revision, allow_patterns=list(patterns)))
    except (OSError, ValueError, HfHubHTTPError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{source} is neither a folder nor a hub model that can be read: {reason}") from None
