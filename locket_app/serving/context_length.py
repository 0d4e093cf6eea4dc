"""Chooses how long a prompt may be: as long as the model allows, if there is memory for that."""

import sys
from typing import NamedTuple

from locket_app.core.settings import MAX_ANSWER_TOKENS, Settings
from locket_app.engine.base_lm import BaseLM

# Each of the three priorities may fill this share of the free memory with KV caches.
_MEMORY_SHARE = 0.25


class ContextLimits(NamedTuple):
    prompt_tokens: int  # for one request. The model's own context may be shorter
    running_tokens: int  # for the KV caches of all running requests of one priority


def choose_context_limits(base: BaseLM, settings: Settings) -> ContextLimits:
    """Fit the limits to the free memory, unless a setting or an inference server decides."""
    if settings.context_tokens or settings.server != "built-in":
        return ContextLimits(settings.min_context_tokens, sys.maxsize)
    token_bytes = base.shape.kv_bytes_per_token
    tokens_that_fit = int(_MEMORY_SHARE * base.profile.get_free_bytes() / token_bytes)
    full_batch_tokens = settings.batch_size * (settings.min_context_tokens + MAX_ANSWER_TOKENS)
    return ContextLimits(
        prompt_tokens=max(settings.min_context_tokens, tokens_that_fit - settings.max_tokens),
        running_tokens=max(full_batch_tokens, tokens_that_fit),
    )
