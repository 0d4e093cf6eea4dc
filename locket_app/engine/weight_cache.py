"""Loads the base model for the CPU kernel, and caches the packed weights on disk.

The cache saves later starts from quantising again. It holds the base model alone: no adapter is
ever merged into it.
"""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, nn
from transformers import GenerationConfig

from locket_app.core.hub import ModelRef, get_cache_identity
from locket_app.core.identity import stable_repr
from locket_app.engine.bitsandbytes_import import import_bitsandbytes
from locket_app.engine.cpu.kernel import load_kernel
from locket_app.engine.cpu.packed_linear import (
    TiedEmbedding,
    pack_int8,
    pack_nf4,
    pop_packed_linear,
)
from locket_app.engine.cpu_model_runner import is_kernel_architecture
from locket_app.engine.decoder_layers import SUPPORTED_MODEL_TYPES
from locket_app.engine.hardware import return_freed_memory
from locket_app.engine.packed_model import PackedModel
from locket_app.engine.pretrained import load_pretrained
from locket_app.engine.tensor_cache import load_cached_tensors, save_cached_tensors

FORMAT_VERSION = 2  # part of the cache file's name

_SAVE_WAIT_SECONDS = 0.2


def load_packed_model(
    ref: ModelRef, model_folder: Path, config: Any, cache_folder: Path | None
) -> Any:
    """Load the model and the kernel. On a first start, one is converted as the other compiles."""
    with ThreadPoolExecutor(max_workers=1) as pool:
        kernel = pool.submit(load_kernel)
        model = _load_model(ref, model_folder, config, cache_folder)
        kernel.result()
    return model


def _load_model(ref: ModelRef, model_folder: Path, config: Any, cache_folder: Path | None) -> Any:
    """Load the model from the cache, or if that is missing or damaged, convert it and cache it."""
    cache_file = None
    if cache_folder is not None:
        cache_file = cache_folder / _cache_file_name(ref, model_folder)
        # An intact file can still be for a model whose layers have changed since.
        with suppress(KeyError, RuntimeError, AttributeError):
            if cached := load_cached_tensors(cache_file):
                return _build_model(model_folder, config, cached)

    state_dict = _quantize_checkpoint(model_folder)
    return_freed_memory()
    model = _build_model(model_folder, config, dict(state_dict))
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
    """Return the state dict, with `packed` in place of each linear layer's `weight`.

    As in bitsandbytes, the LM head is the one layer that is not in NF4.
    """
    from transformers import AutoModelForCausalLM

    model = load_pretrained(AutoModelForCausalLM, model_folder, dtype="auto")
    lm_head = model.get_output_embeddings()
    unquantized = dict(model.state_dict())
    quantized = {}
    # The LM head comes last in the model. It goes first here, while there is room for its copies.
    for name, module in reversed(list(model.named_modules())):
        if isinstance(module, nn.Linear):
            del unquantized[f"{name}.weight"]
            pack = pack_int8 if module is lm_head else pack_nf4
            quantized[f"{name}.packed"] = pack(module.weight)
    if _can_share_lm_head(model):
        del unquantized[f"{_get_embedding_name(model)}.weight"]
    return quantized | {name: tensor.clone() for name, tensor in unquantized.items()}


def _build_model(model_folder: Path, config: Any, state_dict: dict[str, Tensor]) -> Any:
    """Build the model from a quantised state dict, out of which it pops the linear layers."""
    try:
        generation_config = GenerationConfig.from_pretrained(model_folder)
    except OSError:  # a model need not have one
        generation_config = GenerationConfig.from_model_config(config)
    if is_kernel_architecture(config):
        return PackedModel(config, generation_config, state_dict)
    model = _build_other_architecture(config, state_dict)
    model.generation_config = generation_config
    return model


def _build_other_architecture(config: Any, state_dict: dict[str, Tensor]) -> Any:
    """Return a transformers model in which only the linear layers run in the kernel."""
    import_bitsandbytes()
    from accelerate import init_empty_weights
    from transformers import AutoModelForCausalLM

    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            packed = pop_packed_linear(state_dict, name, layer.in_features, layer.out_features)
            model.set_submodule(name, packed)
    _load_embedding(model, state_dict)
    # These are copies, so that the file behind the tensors can be released.
    copies = {
        name: tensor.float().clone() if tensor.is_floating_point() else tensor.clone()
        for name, tensor in state_dict.items()
    }
    model.load_state_dict(copies, strict=False, assign=True)
    if any(parameter.is_meta for parameter in model.parameters()):
        raise KeyError("a weight is missing")
    return model


def _load_embedding(model: Any, state_dict: dict[str, Tensor]) -> None:
    embedding = model.get_input_embeddings()
    if _can_share_lm_head(model):
        embed_scale = float(getattr(embedding, "embed_scale", 1))  # Gemma has one
        model.set_input_embeddings(TiedEmbedding(model.get_output_embeddings(), embed_scale))
        return
    # The table stays in 16 bits, as it was trained. Only its output becomes float32.
    table = state_dict.pop(f"{_get_embedding_name(model)}.weight")
    embedding.load_state_dict({"weight": table.clone()}, assign=True)
    embedding.register_forward_hook(lambda _module, _inputs, output: output.float())


def _can_share_lm_head(model: Any) -> bool:
    """Return whether the embeddings can be read from the LM head, which saves their own table."""
    config = model.config
    return config.model_type in SUPPORTED_MODEL_TYPES and config.tie_word_embeddings


def _get_embedding_name(model: Any) -> str:
    embedding = model.get_input_embeddings()
    return str(next(name for name, module in model.named_modules() if module is embedding))


def _save(state_dict: dict[str, Tensor], cache_file: Path) -> None:
    """Write the cache file atomically, then free the tensors.

    Errors are ignored, because a full disk only makes the next start slower.
    """
    try:
        with suppress(OSError, safetensors.SafetensorError):
            cache_file.parent.mkdir(exist_ok=True)
            # The pattern also matches the temporary file that an earlier release could leave.
            for stale_file in cache_file.parent.glob("*base-*-*"):
                if stale_file.is_file():
                    stale_file.unlink()
            save_cached_tensors(cache_file, state_dict)
    finally:
        state_dict.clear()
        return_freed_memory()
