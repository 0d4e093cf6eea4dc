"""Describes this CPU to LLVM, for the process that compiles the kernel and the one that runs it.

It follows numba's NUMBA_CPU_NAME and NUMBA_CPU_FEATURES, which can select an older CPU.
"""

import os
from typing import Any, NamedTuple

from llvmlite import binding

ENTRY_POINT = "run_thread"


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str


def get_target() -> Target:
    return Target(
        binding.get_process_triple(),
        os.environ.get("NUMBA_CPU_NAME", binding.get_host_cpu_name()),
        os.environ.get("NUMBA_CPU_FEATURES", binding.get_host_cpu_features().flatten()),
    )


def create_target_machine() -> Any:
    """Use the settings with which numba makes code for LLVM's JIT."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, cpu, features = get_target()
    target = binding.Target.from_triple(triple)
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu, features, 3, reloc, codemodel="jitdefault", jit=True)
