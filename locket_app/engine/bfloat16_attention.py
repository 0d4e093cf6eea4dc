"""An attention function for transformers, for training on a CPU that multiplies in bfloat16.

torch's fused CPU kernel gains nothing from bfloat16 there. Two plain matmuls take half its time.
"""

from typing import Any

from torch import Tensor, nn

_NAME = "locket_bfloat16"


def use_bfloat16_attention(model: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import eager_mask

    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, eager_mask)
    model.set_attn_implementation(_NAME)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attend without copying the keys and values for each query head that shares them.

    query: [batch_size, num_heads, num_new, head_dim]
    key, value: [batch_size, num_kv_heads, num_tokens, head_dim]
    result: [batch_size, num_new, num_heads, head_dim]
    """
    batch_size, num_heads, num_new, head_dim = query.shape
    by_head = (batch_size, num_heads, num_new, -1)
    by_kv_head = (batch_size, key.shape[1], -1)
    scaled_query = query * (scaling or head_dim**-0.5)
    scores = (scaled_query.reshape(*by_kv_head, head_dim) @ key.mT).view(by_head)
    if softcap:
        scores = (scores / softcap).tanh() * softcap
    if attention_mask is not None:
        scores = scores + attention_mask
    weights = scores.softmax(dim=-1).view(*by_kv_head, key.shape[2])
    return (weights @ value).view(by_head).transpose(1, 2).contiguous(), None
