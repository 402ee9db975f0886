"""Everything a run needs before its first step. Bad input is refused here, before any weights load."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from detectors.batch import Features, Window, padding_mask
from detectors.cache_dir import tidy
from detectors.data.dataset import Dataset
from detectors.encoder.module import Encoder
from detectors.encoder.source import Source
from detectors.errors import InputError
from detectors.evaluation.attacks import augment
from detectors.heads.base import head_class
from detectors.inference.calibration import Calibration
from detectors.inference.detector import Detector
from detectors.inference.export import Export
from detectors.inference.findings import find
from detectors.inference.fitting import long_documents
from detectors.model import Model, build_heads
from detectors.precision import Precision
from detectors.records import Record
from detectors.settings import require_choice, suggest
from detectors.text.frequency import DocumentFrequency
from detectors.text.windows import Tokenized
from detectors.training.budget import phase_budgets, require_known_size_fits, require_memory
from detectors.training.config import RunConfig, settled_heads
from detectors.training.memo import Memo
from detectors.training.rows import stored_dataset, training_digests
from detectors.training.shelves import Shelves, logic
from detectors.training.texts import Examples, Library, Texts
from detectors.training.validation import monitor_sign

log = logging.getLogger(__name__)

_LONGEST_ROUGH_WINDOW = 512  # in bf16 a CPU keeps attention's scores, which grow with the square of this


@dataclass
class Setup:
    config: RunConfig
    """With revisions pinned, and heads and `monitor` filled in."""
    dataset: Dataset[Sequence[Record]]
    detector: Detector
    texts: dict[str, Texts]
    """Each split, and under `long` the human `valid` texts joined into long documents."""
    library: Library
    start: Export | None
    started: float
    """When preparing began, by `time.monotonic`."""
    memo: Memo | None
    """In a sweep, what its trials share."""

    @cached_property
    def training_windows(self) -> Examples[Window]:
        """Those that have a target for some head."""
        heads, rng = self.detector.model.heads.values(), np.random.default_rng(0)

        def has_target(window: Window) -> bool:
            return any(head.target(window, rng) is not None for head in heads)

        choice = self.config.heads if _built_in(self.config) else None
        return self.library.windows(self.texts["train"], has_target, choice)

    @cached_property
    def training_texts(self) -> Examples[Tokenized]:
        """For a phase that crops."""
        return self.library.whole(self.texts["train"])

    @cached_property
    def tokens_fingerprint(self) -> str:
        """Changes with the tokenizer and with attacked copies, which the data's own fingerprint knows nothing of."""
        return self.library.ids_fingerprint(self.texts["train"])

    @cached_property
    def tokens_in_use(self) -> np.ndarray:
        """Those whose embeddings may learn. A rarer token's would tell which texts were trained on."""
        source, rows = self.detector.model.encoder.source, len(self.dataset.splits["train"])
        own, attacked = (DocumentFrequency(len(source.tokenizer)) for _ in range(2))
        for row, text in enumerate(self.texts["train"]):
            (own if row < rows else attacked).add(text.ids, text.ids)
        frame = [*source.windower.opening, *source.windower.closing]
        return np.union1d(np.flatnonzero(own.common | attacked.common), frame)

    def windows(self, *splits: str) -> Examples[Window]:
        texts = Texts.join([self.texts[split] for split in splits if split in self.texts])
        return self.library.windows(texts, lambda window: True, "all")

    def scored_in(self, phase: int) -> Sequence[str]:
        """The splits that are scored with a phase's encoder."""
        return ("valid", "long", "test") if phase == len(self.config.phases) - 1 else ("valid",)


def prepare(config: RunConfig, device: torch.device, shards: int = 1, memo: Memo | None = None) -> Setup:
    shared, memo, started = memo, memo or Memo(), time.monotonic()
    if not config.dry_run:
        tidy(config.cache.dir)
    head_configs = settled_heads(config)
    start = Export.open(config.init_from) if config.init_from else None
    precision = Precision.choose(config.precision, device, _needs_exact_gradients(config, start))
    if not (start or config.dry_run):
        require_known_size_fits(config.encoder, device, precision)
    source = (
        _continued(start, config)
        if start
        else memo.get("source", config.encoder, lambda: Source.resolve(config.encoder))
    )
    config = replace(config, encoder=source.config)
    budgets = phase_budgets(config, source, precision)
    if not config.dry_run:
        require_memory(config, budgets, device, shards)

    shelves, wanted = Shelves(config.cache, read_only=config.dry_run), (config.data, config.languages)
    dataset = memo.get("data", wanted, lambda: stored_dataset(*wanted, shelves))
    heads = _fitted(config, head_configs, dataset, source.is_causal, shelves)
    model = new_model(replace(config, heads=heads), source, device, precision)
    seen = [training_digests(dataset, shelves), *([start.seen()] if start else [])]
    provenance = {"data": dataset.provenance, "languages": config.languages, "preset": config.preset.name}
    detector = Detector(model, config.main, Calibration(config.verdict), provenance, np.unique(np.concatenate(seen)))
    config = replace(config, heads=heads, monitor=_monitor(config, detector))

    human = _human_valid(detector, dataset)
    library = Library(source.windower, dataset.weights, shelves)
    inputs = dataset.fingerprint, source.windower.identity
    texts = memo.get("texts", inputs, lambda: library.tokenize(dataset.splits, dataset.fingerprint))
    attacks = config.augment.share and (config.augment, config.seed)
    train = memo.get("train", (inputs, attacks), lambda: _with_attacks(texts["train"], config, library))
    ids = [record.id for record in human]
    long = memo.get("long", (inputs, ids), lambda: library.tokenize({"long": long_documents(human)}))
    _check_heads(detector, texts["valid"][:16], config.monitor)
    return Setup(config, dataset, detector, texts | {"train": train} | long, library, start, started, shared)


