"""Writing a detector as an export."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from detectors.encoder.rows import folded_tables, is_rows
from detectors.encoder.source import quiet_transformers
from detectors.encoder.tuning import is_adapter
from detectors.errors import InputError
from detectors.exports.card import model_card
from detectors.files import atomic, follow_umask, write_json
from detectors.inference.detector import Detector
from detectors.inference.export import ENCODER, MANIFEST, SEEN, TOKENIZER, WEIGHTS, WORDING, Export, Manifest
from detectors.model import under

CARD = "README.md"


def describe(detector: Detector) -> Manifest:
    source = detector.model.encoder.source
    heads = {name: asdict(head.config) for name, head in detector.model.heads.items()}
    calibration = asdict(detector.calibration)
    provenance = _without_local_paths(detector.provenance)
    return Manifest(source.config, heads, detector.main, calibration, provenance, False, source.identity)


def describe_bundled(detector: Detector) -> Manifest:
    """The manifest of a folder that holds the encoder, whose name is then only a credit."""
    manifest, source = replace(describe(detector), bundled=True), detector.model.encoder.source
    if not source.is_local:
        return manifest
    folder = Path(source.config.name)
    if folder.name != ENCODER or not (folder.parent / MANIFEST).is_file():
        return replace(manifest, encoder=replace(source.config, name=folder.name))
    earlier = Export.open(folder.parent).manifest
    encoder = replace(source.config, name=earlier.encoder.name, revision=earlier.encoder.revision)
    return replace(manifest, encoder=encoder, base_identity=earlier.base_identity)


def write_weights(folder: Path, manifest: Manifest, weights: Mapping[str, Tensor]) -> None:
    """The two files that make a folder loadable."""
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file({name: weight.cpu().contiguous() for name, weight in weights.items()}, folder / WEIGHTS)
    write_json(folder / MANIFEST, asdict(manifest))
    follow_umask(folder)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Like `atomic`, with a message for a disk that is full or closed."""
    try:
        with atomic(target.resolve()) as folder:
            yield folder
            follow_umask(folder)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot write {target}: {error}") from None


def write_export(detector: Detector, target: Path, bundle: bool | None = None) -> None:
    with new_folder(target) as folder:
        fill_export(folder, detector, bundle)


def fill_export(folder: Path, detector: Detector, bundle: bool | None = None) -> None:
    """Unless `bundle` says otherwise, the encoder is included where the hub cannot supply it."""
    weights, source = detector.model.trained_weights(), detector.model.encoder.source
    tuned = under("encoder.", weights)
    retrained = {name: weight for name, weight in tuned.items() if not is_adapter(name) and not is_rows(name)}
    if not (bundle or (bundle is None and (source.is_local or retrained))):
        write_parts(folder, detector, describe(detector), weights)
        return
    body = source.load(torch.device("cpu"), torch.float32 if retrained else "auto", quantize=False)
    if retrained:
        retrained |= folded_tables(detector.model.encoder.loaded())
        weights = {name: weight for name, weight in weights.items() if not is_rows(name)}
    body.load_state_dict(retrained, strict=False)
    save_model(body, folder / ENCODER)
    rest = {name: weight for name, weight in weights.items() if name.removeprefix("encoder.") not in retrained}
    write_parts(folder, detector, describe_bundled(detector), rest)


def write_parts(folder: Path, detector: Detector, manifest: Manifest, weights: Mapping[str, Tensor]) -> None:
    """All of an export but the encoder's own folder."""
    weights = {name: weight for name, weight in weights.items() if name != "log_variances"}
    if detector.wording and detector.calibration.wording:
        weights |= {WORDING + name: values for name, values in detector.wording.tensors().items()}
    write_weights(folder, manifest, weights)
    detector.model.encoder.source.tokenizer.save_pretrained(folder / TOKENIZER)
    write_seen(folder, detector)
    write_card(folder, model_card(manifest, detector.calibration))


def write_seen(folder: Path, detector: Detector) -> None:
    safetensors.numpy.save_file({"digests": detector.seen}, folder / SEEN)
    # It tells whoever holds a text that the model was trained on it, so `hf upload` and git are to leave it out.
    (folder / ".gitignore").write_text(f"{SEEN}\n", encoding="utf-8")
    follow_umask(folder)


def write_card(folder: Path, card: str) -> None:
    (folder / CARD).write_text(card, encoding="utf-8", errors="replace")


def save_model(model: Any, folder: Path) -> None:
    # Else transformers silently saves nothing on any process but the first, where a sweep's trial may well run.
    model.should_save_on_this_rank = bool
    with quiet_transformers():
        model.save_pretrained(folder)


def _without_local_paths(provenance: dict[str, Any]) -> dict[str, Any]:
    """A local path says nothing to whoever gets the export, and may name its author."""
    if not (data := provenance.get("data")):
        return provenance

    def shortened(source: dict[str, Any]) -> dict[str, Any]:
        return source if source.get("commit") else source | {"path": Path(source["path"]).name or "a local folder"}

    if "datasets" not in data:
        return provenance | {"data": shortened(data)}
    return provenance | {"data": data | {"datasets": {name: shortened(one) for name, one in data["datasets"].items()}}}
