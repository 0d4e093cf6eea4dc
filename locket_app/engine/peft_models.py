"""Builds one PEFT model for each adapter, all over the same frozen weights.

PEFT's own switches (`set_adapter`, `adapter_names=`, `disable_adapter`) are state on a shared
model, so with threads they can give one caller another's adapter. Here each adapter gets its own
copy of the module tree, which is cheap, and shares the leaf modules, which hold the weights.
"""

import copy
import re
from typing import Any

import safetensors.torch
from peft import LoraConfig, PeftConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from peft.utils import get_peft_model_state_dict, set_peft_model_state_dict

from locket_app.core.errors import UnavailableError
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.hardware import explain_out_of_memory
from locket_app.engine.model_runner import LoRAWeights
from locket_app.store.manifest import AdapterFiles

_LORA_WEIGHT_NAME = re.compile(r".+\.lora_[AB]\.weight")
# The values of `init_lora_weights` that leave the base model's weights alone. PiSSA does not.
_SAFE_INITIALIZATIONS = (True, False, "gaussian", "orthogonal", "eva")
# Each of these settings makes PEFT save more than LoRA matrices.
_SETTINGS_WITH_OTHER_WEIGHTS = (
    "use_dora",
    "modules_to_save",
    "trainable_token_indices",
    "lora_bias",
    "bias",
)


def new_peft_model(base: BaseLM, config: LoraConfig) -> Any:
    """Return a PEFT model with a new, untrained adapter."""
    module_tree = copy.deepcopy(base.model, weight_sharing_memo(base.model))
    return get_peft_model(module_tree, config)


def weight_sharing_memo(model: Any) -> dict[int, Any]:
    """Return the memo that makes `deepcopy` copy a model's module tree, but none of its weights."""
    leaf_modules = [module for module in model.modules() if not list(module.children())]
    return {id(part): part for part in (*leaf_modules, *model.parameters(), *model.buffers())}


def lora_state_dict(peft_model: Any) -> dict[str, Any]:
    """Return the adapter's state dict, as PEFT saves it."""
    return dict(get_peft_model_state_dict(peft_model, save_embedding_layers=False))


def load_peft_model(base: BaseLM, name: str, files: AdapterFiles) -> Any:
    """Return a frozen PEFT model, or raise unless the files are a plain LoRA of this base model."""
    trained_on = files.manifest.base
    if trained_on != base.ref:
        cause = f"it was trained on {trained_on.name} at revision {trained_on.revision}"
        raise _incompatible_adapter_error(name, cause)
    try:
        with explain_out_of_memory():  # or it would be reported as the adapter's fault
            model = _load_plain_lora(base, files)
    except (ValueError, TypeError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise _incompatible_adapter_error(name, str(error).splitlines()[0]) from error
    return model


def wrap_lora_weights(base: BaseLM, config: dict[str, Any], lora: LoRAWeights) -> Any:
    """Return a frozen PEFT model that shares the matrices from `read_plain_lora`."""
    model = _new_frozen_model(base, PeftConfig.from_peft_type(**config))
    layers: list[Any] = [module for module in model.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        lora_a, lora_b, _ = lora.layers[layer.get_base_layer()]
        layer.lora_A[model.active_adapter].weight.data = lora_a.T
        layer.lora_B[model.active_adapter].weight.data = lora_b.T
    return model


def _new_frozen_model(base: BaseLM, config: Any) -> Any:
    config.init_lora_weights = True  # the saved matrices replace the initial ones anyway
    config.inference_mode = True
    config.base_model_name_or_path = None  # or PEFT warns that the base model is a local folder
    return new_peft_model(base, config).eval().requires_grad_(False)


def _load_plain_lora(base: BaseLM, files: AdapterFiles) -> Any:
    config = PeftConfig.from_peft_type(**files.config)
    weights = safetensors.torch.load(files.weights)
    # Anything but LoRA matrices would be written into the weights that all adapters share.
    if not isinstance(config, LoraConfig):
        raise ValueError("its peft_type is not LORA")
    if other_names := [name for name in weights if not _LORA_WEIGHT_NAME.fullmatch(name)]:
        raise ValueError(_explain_other_weights(config, other_names))
    if config.init_lora_weights not in _SAFE_INITIALIZATIONS:
        raise ValueError("its init_lora_weights rewrites the base model's weights")

    model = _new_frozen_model(base, config)
    # PEFT only warns of a missing matrix, and would leave that layer without its adapter.
    if weights.keys() != lora_state_dict(model).keys():
        raise ValueError("its matrices do not match its configuration")
    set_peft_model_state_dict(model, weights)
    return model


def _explain_other_weights(config: LoraConfig, weight_names: list[str]) -> str:
    """Name the setting because of which an adapter holds these weights."""
    settings = [
        name
        for name in _SETTINGS_WITH_OTHER_WEIGHTS
        if getattr(config, name) not in (None, False, [], "none")
    ]
    if settings:
        return f"it was trained with {' and '.join(settings)}, so it holds more than LoRA matrices"
    for layer in ("lm_head", "embed_tokens"):
        if any(layer in name.split(".") for name in weight_names):
            return f"it replaces {layer}, which all adapters share. Leave it out of target_modules"
    return "it holds more than LoRA matrices"


def _incompatible_adapter_error(name: str, cause: str) -> UnavailableError:
    return UnavailableError(
        f"The adapter {name} does not fit this base model: {cause}. "
        "Use a plain LoRA adapter trained on this home's base model."
    )