def new_model(config: RunConfig, source: Source, device: torch.device, precision: Precision) -> Model:
    torch.manual_seed(config.seed)
    heads = build_heads(config.heads, source.width)
    return Model(Encoder(source, device, precision, config.accel), heads, config.loss_weights == "learned")


def _needs_exact_gradients(config: RunConfig, start: Export | None) -> bool:
    """`dropout=0` asks for the same result on any number of processes, which rounding would spoil as dropout does.

    The other settings would send a CPU through bf16 kernels that are slower than fp32.
    """
    encoder = (start.manifest if start else config).encoder
    slow = config.encoder.gradient_checkpointing or encoder.quantization or encoder.window > _LONGEST_ROUGH_WINDOW
    return config.dropout == 0 or bool(slow)


def _built_in(config: RunConfig) -> bool:
    """What a user's own head makes of the data is not cached, as there is no knowing what it depends on."""
    return all(head_class(name, values).__module__.startswith("detectors.") for name, values in config.heads.items())


def _fitted(
    config: RunConfig, heads: dict[str, Any], dataset: Dataset[Sequence[Record]], causal: bool, shelves: Shelves
) -> dict[str, Any]:
    """Each head's settings, with what depends on the data filled in."""

    def fit() -> dict[str, Any]:
        return {
            name: asdict(head_class(name, config.heads[name]).fit_config(name, head, dataset.splits, causal))
            for name, head in heads.items()
        }

    if not _built_in(config):
        return fit()
    inputs = dataset.fingerprint, heads, causal, logic("**/*.py")
    return json.loads(shelves.get("heads", inputs, lambda: [json.dumps(fit()).encode()])[0])


def _with_attacks(train: Texts, config: RunConfig, library: Library) -> Texts:
    attacked = augment(train.records, config.augment, config.seed)
    return Texts.join([train, *library.tokenize({"attacked": attacked}).values()]) if attacked else train


def load_start(setup: Setup) -> None:
    """Take over the tuned encoder weights of `init_from`, and each head that has the same name."""
    if setup.start is None:
        return
    model, stored = setup.detector.model, setup.start.manifest.heads
    shared = [name for name in model.heads if name in stored]
    for name in shared:
        for key in ("kind", *model.heads[name].structure):
            settings = (heads[name].get(key) for heads in (stored, setup.config.heads))
            before, now = (list(value) if isinstance(value, dict) else value for value in settings)
            if before != now:
                raise InputError(
                    f"Head '{name}' has the {key} {before} in init_from and {now} here. Rename it or match them."
                )
    model.load_trained(setup.start.weights(), shared)
    log.info("Starting from %s, with its heads: %s", setup.start.folder, ", ".join(shared) or "none")


def _continued(start: Export, config: RunConfig) -> Source:
    """The export decides which encoder it is; the run decides how to train it."""
    stored, own = start.manifest.encoder, config.encoder
    lora = replace(stored.lora, dropout=own.lora.dropout)
    return start.source(
        replace(stored, dropout=own.dropout, gradient_checkpointing=own.gradient_checkpointing, lora=lora)
    )


def _monitor(config: RunConfig, detector: Detector) -> list[str]:
    own = detector.model.heads[config.main].monitor
    monitor = config.monitor or [f"{config.main}.{own}" if own else "verdict.auroc"]
    for name in monitor:
        require_choice("The head in monitor", name.partition(".")[0], [*config.heads, "verdict"])
    return monitor


def _check_heads(detector: Detector, texts: Sequence[Tokenized], monitor: Sequence[str]) -> None:
    """Validate on blank features, so that a faulty head or a misspelt metric shows now and not after an epoch."""

    def blank(windows: Sequence[Window]) -> Features:
        mask = padding_mask(windows)
        return Features(mask, torch.zeros(*mask.shape, detector.model.encoder.source.width))

    records = [text.record for text in texts]
    metrics = detector.measure(records, detector.judge(records, find(detector.model, detector.main, texts, blank)))
    for head, _, metric in (name.partition(".") for name in monitor):
        if metrics[head] and metric not in metrics[head]:
            raise InputError(f"monitor: '{head}.{metric}' is not a metric. {suggest(metric, metrics[head])}")
        monitor_sign(detector, f"{head}.{metric}")


def _human_valid(detector: Detector, dataset: Dataset[Sequence[Record]]) -> list[Record]:
    main, valid = detector.model.heads[detector.main], dataset.splits["valid"]
    kinds = {main.is_machine(record) for record in valid} - {None}
    if not kinds:
        raise InputError(
            f"The main head, '{detector.main}', cannot tell which rows of valid are human. "
            f"Name its human classes in heads.{detector.main}.human, or choose another with main=."
        )
    if True not in kinds or (False not in kinds and main.human_classes):
        raise InputError(f"valid has only {'machine' if True in kinds else 'human'} texts, and needs both kinds.")
    if False not in kinds:
        log.warning(
            "valid has no human text, so the export can state no false-positive rate. See `detectors calibrate`."
        )
    return detector.new_humans(valid)
