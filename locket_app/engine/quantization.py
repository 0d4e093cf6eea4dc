"""Gives the weights of the 4-bit base model to Apple's GPUs, and to a CPU that trains.

bitsandbytes is several times slower there, because it dequantises every weight for every pass. So
the weights are rounded to their NF4 values once, and then kept in a wider type.
"""

from typing import Literal

import torch
from torch import nn

from locket_app.engine.bfloat16_attention import use_bfloat16_attention
from locket_app.engine.cpu.nf4 import round_to_nf4
from locket_app.engine.int8_training import RotatedInt8Linear

# These values become part of `BaseLM.precision`, which is hashed into cache names.
CpuStorage = Literal["rotated int8", "bfloat16", "float32"]


@torch.no_grad()
def round_linears_to_nf4(model: nn.Module, lm_head: nn.Module) -> None:
    """Round every linear layer but the LM head to NF4, in place and in its own dtype."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear) and layer is not lm_head:
            layer.weight.data = round_to_nf4(layer.weight).to(layer.weight.dtype)


def fastest_training_storage() -> CpuStorage:
    """Choose by this CPU's instructions. Without them, narrow types are far slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("avx512_bf16"):
        return "bfloat16"
    if capabilities.get("avx2") and torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return "rotated int8"
    return "float32"


@torch.no_grad()
def convert_for_cpu(model: nn.Module, lm_head: nn.Module, storage: CpuStorage) -> None:
    """Round every linear layer but the LM head to NF4, as bitsandbytes does, and store it anew.

    All other parameters become bfloat16 with that storage, and float32 with the others.
    """
    if storage == "bfloat16":
        round_linears_to_nf4(model, lm_head)
        use_bfloat16_attention(model)
    else:
        _convert_linears(model, lm_head, storage)
    dtype = torch.bfloat16 if storage == "bfloat16" else torch.float32
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data = parameter.data.to(dtype)


def _convert_linears(model: nn.Module, lm_head: nn.Module, storage: CpuStorage) -> None:
    # Names rather than modules, so that each layer is freed as soon as it is replaced.
    names = [
        name
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and module is not lm_head
    ]
    for name in names:
        layer = model.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        weight = round_to_nf4(layer.weight)
        if storage == "rotated int8":
            model.set_submodule(name, RotatedInt8Linear(weight, layer.bias))
        else:
            layer.weight.data = weight.T.contiguous().T  # column-major, for a faster forward pass
