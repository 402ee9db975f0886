"""Encoder features on disk, found by the tokens that they were computed from."""

import logging
import os
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import Tensor

from detectors.batch import FIXED_POOLINGS, Features, Window, padding_mask
from detectors.errors import InputError
from detectors.files import PARTIAL_PREFIX, atomic, remove

log = logging.getLogger(__name__)

_INDEX = np.dtype([("key", "V16"), ("bytes", "<i8"), ("checksum", "<u8")])
_ABANDONED_SECONDS = 3600


def window_key(window: Window) -> bytes:
    """Token ids stand for the text, its cleaning, the tokenizer and the windowing at once."""
    return xxhash.xxh3_128_digest(window.ids.tobytes())


class FeatureStore:
    """A folder of shards, each of which appears whole or not at all. Any number of runs may share it.

    Reads go straight from the file into the batch, so the store may be far larger than memory.
    """

    def __init__(self, root: Path, encoder: str, width: int, computed_in: torch.dtype, pooled: bool) -> None:
        layout = "pooled" if pooled else "tokens"
        self.folder = root / f"v1-{encoder}-{str(computed_in).removeprefix('torch.')}-{layout}"
        self.computed_in = computed_in
        self._width, self._pooled = width, pooled
        self._dtype = torch.float32 if pooled else computed_in
        self._shards: set[Path] = set()
        self._entries: dict[bytes, tuple[Path, int, int]] = {}

    def __contains__(self, key: bytes) -> bool:
        return key in self._entries

    def size_of(self, tokens: int) -> int:
        return (len(FIXED_POOLINGS) if self._pooled else tokens) * self._width * self._dtype.itemsize

    def refresh(self) -> None:
        """Take in the shards that have appeared, and clear away damaged and abandoned ones."""
        for shard in sorted(set(self.folder.glob("*")) - self._shards):
            with suppress(OSError):  # another process may finish or remove it meanwhile
                if not shard.name.startswith(PARTIAL_PREFIX):
                    self._take_in(shard)
                elif time.time() - shard.stat().st_mtime > _ABANDONED_SECONDS:
                    remove(shard)

    def entries_of(self, windows: Sequence[Window], features: Features) -> list[tuple[bytes, Tensor]]:
        """What `write` takes, for a batch."""
        if self._pooled:
            rows = list(torch.stack([features.pool(pooling) for pooling in FIXED_POOLINGS], dim=1).cpu())
        else:
            assert features.tokens is not None
            states = features.tokens[features.mask]
            held = torch.empty_like(states, device="cpu", pin_memory=states.is_cuda).copy_(states)
            rows = list(held.split([len(window) for window in windows]))
        return [(window_key(window), row) for window, row in zip(windows, rows, strict=True)]

    def write(self, entries: Sequence[tuple[bytes, Tensor]]) -> None:
        index = []
        with atomic(self.folder / uuid.uuid4().hex) as shard:
            shard.mkdir()
            with (shard / "states.bin").open("wb") as file:
                for key, states in entries:
                    data = _bytes_of(states)
                    file.write(data)
                    index.append((key, data.nbytes, xxhash.xxh3_64_intdigest(data)))
            np.save(shard / "index.npy", np.array(index, dtype=_INDEX))

    def read(self, windows: Sequence[Window]) -> Features:
        mask = padding_mask(windows)
        rows = len(FIXED_POOLINGS) if self._pooled else mask.shape[1]
        states = torch.empty(len(windows), rows, self._width, dtype=self._dtype, pin_memory=torch.cuda.is_available())
        for window, row in zip(windows, states, strict=True):
            shard, offset, checksum = self._entries[window_key(window)]
            buffer, size = _bytes_of(row), self.size_of(len(window))
            with suppress(FileNotFoundError), (shard / "states.bin").open("rb", buffering=0) as file:
                os.preadv(file.fileno(), [buffer[:size]], offset)
            if xxhash.xxh3_64_intdigest(buffer[:size]) != checksum:
                remove(shard)
                raise InputError(f"The cache shard {shard} was damaged and is now gone. Run again with resume=true.")
            np.asarray(buffer)[size:] = 0
        return Features(mask, pooled=states) if self._pooled else Features(mask, tokens=states)

    def _take_in(self, shard: Path) -> None:
        try:
            index = np.load(shard / "index.npy")
            whole = index["bytes"].sum() == (shard / "states.bin").stat().st_size
        except (FileNotFoundError, ValueError, EOFError):
            whole = False
        if not whole:
            log.warning("The cache shard %s is damaged; its texts will be encoded again.", shard)
            remove(shard)
            return
        offsets = (np.cumsum(index["bytes"]) - index["bytes"]).tolist()
        for key, offset, checksum in zip(index["key"].tolist(), offsets, index["checksum"].tolist(), strict=True):
            self._entries.setdefault(key, (shard, offset, checksum))
        self._shards.add(shard)


def _bytes_of(states: Tensor) -> memoryview:
    return states.view(torch.uint8).numpy().reshape(-1).data
