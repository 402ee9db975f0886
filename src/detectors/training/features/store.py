"""Encoder features in memory or on disk, found by the tokens that they were computed from."""

import logging
import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import Tensor

from detectors.batch import FIXED_POOLINGS, Features, Window, padding_mask
from detectors.cache_dir import make_private
from detectors.errors import InputError
from detectors.files import PARTIAL_PREFIX, atomic, remove

log = logging.getLogger(__name__)

_INDEX = np.dtype([("key", "V16"), ("bytes", "<i8"), ("checksum", "<u8")])
_ABANDONED_SECONDS = 3600

Entries = Sequence[tuple[bytes, Tensor]]


@dataclass(frozen=True)
class Layout:
    """What is kept of a window: its tokens' states or, if `pooled`, one vector for each of `FIXED_POOLINGS`."""

    encoder: str
    width: int
    computed_in: torch.dtype
    pooled: bool

    @property
    def name(self) -> str:
        kept = "pooled" if self.pooled else "tokens"
        return f"v1-{self.encoder}-{str(self.computed_in).removeprefix('torch.')}-{kept}"

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.pooled else self.computed_in

    def vectors(self, tokens: int) -> int:
        return len(FIXED_POOLINGS) if self.pooled else tokens

    def size_of(self, tokens: int) -> int:
        return self.vectors(tokens) * self.width * self.dtype.itemsize


class FeatureStore(ABC):
    def __init__(self, layout: Layout, device: torch.device) -> None:
        """`device` is the one that trains."""
        self.layout, self.device = layout, device

    @abstractmethod
    def __contains__(self, key: bytes) -> bool: ...

    @abstractmethod
    def write(self, entries: Entries) -> None: ...

    @abstractmethod
    def read(self, windows: Sequence[Window]) -> Features: ...

    @abstractmethod
    def discard(self) -> None:
        """Give back the room that this process's writes have taken."""

    def entries_of(self, windows: Sequence[Window], features: Features) -> Entries:
        """What `write` takes, for a batch."""
        if self.layout.pooled:
            states = torch.stack([features.pool(pooling) for pooling in FIXED_POOLINGS], dim=1).flatten(0, 1)
        else:
            assert features.tokens is not None
            states = features.tokens[features.mask]
        rows = self._kept(states).split([self.layout.vectors(len(window)) for window in windows])
        return [(window.key, row) for window, row in zip(windows, rows, strict=True)]

    def blank(self, windows: Sequence[Window]) -> Features:
        features, states = self._allocate(windows)
        states.zero_()
        return features

    def _kept(self, states: Tensor) -> Tensor:
        """Pinned memory makes the copy quick, and is reused once the entries are written."""
        return torch.empty_like(states, device="cpu", pin_memory=states.is_cuda).copy_(states)

    def _allocate(self, windows: Sequence[Window], on_device: bool = False) -> tuple[Features, Tensor]:
        mask, layout = padding_mask(windows), self.layout
        states = torch.empty(
            (len(windows), layout.vectors(mask.shape[1]), layout.width),
            dtype=layout.dtype,
            device=self.device if on_device else "cpu",
            pin_memory=self.device.type == "cuda" and not on_device,
        )
        return Features(mask, pooled=states) if layout.pooled else Features(mask, tokens=states), states


class MemoryStore(FeatureStore):
    """One process's share of the features, on its GPU or in host memory."""

    def __init__(self, layout: Layout, device: torch.device, on_device: bool) -> None:
        super().__init__(layout, device)
        self.on_device = on_device
        self.device_room = 0.0
        """The bytes that may still go straight to the device. The rest waits in host memory for `move_to_device`."""
        self._entries: dict[bytes, Tensor] = {}

    def __contains__(self, key: bytes) -> bool:
        return key in self._entries

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def write(self, entries: Entries) -> None:
        self._entries.update(entries)

    def move_to_device(self) -> None:
        with suppress(torch.OutOfMemoryError):  # what stays behind is read from host memory
            for key, states in self._entries.items():
                self._entries[key] = states.to(self.device)

    def read(self, windows: Sequence[Window]) -> Features:
        features, states = self._allocate(windows, self.on_device)
        for window, row in zip(windows, states.zero_(), strict=True):
            stored = self._entries[window.key]
            row[: len(stored)] = stored
        return features

    def discard(self) -> None:
        self._entries = {}

    def _kept(self, states: Tensor) -> Tensor:
        self.device_room -= states.nbytes
        return states if self.on_device and self.device_room >= 0 else states.cpu()


class DiskStore(FeatureStore):
    """A folder of shards, each of which appears whole or not at all. Any number of a user's runs may share it.

    Reads go straight from the file into the batch, so the store may be far larger than memory.
    """

    def __init__(self, layout: Layout, device: torch.device, root: Path) -> None:
        super().__init__(layout, device)
        self.folder = root / layout.name
        self._shards: set[Path] = set()
        self._written: list[Path] = []
        self._entries: dict[bytes, tuple[Path, int, int]] = {}

    def __contains__(self, key: bytes) -> bool:
        return key in self._entries

    def refresh(self) -> None:
        """Take in the shards that have appeared, and clear away damaged and abandoned ones."""
        for shard in sorted(set(self.folder.glob("*")) - self._shards):
            with suppress(OSError):  # another process may finish or remove it meanwhile
                if not shard.name.startswith(PARTIAL_PREFIX):
                    self._take_in(shard)
                elif time.time() - shard.stat().st_mtime > _ABANDONED_SECONDS:
                    remove(shard)

    def mark_used(self) -> None:
        with suppress(OSError):  # a read-only cache still serves
            os.utime(self.folder)

    def write(self, entries: Entries) -> None:
        make_private(self.folder.parent)
        make_private(self.folder)
        index = []
        self._written.append(self.folder / uuid.uuid4().hex)
        with atomic(self._written[-1]) as shard:
            make_private(shard)
            for name in ("states.bin", "index.npy"):
                (shard / name).touch(0o600)
            with (shard / "states.bin").open("wb") as file:
                for key, states in entries:
                    data = _bytes_of(states)
                    file.write(data)
                    index.append((key, data.nbytes, xxhash.xxh3_64_intdigest(data)))
            np.save(shard / "index.npy", np.array(index, dtype=_INDEX))

    def read(self, windows: Sequence[Window]) -> Features:
        features, states = self._allocate(windows)
        for window, row in zip(windows, states, strict=True):
            shard, offset, checksum = self._entries[window.key]
            buffer, size = _bytes_of(row), self.layout.size_of(len(window))
            try:
                with (shard / "states.bin").open("rb", buffering=0) as file:
                    file.seek(offset)
                    file.readinto(buffer[:size])
            except FileNotFoundError:
                raise InputError(f"The cache shard {shard} has been deleted. Run again with resume=true.") from None
            if xxhash.xxh3_64_intdigest(buffer[:size]) != checksum:
                remove(shard)
                raise InputError(f"The cache shard {shard} was damaged and is now gone. Run again with resume=true.")
            np.asarray(buffer)[size:] = 0
        return features

    def discard(self) -> None:
        for shard in self._written:
            with suppress(OSError):
                remove(shard)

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
