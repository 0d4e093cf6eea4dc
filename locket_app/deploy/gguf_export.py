"""Writes the base model and its LoRA adapters as GGUF files, for llama.cpp."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import torch
from torch import Tensor

from locket_app.core.errors import InputError
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.lora_manager import LoadedAdapter

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "qwen3": gguf.MODEL_ARCH.QWEN3}
_QUANTIZATION_BLOCK_SIZE = 32  # a row can be quantised only if its length is a multiple of this


def require_supported(base: BaseLM, adapters: Sequence[LoadedAdapter]) -> None:
    """Raise `InputError` unless this module can write the base model and every adapter."""
    decoder = _read_tokenizer_json(base).get("decoder") or {}
    if base.model.config.model_type not in _ARCHITECTURES or decoder.get("type") != "ByteLevel":
        raise InputError(
            "Locket writes GGUF only for Llama and Qwen3 base models with a byte-level tokenizer. "
            "Export this one for vllm instead."
        )
    for adapter in adapters:
        if adapter.lora is None:
            raise InputError(
                f"{adapter.name} adapts layers that Locket cannot write as GGUF. Use vllm."
            )


def write_base_model(base: BaseLM, path: Path, quantization: str = "Q8_0") -> None:
    """Write the base model, with its matrices quantised to the given GGML type.

    `base` must be loaded in its float32 form, which holds the NF4-rounded weights that the adapters
    were trained on.
    """
    writer = _open_writer(base, path)
    _add_hyperparameters(writer, base)
    _add_vocabulary(writer, base)
    _add_rope_scaling(writer, base)
    # `named_parameters` leaves out a tied LM head, which is what llama.cpp expects.
    for name, weight in base.model.named_parameters():
        values = _permute_for_rope(base, name, weight.detach().float().cpu()).numpy()
        can_quantize = values.ndim == 2 and values.shape[1] % _QUANTIZATION_BLOCK_SIZE == 0
        ggml_type = gguf.GGMLQuantizationType[quantization if can_quantize else "F32"]
        quantized = gguf.quantize(values, ggml_type)
        writer.add_tensor(_to_gguf_name(base, name), quantized, raw_dtype=ggml_type)
    _write_and_close(writer)


def write_adapter(base: BaseLM, adapter: LoadedAdapter, path: Path) -> None:
    """Write an adapter's LoRA matrices in float32."""
    writer = _open_writer(base, path)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    # With an alpha of 0, llama.cpp does not scale by alpha / rank. The scale is folded into B.
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 0)
    lora_by_layer = adapter.lora.layers if adapter.lora else {}
    for layer_name, layer in base.model.named_modules():
        if layer not in lora_by_layer:
            continue
        lora_a, lora_b, scale = lora_by_layer[layer]  # (in_features, rank), (rank, out_features)
        weight_name = f"{layer_name}.weight"
        matrices = {
            "lora_a": lora_a.T,
            "lora_b": _permute_for_rope(base, weight_name, lora_b.T * scale),
        }
        for suffix, matrix in matrices.items():
            values = matrix.detach().float().cpu().contiguous().numpy()
            writer.add_tensor(f"{_to_gguf_name(base, weight_name)}.{suffix}", values)
    _write_and_close(writer)


def _open_writer(base: BaseLM, path: Path) -> Any:
    path.touch(mode=0o600)
    architecture = _ARCHITECTURES[base.model.config.model_type]
    return gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])


def _write_and_close(writer: Any) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_hyperparameters(writer: Any, base: BaseLM) -> None:
    config = base.model.config
    head_dim = _get_head_dim(base)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_key_length(head_dim)
    writer.add_value_length(head_dim)
    writer.add_rope_dimension_count(head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def _add_rope_scaling(writer: Any, base: BaseLM) -> None:
    """Add a divisor for each RoPE frequency, if the model rescales them as Llama 3 does."""
    head_dim = _get_head_dim(base)
    theta = base.model.config.rope_parameters["rope_theta"]
    default_frequencies = theta ** -(torch.arange(0, head_dim, 2) / head_dim)  # (head_dim / 2,)
    frequencies = base.model.model.rotary_emb.inv_freq.cpu().float()
    if not torch.allclose(frequencies, default_frequencies):
        writer.add_tensor("rope_freqs.weight", (default_frequencies / frequencies).numpy())


def _add_vocabulary(writer: Any, base: BaseLM) -> None:
    """Add the tokenizer. The server uses it only to decode, because Locket sends it token ids."""
    tokenizer = base.tokenizer
    tokens = _list_tokens(base)
    merges = _read_tokenizer_json(base)["model"]["merges"]  # each is "a b" or ["a", "b"]
    merge_lines = [merge if isinstance(merge, str) else " ".join(merge) for merge in merges]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("default")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([token_type for _, token_type in tokens])
    writer.add_token_merges(merge_lines)
    writer.add_add_bos_token(False)
    writer.add_bos_token_id(tokenizer.bos_token_id or 0)
    writer.add_eos_token_id(base.end_of_turn_token)
    writer.add_eot_token_id(tokenizer.eos_token_id)


def _list_tokens(base: BaseLM) -> list[tuple[str, gguf.TokenType]]:
    """Return the text and the type of the token for each row of the embedding table."""
    tokens_by_id = {
        token_id: (text, gguf.TokenType.NORMAL)
        for text, token_id in base.tokenizer.get_vocab().items()
    }
    for token_id, token in base.tokenizer.added_tokens_decoder.items():
        token_type = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
        tokens_by_id[token_id] = (token.content, token_type)
    # The embedding table can have more rows than the tokenizer has tokens.
    return [
        tokens_by_id.get(token_id, (f"[PAD{token_id}]", gguf.TokenType.UNUSED))
        for token_id in range(base.model.config.vocab_size)
    ]


def _permute_for_rope(base: BaseLM, name: str, weight: Tensor) -> Tensor:
    """Reorder the rows of a Llama's query and key projections into llama.cpp's RoPE layout.

    transformers rotates row i of a head together with row i + head_dim / 2. For Llama, llama.cpp
    rotates neighbouring rows together. Any other weight keeps its order.
    """
    is_query_or_key = ".q_proj." in name or ".k_proj." in name
    if base.model.config.model_type != "llama" or not is_query_or_key:
        return weight.contiguous()
    half_dim = _get_head_dim(base) // 2
    halves = weight.reshape(-1, 2, half_dim, *weight.shape[1:])  # (heads, 2, half_dim, ...)
    return halves.transpose(1, 2).reshape(weight.shape)


def _to_gguf_name(base: BaseLM, name: str) -> str:
    """Translate a tensor's name in transformers into its name in GGUF."""
    config = base.model.config
    name_map = _get_name_map(config.model_type, config.num_hidden_layers)
    return str(name_map.get_name(name, try_suffixes=(".weight", ".bias")))


@cache  # it has thousands of names, and every tensor needs it
def _get_name_map(model_type: str, num_layers: int) -> gguf.TensorNameMap:
    return gguf.get_tensor_name_map(_ARCHITECTURES[model_type], num_layers)


def _get_head_dim(base: BaseLM) -> int:
    return int(base.model.model.layers[0].self_attn.head_dim)


def _read_tokenizer_json(base: BaseLM) -> Any:
    return json.loads(base.tokenizer.backend_tokenizer.to_str())
