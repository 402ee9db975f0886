"""How a phase's model is spread over the processes: a copy on each (DDP), or a piece on each (FSDP)."""

import copy
import gc
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
import xxhash
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.nn.parallel import DistributedDataParallel

from detectors.distributed import DistributedContext
from detectors.encoder.tuning import blocks
from detectors.errors import InputError
from detectors.model import Batch, Model
from detectors.training.loader import Step

log = logging.getLogger(__name__)


class Unwrapped:
    """The model on one process, and what the loop asks of a model on several."""

    def __init__(self, model: Model, context: DistributedContext) -> None:
        self.model, self._context = model, context
        self.forward: Callable[[Batch, Tensor], tuple[Tensor, Tensor]] = model

    def micro_batches(self, step: Step) -> list[Batch]:
        return step.batches

    def no_sync(self) -> AbstractContextManager[None]:
        """Around the passes whose gradients are only accumulated."""
        return nullcontext()

    def sharing_failures(self) -> AbstractContextManager[None]:
        """Around all of a step that comes before its last backward pass."""
        return self._context.synced()

    def require_equal_weights(self, step: int) -> None:
        """Refuse to go on if the processes have come to train different models."""

    def unwrap(self) -> Model:
        """With all its weights, to run without the other processes."""
        return self.model


class Replicated(Unwrapped):
    def __init__(self, model: Model, context: DistributedContext, batch: Batch) -> None:
        """`batch` is a sample, the same whenever the phase starts or resumes."""
        super().__init__(model.train(), context)
        device, counts = context.device, torch.ones(len(model.heads), device=context.device)
        with context.synced():
            model(batch, counts)[0].backward()
        # Searching for unused parameters slows every step.
        trainable = (weight for weight in model.parameters() if weight.requires_grad)
        unused = _may_skip_weights(model) or any(weight.grad is None for weight in trainable)
        self.forward = self._ddp = DistributedDataParallel(
            model,
            device_ids=[device.index] if device.type == "cuda" else None,
            find_unused_parameters=bool(context.max(unused)),
            forward_sync_buffers=False,
            gradient_as_bucket_view=True,
        )
        # DDP lays out its buckets anew after its first pass. Were that a step, it would round otherwise after a resume.
        with context.synced():
            loss, _ = self._ddp(batch, counts)
        loss.backward()
        model.zero_grad()

    def no_sync(self) -> AbstractContextManager[None]:
        return self._ddp.no_sync()

    def require_equal_weights(self, step: int) -> None:
        checksum = xxhash.xxh3_64()
        for weight in self.model.parameters():
            if weight.requires_grad:
                checksum.update(weight.detach().reshape(-1).view(torch.uint8).cpu().numpy().data)
        first, *others = self._context.gather(checksum.intdigest())
        if differing := [str(rank) for rank, theirs in enumerate(others, 1) if theirs != first]:
            message = (
                f"After step {step}, the weights of process {', '.join(differing)} differ from those of process 0, "
                "so they train different models. Give all processes the same hardware, libraries and code."
            )
            self._context.raise_on_all(InputError(message))


class Sharded(Unwrapped):
    """Each weight exists once, so none can diverge. Every pass communicates, so a failure in one ends the launch."""

    def __init__(self, model: Model, context: DistributedContext) -> None:
        super().__init__(model, context)
        log.info("Sharding the model over %d processes.", context.world_size)
        self._plain = _with_weights(model, lambda name: torch.empty(0))
        mesh = init_device_mesh(context.device.type, (context.world_size,))
        for block in blocks(model.encoder.backbone)[1]:
            fully_shard(block, mesh=mesh)
        fully_shard(model, mesh=mesh).set_reduce_scatter_unused_params(_may_skip_weights(model), recurse=False)

    def micro_batches(self, step: Step) -> list[Batch]:
        """As many on every process."""
        idle = Batch(step.batches[-1].windows[-1:], {name: [None] for name in self.model.heads})
        return step.batches + [idle] * (self._context.max(len(step.batches)) - len(step.batches))

    def sharing_failures(self) -> AbstractContextManager[None]:
        return nullcontext()

    @torch.no_grad()
    def unwrap(self) -> Model:
        gc.collect()  # two whole copies would not fit

        def whole(name: str) -> Tensor:
            piece = self.model.get_parameter(name)
            assert isinstance(piece, DTensor)
            return piece.full_tensor()

        return _with_weights(self._plain, whole)


def _may_skip_weights(model: Model) -> bool:
    """What a user's head uses may depend on the batch, and all processes must exchange the same gradients."""
    return any(not head.is_built_in() for head in model.heads.values())


def _with_weights(model: Model, weight_of: Callable[[str], Tensor]) -> Model:
    """A copy of the model's modules, around other weights."""
    shared = {id(part): part for part in (model.encoder.source, *model.buffers())}
    weights = {id(old): nn.Parameter(weight_of(name), old.requires_grad) for name, old in model.named_parameters()}
    return copy.deepcopy(model, shared | weights)
