"""The modules of a Llama, Qwen3 or Gemma 2 model, for serving with the CPU kernel.

Importing transformers' modeling code takes seconds, and a model runner needs none of it. So the
modules are built here, under the names that transformers gives them.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import GenerationConfig
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from locket_app.engine.bitsandbytes_import import import_bitsandbytes
from locket_app.engine.cpu.packed_linear import TiedEmbedding, pop_packed_linear
from locket_app.engine.cpu_model_runner import get_activation


class PackedModel(nn.Module):
    """It has no forward pass of its own: a `ModelRunner` runs it, or else `to_transformers`."""

    device = torch.device("cpu")

    def __init__(
        self, config: Any, generation_config: GenerationConfig, state_dict: dict[str, Tensor]
    ) -> None:
        """Copy the weights of a quantised state dict. Raise unless they fit the config."""
        super().__init__()
        self.config = config
        self.generation_config = generation_config
        hidden_size = config.hidden_size
        self.lm_head = pop_packed_linear(state_dict, "lm_head", hidden_size, config.vocab_size)
        embed_scale = hidden_size**0.5 if config.model_type == "gemma2" else 1.0
        self.model = nn.Module()
        self.model.embed_tokens = (
            TiedEmbedding(self.lm_head, embed_scale)
            if config.tie_word_embeddings
            else _Embedding(state_dict["model.embed_tokens.weight"].clone(), embed_scale)
        )
        self.model.rotary_emb = _RotaryEmbedding(config)
        self.model.layers = nn.ModuleList(
            _build_layer(config, state_dict, index) for index in range(config.num_hidden_layers)
        )
        self.model.norm = _RMSNorm(config, state_dict["model.norm.weight"], hidden_size)

    def get_input_embeddings(self) -> Any:
        return self.model.embed_tokens

    def to_transformers(self) -> Any:
        """Return a transformers model whose leaf modules are this model's own."""
        import_bitsandbytes()
        from transformers import AutoConfig, AutoModelForCausalLM

        settings = self.config.to_dict() | {"model_type": self.config.model_type}
        with torch.device("meta"):  # unlike `init_empty_weights`, this leaves other threads alone
            config = AutoConfig.for_model(**settings)
            model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
        model.generation_config = self.generation_config
        for name, module in self.named_modules():
            if not list(module.children()):
                model.set_submodule(name, module)
        return model.eval()


def _build_layer(config: Any, state_dict: dict[str, Tensor], index: int) -> nn.Module:
    is_gemma = config.model_type == "gemma2"
    hidden_size = config.hidden_size
    query_size = config.num_attention_heads * config.head_dim
    kv_size = config.num_key_value_heads * config.head_dim
    linear_sizes = {
        "self_attn.q_proj": (hidden_size, query_size),
        "self_attn.k_proj": (hidden_size, kv_size),
        "self_attn.v_proj": (hidden_size, kv_size),
        "self_attn.o_proj": (query_size, hidden_size),
        "mlp.gate_proj": (hidden_size, config.intermediate_size),
        "mlp.up_proj": (hidden_size, config.intermediate_size),
        "mlp.down_proj": (config.intermediate_size, hidden_size),
    }
    norm_sizes = {"input_layernorm": hidden_size, "post_attention_layernorm": hidden_size}
    if config.model_type == "qwen3":
        norm_sizes |= {f"self_attn.{name}_norm": config.head_dim for name in ("q", "k")}
    if is_gemma:
        norm_sizes |= {f"{name}_feedforward_layernorm": hidden_size for name in ("pre", "post")}

    layer: Any = nn.ModuleDict({"self_attn": nn.Module(), "mlp": nn.Module()})
    prefix = f"model.layers.{index}"
    for name, sizes in linear_sizes.items():
        layer.set_submodule(name, pop_packed_linear(state_dict, f"{prefix}.{name}", *sizes))
    for name, size in norm_sizes.items():
        layer.set_submodule(name, _RMSNorm(config, state_dict[f"{prefix}.{name}.weight"], size))
    layer.mlp.act_fn = nn.SiLU() if get_activation(config) == "silu" else nn.GELU("tanh")

    attention = layer.self_attn
    attention.head_dim = config.head_dim
    attention.scaling = (config.query_pre_attn_scalar if is_gemma else config.head_dim) ** -0.5
    if config.model_type != "llama" and config.layer_types[index] == "sliding_attention":
        attention.sliding_window = config.sliding_window
    if is_gemma:
        attention.attn_logit_softcapping = config.attn_logit_softcapping
    return cast(nn.Module, layer)


class _Embedding(nn.Module):
    """The table stays in 16 bits, as it was trained. Only its output becomes float32."""

    def __init__(self, weight: Tensor, embed_scale: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight, requires_grad=False)
        self._embed_scale = torch.tensor(embed_scale).to(weight.dtype)

    def forward(self, input_ids: Tensor) -> Tensor:
        return (nn.functional.embedding(input_ids, self.weight) * self._embed_scale).float()


class _RMSNorm(nn.Module):
    def __init__(self, config: Any, weight: Tensor, size: int) -> None:
        super().__init__()
        # `view` raises for another size, which the kernel would not notice.
        self.weight = nn.Parameter(weight.float().clone().view(size), requires_grad=False)
        self._offset = 1 if config.model_type == "gemma2" else 0
        self._eps = config.rms_norm_eps

    def forward(self, states: Tensor) -> Tensor:
        return torch.rms_norm(states, self.weight.shape, self.weight + self._offset, self._eps)


class _RotaryEmbedding(nn.Module):
    """For the kinds of rotary embedding that `is_supported` allows. None of them scales it."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        rope = config.rope_parameters
        if rope["rope_type"] == "default":
            exponents = torch.arange(0, config.head_dim, 2).float() / config.head_dim
            self.inv_freq = 1 / rope["rope_theta"] ** exponents
        else:
            self.inv_freq, _ = ROPE_INIT_FUNCTIONS[rope["rope_type"]](config)

    def forward(self, _states: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
        angles = (position_ids[..., None].float() * self.inv_freq).tile(2)
        return angles.cos(), angles.sin()
