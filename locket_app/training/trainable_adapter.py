"""The LoRA adapter that is being trained, as a PEFT model over the frozen base model."""

import copy
from contextlib import ExitStack
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig
from peft.helpers import disable_input_dtype_casting
from peft.tuners.lora import LoraLayer
from peft.utils import set_peft_model_state_dict
from torch import Tensor, nn

from locket_app.core.errors import InputError, UnavailableError
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.memory import MemoryBudget
from locket_app.engine.peft_models import load_peft_model, lora_state_dict, new_peft_model
from locket_app.store.manifest import AdapterFiles
from locket_app.training.config import TrainingConfig
from locket_app.training.packing import PackedBatch

_ATTENTION_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}
# Static loss scaling. The gradient of a mean over thousands of tokens would underflow in float16.
_FLOAT16_LOSS_SCALE = 1024


class TrainableAdapter:
    """A PEFT model whose LoRA weights are trainable.

    With `initial_adapter`, training starts from that adapter's weights, and keeps its rank and
    layers whatever `config` says.
    """

    def __init__(
        self, base: BaseLM, config: TrainingConfig, initial_adapter: AdapterFiles | None = None
    ) -> None:
        _require_attention_layers_only(base)
        self.base = base
        self.memory = MemoryBudget(base.profile)
        torch.manual_seed(config.seed)
        if initial_adapter:
            self.peft_model = load_peft_model(base, "that is to be continued", initial_adapter)
            self._adapter_config = initial_adapter.config
        else:
            lora_config = _create_lora_config(base, config)
            # PEFT edits the config that it is given.
            self.peft_model = new_peft_model(base, copy.deepcopy(lora_config))
            self._adapter_config = lora_config.to_dict() | {
                "base_model_name_or_path": base.ref.name,
                "revision": base.ref.revision,
                "target_modules": sorted(lora_config.target_modules or ()),
                "inference_mode": True,
            }
        self.parameters = [
            parameter for name, parameter in self.peft_model.named_parameters() if "lora_" in name
        ]
        for parameter in self.parameters:
            parameter.requires_grad_(True)
            if base.profile.dtype == torch.float16:  # undoes the scaling in `compute_logits`
                parameter.register_hook(lambda gradient: gradient / _FLOAT16_LOSS_SCALE)
        self.set_dropout(enabled=True)

    @property
    def lora_hyperparameters(self) -> dict[str, Any]:
        """The LoRA settings in effect, under the names that a manifest gives them."""
        layers = self._adapter_config.get("layers_to_transform")
        return {
            "rank": self._adapter_config["r"],
            "alpha": self._adapter_config["lora_alpha"],
            "dropout": self._adapter_config.get("lora_dropout", 0),
            "top_layers": len(layers) if isinstance(layers, list) else None,
        }

    def freeze_lora_a(self) -> None:
        """Train only lora_B from now on. DP-SGD's noise in both matrices would be multiplied."""
        for name, parameter in self.peft_model.named_parameters():
            if "lora_A" in name:
                parameter.requires_grad_(False)
        self.parameters = [parameter for parameter in self.parameters if parameter.requires_grad]

    def logits(self, batch: PackedBatch) -> Tensor:
        """Run a forward pass, and return the logits that predict the batch's labels."""
        with ExitStack() as stack:
            if self.base.device.type == "cpu" and self.base.model.dtype == torch.bfloat16:
                # The LoRA weights stay float32, but such a CPU multiplies far faster in bfloat16.
                stack.enter_context(torch.autocast("cpu", torch.bfloat16))
                stack.enter_context(disable_input_dtype_casting(self.peft_model))
            return compute_logits(self.base, self.peft_model, batch, batch.label_nodes)

    def max_tokens_per_pass(self) -> int:
        """Return how many tokens a forward and backward pass has memory for now."""
        num_layers = self.base.shape.num_layers
        adapted_layers = self._adapter_config.get("layers_to_transform")
        first_layer = min(adapted_layers) if isinstance(adapted_layers, list) else 0
        token_bytes = self.base.shape.training_bytes(
            num_layers - first_layer, tokens=1, loss_tokens=1
        )
        return self.memory.count_that_fits(token_bytes)

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def set_dropout(self, *, enabled: bool) -> None:
        # `train()` on the whole PEFT model would also switch modules shared with the base model.
        for module in self.peft_model.modules():
            if isinstance(module, LoraLayer):
                module.lora_dropout.train(enabled)

    def copy_weights(self) -> dict[str, Tensor]:
        """Return a copy of the LoRA weights, on the CPU."""
        weights = lora_state_dict(self.peft_model)
        return {name: weight.detach().cpu().clone() for name, weight in weights.items()}

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        set_peft_model_state_dict(self.peft_model, weights)

    def export(self) -> tuple[dict[str, Any], bytes]:
        """Return PEFT's `adapter_config.json` as a dict, and the weights as 16-bit safetensors."""
        weights = {name: weight.half() for name, weight in self.copy_weights().items()}
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise UnavailableError("Training diverged, so no adapter was saved. Try other --steps.")
        return self._adapter_config, safetensors.torch.save(weights, {"format": "pt"})


def compute_logits(base: BaseLM, model: Any, batch: PackedBatch, nodes: Tensor) -> Tensor:
    """Run `model` on a packed batch, and return the logits at `nodes`: [nodes, vocabulary].

    The output head is large, so it runs only on those nodes.
    """
    output = model(
        input_ids=batch.input_ids,
        position_ids=batch.position_ids,
        attention_mask=base.attention_mask(batch.attention_mask),
        logits_to_keep=nodes,
        use_cache=False,
    )
    logits: Tensor = output.logits[0].float()
    if logits.requires_grad and base.profile.dtype == torch.float16:
        logits.register_hook(lambda gradient: gradient * _FLOAT16_LOSS_SCALE)  # type: ignore[no-untyped-call]
    return logits


def _require_attention_layers_only(base: BaseLM) -> None:
    """Refuse a model with layers that ignore the attention mask, on which packing relies."""
    layer_types = set(getattr(base.model.config, "layer_types", None) or ())
    if not layer_types <= _ATTENTION_LAYER_TYPES:
        raise InputError(
            f"{base.ref.name} has recurrent or convolutional layers, which would mix up the "
            "conversations that training packs together. Choose a plain transformer."
        )


def _create_lora_config(base: BaseLM, config: TrainingConfig) -> LoraConfig:
    """Return a config with LoRA on every linear projection of the top layers."""
    output_head = base.model.get_output_embeddings()
    projection_names = {
        name.rpartition(".")[2]
        for name, module in base.model.named_modules()
        if isinstance(module, nn.Linear) and module is not output_head
    }
    layers = list(range(base.model.config.num_hidden_layers))
    if config.top_layers:
        layers = layers[-config.top_layers :]
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=config.rank,
        lora_alpha=2 * config.rank,
        lora_dropout=config.dropout,
        target_modules=sorted(projection_names),
        layers_to_transform=layers,
    )
