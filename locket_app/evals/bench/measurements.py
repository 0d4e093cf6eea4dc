"""Measures Locket itself: decode speed, latency, throughput, and the memory-bandwidth limit."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from statistics import median
from typing import NamedTuple

import torch

from locket_app.core.messages import Message
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.cpu.packed_linear import PackedLinear
from locket_app.evals.bench.workload import OPEN_QUESTIONS, BenchClient, make_record_questions
from locket_app.serving.results import Reply

# The baselines use these too.
DECODE_QUESTIONS = OPEN_QUESTIONS[:3]
DECODE_TOKENS = 32
NUM_WHOLE_ANSWERS = 8
WHOLE_ANSWER_TOKENS = 48
PREFILL_TOKENS = 256
NUM_PREFILLS = 3

_NUM_FIRST_TOKEN_QUESTIONS = 16

_NUM_CONVERSATIONS = 3
_NUM_TURNS = 10
_TURN_TOKENS = 24

_NUM_CONCURRENT_CLIENTS = 8
_NUM_THROUGHPUT_ROUNDS = 3
_THROUGHPUT_TOKENS = 64

_BANDWIDTH_BLOCK_FLOATS = 2**27  # 512 MB, which is far more than any processor cache holds
_NUM_BANDWIDTH_TRIALS = 6


class TimedTokens(NamedTuple):
    """A number of generated tokens, and how long they took."""

    tokens: int
    seconds: float


class TimedAnswers(NamedTuple):
    """Whole answers, and their mean time from the request to the last token."""

    mean_seconds: float
    texts: list[str]


class ServerTimes(NamedTuple):
    """The times that Locket and llama-server are compared on."""

    answers: TimedAnswers
    prefill_seconds: float


@dataclass(frozen=True)
class FirstTokenLatency:
    """Medians of the time to first token (TTFT)."""

    milliseconds: float  # when the previous request used the same adapter
    gate_fraction: float  # of the TTFT
    switch_ratio: float  # the TTFT after another adapter's request, over that after the same one's


@dataclass(frozen=True)
class Throughput:
    """Generated tokens per second, with prefill included in the time."""

    sequential: float
    concurrent: float


@dataclass(frozen=True)
class BandwidthLimit:
    """A forward pass reads every weight once, so memory bandwidth bounds the decode speed."""

    bytes_per_second: float
    weight_bytes: int

    @property
    def tokens_per_second(self) -> float:
        return self.bytes_per_second / self.weight_bytes


def compute_tokens_per_second(runs: Sequence[TimedTokens]) -> float:
    total_tokens = sum(run.tokens for run in runs)
    total_seconds = sum(run.seconds for run in runs)
    return total_tokens / total_seconds if total_seconds else 0.0


def time_decoding(client: BenchClient, question: str, *, speculative: bool) -> TimedTokens:
    """Time one answer from its first token to its last, which leaves out the prefill."""
    scheduler = client.service.engine.scheduler
    usual_draft_budget = scheduler.speculative_token_budget
    if not speculative:
        scheduler.speculative_token_budget = 0
    reply = client.ask(client.main_adapter, question, DECODE_TOKENS)
    scheduler.speculative_token_budget = usual_draft_budget
    decoded_tokens = reply.tokens - 1
    return TimedTokens(decoded_tokens, decoded_tokens / (reply.tokens_per_second or 1))


def time_whole_answers(client: BenchClient) -> TimedAnswers:
    """Time questions about records, from the request to the last token."""
    questions = make_record_questions()[:NUM_WHOLE_ANSWERS]
    started_at = time.perf_counter()
    texts = [
        client.ask(client.main_adapter, question, WHOLE_ANSWER_TOKENS).text
        for question in questions
    ]
    return TimedAnswers((time.perf_counter() - started_at) / len(texts), texts)


def make_long_question(base: BaseLM) -> str:
    """Return a question whose prompt has `PREFILL_TOKENS` tokens, or the fewest above that."""
    words = cycle(" ".join(OPEN_QUESTIONS).split())
    question = next(words)
    while len(base.encode_prompt([{"role": "user", "content": question}])) < PREFILL_TOKENS:
        question += f" {next(words)}"
    return question


def time_prefill(client: BenchClient) -> float:
    """Return the median seconds from a long question to its first token."""
    engine = client.service.engine
    question = engine.run(lambda: make_long_question(engine.base))
    replies = [client.ask(client.main_adapter, question, 1) for _ in range(NUM_PREFILLS)]
    return median(map(_get_first_token_ms, replies)) / 1000


def measure_first_token(client: BenchClient) -> FirstTokenLatency:
    """Ask each question twice: right after a switch of adapter, and then with the same adapter."""
    questions = make_record_questions()[:_NUM_FIRST_TOKEN_QUESTIONS]
    latencies_ms = []
    gate_fractions = []
    switch_ratios = []
    for adapter, question in zip(cycle(client.adapters), questions):
        after_switch = client.ask(adapter, question, max_tokens=1)
        repeated = client.ask(adapter, question, max_tokens=1)
        latencies_ms.append(_get_first_token_ms(repeated))
        switch_ratios.append(_get_first_token_ms(after_switch) / _get_first_token_ms(repeated))
        for reply in (after_switch, repeated):
            gate_fractions.append(reply.route.gate_ms / _get_first_token_ms(reply))
    return FirstTokenLatency(median(latencies_ms), median(gate_fractions), median(switch_ratios))


def measure_last_turn_ratio(client: BenchClient) -> float:
    """Return the TTFT of a conversation's tenth turn over that of its first.

    This shows the effect of the prefix cache. Both turns ask the same question, so that only the
    history differs.
    """
    all_questions = make_record_questions()
    ratios = []
    for index in range(_NUM_CONVERSATIONS):
        questions = all_questions[index : index + _NUM_TURNS - 1]
        questions.append(questions[0])
        history: list[Message] = []
        latencies_ms = []
        for question in questions:
            history.append(Message(role="user", content=question))
            reply = client.ask(client.main_adapter, history, _TURN_TOKENS, visitor=f"chat {index}")
            history.append(Message(role="assistant", content=reply.text))
            latencies_ms.append(_get_first_token_ms(reply))
        ratios.append(latencies_ms[-1] / latencies_ms[0])
    return median(ratios)


def _get_first_token_ms(reply: Reply) -> float:
    """Return the TTFT as a safe divisor. A reply with no token has none."""
    return reply.first_token_ms or 1


def measure_throughput(client: BenchClient) -> Throughput:
    """Send the same eight requests one at a time, and all at once.

    The two ways alternate, so that a slow spell of the machine hits both. Each round sends a third
    of the requests one at a time, and then all of them at once.
    """
    requests = list(zip(cycle(client.adapters), OPEN_QUESTIONS[:_NUM_CONCURRENT_CLIENTS]))
    sequential_runs = []
    concurrent_runs = []
    for round_index in range(_NUM_THROUGHPUT_ROUNDS):
        round_requests = requests[round_index::_NUM_THROUGHPUT_ROUNDS]
        sequential_runs.append(_time_requests(client, round_requests, num_threads=1))
        concurrent_runs.append(_time_requests(client, requests, _NUM_CONCURRENT_CLIENTS))
    return Throughput(
        sequential=compute_tokens_per_second(sequential_runs),
        concurrent=compute_tokens_per_second(concurrent_runs),
    )


def _time_requests(
    client: BenchClient, requests: Sequence[tuple[str, str]], num_threads: int
) -> TimedTokens:
    with ThreadPoolExecutor(num_threads) as pool:
        started_at = time.perf_counter()
        futures = [
            pool.submit(client.ask, adapter, question, _THROUGHPUT_TOKENS)
            for adapter, question in requests
        ]
        tokens = sum(future.result().tokens for future in futures)
        return TimedTokens(tokens, time.perf_counter() - started_at)


def measure_bandwidth_limit(base: BaseLM) -> BandwidthLimit:
    """Measure memory bandwidth as the best of several sums over one large block."""
    block = torch.ones(_BANDWIDTH_BLOCK_FLOATS, device=base.device)
    durations = []
    for _ in range(_NUM_BANDWIDTH_TRIALS):
        started_at = time.perf_counter()
        block.sum().item()  # `item` waits for a GPU to finish
        durations.append(time.perf_counter() - started_at)
    return BandwidthLimit(block.nbytes / min(durations), count_weight_bytes(base.model))


def count_weight_bytes(model: torch.nn.Module) -> int:
    """Return the bytes of the linear layers' weights, which one forward pass reads.

    The CPU kernel's weights count as 8 bits each, which is the limit that its targets refer to.
    """
    total = 0
    for module in model.modules():
        if isinstance(module, PackedLinear):
            total += module.in_features * module.out_features
        elif isinstance(module, torch.nn.Linear):
            total += module.weight.nbytes
    return total
