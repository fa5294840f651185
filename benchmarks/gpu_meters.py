"""Time and memory on a device whose work runs behind the program's."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from accelerate.state import GradientState
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook

from made_core.errors import InputError

Result = TypeVar("Result")

OUT_OF_MEMORY = "out of memory"
OUT_OF_TIME = "out of time"
WARM_UP_STEPS = 2


class OutOfTimeError(Exception):
    pass


class _EnoughStepsError(Exception):
    """Ends a training from within, before it saves anything."""


@dataclass(frozen=True)
class Measured:
    tokens: int  # without padding
    seconds: float
    peak_memory: int | None  # None on a CPU
    batch_size: int

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


class Device:
    def __init__(self, name: str, seconds: float) -> None:
        self.name = name
        self.is_gpu = name == "cuda"
        self.dtype = torch.bfloat16 if self.is_gpu else torch.float32
        self.deadline = time.perf_counter() + seconds
        self._left_over = 0

    def now(self) -> float:
        """The time once the device has done all that it was given."""
        if self.is_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def require_time(self, *_: object) -> None:
        if time.perf_counter() > self.deadline:
            raise OutOfTimeError

    def reset_memory(self) -> None:
        if self.is_gpu:
            gc.collect()  # a trainer and its model refer to each other
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            self._left_over = torch.cuda.memory_allocated()

    def peak_memory(self) -> int | None:
        """The most bytes in tensors since `reset_memory`, beyond those that were there already."""
        return torch.cuda.max_memory_allocated() - self._left_over if self.is_gpu else None

    def attempt(self, work: Callable[[], Result]) -> Result | str:
        """Returns the result of `work` on an emptied device, or the reason why there is none."""
        self.reset_memory()
        try:
            self.require_time()
            return work()
        except OutOfTimeError:
            return OUT_OF_TIME
        except RuntimeError as error:
            # cuBLAS and cuDNN report a lack of memory in their own words, and not as `torch.OutOfMemoryError`.
            if not any(words in str(error) for words in (OUT_OF_MEMORY, "_ALLOC")):
                raise
            return OUT_OF_MEMORY
        except InputError as refusal:
            return f"refused: {refusal}"

    def attempt_halving(self, work: Callable[[int], Result], batch_size: int) -> Result | str:
        """Halves the batch size until it fits, as a user of the stock tools would."""
        result = self.attempt(lambda: work(batch_size))
        if result == OUT_OF_MEMORY and batch_size > 1:
            return self.attempt_halving(work, batch_size // 2)
        return result

    def matmul_rate(self, size: int, seconds: float) -> float:
        """Floating-point operations a second, in products of square matrices, once the clocks have settled."""
        left = torch.randn(size, size, dtype=self.dtype, device=self.name)
        right = torch.randn_like(left)
        product = torch.empty_like(left)
        for _ in ("warming up", "timed"):
            products = 0
            started = self.now()
            while self.now() - started < seconds:
                for _ in range(20):
                    torch.mm(left, right, out=product)
                products += 20
            rate = products * 2 * size**3 / (self.now() - started)
        return rate


class StepMeter:
    """Measures any trainer from outside, through PyTorch's hooks, so that both sides are measured alike.

    It counts the tokens that reach the embeddings, and stops the training after `steps` timed steps or `seconds`.
    """

    def __init__(self, device: Device, pad_id: int, steps: int, seconds: float) -> None:
        self.device = device
        self.pad_id = pad_id
        self.most_steps = WARM_UP_STEPS + steps
        self.most_seconds = seconds
        self.steps = 0
        self.tokens: torch.Tensor | int = 0  # a tensor on the device, so that counting waits for nothing
        self.started = 0.0
        self.seconds = 0.0

    def measure(self, train: Callable[[], object], batch_size: int) -> Measured:
        self._finder = register_module_forward_pre_hook(self._find_embeddings)
        try:
            with self._finder, register_optimizer_step_post_hook(self._end_step):
                train()
        except _EnoughStepsError:
            return Measured(int(self.tokens), self.seconds, self.device.peak_memory(), batch_size)
        finally:
            GradientState._reset_state()  # Accelerate would still take the interrupted data loader for active
        raise RuntimeError(f"The training ended after {self.steps} of {self.most_steps} steps.")

    def _find_embeddings(self, module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        """A hook on all modules would slow each of them, so it moves to the embeddings as the first batch starts."""
        if hasattr(module, "get_input_embeddings"):
            module.get_input_embeddings().register_forward_pre_hook(self._count)
            self._finder.remove()

    def _count(self, module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        self.device.require_time()
        self.tokens = self.tokens + (inputs[0] != self.pad_id).sum()

    def _end_step(self, *_: object) -> None:
        self.steps += 1
        if self.steps == WARM_UP_STEPS:
            self.tokens = 0
            self.started = self.device.now()
        # The host's own clock decides when to stop, so that no timed step waits for the device on our account.
        is_late = self.steps > WARM_UP_STEPS and time.perf_counter() - self.started > self.most_seconds
        if self.steps == self.most_steps or is_late:
            self.seconds = self.device.now() - self.started
            raise _EnoughStepsError
