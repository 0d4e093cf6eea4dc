"""A second torch device whose tensors live in CPU memory, so that GPU code runs without a GPU.

It is torch's PrivateUse1 backend, under the name `sim`. Every operation on it reaches one fallback
function, which views the tensors as CPU tensors, runs the CPU kernel, and views the results as
device tensors again. DLPack changes a tensor's device without copying its data.

Like a GPU, it refuses an operation that mixes devices, and it runs out of memory. It shows nothing
of a real GPU's kernels, allocator or speed. Registering it changes torch for the whole process.
"""

import ctypes
import math
import weakref
from functools import cache, partial
from pathlib import Path

import torch
import torchgen
import yaml

from locket_app.engine.bitsandbytes_import import import_bitsandbytes
from locket_app.engine.device import DeviceProfile

NAME = "sim"

aten = torch.ops.aten
_CPU_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_DLPACK_CPU = 1
_DLPACK_EXTENSION_DEVICE = 12
_DLPACK_DEVICE_OFFSET = 8  # in a DLTensor, the device comes after the data pointer

_COPY_OPERATIONS = {"copy_", "_copy_from", "_copy_from_and_resize", "_to_copy"}
_INDEX_OPERATIONS = {"index", "index_put", "index_put_", "_index_put_impl_"}
_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
# A GPU accumulates these in float32. That is also much faster than a CPU's 16-bit kernels.
_FLOAT32_OPERATIONS = {"mm", "addmm", "bmm", "gemm_4bit", _ATTENTION, f"{_ATTENTION}_backward"}
_SIXTEEN_BIT_DTYPES = (torch.float16, torch.bfloat16)
# These only change a tensor's shape or strides, so the CPU's kernels work on any device.
_METADATA_OPERATIONS = (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.unfold.default,
    aten.set_.source_Storage,
    aten.set_.source_Storage_storage_offset,
    aten.set_.source_Tensor,
)
# Running each of these whole on the CPU is far quicker than running its parts on the device.
_BITSANDBYTES_OPERATIONS = (
    "gemm_4bit",
    "quantize_4bit",
    "quantize_blockwise",
    "dequantize_4bit",
    "dequantize_blockwise",
)

