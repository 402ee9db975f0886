"""Optional kernels, mostly for CPUs. They compute what torch, transformers and peft do, in less time.

`speed_up` is the only way in, and `accel=false` leaves it uncalled.
"""

from torch import nn

from detectors.accel import kernels, packing
from detectors.accel.bert import FastBert, is_bert
from detectors.accel.norm import fuse_norms
from detectors.detr.layers import Attention


def speed_up(model: nn.Module, for_inference: bool = False) -> FastBert | None:
    """Swap the kernels of a backbone or a built-in head, in place. Weights and their names stay as they are.

    Call it again when layers are added or weights are loaded. `for_inference` promises that the weights will not
    change until then. A backbone of BERT's family is from now on to be called through what this returns.
    """
    packing.unpack(model)
    for layer in model.modules():
        if type(layer) is nn.Dropout:
            layer.__class__ = kernels.FastDropout
        elif type(layer) is nn.Linear and layer.weight.is_cpu and kernels.onednn_is_faster():
            layer.__class__ = kernels.FastLinear
        elif type(layer) is Attention:
            layer.attend = kernels.attend
        elif hasattr(layer, "lora_A"):
            from detectors.accel.lora import fuse_adapter  # peft is slow to import, and most scoring does without it

            fuse_adapter(layer)
    if any(weight.is_cuda for weight in model.parameters()):
        fuse_norms(model)
    bert = FastBert(model) if is_bert(model) else None
    if for_inference and packing.is_small(model) and not (bert and bert.unpads):
        packing.pack(model)
    return bert
