"""Running a frozen encoder once over each window, shared out among the processes."""

import logging
import shutil
from collections.abc import Sequence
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
from detectors.training.store import FeatureStore, window_key
from detectors.training.team import Team

log = logging.getLogger(__name__)

_SHARD_TOKENS = 65_536
_SPARE_BYTES = 2e9  # left on the disk for checkpoints and the export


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

    def missing_bytes(self, training: Sequence[Window], scoring: Sequence[Window]) -> int:
        sizes: dict[tuple[Path, bytes], int] = {}
        for store, windows in ((self.training, training), (self.scoring, scoring)):
            store.refresh()
            keyed = ((window_key(window), window) for window in windows)
            sizes |= {(store.folder, key): store.size_of(window) for key, window in keyed if key not in store}
        return sum(sizes.values())


def fill_cache(
    model: Model, config: CacheConfig, team: Team, training: Sequence[Window], scoring: Sequence[Window]
) -> tuple[Cache | None, int]:
    """The filled cache, or None if it does not fit, and the number of tokens that had to be encoded."""
    cache = team.together(lambda: Cache.of(model, config))
    needs = team.gather(team.together(lambda: (cache.missing_bytes(training, scoring), _room(config))))
    for missing, room in needs:
        if missing > room:
            log.warning(
                "The feature cache needs %.1f GB and %s has room for %.1f GB, so the encoder will run at every step. "
                "That is far slower: point cache.dir at a larger disk if you can.",
                *(missing / 1e9, config.dir, room / 1e9),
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
    folder = Path(config.dir).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cache.dir={config.dir} cannot be made: {error.strerror}.") from None
    free = max(shutil.disk_usage(folder).free - _SPARE_BYTES, 0)
    return free if config.max_gb is None else min(free, config.max_gb * 1e9)


@torch.no_grad()
def _encode_share(
    model: Model, store: FeatureStore, windows: Sequence[Window], rank: int, size: int, show: bool
) -> int:
    keyed = list({window_key(window): window for window in windows}.items())
    # Batches depend on the data alone, so bf16 rounds alike on any number of processes and after a kill.
    plan = scoring_batches([len(window) for _, window in keyed], scoring_tokens(model))[rank::size]
    batches = [[window for key, window in map(keyed.__getitem__, batch) if key not in store] for batch in plan]
    total = sum(len(window) for batch in batches for window in batch)
    if not total:
        return 0
    model.eval().encoder.loaded()
    pending: list[tuple[bytes, Tensor]] = []
    written = 0
    with progress_bar("encoding", total, "token", show) as bar:
        done = 0
        for batch in filter(None, batches):
            pending += store.entries_of(batch, model.encoder(batch, store.computed_in))
            done += (tokens := sum(map(len, batch)))
            bar.update(tokens)
            if done - written >= _SHARD_TOKENS or done == total:
                store.write(pending)
                pending, written = [], done
    return total
