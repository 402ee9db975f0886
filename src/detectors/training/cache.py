"""Running a frozen encoder once over each window, shared out among the processes."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from detectors.batch import Window
from detectors.errors import InputError
from detectors.inference.findings import scoring_tokens
from detectors.model import Model
from detectors.text.batching import scoring_batches
from detectors.training.config import CacheConfig
from detectors.training.progress import progress_bar
from detectors.training.shelves import room
from detectors.training.store import FeatureStore
from detectors.training.team import Team
from detectors.training.texts import Examples

log = logging.getLogger(__name__)

_SHARD_TOKENS = 65_536


@dataclass(frozen=True)
class Cache:
    training: FeatureStore
    scoring: FeatureStore
    """In the precision that the export will score in, so that training measures what users get."""

    @classmethod
    def of(cls, model: Model, config: CacheConfig) -> "Cache":
        encoder, root = model.encoder, Path(config.dir).expanduser() / "features"
        identity, precision = encoder.identity(), encoder.precision
        stores = {
            dtype: FeatureStore(root, identity, encoder.source.width, dtype, pooled=not model.needs_tokens)
            for dtype in (precision.bulk, precision.exact)
        }
        return cls(stores[precision.bulk], stores[precision.exact])

    def missing_bytes(self, training: Examples[Window], scoring: Examples[Window]) -> int:
        sizes: dict[tuple[Path, bytes], int] = {}
        for store, windows in ((self.training, training), (self.scoring, scoring)):
            store.refresh()
            keyed = zip(windows.keys.tolist(), windows.lengths.tolist(), strict=True)
            sizes |= {(store.folder, key): store.size_of(length) for key, length in keyed if key not in store}
        return sum(sizes.values())


def fill_cache(
    model: Model, config: CacheConfig, team: Team, training: Examples[Window], scoring: Examples[Window]
) -> tuple[Cache | None, int]:
    """The filled cache, or None if it does not fit, and the number of tokens that had to be encoded."""
    cache = team.together(lambda: Cache.of(model, config))
    needs = team.gather(team.together(lambda: (cache.missing_bytes(training, scoring), _room(config))))
    for missing, free in needs:
        if missing > free:
            log.warning(
                "The feature cache needs %.1f GB and %s has room for %.1f GB, so the encoder will run at every step. "
                "That is far slower: point cache.dir at a larger disk if you can.",
                *(missing / 1e9, config.dir, free / 1e9),
            )
            return None, 0
    encoded = 0
    # The second round does nothing on a shared disk. Where each machine has its own, it fills in the others' part.
    for rank, size in ((team.rank, team.size), (team.local_rank, team.local_size)):
        for store, windows in ((cache.training, training), (cache.scoring, scoring)):
            encoded += team.together(partial(_encode_share, model, store, windows, rank, size, team.speaks))
            team.together(store.refresh)
    model.encoder.release()
    return cache, sum(team.gather(encoded))


def _room(config: CacheConfig) -> float:
    try:
        Path(config.dir).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cache.dir={config.dir} cannot be made: {error.strerror}.") from None
    return room(config)


@torch.no_grad()
def _encode_share(
    model: Model, store: FeatureStore, windows: Examples[Window], rank: int, size: int, show: bool
) -> int:
    keys, lengths = windows.keys.tolist(), windows.lengths.tolist()
    distinct = list({key: index for index, key in enumerate(keys)}.values())
    # Batches depend on the data alone, so bf16 rounds alike on any number of processes and after a kill.
    plan = scoring_batches([lengths[index] for index in distinct], scoring_tokens(model))[rank::size]
    batches = [[index for index in map(distinct.__getitem__, batch) if keys[index] not in store] for batch in plan]
    total = sum(lengths[index] for batch in batches for index in batch)
    if not total:
        return 0
    model.eval().encoder.loaded()
    pending: list[tuple[bytes, Tensor]] = []
    writing: Future[None] | None = None
    done = written = 0
    # A shard is written while the next is encoded, or a GPU would wait for the disk.
    with progress_bar("encoding", total, "token", show) as bar, ThreadPoolExecutor(1) as writer:
        for batch in ([windows[index] for index in indices] for indices in batches if indices):
            pending += store.entries_of(batch, model.encoder(batch, store.computed_in))
            done += (tokens := sum(map(len, batch)))
            bar.update(tokens)
            if done - written >= _SHARD_TOKENS or done == total:
                if writing:
                    writing.result()
                writing, pending, written = writer.submit(store.write, pending), [], done
    assert writing is not None
    writing.result()
    return total
