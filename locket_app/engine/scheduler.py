"""Continuous batching: each forward pass advances all running requests, whatever their adapters.

One step mixes three kinds of work:

- decode: one new token for each sequence whose prompt is in its KV cache;
- chunked prefill: a bounded number of prompt tokens, so that a long prompt stalls nobody;
- speculative decoding: draft tokens from n-gram prompt lookup, while the batch is small.

The scheduler is not thread-safe. `Engine` calls it from its one worker thread.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from locket_app.core.errors import GpuMemoryError
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.cpu_model_runner import CpuModelRunner, fits_cpu_kernel
from locket_app.engine.decoding import LogitsProcessor, decode_steps
from locket_app.engine.device import get_batch_limits
from locket_app.engine.generation import FinishReason, GenerationRequest, OutputStream
from locket_app.engine.hardware import explain_out_of_memory
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.model_runner import ModelRunner, ScheduledSequence, TorchModelRunner
from locket_app.engine.ngram_proposer import propose_draft_tokens
from locket_app.engine.prefix_cache import PrefixCache, common_prefix_length
from locket_app.engine.priority import POLL_SECONDS, ActiveRequests, Priority, TimeShare
from locket_app.engine.repetition_penalty import make_logits_processor
from locket_app.engine.sampler import Sampler, make_sampler, sample_greedy

# Decoding is bound by memory bandwidth, so a few more sequences hardly slow a pass down.
_MAX_OUTRANKED_DECODES = 2


@dataclass(eq=False)
class _RunningSequence:
    """The state of one request between its first forward pass and its last."""

    request: GenerationRequest
    stream: OutputStream
    sampler: Sampler
    logits_processor: LogitsProcessor | None
    kv_cache: KVCache = field(default_factory=KVCache)
    output_tokens: list[int] = field(default_factory=list)
    # Set if `ModelRunner` does not support the adapter. The sequence then runs alone, through PEFT.
    unbatched_steps: Iterator[dict[int, int]] | None = None

    @property
    def uncomputed_tokens(self) -> list[int]:
        """The tokens that the KV cache lacks: the rest of the prompt, or the latest output."""
        return (self.request.prompt + self.output_tokens)[len(self.kv_cache.tokens) :]


# The sequences of one forward pass, each with the work that the pass does for it.
_Batch = list[tuple[_RunningSequence, ScheduledSequence]]


class Scheduler:
    """Decides what each forward pass computes, and writes the new tokens to the output streams."""

    def __init__(
        self, base: BaseLM, prefix_cache_bytes: int, time_share: TimeShare | None = None
    ) -> None:
        """Without a `time_share`, priorities are ignored."""
        self._base = base
        self._time_share = time_share or TimeShare(ActiveRequests(), share=1, burst_seconds=0)
        self._prefix_cache = PrefixCache(prefix_cache_bytes)
        self._running: list[_RunningSequence] = []
        self._limits = get_batch_limits(base.device)
        self._prefill_chunk_tokens = self._limits.prefill_chunk_tokens
        # Setting this to 0 turns speculative decoding off.
        self.speculative_token_budget = self._limits.speculative_tokens

    @property
    def has_unfinished_requests(self) -> bool:
        return bool(self._running)

    @cached_property
    def _model_runner(self) -> ModelRunner:
        # Built on first use, because it cannot be built for an unsupported architecture.
        return make_model_runner(self._base.serving_model)

    def add_request(self, stream: OutputStream) -> None:
        """Add the stream's request, which joins the batch at the next step."""
        request = stream.request
        sampler = make_sampler(request.sampling_params)
        logits_processor = make_logits_processor(request.sampling_params, self._base.tokenizer)
        sequence = _RunningSequence(request, stream, sampler, logits_processor)
        if request.adapter.lora is None:
            sequence.unbatched_steps = decode_steps(
                request.adapter.model,
                [request.prompt],
                self._base.stop_tokens,
                request.max_tokens,
                sampler,
                logits_processor,
            )
        else:
            sequence.kv_cache = self._prefix_cache.take(request)
        self._running.append(sequence)

    def step(self) -> None:
        """Run one forward pass for the batch, and one for each sequence that cannot join it."""
        for sequence in list(self._running):
            if sequence.stream.is_cancelled:
                self._finish(sequence, None)

        # The running keyless requests count against the keyless share of the prefix cache.
        self._prefix_cache.make_keyless_room(
            sum(
                sequence.kv_cache.nbytes
                for sequence in self._running
                if sequence.request.priority is Priority.KEYLESS
            )
        )
        due, outranked = self._split_by_priority()
        if not due:
            time.sleep(POLL_SECONDS if outranked else 0)  # a higher priority is on its way here
            return

        start_time = time.monotonic()
        decoding = [
            sequence
            for sequence in outranked
            if sequence.output_tokens and sequence.unbatched_steps is None
        ]
        batchable = decoding[:_MAX_OUTRANKED_DECODES]
        for sequence in due:
            if sequence.unbatched_steps is None:
                batchable.append(sequence)
            else:
                self._run_unbatched(sequence, sequence.unbatched_steps)
        if batchable:
            self._run_batch(self._schedule(batchable))
        lowest_priority = max(sequence.request.priority for sequence in due)
        self._time_share.charge(lowest_priority, time.monotonic() - start_time)

    def clear_prefix_cache(self) -> None:
        self._prefix_cache.clear()

    def abort_all(self, error: Exception) -> None:
        """End every running request with `error`."""
        for sequence in list(self._running):
            self._finish(sequence, error)

    def _split_by_priority(self) -> tuple[list[_RunningSequence], list[_RunningSequence]]:
        """Return the sequences that may run now, and those that must make way for a higher one."""
        due: list[_RunningSequence] = []
        outranked: list[_RunningSequence] = []
        for sequence in self._running:
            must_wait = self._time_share.must_wait(sequence.request.priority)
            (outranked if must_wait else due).append(sequence)
        return due, outranked

    def _schedule(self, sequences: list[_RunningSequence]) -> _Batch:
        """Schedule every decode, and as much prefill as one chunk holds.

        The highest priority is prefilled first, and then the shortest prompt.
        """
        prefill_budget = self._prefill_chunk_tokens
        max_draft_tokens = 0
        if all(sequence.output_tokens for sequence in sequences):  # no prefill in this step
            max_draft_tokens = self.speculative_token_budget // len(sequences) - 1

        batch: _Batch = []
        in_order = sorted(
            sequences,
            key=lambda sequence: (sequence.request.priority, len(sequence.uncomputed_tokens)),
        )
        for sequence in in_order:
            if sequence.output_tokens:
                batch.append((sequence, _schedule_decode(sequence, max_draft_tokens)))
            elif prefill_budget > 0:
                scheduled = _schedule_prefill(sequence, prefill_budget)
                prefill_budget -= len(scheduled.tokens)
                batch.append((sequence, scheduled))
        # Neighbours with the same adapter share their LoRA matmuls.
        return sorted(batch, key=lambda entry: id(entry[0].request.adapter))

    def _run_batch(self, batch: _Batch) -> None:
        """Run the batch and record its tokens. If it fails, only the sequence at fault ends."""
        sampled_tokens = None
        try:
            with explain_out_of_memory():
                sampled_tokens = self._forward_and_sample(batch)
        except Exception as error:
            if len(batch) == 1:
                sequence, scheduled = batch[0]
                can_retry = isinstance(error, GpuMemoryError) and self._make_room(scheduled)
                if not can_retry:
                    self._finish(sequence, error)
                return

        if sampled_tokens is None:
            # A failed pass changes no KV cache, so each sequence can retry alone. This is outside
            # the `except` block, whose traceback keeps the failed pass's tensors in memory.
            for entry in batch:
                self._run_batch([entry])
            return
        for (sequence, scheduled), tokens in zip(batch, sampled_tokens, strict=True):
            self._append_output(sequence, _verify_and_commit(scheduled, tokens))

    def _make_room(self, scheduled: ScheduledSequence) -> bool:
        """Make the next step need less memory, and return whether that was possible."""
        had_cached_prefixes = self._prefix_cache.clear()
        is_divisible = self._prefill_chunk_tokens >= len(scheduled.tokens) > 1
        if is_divisible:
            self._prefill_chunk_tokens = len(scheduled.tokens) // 2
        return had_cached_prefixes or is_divisible

    def _forward_and_sample(self, batch: _Batch) -> list[list[int]]:
        """Return, for each sequence, one token for each position whose logits it asked for."""
        logits = self._model_runner.compute_logits([scheduled for _, scheduled in batch])
        _process_logits(batch, logits)
        # If all sequences are greedy, this is the step's only synchronisation with a GPU.
        greedy_tokens = sample_greedy(logits).tolist()

        sampled_tokens = []
        start = 0
        for sequence, scheduled in batch:
            end = start + scheduled.num_logits
            if sequence.sampler is sample_greedy or scheduled.num_logits == 0:
                sampled_tokens.append(greedy_tokens[start:end])
            else:
                sampled_tokens.append(sequence.sampler(logits[start:end]).tolist())
            start = end
        return sampled_tokens

    def _run_unbatched(self, sequence: _RunningSequence, steps: Iterator[dict[int, int]]) -> None:
        try:
            with explain_out_of_memory():
                new_tokens = list(next(steps).values())
        except Exception as error:
            self._finish(sequence, error)
        else:
            self._append_output(sequence, new_tokens)

    def _append_output(self, sequence: _RunningSequence, new_tokens: list[int]) -> None:
        """Stream the new tokens, and finish at a stop token, a stop string or the token limit."""
        if not new_tokens:  # still in prefill
            return
        has_stop_token = False
        for token in new_tokens:
            sequence.output_tokens.append(token)
            if token in self._base.stop_tokens:
                has_stop_token = True
                break

        text = self._base.decode_partial(sequence.output_tokens)
        has_stop_string = sequence.stream.write(text, len(sequence.output_tokens))
        has_stopped = has_stop_token or has_stop_string
        if has_stopped or len(sequence.output_tokens) >= sequence.request.max_tokens:
            if sequence.unbatched_steps is None:
                self._prefix_cache.put(sequence.request, text, sequence.kv_cache)
            self._finish(sequence, "stop" if has_stopped else "length")

    def _finish(self, sequence: _RunningSequence, outcome: FinishReason | Exception | None) -> None:
        self._running.remove(sequence)
        if not self._running:  # the lack of memory may have passed by the next request
            self._prefill_chunk_tokens = self._limits.prefill_chunk_tokens
        sequence.stream.end(outcome)


