"""Converting a published GigaCheck checkpoint into a standalone export."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from safetensors import SafetensorError
from scipy.special import logit
from torch import Tensor
from tqdm import tqdm

from detectors.encoder.config import EncoderConfig
from detectors.encoder.module import Encoder
from detectors.encoder.source import Source
from detectors.errors import InputError
from detectors.exports.gigacheck_names import classifier_weights, interval_weights
from detectors.exports.writing import describe, new_folder, write_parts
from detectors.files import require_unused, write_json
from detectors.inference.calibration import Calibration, Threshold
from detectors.inference.detector import Detector
from detectors.inference.export import ENCODER, locate
from detectors.inference.manifest import damaged
from detectors.inference.sanity import pretrained_faults
from detectors.model import Model, build_heads, under
from detectors.precision import Precision

_BASE = "mistralai/Mistral-7B-v0.3"
_INTERVAL_SCORE = 0.8
_ONLY_SUPPORTED = {"nheads": 8, "num_input_proj_layers": 2}
_SIZES = {"model_dim": "width", "num_queries": "num_queries", "enc_layers": "encoder_layers"}
_SIZES |= {"dec_layers": "decoder_layers", "temperature": "temperature"}


def import_checkpoint(source: str, target: Path, revision: str | None, tokenizer: str | None) -> tuple[int, list[str]]:
    """Returns the number of tensors used, and the names of those that only training reads."""
    require_unused(target, "Choose another --output.")
    published, settings, shards = _open(source, revision)
    name = published.resolve().name if Path(source).expanduser().is_dir() else source
    own = (published / "tokenizer.json").is_file()
    known = {item.name for item in fields(transformers.MistralConfig)} - {"architectures", "id2label", "label2id"}
    architecture = {key: value for key, value in settings.items() if key in (*known, "rope_theta", "torch_dtype")}
    with new_folder(target) as folder:
        transformers.MistralConfig(**architecture).save_pretrained(folder / ENCODER)
        config = EncoderConfig(str(folder / ENCODER), window=settings.get("max_length") or 1024, undisguise=False)
        tokenizer = tokenizer or str(published if own else _BASE)
        try:
            encoder = Source.resolve(config, Path(tokenizer))
        except InputError:
            raise InputError(f"Cannot load a tokenizer from {tokenizer}. Name Mistral's with --tokenizer.") from None
        if len(encoder.tokenizer) > encoder.architecture.vocab_size:
            raise InputError(f"The tokenizer has more tokens than {source} has embeddings. Name its own: --tokenizer.")
        copied, rest = _copy_encoder(shards, encoder, folder / ENCODER)
        detector, ignored = _detector(encoder, settings, rest)
        detector.provenance["imported_from"] = name
        manifest = replace(describe(detector), encoder=replace(encoder.config, name=name), bundled=True)
        write_parts(folder, detector, manifest, detector.model.trained_weights())
    return copied + len(rest) - len(ignored), ignored


def _open(source: str, revision: str | None) -> tuple[Path, dict[str, Any], list[Path]]:
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):
        folder = locate(source, revision, ["*.json", pattern])
        if shards := sorted(folder.glob(pattern)):
            break
    else:
        raise InputError(f"{source} has neither model*.safetensors nor pytorch_model*.bin. Merge a LoRA adapter first.")
    try:
        settings = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read the config.json of {source}: {error}") from None
    for key, value in _ONLY_SUPPORTED.items() if settings.get("with_detr") else ():
        if (given := (settings.get("detr_config") or {}).get(key, value)) != value:
            raise InputError(f"{source} has detr_config.{key}={given}, and only the published {value} is converted.")
    return folder, settings, shards


def _copy_encoder(shards: list[Path], source: Source, folder: Path) -> tuple[int, dict[str, Tensor]]:
    """Copy `model.*` one shard at a time. Returns their number, and the other tensors."""
    index: dict[str, str] = {}
    shapes: dict[str, torch.Size] = {}
    rest: dict[str, Tensor] = {}
    for number, shard in enumerate(tqdm(shards, "converting", unit="file", delay=2, leave=False), 1):
        tensors, name = _read(shard), f"model-{number:05d}-of-{len(shards):05d}.safetensors"
        rest |= {key: value.float().clone() for key, value in tensors.items() if not key.startswith("model.")}
        if own := under("model.", tensors):
            # The export's checksums would vouch for whatever is copied.
            if fault := next((fault for key, value in own.items() for fault in pretrained_faults(key, value)), None):
                raise damaged(shard, fault)
            safetensors.torch.save_file(own, folder / name, metadata={"format": "pt"})
            index |= dict.fromkeys(own, name)
            shapes |= {key: value.shape for key, value in own.items()}
    _require_fit("model", shapes, source.skeleton().state_dict())
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": index})
    return len(index), rest


def _read(shard: Path) -> dict[str, Tensor]:
    try:
        if shard.suffix == ".bin":
            return torch.load(shard, map_location="cpu", weights_only=True, mmap=True)
        return safetensors.torch.load_file(shard)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, OSError) as error:
        raise InputError(f"{shard} is damaged, or holds more than tensors: {str(error).splitlines()[0]}") from None


def _detector(source: Source, settings: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[Detector, list[str]]:
    configs, weights, calibration = {}, {}, Calibration()
    unread = ["criterion.empty_weight"]
    prefixes = []
    if settings.get("with_detr"):
        prefixes.append("detr.")
        configs["intervals"], weights["intervals"] = _intervals(settings.get("detr_config") or {}, tensors)
        calibration = Calibration(overall=Threshold(float(logit(_INTERVAL_SCORE))), interval_threshold=_INTERVAL_SCORE)
    # Upstream counts a head as trained unless the config says that it is not.
    stored = any(name.startswith("classification_head.") for name in tensors)
    if not settings.get("with_detr") or settings.get("trained_classification_head", stored) is not False:
        prefixes.append("classification_head.")
        weights["authorship"] = classifier_weights(under(prefixes[-1], tensors))
        configs["authorship"] = _classifier(settings, len(weights["authorship"].get("layers.4.bias", range(2))))
    else:
        unread += [name for name in tensors if name.startswith("classification_head.")]
    if unknown := [name for name in tensors if name not in unread and not name.startswith(tuple(prefixes))]:
        raise InputError(f"{len(unknown)} tensors are not in GigaCheck's layout, such as {unknown[0]}.")
    cpu = torch.device("cpu")
    model = Model(Encoder(source, cpu, Precision.choose("fp32", cpu)), build_heads(configs, source.width))
    for prefix, (name, head) in zip(prefixes, model.heads.items(), strict=True):
        _require_fit(prefix[:-1], {key: value.shape for key, value in weights[name].items()}, head.state_dict())
        head.load_state_dict(weights[name])
    return Detector(model, next(iter(configs)), calibration), [name for name in unread if name in tensors]


def _intervals(settings: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    weights = interval_weights(under("detr.", tensors))
    config = {"kind": "intervals", "coordinates": "characters", "tagger_weight": 0.0}
    config |= {ours: settings[theirs] for theirs, ours in _SIZES.items() if theirs in settings}
    if (expansion := weights.get("detr.decoder.0.feedforward.expand.bias")) is not None:
        config["feedforward"] = len(expansion)
    if not settings.get("dn_detr", True):
        weights.setdefault("detr.contents", torch.zeros(2, settings.get("model_dim", 256) - 1))
    return config, weights


def _classifier(settings: dict[str, Any], count: int) -> dict[str, Any]:
    names = {"0": "ai", "1": "human", "2": "mixed"} | (settings.get("id2label") or {})
    classes = [str(names.get(str(index))) for index in range(count)]
    if "human" not in classes:
        raise InputError(f"id2label in config.json names the classes {classes}, and none of them is 'human'.")
    values = {name: [name] for name in classes}
    if "ai" in values and "mixed" not in values:
        values["ai"].append("mixed")
    config = {"kind": "classifier", "architecture": "dense_tanh", "pooling": "last", "classes": values}
    return config | {"human": ["human"], "partial": [name for name in classes if name == "mixed"]}


def _require_fit(part: str, shapes: Mapping[str, torch.Size], expected: Mapping[str, Tensor]) -> None:
    faults = {
        "missing": [name for name in expected if name not in shapes],
        "unknown": [name for name in shapes if name not in expected],
        "of the wrong shape": [name for name in shapes if name in expected and shapes[name] != expected[name].shape],
    }
    if found := [f"{len(names)} {fault}, such as {names[0]}" for fault, names in faults.items() if names]:
        raise InputError(
            f"The tensors under '{part}' do not fit GigaCheck's layout and config.json: {'; '.join(found)}."
        )
