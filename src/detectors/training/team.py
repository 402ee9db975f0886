"""The processes of a run, as accelerate started them."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Self, TypeVar, cast

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import Tensor, distributed, nn

from detectors.errors import InputError, PeerError

Value = TypeVar("Value")


class Team:
    """Create one for the life of the process, so that every trial of a sweep finds its group alive."""

    def __init__(self, timeout: float = 1800.0) -> None:
        handlers = [
            InitProcessGroupKwargs(timeout=timedelta(seconds=timeout)),
            DistributedDataParallelKwargs(broadcast_buffers=False),
        ]
        # The encoder chooses its own precision, and heads stay in fp32, whatever the launcher's config says.
        self.accelerator = Accelerator(mixed_precision="no", gradient_accumulation_steps=1, kwargs_handlers=handlers)
        self.device: torch.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.size: int = self.accelerator.num_processes
        self.local_rank: int = self.accelerator.local_process_index
        self.local_size = int(os.environ.get("LOCAL_WORLD_SIZE", self.size))
        # Waiting for a download, a cache or an export goes through this group, and so outlasts `timeout`.
        self._patient = distributed.new_group(backend="gloo", timeout=timedelta(days=7)) if self.size > 1 else None

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def alone(self) -> Self:
        """This process as a team of one, on its own device."""
        single = copy.copy(self)
        single.rank, single.size, single.local_rank, single.local_size = 0, 1, 0, 1
        return single

    def gather(self, value: Value) -> list[Value]:
        """Every process's value, by rank. Waits for as long as the slowest takes."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self._patient)
        return values

    def together(self, work: Callable[[], Value]) -> Value:
        """Do `work`, which must not communicate, on every process. If it fails on one, it fails on all."""
        try:
            result = work()
        except Exception as error:
            expected = isinstance(error, InputError)
            self.gather((expected, str(error) if expected else f"{type(error).__name__}: {error}"))
            raise
        for rank, failure in enumerate(self.gather(cast("tuple[bool, str] | None", None))):
            if failure:
                raise (InputError if failure[0] else PeerError)(f"process {rank}: {failure[1]}")
        return result

    def on_main(self, work: Callable[[], Value]) -> Value:
        """Do `work` on the first process, and give all its result."""
        return cast(Value, self.gather(self.together(work if self.is_main else lambda: None))[0])

    def sum(self, tensor: Tensor) -> Tensor:
        return self.accelerator.reduce(tensor, "sum") if self.size > 1 else tensor

    @contextmanager
    def synchronised(self, model: nn.Module) -> Iterator[nn.Module]:
        """The model with its gradients averaged over the processes. A phase wraps anew, as what trains changes."""
        if self.size == 1:
            yield model
            return
        try:
            yield self.accelerator.prepare_model(model, device_placement=False)
        finally:
            vars(model).pop("_is_accelerate_prepared", None)
            self.accelerator.free_memory()

    def accumulating(self, wrapped: nn.Module) -> AbstractContextManager[None]:
        return self.accelerator.no_sync(wrapped) if self.size > 1 else nullcontext()