_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class SimulatedDevice:
    """The device's memory and faults, which a test may change."""

    def __init__(self):
        self._sizes_by_address = {}
        self._generators = weakref.WeakValueDictionary()
        self.allocated_bytes = 0
        self.reset()
        self._libraries = _register(self._run_operation)  # torch unregisters what is collected
        self.device = torch.device(NAME, 0)

    def reset(self):
        self.capacity_bytes = 2**40
        self.unreported_bytes = 0  # unusable but reported as free, as with fragmentation
        self.peak_bytes = self.allocated_bytes
        self.num_failed_allocations = 0
        self.is_mps = False  # if true, it has only MPS's operations, and no float64
        self.fault = None  # called with each operation's name and result. It may change or raise
        self.replaced_kernels = {}  # functions to run instead of the CPU's, by operation name

    def make_profile(self, dtype, *, has_nf4_kernels):
        return DeviceProfile(
            device=self.device,
            name="Simulated GPU",
            dtype=dtype,
            has_nf4_kernels=has_nf4_kernels,
            total_bytes=self.capacity_bytes,
            get_free_bytes=lambda: self.capacity_bytes - self.allocated_bytes,
            empty_cache=lambda: None,
            make_generator=self._make_generator,
        )

    def _make_generator(self):
        """Return a CPU generator that counts as the device's, since a Python backend has none."""
        generator = _Generator()
        self._generators[generator._cdata] = generator
        return generator

    def _run_operation(self, operation, *args, **kwargs):
        with torch._C.DisableTorchFunction():
            return self._dispatch(operation, args, kwargs)

    def _dispatch(self, operation, args, kwargs):
        name = operation.overloadpacket.__name__
        self._check_arguments(name, args, kwargs)
        if name == "_copy_from":
            source, destination = args[:2]
            _view_on_cpu(destination).copy_(_view_on_cpu(source))
            return destination
        if name == "_to_copy" and (kwargs.get("device") or args[0].device).type == "cpu":
            return operation(_view_on_cpu(args[0]), **kwargs)
        return self._run_on_cpu(operation, name, args, kwargs)

    def _check_arguments(self, name, args, kwargs):
        if name in _INDEX_OPERATIONS:  # the indices may be on the CPU
            args = (args[0], *args[2:])

        def check(argument):
            is_cpu_tensor = torch.is_tensor(argument) and argument.is_cpu and argument.dim() > 0
            if is_cpu_tensor and name not in _COPY_OPERATIONS:
                raise RuntimeError(f"{name} got tensors on two devices, {NAME} and cpu")
            if isinstance(argument, torch.Generator) and argument._cdata not in self._generators:
                raise RuntimeError(f"{name} on {NAME} got a CPU generator")

        _map(check, (*args, *kwargs.values()))

    def _run_on_cpu(self, operation, name, args, kwargs):
        device_tensors = {}  # by the id of their CPU views, which are kept alive with them

        def to_cpu(value):
            if isinstance(value, torch.device):
                return torch.device("cpu")
            if not torch.is_tensor(value) or value.is_cpu:
                return value
            view = _view_on_cpu(value)
            device_tensors[id(view)] = (value, view)
            return view

        def to_device(value):
            if id(value) in device_tensors:
                return device_tensors[id(value)][0]
            return self._adopt(value) if torch.is_tensor(value) else value

        cpu_args = _map(to_cpu, args)
        cpu_kwargs = {keyword: _map(to_cpu, value) for keyword, value in kwargs.items()}
        tensor_positions, output_names = _read_schema(operation)
        # The kernel resizes an empty `out` tensor, which it cannot do to a view.
        empty_outputs = [output for output in output_names if kwargs[output].numel() == 0]
        for output in empty_outputs:
            cpu_kwargs[output] = torch.empty(0, dtype=kwargs[output].dtype)

        # A scalar tensor arrives here as a Python number, which may need another overload.
        has_number = any(isinstance(args[position], int | float) for position in tensor_positions)
        kernel = operation.overloadpacket if has_number else operation
        if name in _FLOAT32_OPERATIONS and not output_names:
            kernel = partial(_run_in_float32, name, kernel)
        result = self.replaced_kernels.get(name, kernel)(*cpu_args, **cpu_kwargs)
        if self.is_mps:
            _require_mps_support(operation, result)
        if self.fault:
            self.fault(name, result)

        for output in empty_outputs:
            _replace_storage(kwargs[output], self._adopt(cpu_kwargs[output]))
            device_tensors[id(cpu_kwargs[output])] = (kwargs[output], cpu_kwargs[output])
        return _map(to_device, result)

    def _adopt(self, cpu_tensor):
        """Return a kernel's result as a device tensor, and count its memory until it is freed."""
        storage = cpu_tensor.untyped_storage()
        address = storage.data_ptr()
        if address and address not in self._sizes_by_address:
            usable_bytes = self.capacity_bytes - self.unreported_bytes
            if self.allocated_bytes + storage.nbytes() > usable_bytes:
                self.num_failed_allocations += 1
                raise torch.OutOfMemoryError(f"{NAME} out of memory")
            self._sizes_by_address[address] = storage.nbytes()
            self.allocated_bytes += storage.nbytes()
            self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
            weakref.finalize(storage, self._free, address)
        return _view_on(_DLPACK_EXTENSION_DEVICE, cpu_tensor)

    def _free(self, address):
        self.allocated_bytes -= self._sizes_by_address.pop(address)


class _Generator(torch.Generator):
    """Unlike its base class, it can be weakly referenced."""


def _register(run_operation):
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(NAME)
    every_library = torch.library.Library("_", "IMPL")
    every_library.fallback(run_operation, "PrivateUse1")

    aten_library = torch.library.Library("aten", "IMPL")
    for operation in _METADATA_OPERATIONS:
        aten_library.impl(operation, partial(operation.redispatch, _CPU_KERNELS), "PrivateUse1")
    aten_library.impl(aten.resize_.default, _resize, "PrivateUse1")
    for dispatch_key in ("PrivateUse1", "AutogradPrivateUse1"):
        aten_library.impl(aten.scaled_dot_product_attention.default, _attend, dispatch_key)
    # torch would split each of these into an allocation and an `out=` call, which is twice as slow.
    delegates = [
        name for name, entry in _read_operations().items() if "structured_delegate" in entry
    ]
    for full_name in [*delegates, "_to_copy"]:
        name, _, overload = full_name.partition(".")
        operation = getattr(getattr(aten, name), overload or "default")
        aten_library.impl(operation, partial(run_operation, operation), "PrivateUse1")

    import_bitsandbytes()
    import bitsandbytes

    bitsandbytes.supported_torch_devices.add(NAME)
    bitsandbytes_library = torch.library.Library("bitsandbytes", "IMPL")
    for name in _BITSANDBYTES_OPERATIONS:
        operation = getattr(torch.ops.bitsandbytes, name).default
        bitsandbytes_library.impl(name, partial(run_operation, operation), "PrivateUse1")
    return every_library, aten_library, bitsandbytes_library


