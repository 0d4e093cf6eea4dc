"""Batching, speculative decoding and the prefix cache change no answer and mix up no callers."""

import math
from contextlib import contextmanager
from dataclasses import replace

import pytest
from peft import LoraConfig

from locket_app.engine.base_lm import load_base
from locket_app.engine.decoding import generate_greedy
from locket_app.engine.generation import GREEDY_WITH_PENALTY, GenerationRequest, OutputStream
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.model_runner import LoRAWeights, extract_lora_weights
from locket_app.engine.peft_models import new_peft_model
from locket_app.engine.priority import ActiveRequests, Priority, TimeShare
from locket_app.engine.repetition_penalty import make_logits_processor
from locket_app.engine.scheduler import Scheduler
from tests import tiny


@pytest.fixture(scope="module")
def base(tiny_ref):
    return load_base(tiny_ref, "float32")


@pytest.fixture(scope="module")
def lora_manager(base, shared_home):
    return LoRAManager(base, shared_home.adapters)


def run_to_completion(scheduler, *requests):
    """Return the requests' streams. Each request joins a batch that is already running."""
    streams = [OutputStream(request, on_end=lambda _: None) for request in requests]
    for stream in streams:
        scheduler.add_request(stream)
        scheduler.step()
    while scheduler.has_unfinished_requests:
        scheduler.step()
    return streams


def final_text(stream):
    return tiny.final_reply(stream.iter_outputs()).text


def reference_text(base, request):
    """Generate the request's answer alone, through PEFT."""
    model = request.adapter.model
    logits_processor = make_logits_processor(request.sampling_params, base.tokenizer)
    (tokens,) = generate_greedy(
        model,
        [request.prompt],
        base.stop_tokens,
        request.max_tokens,
        logits_processor=logits_processor,
    )
    return base.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")


@contextmanager
def record_pass_sizes(base):
    """Yield a list that receives the number of tokens in each forward pass."""
    pass_sizes = []
    embedding = base.model.get_input_embeddings()
    with embedding.register_forward_pre_hook(
        lambda _, inputs: pass_sizes.append(inputs[0].numel())
    ):
        yield pass_sizes


def test_batched_answers_equal_unbatched_ones_in_fewer_passes(base, lora_manager):
    requests = [
        GenerationRequest(
            lora_manager.get(name), list(range(20, 23 + 50 * index)), max_tokens=8 + 5 * index
        )
        for index, name in enumerate(["clinic", "masked", "lawfirm", "clinic"])
    ]
    with record_pass_sizes(base) as pass_sizes:
        streams = run_to_completion(Scheduler(base, prefix_cache_bytes=0), *requests)
    assert 0 < len(pass_sizes) < sum(request.max_tokens for request in requests) / 2
    expected = [reference_text(base, request) for request in requests]
    assert [final_text(stream) for stream in streams] == expected


@pytest.mark.parametrize("is_batched", [True, False])
def test_the_repetition_penalty_changes_only_its_own_request_even_with_draft_tokens(
    base, lora_manager, is_batched
):
    adapter = lora_manager.get("clinic")
    if not is_batched:
        adapter = replace(adapter, lora=None)
    num_changed = 0
    for first_token in range(20, 120, 10):
        plain = GenerationRequest(adapter, [first_token, 6, 7], max_tokens=60)
        penalised = replace(plain, sampling_params=GREEDY_WITH_PENALTY)
        streams = run_to_completion(Scheduler(base, prefix_cache_bytes=0), plain, penalised)
        texts = [final_text(stream) for stream in streams]
        assert texts == [reference_text(base, plain), reference_text(base, penalised)]
        num_changed += texts[0] != texts[1]
        if num_changed == 2:
            break
    assert num_changed > 0


@pytest.mark.parametrize("num_correct", [0, 2, 3])
def test_correct_draft_tokens_save_passes_and_wrong_ones_change_nothing(
    base, lora_manager, monkeypatch, num_correct
):
    request = GenerationRequest(lora_manager.get("clinic"), [5, 6, 7], max_tokens=19)
    (true_tokens,) = generate_greedy(request.adapter.model, [request.prompt], base.stop_tokens, 30)

    def propose_partly_correct(context, max_draft_tokens):
        upcoming = true_tokens[len(context) - len(request.prompt) :]
        wrong_tokens = [token ^ 1 for token in upcoming[num_correct:]]
        return (upcoming[:num_correct] + wrong_tokens)[:max_draft_tokens]

    monkeypatch.setattr("locket_app.engine.scheduler.propose_draft_tokens", propose_partly_correct)
    with record_pass_sizes(base) as pass_sizes:
        (stream,) = run_to_completion(Scheduler(base, prefix_cache_bytes=0), request)
    assert final_text(stream) == reference_text(base, request)
    # Prefill gives the first token. Each later pass gives its correct drafts and one token more.
    assert len(pass_sizes) == 1 + math.ceil(18 / (num_correct + 1))


