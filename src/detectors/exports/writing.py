"""Writing a detector as an export."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor

from detectors.encoder.source import quiet_transformers
from detectors.encoder.tuning import is_adapter
from detectors.exports.card import model_card
from detectors.exports.folder import ENCODER, MANIFEST, SEEN, TOKENIZER, WEIGHTS, Manifest
from detectors.files import atomic, write_json
from detectors.inference.detector import Detector
from detectors.model import under


def describe(detector: Detector) -> Manifest:
    source = detector.model.encoder.source
    heads = {name: asdict(head.config) for name, head in detector.model.heads.items()}
    calibration = asdict(detector.calibration)
    return Manifest(source.config, heads, detector.main, calibration, detector.provenance, False, source.identity)


def write_weights(folder: Path, manifest: Manifest, weights: Mapping[str, Tensor]) -> None:
    """The two files that make a folder loadable."""
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file({name: weight.cpu().contiguous() for name, weight in weights.items()}, folder / WEIGHTS)
    write_json(folder / MANIFEST, asdict(manifest))


def write_export(detector: Detector, target: Path, bundle: bool | None = None) -> None:
    """Unless `bundle` says otherwise, the encoder is included where the hub cannot supply it."""
    manifest, weights = describe(detector), detector.model.trained_weights()
    source = detector.model.encoder.source
    retrained = {name: weight for name, weight in under("encoder.", weights).items() if not is_adapter(name)}
    with atomic(target) as folder:
        if bundle or (bundle is None and (source.is_local or retrained)):
            cpu = torch.device("cpu")
            body = source.load(cpu, torch.float32 if retrained else "auto", quantize=False)
            body.load_state_dict(retrained, strict=False)
            with quiet_transformers():
                body.save_pretrained(folder / ENCODER)
            weights = {
                name: weight for name, weight in weights.items() if name.removeprefix("encoder.") not in retrained
            }
            # A local path says nothing to whoever gets the export, and may name its author.
            name = Path(source.config.name).name if source.is_local else source.config.name
            manifest = replace(manifest, encoder=replace(source.config, name=name), bundled=True)
        weights.pop("log_variances", None)
        write_weights(folder, manifest, weights)
        source.tokenizer.save_pretrained(folder / TOKENIZER)
        safetensors.numpy.save_file({"digests": detector.seen}, folder / SEEN)
        (folder / "README.md").write_text(model_card(manifest, detector.calibration), encoding="utf-8")