def _map(function, value):
    """Apply a function to a value, or to everything in nested lists and tuples."""
    if isinstance(value, list):
        return [_map(function, item) for item in value]
    if isinstance(value, tuple):
        return tuple(_map(function, item) for item in value)
    return function(value)


@cache
def _read_schema(operation):
    """Return the positions of an operation's required tensors, and the names of its outputs."""
    arguments = operation._schema.arguments
    tensor_positions = [
        position
        for position, argument in enumerate(arguments)
        if str(argument.type) == "Tensor" and not argument.kwarg_only
    ]
    return tensor_positions, [argument.name for argument in arguments if argument.is_out]


def _attend(query, key, value, attn_mask=None, dropout_p=0, is_causal=False, **options):
    """Run a fused kernel as CUDA does, which keeps no attention matrix for the backward pass."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = query.new_zeros(attn_mask.shape).masked_fill(~attn_mask, -math.inf)
    output, _ = getattr(aten, _ATTENTION)(
        query, key, value, dropout_p, is_causal, attn_mask=attn_mask, scale=options.get("scale")
    )
    return output


def _run_in_float32(name, kernel, *args, **kwargs):
    def widen(value):
        is_narrow = torch.is_tensor(value) and value.dtype in _SIXTEEN_BIT_DTYPES
        return value.float() if is_narrow else value

    dtype = args[0].dtype
    if name != "gemm_4bit" and args[1].dtype != dtype:
        raise RuntimeError(f"{name} got {dtype} and {args[1].dtype}")
    wide_kwargs = {keyword: widen(value) for keyword, value in kwargs.items()}
    result = kernel(*_map(widen, args), **wide_kwargs)
    if name == _ATTENTION:
        output, log_sum_exp = result
        return output.to(dtype), log_sum_exp
    return _map(lambda tensor: tensor.to(dtype), result)


def _view_on_cpu(tensor):
    return tensor if tensor.is_cpu else _view_on(_DLPACK_CPU, tensor)


def _view_on(dlpack_device, tensor):
    """Return the same data on another device. The whole storage goes along, so offsets hold."""
    num_elements = tensor.untyped_storage().nbytes() // tensor.element_size()
    if tensor.numel() == num_elements > 0 and tensor.is_contiguous():
        return _relabel(dlpack_device, tensor)

    as_strided = partial(aten.as_strided.default.redispatch, _CPU_KERNELS)
    if num_elements:
        whole_storage = as_strided(tensor, [num_elements], [1], 0)
    else:  # DLPack needs a pointer
        whole_storage = torch.empty(1, dtype=tensor.dtype)
    relabelled = _relabel(dlpack_device, whole_storage)
    return as_strided(relabelled, tensor.shape, tensor.stride(), tensor.storage_offset())


def _relabel(dlpack_device, tensor):
    capsule = torch._C._to_dlpack(tensor)
    address = _get_capsule_pointer(capsule, b"dltensor") + _DLPACK_DEVICE_OFFSET
    type_and_index = (ctypes.c_int32 * 2).from_address(address)
    type_and_index[:] = [dlpack_device, 0]
    return torch._C._from_dlpack(capsule)


def _replace_storage(tensor, source):
    set_storage = aten.set_.source_Storage_storage_offset.redispatch
    layout = (source.storage_offset(), source.shape, source.stride())
    set_storage(_CPU_KERNELS, tensor, source.untyped_storage(), *layout)


def _resize(tensor, size, memory_format=None):
    if list(tensor.shape) != list(size):
        _replace_storage(tensor, torch.empty(size, dtype=tensor.dtype, device=tensor.device))
    return tensor


def _require_mps_support(operation, result):
    def require_no_float64(value):
        if torch.is_tensor(value) and value.dtype == torch.float64:
            raise TypeError(f"MPS has no float64, which {operation} returns")

    _map(require_no_float64, result)
    if not _is_on_mps(operation.name().removeprefix("aten::")):
        raise NotImplementedError(f"MPS does not implement {operation}")


@cache
def _is_on_mps(full_name):
    if full_name == "_to_copy" or full_name.startswith(_ATTENTION):
        return True  # on MPS, torch builds these from other operations
    entry = _read_operations().get(full_name, {})
    backends = ", ".join(entry.get("dispatch", {})).split(", ")
    delegate = entry.get("structured_delegate")
    return "MPS" in backends or (delegate is not None and _is_on_mps(delegate))


@cache
def _read_operations():
    """Return torch's operations by name, from the list that it is built from."""
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(path.read_bytes(), Loader=yaml.CSafeLoader)
    return {entry["func"].partition("(")[0]: entry for entry in entries}
