"""Our names for the tensors of GigaCheck's heads."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

_NORM_MLP = {"0.mapper.0": 0, "0.mapper.2": 2, "1.mapper.0": 4, "1.mapper.2": 6}
_NORM_MLPS = {
    "input_proj": "projection",
    "decoder.query_scale": "query_scale",
    "decoder.ref_point_head": "anchor_embedding",
    "decoder.ref_anchor_head": "reference_width",
}
_SHARED = {
    "class_embed": "classify",
    "decoder.norm": "norm",
    **{f"decoder.bbox_embed.layers.{index}": f"refine.{2 * index}" for index in range(3)},
    **{
        f"{theirs}.layers.{block}": f"{ours}.{index}"
        for theirs, ours in _NORM_MLPS.items()
        for block, index in _NORM_MLP.items()
    },
}
_IN_LAYER = {
    "encoder": {
        "self_attn.out_proj": "attention.output",
        "norm1": "attention.norm",
        "ffn.mapping.0": "feedforward.expand",
        "ffn.mapping.3": "feedforward.contract",
        "norm2": "feedforward.norm",
    },
    "decoder": {
        "sa_qcontent_proj": "self_query",
        "sa_qpos_proj": "self_query_anchor",
        "sa_kcontent_proj": "self_key",
        "sa_kpos_proj": "self_key_anchor",
        "sa_v_proj": "self_value",
        "self_attn.out_proj": "self_attention.output",
        "norm1": "self_attention.norm",
        "ca_qcontent_proj": "cross_query",
        "ca_qpos_proj": "cross_query_anchor",
        "ca_qpos_sine_proj": "cross_query_sine",
        "ca_kcontent_proj": "cross_key",
        "ca_kpos_proj": "cross_key_position",
        "ca_v_proj": "cross_value",
        "cross_attn.out_proj": "cross_attention.output",
        "norm2": "cross_attention.norm",
        "linear1": "feedforward.expand",
        "linear2": "feedforward.contract",
        "norm3": "feedforward.norm",
    },
}
_WHOLE = {"query_embed.query_embed.weight": "anchor_logits", "label_enc.weight": "contents"}
_PYRAMID = [f"query_embed.query_embed.{part}.weight" for part in ("center", "width")]
_LAYER = re.compile(r"(encoder|decoder)\.layers\.(\d+)\.(.+)")
_CLASSIFIER = {"dense": "layers.1", "out_proj": "layers.4"}


def interval_weights(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """From the tensors under `detr.`. One with no counterpart keeps its name, so that loading reports it."""
    theirs = {name.removeprefix("transformer."): weight for name, weight in published.items()}
    if all(name in theirs for name in _PYRAMID):
        theirs["query_embed.query_embed.weight"] = torch.stack([theirs.pop(name).flatten() for name in _PYRAMID], 1)
    ours = {}
    for name, weight in theirs.items():
        module, _, kind = name.rpartition(".")
        layer = _LAYER.fullmatch(module)
        if name in _WHOLE:
            ours[_WHOLE[name]] = weight
        elif module in _SHARED:
            ours[f"{_SHARED[module]}.{kind}"] = weight
        elif layer and layer[3] == "self_attn" and kind.startswith("in_proj_"):
            for role, part in zip(("query", "key", "value"), weight.tensor_split(3), strict=True):
                ours[f"{layer[1]}.{layer[2]}.{role}.{kind.removeprefix('in_proj_')}"] = part
        elif layer and layer[3] in _IN_LAYER[layer[1]]:
            ours[f"{layer[1]}.{layer[2]}.{_IN_LAYER[layer[1]][layer[3]]}.{kind}"] = weight
        else:
            ours[name] = weight
    return {f"detr.{name}": weight for name, weight in ours.items()}


def classifier_weights(published: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """From the tensors under `classification_head.`."""
    parts = {name.rpartition(".")[::2]: weight for name, weight in published.items()}
    return {f"{_CLASSIFIER.get(module, module)}.{kind}": weight for (module, kind), weight in parts.items()}
