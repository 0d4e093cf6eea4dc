from dataclasses import replace
from threading import Event
from types import SimpleNamespace

from locket_app.engine.generation import GenerationRequest
from locket_app.engine.prefix_cache import PrefixCache
from locket_app.engine.priority import Priority

ADAPTER = SimpleNamespace(manifest=SimpleNamespace(digest="a"), withdrawn=Event())
QUESTION = {"role": "user", "content": "Hi"}
ANSWER = {"role": "assistant", "content": "Hello"}


def test_keyless_conversations_evict_only_each_other():
    cache = PrefixCache(100)
    for client in ["holder", *map(str, range(30))]:
        priority = Priority.KEY_HOLDER if client == "holder" else Priority.KEYLESS
        request = GenerationRequest(ADAPTER, [1], 1, [QUESTION], client, priority=priority)
        cache.put(request, ANSWER["content"], SimpleNamespace(nbytes=10, tokens=[1]))
    too_large = replace(request, client="too large")
    cache.put(too_large, ANSWER["content"], SimpleNamespace(nbytes=21, tokens=[1]))

    def is_cached(client):
        next_turn = GenerationRequest(ADAPTER, [1, 2], 1, [QUESTION, ANSWER, QUESTION], client)
        return bool(cache.take(next_turn).tokens)

    assert list(filter(is_cached, ["holder", "0", "27", "28", "29"])) == ["holder", "28", "29"]


def test_running_keyless_requests_evict_no_key_holder():
    cache = PrefixCache(100)
    request = GenerationRequest(ADAPTER, [1], 1, [QUESTION], "holder")
    cache.put(request, ANSWER["content"], SimpleNamespace(nbytes=90, tokens=[1]))
    cache.make_keyless_room(1000)
    assert cache.clear()
