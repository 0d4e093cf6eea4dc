"""Loads the base model as int8 for serving on a CPU, and caches the converted weights on disk.

The cache saves later starts from quantising again. It holds the base model alone: no adapter is
ever merged into it.
"""

import hashlib
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
import torch
from accelerate import init_empty_weights
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from locket_app.core.hub import ModelRef, get_cache_identity
from locket_app.core.identity import stable_repr
from locket_app.engine.decoder_layers import SUPPORTED_MODEL_TYPES
from locket_app.engine.hardware import return_freed_memory
from locket_app.engine.int8_linear import Int8Weights, build_packed_linears, quantize_to_int8
from locket_app.engine.pretrained import load_pretrained
from locket_app.engine.quantization import round_to_nf4
from locket_app.engine.tensor_cache import load_cached_tensors, save_cached_tensors

FORMAT_VERSION = 1  # part of the cache file's name

_SAVE_WAIT_SECONDS = 0.2
# Maps a layer to the earlier layer that takes the same input.
_SHARES_INPUT_WITH = {"k_proj": "q_proj", "v_proj": "q_proj", "up_proj": "gate_proj"}


def load_int8_model(ref: ModelRef, model_folder: Path, cache_folder: Path | None) -> Any:
    """Load the model from the cache, or if that is missing or damaged, convert it and cache it."""
    cache_file = None
    if cache_folder is not None:
        cache_file = cache_folder / _cache_file_name(ref, model_folder)
        # An intact file can still be for a model whose layers have changed since.
        with suppress(KeyError, RuntimeError, AttributeError):
            if cached := load_cached_tensors(cache_file):
                return _build_model(model_folder, cached)

    state_dict = _quantize_checkpoint(model_folder)
    return_freed_memory()
    model = _build_model(model_folder, dict(state_dict))
    if cache_file is not None:
        saver = threading.Thread(target=_save, args=(state_dict, cache_file), daemon=False)
        saver.start()
        saver.join(_SAVE_WAIT_SECONDS)  # the first answer does not wait for a large file
    return model


def _cache_file_name(ref: ModelRef, model_folder: Path) -> str:
    identity = stable_repr((get_cache_identity(ref), model_folder.name))
    digest = hashlib.sha256(identity.encode()).hexdigest()
    return f"base-{FORMAT_VERSION}-{digest[:16]}.safetensors"


@torch.no_grad()
def _quantize_checkpoint(model_folder: Path) -> dict[str, Tensor]:
    """Return the state dict, with `levels` (int8) and `scale` in place of each linear weight.

    Every linear layer but the LM head is rounded to NF4 first, as in bitsandbytes.
    """
    model = load_pretrained(AutoModelForCausalLM, model_folder, dtype="auto")
    lm_head = model.get_output_embeddings()
    unquantized = dict(model.state_dict())
    quantized = {}
    # The LM head comes last in the model. It goes first here, while there is room for its copies.
    for name, module in reversed(list(model.named_modules())):
        if isinstance(module, nn.Linear):
            del unquantized[f"{name}.weight"]
            weight = module.weight.float() if module is lm_head else round_to_nf4(module.weight)
            quantized[f"{name}.levels"], quantized[f"{name}.scale"] = quantize_to_int8(weight)
    return quantized | {name: tensor.clone() for name, tensor in unquantized.items()}


def _build_model(model_folder: Path, state_dict: dict[str, Tensor]) -> Any:
    """Build the model from a quantised state dict, out of which it pops the linear layers."""
    with init_empty_weights(include_buffers=False):
        config = AutoConfig.from_pretrained(model_folder)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    with suppress(OSError):  # a model need not have a generation config
        model.generation_config = GenerationConfig.from_pretrained(model_folder)

    for layer_names in _group_linears_by_input(model):
        weights = [_pop_int8_weights(state_dict, name) for name in layer_names]
        for name, layer in zip(layer_names, build_packed_linears(weights), strict=True):
            model.set_submodule(name, layer)
    _load_unquantized_weights(model, state_dict)
    if any(parameter.is_meta for parameter in model.parameters()):
        raise KeyError("a weight is missing")
    return model


def _group_linears_by_input(model: Any) -> list[list[str]]:
    """Return the names of the linear layers, in groups that can run as one matmul."""
    is_known_architecture = model.config.model_type in SUPPORTED_MODEL_TYPES
    shares_input_with = _SHARES_INPUT_WITH if is_known_architecture else {}
    groups = defaultdict(list)
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):
            parent, _, child = name.rpartition(".")
            groups[parent, shares_input_with.get(child, child)].append(name)
    return list(groups.values())


def _pop_int8_weights(state_dict: dict[str, Tensor], layer_name: str) -> Int8Weights:
    return Int8Weights(
        qweight=state_dict.pop(f"{layer_name}.levels"),
        scale=state_dict.pop(f"{layer_name}.scale"),
        bias=state_dict.pop(f"{layer_name}.bias", None),
    )


def _load_unquantized_weights(model: Any, state_dict: dict[str, Tensor]) -> None:
    """Give the model copies of the tensors, so that the file behind them can be released."""
    embedding = model.get_input_embeddings()
    copies = {}
    for name, tensor in state_dict.items():
        module_name = name.rpartition(".")[0]
        if model.get_submodule(module_name) is not embedding:
            copies[name] = tensor.float().clone() if tensor.is_floating_point() else tensor.clone()

    # The embedding table stays in 16 bits, as it was trained. Only its output becomes float32.
    (embedding_name,) = (name for name, module in model.named_modules() if module is embedding)
    copies[f"{embedding_name}.weight"] = state_dict[f"{embedding_name}.weight"].clone()
    embedding.register_forward_hook(lambda _module, _inputs, output: output.float())
    model.load_state_dict(copies, strict=False, assign=True)


def _save(state_dict: dict[str, Tensor], cache_file: Path) -> None:
    """Write the cache file atomically, then free the tensors.

    Errors are ignored, because a full disk only makes the next start slower.
    """
    try:
        with suppress(OSError, safetensors.SafetensorError):
            cache_file.parent.mkdir(exist_ok=True)
            # The pattern also matches the temporary file that an earlier release could leave.
            for stale_file in cache_file.parent.glob(f"*base-{FORMAT_VERSION}-*"):
                if stale_file.is_file():
                    stale_file.unlink()
            save_cached_tensors(cache_file, state_dict)
    finally:
        state_dict.clear()
        return_freed_memory()
