"""How a phase's model is spread over the processes: a copy on each (DDP), or a piece on each (FSDP)."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from detectors.encoder.tuning import blocks
from detectors.model import Model
from detectors.training.phase import Phase
from detectors.training.team import Team

log = logging.getLogger(__name__)


class Copies:
    """`runner` is called in place of the model, and averages gradients. The optimiser steps `trained`."""

    def __init__(self, model: Model, team: Team) -> None:
        self._model, self._team = model, team
        self.trained = model
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`broadcast_buffers`")  # accelerate cannot pass its successor yet
            self.runner: nn.Module = team.accelerator.prepare_model(model, False) if team.size > 1 else model
        self.retries = team.size > 1
        """Whether a process whose forward pass has failed can and must make another, as the rest wait for it."""

    def accumulating(self) -> AbstractContextManager[None]:
        return self._team.accelerator.no_sync(self.runner) if self._team.size > 1 else nullcontext()

    def whole(self) -> AbstractContextManager[None]:
        """While this lasts, the model holds all its weights and runs without the other processes."""
        return nullcontext()

    def close(self) -> None:
        del self.runner
        vars(self._model).pop("_is_accelerate_prepared", None)


class Shards:
    """The same, with a sharded twin that trains. The model itself stays plain, and is empty outside `whole`."""

    retries = False

    def __init__(self, model: Model, team: Team) -> None:
        log.info("Sharding the model over %d processes.", team.size)
        self._model = model
        shared = {id(part): part for part in (model.encoder.source, *model.buffers())}
        lent = {id(weight): nn.Parameter(weight.data, weight.requires_grad) for weight in model.parameters()}
        self.trained = self.runner = copy.deepcopy(model, shared | lent)
        del lent
        self._empty()
        mesh = init_device_mesh(team.device.type, (team.size,))
        for module in (*blocks(self.trained.encoder.body)[1], self.trained):
            fully_shard(module, mesh=mesh)

    def accumulating(self) -> AbstractContextManager[None]:
        """Gradients are reduced after every batch, or each process would hold all of them."""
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
        del self.trained, self.runner

    def _empty(self) -> None:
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
