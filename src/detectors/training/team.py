"""The processes of a run, as accelerate started them."""

import atexit
import copy
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Self, TypeVar, cast

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, distributed

from detectors.errors import InputError, PeerError, StoppedError

Value = TypeVar("Value")


class Team:
    """Create one for the life of the process, so that every trial of a sweep finds its group alive."""

    def __init__(self) -> None:
        # The launcher's wish for FSDP is taken over here. Left in place it would shard frozen phases too,
        # and make transformers load weights on the first process alone.
        self._fsdp = os.environ.pop("ACCELERATE_USE_FSDP", "").lower() == "true"
        handlers = [DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True)]
        # The encoder chooses its own precision, and heads stay in fp32, whatever the launcher's config says.
        self.accelerator = Accelerator(mixed_precision="no", gradient_accumulation_steps=1, kwargs_handlers=handlers)
        self.device: torch.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.size: int = self.accelerator.num_processes
        self.local_rank: int = self.accelerator.local_process_index
        self.local_size = int(os.environ.get("LOCAL_WORLD_SIZE", self.size))
        self.speaks = self.rank == 0
        if self.size > 1:
            # Waiting for a download, a cache or an export goes through this group, and so outlasts `timeout`.
            self._patient = distributed.new_group(backend="gloo", timeout=timedelta(days=7))
            atexit.register(self.accelerator.state.destroy_process_group)
        elif (launched := int(os.environ.get("WORLD_SIZE", 1))) > 1 and "LOCAL_RANK" in os.environ:
            raise InputError(
                f"{launched} processes were launched, but they see no GPU and would each train alone. "
                "To train together on the CPU, set ACCELERATE_USE_CPU=true."
            )

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def shards(self) -> int:
        """The number of pieces into which FSDP cuts a fully unfrozen encoder."""
        return self.size if self._fsdp else 1

    def alone(self) -> Self:
        """This process as a team of one, on its own device."""
        single = copy.copy(self)
        single.rank, single.size, single.local_rank, single.local_size = 0, 1, 0, 1
        return single

    def set_timeout(self, seconds: float) -> None:
        """How long a process waits for the others' gradients."""
        if self.size > 1:
            cast(distributed.ProcessGroup, distributed.group.WORLD).set_timeout(timedelta(seconds=seconds))

    def gather(self, value: Value) -> list[Value]:
        """Every process's value, by rank. Waits for as long as the slowest takes."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self._patient)
        return values

    def agree(self, failure: Exception | None) -> None:
        """If any process brings a failure, raise the first such on all of them."""
        report: tuple[type[Exception], str] | None = None
        if isinstance(failure, InputError | StoppedError):
            report = type(failure), str(failure)
        elif failure:
            report = PeerError, f"{type(failure).__name__}: {failure}"
        for rank, reported in enumerate(self.gather(report)):
            if reported:
                kind, message = reported
                echo = kind(f"process {rank}: {message}" if rank else message)
                error = failure if failure and rank == self.rank else echo
                vars(error)["processes"] = self.size
                raise error

    def shares(self, error: Exception) -> bool:
        """Whether every process has failed with this one, so that they can still talk."""
        return vars(error).get("processes", 1) == self.size

    def together(self, work: Callable[[], Value]) -> Value:
        """Do `work`, which must not communicate, on every process. If it fails on one, it fails on all."""
        try:
            result = work()
        except Exception as error:
            self.agree(error)
            raise
        self.agree(None)
        return result

    def on_main(self, work: Callable[[], Value]) -> Value:
        """Do `work` on the first process, and give all its result."""
        return cast(Value, self.gather(self.together(work if self.is_main else lambda: None))[0])

    def sum(self, tensor: Tensor) -> Tensor:
        return self.accelerator.reduce(tensor, "sum") if self.size > 1 else tensor
