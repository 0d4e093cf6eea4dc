"""What the kernel needs and numba lacks: raw pointers, SIMD vectors and atomic counters.

A vector is LLVM's, so it can have any number of lanes, and LLVM splits it into this CPU's
registers. Only `add_pair_products` and `look_up` name instructions, and both have a portable form.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from locket_app.engine.cpu.target import get_target

Pointer = Any  # to elements of one type, which are indexed as in C
Vector = Any

# Kernel functions allocate nothing and raise nothing, and only other kernel functions call them.
_njit = partial(
    numba.njit,
    fastmath=True,
    error_model="numpy",
    _nrt=False,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)
jit: Callable[[Callable[..., Any]], Any] = _njit()
jit_inline: Callable[[Callable[..., Any]], Any] = _njit(forceinline=True)

_TABLE_BYTES = 16
CACHE_LINE_BYTES = 64
_INT8, _INT16, _INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _intrinsic(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a numba function from one that emits its LLVM IR.

    `result_type` maps the types of the arguments to that of the result. The decorated function
    gets an `_Emitter` and the arguments' values.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitter = _Emitter(context, builder, signature)
            result = emit(emitter, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if signature.return_type == types.void else result

        def define(_context: Any, *arguments: Any) -> Any:
            return result_type(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        define.__name__ = emit.__name__
        return intrinsic(prefer_literal=True)(define)

    return decorate


class _Emitter:
    """LLVM's `IRBuilder` for one call, with the call's types and some shorthands."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.builder = builder
        self.argument_types = signature.args[0]
        self.result_type = context.get_value_type(signature.return_type)
        self._context = context
        triple, _, features = get_target()
        self.has_avx2 = "+avx2" in features.split(",")
        self.has_neon = triple.startswith(("aarch64", "arm64"))

    def llvm_type(self, numba_type: Any) -> Any:
        return self._context.get_value_type(numba_type)

    def call(self, name: str, result_type: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def shuffle(self, lanes: Iterable[int], first: Any, second: Any = None) -> Any:
        """Select lanes of `first`, or of both vectors joined."""
        indices = list(lanes)
        mask = ir.Constant(ir.VectorType(_INT32, len(indices)), indices)
        return self.builder.shuffle_vector(first, first if second is None else second, mask)

    def map_registers(self, lanes: int, function: Callable[..., Any], *vectors: Any) -> Any:
        """Apply `function` to each run of `lanes` lanes, and join the results."""
        parts = [
            function(*(self.shuffle(range(start, start + lanes), vector) for vector in vectors))
            for start in range(0, vectors[0].type.count, lanes)
        ]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [self.shuffle(range(2 * pair[0].type.count), *pair) for pair in pairs]
        return parts[0]


@_intrinsic(lambda address, dtype: types.CPointer(dtype.instance_type))
def pointer(emit: _Emitter, address: Any, _dtype: Any) -> Any:
    return emit.builder.inttoptr(address, emit.result_type)


@_intrinsic(lambda address, dtype, index: dtype.dtype)
def get_struct(emit: _Emitter, address: Any, _dtype: Any, index: Any) -> Any:
    """Return an element of the array of structs at `address`."""
    return emit.builder.gep(emit.builder.inttoptr(address, emit.result_type), [index])


@_intrinsic(lambda value, dtype: dtype.instance_type)
def bitcast(emit: _Emitter, value: Any, _dtype: Any) -> Any:
    return emit.builder.bitcast(value, emit.result_type)


@_intrinsic(lambda start, count: start)
def advance(emit: _Emitter, start: Any, count: Any) -> Any:
    """Return the pointer to `start[count]`."""
    return emit.builder.gep(start, [count])


@_intrinsic(lambda dtype, count: types.CPointer(dtype.instance_type))
def stack_array(emit: _Emitter, _dtype: Any, _count: Any) -> Any:
    """Return uninitialised memory that lasts until the calling function returns."""
    dtype, count = emit.argument_types
    with emit.builder.goto_entry_block():
        memory = emit.builder.alloca(emit.llvm_type(dtype.instance_type), count.literal_value)
    memory.align = CACHE_LINE_BYTES
    return memory


@_intrinsic(lambda address: types.void)
def prefetch(emit: _Emitter, address: Any) -> None:
    """Start loading a cache line. An address outside the process's memory does no harm."""
    target = emit.builder.inttoptr(address, _INT8.as_pointer())
    is_write, locality, is_data = _INT32(0), _INT32(3), _INT32(1)
    emit.call("llvm.prefetch.p0", ir.VoidType(), target, is_write, locality, is_data)


@_intrinsic(lambda counter: types.int64)
def atomic_increment(emit: _Emitter, counter: Any) -> Any:
    """Add one to the counter, and return its earlier value."""
    return emit.builder.atomic_rmw("add", counter, emit.result_type(1), "acq_rel")


@_intrinsic(lambda counter: types.int64)
def atomic_load(emit: _Emitter, counter: Any) -> Any:
    return emit.builder.load_atomic(counter, "acquire", align=8, typ=emit.result_type)


@_intrinsic(lambda source, lanes: _VectorType(source.dtype, lanes.literal_value))
def load(emit: _Emitter, source: Any, _lanes: Any) -> Any:
    vector_pointer = emit.builder.bitcast(source, emit.result_type.as_pointer())
    return emit.builder.load(vector_pointer, align=1)


@_intrinsic(lambda target, vector: types.void)
def store(emit: _Emitter, target: Any, vector: Any) -> None:
    emit.builder.store(vector, emit.builder.bitcast(target, vector.type.as_pointer()), align=1)


@_intrinsic(lambda value, lanes: _VectorType(value, lanes.literal_value))
def broadcast(emit: _Emitter, value: Any, _lanes: Any) -> Any:
    vector = emit.builder.insert_element(emit.result_type(None), value, _INT32(0))
    return emit.shuffle([0] * emit.result_type.count, vector)


@_intrinsic(lambda vector: _VectorType(types.int16, vector.lanes))
def to_int16(emit: _Emitter, vector: Any) -> Any:
    return emit.builder.sext(vector, emit.result_type)


@_intrinsic(lambda vector: _VectorType(types.float32, vector.lanes))
def to_float32(emit: _Emitter, vector: Any) -> Any:
    """Convert int32, or bfloat16 that is held as uint16. A float32 vector stays as it is."""
    builder = emit.builder
    dtype = emit.argument_types[0].dtype
    if dtype == types.uint16:
        bits = builder.zext(vector, ir.VectorType(_INT32, vector.type.count))
        return builder.bitcast(builder.shl(bits, bits.type(16)), emit.result_type)
    return builder.sitofp(vector, emit.result_type) if dtype == types.int32 else vector


@_intrinsic(lambda first, second: first)
def multiply(emit: _Emitter, first: Any, second: Any) -> Any:
    return emit.builder.fmul(first, second)


@_intrinsic(lambda total, first, second: total)
def add_product(emit: _Emitter, total: Any, first: Any, second: Any) -> Any:
    """Return `total + first * second`, for vectors of float32."""
    return emit.call(f"llvm.fmuladd.v{total.type.count}f32", total.type, first, second, total)


@_intrinsic(lambda total, pairs, other_pairs: total)
def add_pair_products(emit: _Emitter, total: Any, pairs: Any, other_pairs: Any) -> Any:
    """Multiply pairs of int16, and add both products of each pair to an int32 lane of `total`."""
    builder = emit.builder
    other_pairs = builder.bitcast(other_pairs, pairs.type)
    if emit.has_avx2:
        instruction = partial(emit.call, "llvm.x86.avx2.pmadd.wd", ir.VectorType(_INT32, 8))
        return builder.add(total, emit.map_registers(16, instruction, pairs, other_pairs))
    lanes = pairs.type.count
    wide = ir.VectorType(_INT32, lanes)
    products = builder.mul(builder.sext(pairs, wide), builder.sext(other_pairs, wide))
    even, odd = (emit.shuffle(range(start, lanes, 2), products) for start in (0, 1))
    return builder.add(total, builder.add(even, odd))


@_intrinsic(lambda codes: types.UniTuple(codes, 2))
def split_nibbles(emit: _Emitter, codes: Any) -> Any:
    """Return the low four bits of each byte, and the high four."""
    low = emit.builder.and_(codes, codes.type(15))
    return cgutils.pack_array(emit.builder, [low, emit.builder.lshr(codes, codes.type(4))])


@_intrinsic(lambda table, indices: indices)
def look_up(emit: _Emitter, table: Any, indices: Any) -> Any:
    """Return `table[index]` in each lane, for a table of 16 bytes."""
    builder = emit.builder
    if emit.has_avx2:  # Each half of a register has its own table.
        name, lanes = "llvm.x86.avx2.pshuf.b", 2 * _TABLE_BYTES
    elif emit.has_neon:
        name, lanes = "llvm.aarch64.neon.tbl1.v16i8", _TABLE_BYTES
    else:
        result = indices
        for lane in map(_INT32, range(indices.type.count)):
            value = builder.extract_element(table, builder.extract_element(indices, lane))
            result = builder.insert_element(result, value, lane)
        return result
    tables = emit.shuffle([lane % _TABLE_BYTES for lane in range(lanes)], table)
    return emit.map_registers(lanes, lambda part: emit.call(name, part.type, tables, part), indices)


@_intrinsic(lambda low, high: types.UniTuple(_VectorType(types.int16, low.lanes // 2), 2))
def join_bytes(emit: _Emitter, low: Any, high: Any) -> Any:
    """Join low and high bytes into two vectors of int16.

    Of every 16 lanes, the first vector gets the first eight, which suits x86's unpack instructions.
    """
    lanes = low.type.count
    halves = []
    for half in (0, 1):
        sources = [lane for lane in range(lanes) if lane // 8 % 2 == half]
        joined = emit.shuffle((lane + side for lane in sources for side in (0, lanes)), low, high)
        halves.append(emit.builder.bitcast(joined, ir.VectorType(_INT16, lanes // 2)))
    return cgutils.pack_array(emit.builder, halves)
