"""Estimates whether a model can be served and trained in the free memory, for `locket doctor`.

On an accelerator, passes are sized to the free memory. So a task fits if the weights fit together
with its smallest pass, which is one sequence.
"""

from typing import Any

from transformers import AutoConfig

from locket_app.core.hub import ModelRef, find_local_model, get_weights_size
from locket_app.core.settings import Settings
from locket_app.engine.base_lm import MEMORY_FACTOR
from locket_app.engine.device import DeviceProfile
from locket_app.engine.memory import ModelShape, free_bytes_needed
from locket_app.training.batching import MAX_HISTORY_TOKENS
from locket_app.training.config import TrainingConfig, paper_config
from locket_app.training.optimizers import whitening_bytes_per_layer

# A long example is the last turn of a full chat. Only its answer's logits are computed.
LONG_ANSWER_TOKENS = 192  # a passage of a document has about 150
LONG_EXAMPLE_TOKENS = MAX_HISTORY_TOKENS + LONG_ANSWER_TOKENS
# For each LoRA weight: the weight, its gradient and AdamW's two moments, all in float32.
_BYTES_PER_LORA_WEIGHT = 16
_WORKSPACE_BYTES = 300_000_000  # a rule of thumb, for kernels' workspaces and served adapters


def estimate_memory_fit(
    model_ref: ModelRef, settings: Settings, profile: DeviceProfile
) -> dict[str, Any]:
    """Return what serving and training need, as `--json` prints it. No weights are downloaded."""
    file_bytes = get_weights_size(model_ref)
    if profile.is_accelerator:
        shape = _read_shape(model_ref)
        resident_bytes = shape.weight_bytes(in_nf4=profile.has_nf4_kernels) + _WORKSPACE_BYTES
        # Either preset may need more: the paper's adapts every layer, and the default whitens.
        configs = (TrainingConfig(hold_steps=1), paper_config())
        needs = {
            "serving": resident_bytes + estimate_serving_bytes(shape, settings),
            "training": resident_bytes
            + max(estimate_training_bytes(shape, config) for config in configs),
        }
    else:
        needs = {
            "serving": file_bytes * MEMORY_FACTOR["auto"],
            "training": file_bytes * MEMORY_FACTOR["trainable"],
        }

    free_bytes = profile.get_free_bytes()
    fit: dict[str, Any] = {"model": model_ref.name, "weights_gb": to_gigabytes(file_bytes, 2)}
    for task, needed_bytes in needs.items():
        fit[task] = {"needs_gb": to_gigabytes(needed_bytes), "fits": needed_bytes <= free_bytes}
    return fit


def estimate_serving_bytes(shape: ModelShape, settings: Settings) -> float:
    """Return the memory, beside the weights, of a full batch with the smallest context."""
    tokens_per_request = settings.min_context_tokens + settings.max_tokens
    other_kv_bytes = (settings.batch_size - 1) * tokens_per_request * shape.kv_bytes_per_token
    prefill_bytes = shape.generation_bytes_per_row(settings.min_context_tokens, settings.max_tokens)
    return other_kv_bytes + prefill_bytes


def estimate_training_bytes(shape: ModelShape, config: TrainingConfig) -> float:
    """Return the memory, beside the weights, of the optimiser and a pass over one long example."""
    num_layers = min(config.top_layers or shape.num_layers, shape.num_layers)
    layer_bytes = shape.lora_weights_per_layer(config.rank) * _BYTES_PER_LORA_WEIGHT
    if config.optimizer == "whitened Muon":
        layer_bytes += whitening_bytes_per_layer(shape)
    pass_bytes = shape.training_bytes(num_layers, LONG_EXAMPLE_TOKENS, LONG_ANSWER_TOKENS)
    return num_layers * layer_bytes + free_bytes_needed(pass_bytes)


def to_gigabytes(num_bytes: float, digits: int = 1) -> float:
    return round(num_bytes / 1e9, digits)


def _read_shape(model_ref: ModelRef) -> ModelShape:
    source = find_local_model(model_ref) or model_ref.name
    return ModelShape.from_config(AutoConfig.from_pretrained(source, revision=model_ref.revision))
