"""A generation loop over a transformers or PEFT model, for a padded batch with one adapter.

It serves evaluation, and the requests that `ModelRunner` does not support. It yields after every
forward pass, so that a caller can stop it or interleave other work. All of its state lives in the
generator, so nothing is left once that is dropped.
"""

from collections.abc import Callable, Collection, Generator, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from locket_app.engine.device import get_batch_limits
from locket_app.engine.hardware import return_freed_memory
from locket_app.engine.sampler import Sampler, sample_greedy

_STEPS_BETWEEN_RETURNS = 4

# Changes one row of logits in place, given that row's output so far.
LogitsProcessor = Callable[[Tensor, Sequence[int]], None]


@torch.inference_mode()
def decode_steps(
    model: Any,
    prompts: Sequence[list[int]],
    stop_tokens: Collection[int],
    max_tokens: int | Sequence[int],
    sampler: Sampler = sample_greedy,
    logits_processor: LogitsProcessor | None = None,
) -> Generator[dict[int, int], None, None]:
    """Yield `{prompt index: new token}` for the unfinished prompts, after each forward pass.

    The dictionary is empty during prefill. A stop token is yielded too. `max_tokens` is one limit
    for all prompts, or a limit for each.
    """
    input_ids, attention_mask, kv_cache = yield from prefill(model, prompts)
    prompt_indices = list(range(len(prompts)))  # which prompt each row of the batch continues
    limits = [max_tokens] * len(prompts) if isinstance(max_tokens, int) else max_tokens
    outputs: list[list[int]] = [[] for _ in prompts]

    for num_generated in range(1, max(limits) + 1):
        logits = next_token_logits(model, input_ids, attention_mask, kv_cache)
        if logits_processor:
            for row_logits, index in zip(logits, prompt_indices, strict=True):
                logits_processor(row_logits, outputs[index])
        input_ids = sampler(logits)[:, None]
        new_tokens = input_ids[:, 0].tolist()
        for index, token in zip(prompt_indices, new_tokens, strict=True):
            outputs[index].append(token)
        yield dict(zip(prompt_indices, new_tokens, strict=True))

        unfinished_rows = [
            row
            for row, token in enumerate(new_tokens)
            if token not in stop_tokens and num_generated < limits[prompt_indices[row]]
        ]
        if not unfinished_rows:
            return
        if len(unfinished_rows) < len(prompt_indices):
            selected = torch.tensor(unfinished_rows, device=model.device)
            kv_cache.batch_select_indices(selected)
            input_ids = input_ids[selected]
            attention_mask = attention_mask[selected]
            prompt_indices = [prompt_indices[row] for row in unfinished_rows]
        new_column = attention_mask.new_ones(len(prompt_indices), 1)
        attention_mask = torch.cat([attention_mask, new_column], dim=1)


def generate_greedy(
    model: Any,
    prompts: Sequence[list[int]],
    stop_tokens: Collection[int],
    max_tokens: int,
    batch_size: int = 64,
    logits_processor: LogitsProcessor | None = None,
) -> list[list[int]]:
    """Return each prompt's greedy completion, which ends in its stop token if it reached one.

    Prompts of similar length are batched together.
    """
    completions: list[list[int]] = [[] for _ in prompts]
    indices_by_length = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    for start in range(0, len(prompts), batch_size):
        batch_indices = indices_by_length[start : start + batch_size]
        batch = [prompts[index] for index in batch_indices]
        steps = decode_steps(model, batch, stop_tokens, max_tokens, sample_greedy, logits_processor)
        for step, new_tokens in enumerate(steps, start=1):
            # The KV cache moves as it grows. A process that trains would keep every old copy.
            if step % _STEPS_BETWEEN_RETURNS == 0:
                return_freed_memory()
            for row, token in new_tokens.items():
                completions[batch_indices[row]].append(token)
    return completions


def prefill(
    model: Any, prompts: Sequence[list[int]]
) -> Generator[dict[int, int], None, tuple[Tensor, Tensor, DynamicCache]]:
    """Fill a KV cache with all but the prompts' last chunk, and yield `{}` between chunks.

    Return the last chunk's token ids, the attention mask of the whole prompts, and the cache.
    """
    kv_cache = DynamicCache(config=model.config)
    prefix_length = _shared_prefix_length(prompts)
    if prefix_length:  # computed once, then copied for each prompt
        prefix_ids, prefix_mask = _pad_left([prompts[0][:prefix_length]], model.device)
        next_token_logits(model, prefix_ids, prefix_mask, kv_cache)
        kv_cache.batch_repeat_interleave(len(prompts))
    input_ids, suffix_mask = _pad_left([prompt[prefix_length:] for prompt in prompts], model.device)
    prefix_mask = suffix_mask.new_ones(len(prompts), prefix_length)
    attention_mask = torch.cat([prefix_mask, suffix_mask], dim=1)

    chunk_size = get_batch_limits(model.device).prefill_chunk_tokens
    while input_ids.shape[1] > chunk_size:
        chunk = input_ids[:, :chunk_size]
        input_ids = input_ids[:, chunk_size:]
        num_remaining = input_ids.shape[1]
        next_token_logits(model, chunk, attention_mask[:, :-num_remaining], kv_cache)
        yield {}
    return input_ids, attention_mask, kv_cache


def next_token_logits(
    model: Any, input_ids: Tensor, attention_mask: Tensor, kv_cache: DynamicCache
) -> Tensor:
    """Run the new tokens, extend the KV cache, and return the last position's logits.

    input_ids: [batch_size, num_new]
    attention_mask: [batch_size, num_cached + num_new]
    result: [batch_size, vocab_size]
    """
    all_positions = (attention_mask.cumsum(dim=1) - 1).clamp(min=0)
    output = model(
        input_ids=input_ids,
        attention_mask=attention_mask,
        position_ids=all_positions[:, -input_ids.shape[1] :],
        cache=kv_cache,
        use_cache=True,
        logits_to_keep=1,
    )
    logits: Tensor = output.logits[:, -1]
    return logits


def _shared_prefix_length(prompts: Sequence[list[int]]) -> int:
    """Count the first tokens that several prompts all share, leaving each at least one token."""
    if len(prompts) == 1:
        return 0
    length = 0
    for tokens_at_position in zip(*(prompt[:-1] for prompt in prompts), strict=False):
        if len(set(tokens_at_position)) > 1:
            break
        length += 1
    return length


def _pad_left(prompts: Sequence[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the padded token ids and their attention mask."""
    max_length = max(map(len, prompts))
    input_ids = []
    attention_mask = []
    for prompt in prompts:
        padding = [0] * (max_length - len(prompt))
        input_ids.append(padding + prompt)
        attention_mask.append(padding + [1] * len(prompt))
    return torch.tensor(input_ids, device=device), torch.tensor(attention_mask, device=device)