@pytest.mark.parametrize("difference", [None, "adapter", "cache salt", "client", "history"])
def test_only_the_same_conversation_reuses_a_kv_cache_and_only_once(base, lora_manager, difference):
    scheduler = Scheduler(base, prefix_cache_bytes=10**6)

    def make_request(messages, max_tokens):
        prompt = base.encode_prompt(messages)
        adapter = lora_manager.get("clinic")
        return GenerationRequest(adapter, prompt, max_tokens, messages, "a", cache_salt=b"key")

    question = {"role": "user", "content": "Good morning, who is on call?"}
    first_request = make_request([question], max_tokens=4)
    (first_stream,) = run_to_completion(scheduler, first_request)

    answer_text = "Hey" if difference == "history" else final_text(first_stream)
    answer = {"role": "assistant", "content": answer_text}
    follow_up = make_request([question, answer, {"role": "user", "content": "Why?"}], max_tokens=1)
    changed_fields = {
        "adapter": {"adapter": lora_manager.get("lawfirm")},
        "cache salt": {"cache_salt": b"other"},
        "client": {"client": "b"},
    }
    follow_up = replace(follow_up, **changed_fields.get(difference, {}))

    for expect_reuse in (difference is None, False):
        with record_pass_sizes(base) as pass_sizes:
            (stream,) = run_to_completion(scheduler, follow_up)
        if expect_reuse:
            assert sum(pass_sizes) <= len(follow_up.prompt) - len(first_request.prompt)
        else:
            assert sum(pass_sizes) == len(follow_up.prompt)
        assert final_text(stream) == reference_text(base, follow_up)


def test_the_prefix_cache_stays_within_its_size_limit(base, lora_manager):
    scheduler = Scheduler(base, prefix_cache_bytes=100_000)
    for number in range(12):
        messages = [{"role": "user", "content": str(number)}]
        request = GenerationRequest(lora_manager.get("clinic"), [5, 6], 1, messages)
        run_to_completion(scheduler, request)
    kv_caches = list(scheduler._prefix_cache._entries.values())
    assert 0 < sum(kv_cache.nbytes for kv_cache in kv_caches) <= 100_000
    assert len(kv_caches) < 12


def test_a_broken_adapter_fails_alone(base, lora_manager):
    good_request = GenerationRequest(lora_manager.get("clinic"), [5, 6, 7], max_tokens=6)
    misshapen_lora = {
        layer: (lora_a[:3], lora_b, scaling)
        for layer, (lora_a, lora_b, scaling) in good_request.adapter.lora.layers.items()
    }
    broken_adapter = replace(good_request.adapter, lora=LoRAWeights(misshapen_lora))
    broken_request = replace(good_request, adapter=broken_adapter)

    scheduler = Scheduler(base, prefix_cache_bytes=0)
    good_stream, broken_stream = run_to_completion(scheduler, good_request, broken_request)
    assert final_text(good_stream) == reference_text(base, good_request)
    with pytest.raises(RuntimeError):
        final_text(broken_stream)


def test_an_adapter_that_cannot_join_a_batch_is_served_beside_it(base, lora_manager):
    config = LoraConfig(target_modules=["lm_head"], init_lora_weights=False)
    peft_model = new_peft_model(base, config).eval()
    assert extract_lora_weights(peft_model) is None
    batched = GenerationRequest(lora_manager.get("clinic"), list(range(5, 90)), max_tokens=6)
    unbatched = replace(
        batched, adapter=replace(batched.adapter, get_model=lambda: peft_model, lora=None)
    )

    streams = run_to_completion(Scheduler(base, prefix_cache_bytes=0), unbatched, batched)
    expected = [reference_text(base, unbatched), reference_text(base, batched)]
    assert [final_text(stream) for stream in streams] == expected


def test_a_keyless_prompt_waits_for_a_key_holder_and_its_answer_is_the_same(base, lora_manager):
    active = ActiveRequests()
    time_share = TimeShare(active, share=0.2, burst_seconds=0, clock=lambda: 0)
    time_share.charge(Priority.KEYLESS, 1)
    scheduler = Scheduler(base, 0, time_share)
    prompt = base.encode_prompt([{"role": "user", "content": "Hi"}])
    keyed = GenerationRequest(lora_manager.get("clinic"), prompt, 5)
    keyless = replace(keyed, adapter=lora_manager.get("masked"), priority=Priority.KEYLESS)
    ended = []
    streams = [OutputStream(request, on_end=ended.append) for request in (keyless, keyed)]
    with active.count(Priority.KEY_HOLDER):
        for stream in streams:
            scheduler.add_request(stream)
        while not ended:
            scheduler.step()
    assert next(streams[0].iter_outputs()).num_tokens == 0
    run_to_completion(scheduler)
    assert [final_text(stream) for stream in streams] == [
        reference_text(base, stream.request) for stream in streams
    ]
