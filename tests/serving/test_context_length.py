"""By default the context is the model's own, as far as the free memory allows."""

from dataclasses import replace

import pytest

from locket_app.core.errors import TooLongError
from locket_app.core.settings import load_settings
from locket_app.serving.chat_service import ChatService
from locket_app.serving.context_length import choose_context_limits
from tests.tiny import final_reply


def test_a_prompt_may_fill_the_models_own_context(home):
    settings = load_settings(home.root).model_copy(update={"context_tokens": None})
    service = ChatService(settings)
    reply = final_reply(service.chat(None, "word " * 700))
    assert 1024 < reply.prompt_tokens < 4096
    with pytest.raises(TooLongError, match="4,084 tokens"):
        final_reply(service.chat(None, "word " * 5000))


@pytest.mark.parametrize(
    ("free_tokens", "flags", "expected"),
    [
        (20_000, {}, 4800),
        (100, {}, 1024),
        (20_000, {"context_tokens": 500}, 500),
        (20_000, {"server": "vllm"}, 1024),
    ],
)
def test_memory_bounds_the_context_unless_a_setting_does(tiny_base, free_tokens, flags, expected):
    token_bytes = tiny_base.shape.kv_bytes_per_token // 2 * tiny_base.model.dtype.itemsize
    profile = replace(tiny_base.profile, get_free_bytes=lambda: free_tokens * token_bytes)
    limits = choose_context_limits(replace(tiny_base, profile=profile), load_settings(**flags))
    assert limits.prompt_tokens == expected
