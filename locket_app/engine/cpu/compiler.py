"""The child process that compiles the kernel for this CPU, and prints the object file.

    python -m locket_app.engine.cpu.compiler

numba takes 180 MB that it never gives back, so the process that serves does not import it.
"""

import sys

from llvmlite import binding
from numba import int64

from locket_app.engine.cpu.forward import forward
from locket_app.engine.cpu.target import ENTRY_POINT, create_target_machine

# A callback for `torch_parallel_for`. A function of numba's first takes two pointers, for its
# result and for an exception.
_CALLBACK = """
declare i32 @"{forward}"(ptr, ptr, i64)

define void @{entry_point}(i64 %begin, i64 %end, i64 %batch_address) {{
  %result = alloca ptr
  %exception = alloca ptr
  call i32 @"{forward}"(ptr %result, ptr %exception, i64 %batch_address)
  ret void
}}
"""


def _compile() -> bytes:
    forward.compile((int64,))
    compiled = forward.overloads[(int64,)]
    module = binding.parse_assembly(compiled.library.get_llvm_str())
    callback = _CALLBACK.format(forward=compiled.fndesc.mangled_name, entry_point=ENTRY_POINT)
    module.link_in(binding.parse_assembly(callback))
    return bytes(create_target_machine().emit_object(module))


if __name__ == "__main__":
    sys.stdout.buffer.write(_compile())
