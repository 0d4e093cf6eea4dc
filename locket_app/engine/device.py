"""Chooses the device that models run on, and falls back to the CPU if an accelerator fails.

All that Locket knows about one kind of accelerator is in its `DeviceProfile`. Other modules ask
the profile, and never torch's CUDA or MPS functions.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch

from locket_app.core.errors import CancelledError, InputError, LocketError
from locket_app.core.settings import DeviceChoice, read_device_choice
from locket_app.core.space_runtime import is_zero_gpu
from locket_app.engine.gpu_advice import unused_gpu_advice
from locket_app.engine.hardware import explain_out_of_memory, free_memory, total_memory

T = TypeVar("T")


@dataclass(frozen=True)
class DeviceProfile:
    """A device, and how to run a model on it."""

    device: torch.device
    name: str
    dtype: torch.dtype  # of the activations
    has_nf4_kernels: bool  # without them, the weights are rounded to NF4 and kept in a wider type
    total_bytes: int
    get_free_bytes: Callable[[], int]  # includes what torch's allocator has cached
    empty_cache: Callable[[], None]  # gives that cache back, for other processes
    make_generator: Callable[[], torch.Generator]

    @property
    def is_accelerator(self) -> bool:
        return self.device.type != "cpu"

    def release_memory(self) -> None:
        """Free the tensors that are no longer used, and give their memory back."""
        gc.collect()
        self.empty_cache()


@dataclass(frozen=True)
class BatchLimits:
    """The sizes beyond which a batch gains nothing. A lack of memory can lower them."""

    prefill_chunk_tokens: int  # a cancellation, or another request, waits for one chunk at most
    speculative_tokens: int  # up to this many in a decode pass, one more adds little time
    micro_batch_tokens: int  # attention over a packed row is quadratic in the row's length


_CPU_LIMITS = BatchLimits(
    prefill_chunk_tokens=64,
    speculative_tokens=4,
    micro_batch_tokens=400,
)
_ACCELERATOR_LIMITS = BatchLimits(
    prefill_chunk_tokens=1024,
    speculative_tokens=48,
    micro_batch_tokens=4096,
)


def get_batch_limits(device: torch.device) -> BatchLimits:
    return _CPU_LIMITS if device.type == "cpu" else _ACCELERATOR_LIMITS


def get_cpu_profile() -> DeviceProfile:
    num_threads = torch.get_num_threads()
    return DeviceProfile(
        device=torch.device("cpu"),
        name="CPU, 1 thread" if num_threads == 1 else f"CPU, {num_threads} threads",
        dtype=torch.float32,
        has_nf4_kernels=False,
        total_bytes=total_memory(),
        get_free_bytes=free_memory,
        empty_cache=lambda: None,
        make_generator=torch.Generator,
    )


def find_accelerator(choice: DeviceChoice) -> DeviceProfile | None:
    """Return the accelerator that `choice` allows, or None if torch finds none."""
    # On ZeroGPU, torch reports a GPU, but may use it only inside a call that borrows it.
    if choice in ("auto", "cuda") and torch.cuda.is_available() and not is_zero_gpu():
        return _get_cuda_profile()
    if choice in ("auto", "mps") and torch.backends.mps.is_available():
        return _get_mps_profile()
    return None


def _get_cuda_profile() -> DeviceProfile:
    device = torch.device("cuda", 0)
    has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    # cuDNN builds a plan for each new sequence length, so for each token (pytorch#155958).
    torch.backends.cuda.enable_cudnn_sdp(False)

    def get_free_bytes() -> int:
        unreserved, _ = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return unreserved + cached

    return DeviceProfile(
        device=device,
        name=torch.cuda.get_device_name(device),
        dtype=torch.bfloat16 if has_bfloat16 else torch.float16,
        has_nf4_kernels=True,
        total_bytes=torch.cuda.mem_get_info(device)[1],
        get_free_bytes=get_free_bytes,
        empty_cache=torch.cuda.empty_cache,
        make_generator=partial(torch.Generator, device),
    )


def _get_mps_profile() -> DeviceProfile:
    device = torch.device("mps", 0)
    max_bytes = torch.mps.recommended_max_memory()

    def get_free_bytes() -> int:
        # The GPU shares the machine's RAM, so other programs count too.
        allocated = torch.mps.current_allocated_memory()
        cached = torch.mps.driver_allocated_memory() - allocated
        return max(0, min(max_bytes - allocated, free_memory() + cached))

    return DeviceProfile(
        device=device,
        name="Apple GPU (MPS)",
        dtype=torch.bfloat16,
        # bitsandbytes would download its MPS kernels from the Hub, or use slow fallbacks.
        has_nf4_kernels=False,
        total_bytes=max_bytes,
        get_free_bytes=get_free_bytes,
        empty_cache=torch.mps.empty_cache,
        make_generator=partial(torch.Generator, device),
    )


def start_on_best_device(start: Callable[[DeviceProfile], T]) -> tuple[T, str | None]:
    """Call `start` with the accelerator. If there is none or that fails, call it with the CPU.

    Return its result, and a notice if the user would expect an accelerator and has not got one.
    A fault that is not the accelerator's happens again on the CPU, and is raised from there.
    """
    choice = read_device_choice()
    accelerator = None
    try:
        with explain_out_of_memory():
            accelerator = find_accelerator(choice)
            if accelerator is not None:
                # This fails at once on a card that torch has no kernels for.
                torch.ones(1, device=accelerator.device).add(1).item()
                return start(accelerator), None
        notice = _explain_missing_accelerator(choice)
    except (CancelledError, InputError):
        raise
    except Exception as error:
        notice = _explain_failed_accelerator(error)

    # This is outside the `except` block, whose traceback keeps the failed model in memory.
    if accelerator is not None:
        with suppress(RuntimeError):  # a broken device may fail even at this
            accelerator.release_memory()
    return start(get_cpu_profile()), notice


def _explain_missing_accelerator(choice: DeviceChoice) -> str | None:
    if choice == "cpu" or is_zero_gpu():
        return None
    if choice == "mps":
        return (
            "torch finds no MPS device, so Locket runs on the CPU. MPS needs Apple silicon, "
            "macOS 14 or later, and an arm64 build of Python."
        )
    advice = unused_gpu_advice()
    if choice == "cuda" and advice is None:
        return (
            "torch finds no CUDA GPU, so Locket runs on the CPU. Check that `nvidia-smi` lists "
            "one, and that CUDA_VISIBLE_DEVICES does not hide it."
        )
    return advice


def _explain_failed_accelerator(error: Exception) -> str:
    if isinstance(error, LocketError):
        cause = str(error)
    else:
        first_line = str(error).strip().partition("\n")[0].rstrip(".")
        cause = f"{type(error).__name__}: {first_line}."
    fix = unused_gpu_advice() or (
        "Run `locket doctor` to test the GPU again, or set LOCKET_DEVICE=cpu to skip it."
    )
    return f"The GPU failed its check, so Locket runs on the CPU. {cause} {fix}"