def make_model_runner(model: Any) -> ModelRunner:
    return CpuModelRunner(model) if fits_cpu_kernel(model) else TorchModelRunner(model)


def _schedule_prefill(sequence: _RunningSequence, max_tokens: int) -> ScheduledSequence:
    """Schedule the prompt's next chunk. Only the last chunk needs logits, for its last token."""
    lora = sequence.request.adapter.lora
    assert lora is not None
    remaining = sequence.uncomputed_tokens
    num_logits = 1 if len(remaining) <= max_tokens else 0
    return ScheduledSequence(lora, sequence.kv_cache, remaining[:max_tokens], num_logits)


def _schedule_decode(sequence: _RunningSequence, max_draft_tokens: int) -> ScheduledSequence:
    """Schedule the latest output token, followed by any draft tokens."""
    request = sequence.request
    lora = request.adapter.lora
    assert lora is not None
    tokens = sequence.uncomputed_tokens
    # A sampled request gets no drafts: its seed must give the same tokens under any load.
    if request.sampling_params.is_greedy:
        tokens_left = request.max_tokens - len(sequence.output_tokens)
        context = request.prompt + sequence.output_tokens
        tokens += propose_draft_tokens(context, min(max_draft_tokens, tokens_left - 1))
    return ScheduledSequence(lora, sequence.kv_cache, tokens, num_logits=len(tokens))


@torch.inference_mode()
def _process_logits(batch: _Batch, logits: Tensor) -> None:
    """Apply each sequence's logits processor. The drafts before a position count as its output."""
    row = 0
    for sequence, scheduled in batch:
        if sequence.logits_processor:
            for num_drafts in range(scheduled.num_logits):
                output_tokens = sequence.output_tokens + scheduled.tokens[1 : 1 + num_drafts]
                sequence.logits_processor(logits[row + num_drafts], output_tokens)
        row += scheduled.num_logits


def _verify_and_commit(scheduled: ScheduledSequence, sampled_tokens: list[int]) -> list[int]:
    """Return the accepted draft tokens and the model's next token after them.

    A draft token is accepted if the model sampled it too, as it did all the drafts before it.
    The KV cache keeps every scheduled token but the rejected drafts.
    """
    num_drafts = max(scheduled.num_logits - 1, 0)
    first_draft = len(scheduled.tokens) - num_drafts
    num_accepted = common_prefix_length(scheduled.tokens[first_draft:], sampled_tokens)
    scheduled.kv_cache.tokens += scheduled.tokens[: first_draft + num_accepted]
    return sampled_tokens[: num_accepted + 1]
