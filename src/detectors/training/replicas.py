"""How a phase's model is spread over the processes: a copy on each (DDP), or a piece on each (FSDP)."""

import copy
import logging
import traceback
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from detectors.encoder.tuning import blocks
from detectors.model import Model
from detectors.training.phase import Phase
from detectors.training.team import Team

log = logging.getLogger(__name__)


class _Idle(nn.Module):
    """A pass that reads no batch, and adds zero to every gradient."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, _: None) -> Tensor:
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        return _Reach.apply(*weights)


class _Reach(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *weights: Tensor) -> Tensor:
        context.weights = weights
        return weights[0].new_zeros(())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[Tensor, ...]:
        return tuple(weight.new_zeros(()).expand_as(weight) for weight in context.weights)


class Copies:
    """Passes run on `trained` and do not communicate, so one that fails leaves no process waiting."""

    def __init__(self, model: Model, team: Team) -> None:
        self.trained, self._ddp = model, None
        if team.size > 1:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "`broadcast_buffers`")  # accelerate cannot pass its successor yet
                self._ddp = team.accelerator.prepare_model(_Idle(model), False)

    @contextmanager
    def passes(self, failures: list[Exception]) -> Iterator[None]:
        """Around a step's passes. It averages their gradients, and notes a failure for the others to be told of."""
        if self._ddp is None:
            yield
            return
        try:
            yield
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they may hold the memory that ran out
            failures.append(error)
        self._ddp(None).backward()  # with `device_ids`, as on GPUs, DDP needs an argument

    def whole(self) -> AbstractContextManager[None]:
        """While this lasts, the model holds all its weights and runs without the other processes."""
        return nullcontext()

    def close(self) -> None:
        self._ddp = None


class Shards:
    """The same, with a sharded twin that trains. The model itself stays plain, and is empty outside `whole`."""

    def __init__(self, model: Model, team: Team) -> None:
        log.info("Sharding the model over %d processes.", team.size)
        self._model = model
        shared = {id(part): part for part in (model.encoder.source, *model.buffers())}
        lent = {id(weight): nn.Parameter(weight.data, weight.requires_grad) for weight in model.parameters()}
        self.trained = copy.deepcopy(model, shared | lent)
        del lent
        self._empty()
        mesh = init_device_mesh(team.device.type, (team.size,))
        for module in (*blocks(self.trained.encoder.body)[1], self.trained):
            fully_shard(module, mesh=mesh)

    def passes(self, failures: list[Exception]) -> AbstractContextManager[None]:
        """Every pass exchanges weights and gradients, so a failure in one ends the launch."""
        return nullcontext()

    @contextmanager
    def whole(self) -> Iterator[None]:
        self.fill()
        try:
            yield
        finally:
            self._empty()

    @torch.no_grad()
    def fill(self) -> None:
        for name, piece in self.trained.named_parameters():
            assert isinstance(piece, DTensor)
            self._model.get_parameter(name).data = piece.full_tensor()

    def close(self) -> None:
        del self.trained

    def _empty(self) -> None:
        self._model.encoder.unsettle()
        for weight in self._model.parameters():
            weight.data = weight.new_empty(0)


Replicas = Copies | Shards


@contextmanager
def replicated(model: Model, team: Team, phase: Phase) -> Iterator[Replicas]:
    """Each phase wraps the model anew, as what trains has changed."""
    replicas = Shards(model, team) if phase.pieces(team.shards) > 1 else Copies(model, team)
    try:
        yield replicas
        if isinstance(replicas, Shards):
            replicas.fill()
    finally:
        replicas.close()
        if team.size > 1:
            team.accelerator.free_memory()
