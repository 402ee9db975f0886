"""The checksums of an export. They show accidents, and are no signature."""

import json
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import xxhash

from detectors.files import file_digest

_READERS = 4


def file_checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    listed = sorted(names)
    with ThreadPoolExecutor(_READERS) as pool:
        return dict(zip(listed, pool.map(_checksum, (folder / name for name in listed)), strict=True))


def manifest_checksum(values: Mapping[str, Any]) -> str:
    """Of all that decides a prediction. The encoder's folder may move, and has its own check."""
    kept = {key: value for key, value in sorted(values.items()) if key not in ("checksum", "provenance")}
    kept["encoder"] = {key: value for key, value in values["encoder"].items() if key != "name"}
    # Some editors of JSON write 1.0 as 1.
    return xxhash.xxh3_128_hexdigest(json.dumps(json.loads(json.dumps(kept), parse_int=float)).encode())


def _checksum(path: Path) -> str:
    if path.suffix != ".safetensors":  # git on Windows changes the line ends of text files
        return xxhash.xxh3_128_hexdigest(path.read_bytes().replace(b"\r\n", b"\n"))
    return file_digest(path)
