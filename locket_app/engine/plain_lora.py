"""Reads a LoRA adapter with default settings, as Locket trains them, without importing PEFT.

This module refuses nothing. It leaves every other adapter to PEFT, which loads it or says why not.
"""

import math
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from locket_app.engine.cpu.structs import PROJECTIONS
from locket_app.engine.model_runner import LoRAWeights, copy_for_kernel
from locket_app.engine.packed_model import PackedModel
from locket_app.store.manifest import AdapterFiles

# The settings that `read_plain_lora` follows, and those that do not change a loaded adapter.
_FREE_SETTINGS = (
    *("r", "lora_alpha", "use_rslora", "target_modules", "layers_to_transform"),
    *("base_model_name_or_path", "revision", "peft_version", "auto_mapping", "inference_mode"),
    *("lora_dropout", "megatron_core", "qalora_group_size"),
)
# Any setting that is in neither list must be off, so a new one of PEFT's is never ignored.
_OFF = (None, False)
_PLAIN_VALUES: dict[str, tuple[object, ...]] = {
    "peft_type": ("LORA",),
    "task_type": ("CAUSAL_LM", None),
    "init_lora_weights": (True, False, "gaussian"),
    "bias": ("none",),
    "rank_pattern": ({},),
    "alpha_pattern": ({},),
    "loftq_config": ({},),
}


def read_plain_lora(model: PackedModel, files: AdapterFiles) -> LoRAWeights | None:
    """Return what `extract_lora_weights` would, or None unless the adapter is plain and whole."""
    config = files.config
    if not _has_plain_settings(config):
        return None
    try:
        weights = safetensors.torch.load(files.weights)
    except (safetensors.SafetensorError, KeyError):  # the latter for a dtype that torch lacks
        return None

    rank = config["r"]
    scaling = config["lora_alpha"] / (math.sqrt(rank) if config.get("use_rslora") else rank)
    layers: dict[nn.Module, tuple[Tensor, Tensor, float]] = {}
    for path, linear in _find_targets(model, config).items():
        lora_a = weights.pop(f"base_model.model.{path}.lora_A.weight", None)
        lora_b = weights.pop(f"base_model.model.{path}.lora_B.weight", None)
        if lora_a is None or lora_a.shape != (rank, linear.in_features):
            return None
        if lora_b is None or lora_b.shape != (linear.out_features, rank):
            return None
        layers[linear] = (lora_a.float().T, copy_for_kernel(lora_b.float()).T, scaling)
    return LoRAWeights(layers) if layers and not weights else None


def _has_plain_settings(config: dict[str, Any]) -> bool:
    match config:
        case {
            "peft_type": _,
            "r": int(rank),
            "lora_alpha": int() | float(),
            "lora_dropout": int(dropout) | float(dropout),
            "target_modules": list(targets),
        } if rank > 0 and 0 <= dropout < 1:
            return (
                all(isinstance(target, str) and target.endswith(PROJECTIONS) for target in targets)
                and isinstance(config.get("layers_to_transform"), list | None)
                and all(
                    name in _FREE_SETTINGS or value in _PLAIN_VALUES.get(name, _OFF)
                    for name, value in config.items()
                )
            )
    return False


def _find_targets(model: PackedModel, config: dict[str, Any]) -> dict[str, nn.Linear]:
    """Match as PEFT does: a whole path, or the end of one in a layer that is to be transformed."""
    targets = config["target_modules"]
    suffixes = tuple(f".{target}" for target in targets)
    layers = config.get("layers_to_transform")
    return {
        path: module
        for path, module in model.named_modules()
        if path in targets
        or (path.endswith(suffixes) and (not layers or int(path.split(".")[2]) in layers))
    }
