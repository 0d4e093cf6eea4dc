"""Compiles the kernel on first use, and runs it on torch's threads.

With a thread pool of its own, the kernel would compete with torch's, whose threads spin after each
operation. It also follows `torch.set_num_threads` this way.
"""

import ctypes
import hashlib
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
import torch
from huggingface_hub import constants
from llvmlite import binding
from safetensors import SafetensorError

from locket_app.core.errors import UnavailableError
from locket_app.core.processes import build_child_environment
from locket_app.engine.cpu.structs import BATCH, BLOCK_SIZE, MAX_MERGED_LINEARS
from locket_app.engine.cpu.target import ENTRY_POINT, create_target_machine, get_target
from locket_app.engine.tensor_cache import load_cached_tensors, save_cached_tensors

_load_lock = threading.Lock()


def run_kernel(max_in_features: int, max_out_features: int, **fields: Any) -> None:
    """Run a `BATCH` with these fields, and with working memory for linear layers of this size.

    An array stands for its address. It must be contiguous, and have the type that the kernel reads.
    """
    num_tokens = fields["num_tokens"]
    num_blocks = -(-max_in_features // BLOCK_SIZE)
    lora_size = MAX_MERGED_LINEARS * fields.get("max_rank", 0)
    fields = {
        "input_levels": np.empty(num_tokens * num_blocks * BLOCK_SIZE, np.int16),
        "input_scales": np.empty(num_tokens * num_blocks, np.float32),
        "lora_states": np.empty(num_tokens * lora_size, np.float32),
        "projected": np.empty(num_tokens * max_out_features, np.float32),
        **fields,
    }
    batch = np.zeros((), BATCH)
    for name, value in fields.items():
        batch[name] = value.ctypes.data if isinstance(value, np.ndarray) else value
    grain_size = 1
    kernel = load_kernel()
    if _find_parallel_for()(0, torch.get_num_threads(), grain_size, kernel, batch.ctypes.data):
        raise RuntimeError("torch could not start its threads")


def load_kernel() -> int:
    """Return the address of the compiled kernel. The first call on a machine takes some seconds."""
    with _load_lock:
        return _link_kernel()[0]


@cache
def _link_kernel() -> tuple[int, Any]:
    """Return the kernel's address, and the JIT engine that must stay alive for it."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), create_target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(_load_code()))
    engine.finalize_object()
    return int(engine.get_function_address(ENTRY_POINT)), engine


def _load_code() -> bytes:
    """Return the cached object file, or compile it if that is missing or damaged."""
    cache_file = _get_cache_file()
    if cached := load_cached_tensors(cache_file):
        return cached["code"].numpy().tobytes()
    code = _compile()
    with suppress(OSError, SafetensorError):  # a full disk only makes the next start slower
        tensor = torch.frombuffer(bytearray(code), dtype=torch.uint8)
        save_cached_tensors(cache_file, {"code": tensor})
    return code


def _get_cache_file() -> Path:
    """Return a path beside the downloaded models. Its name hashes the CPU and the source."""
    digest = hashlib.sha256(repr((get_target(), llvmlite.__version__)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    name = f"kernel-{digest.hexdigest()[:16]}.safetensors"
    return Path(constants.HF_ASSETS_CACHE, "locket", name)


def _compile() -> bytes:
    command = [sys.executable, "-P", "-m", "locket_app.engine.cpu.compiler"]
    child = subprocess.run(
        command, env=build_child_environment(), stdin=subprocess.DEVNULL, capture_output=True
    )
    if child.returncode != 0:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnavailableError(
            f"The CPU kernel did not compile ({cause or f'exit status {child.returncode}'}). Check "
            "that the versions in requirements.txt are installed, or start with "
            "`locket serve --quantization nf4`."
        )
    return child.stdout


@cache
def _find_parallel_for() -> Callable[..., int]:
    """Return `torch_parallel_for`, which is part of torch's stable C ABI."""
    folder = Path(torch.__file__).parent / "lib"
    (library,) = (
        path for path in folder.glob("*torch_cpu.*") if path.suffix in (".so", ".dylib", ".dll")
    )
    parallel_for = ctypes.CDLL(str(library)).torch_parallel_for
    parallel_for.argtypes = [*[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_void_p]
    return parallel_for
