"""`locket bench`. The tests check counts, definitions and verdicts, and never a speed."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from locket_app.core.settings import load_settings
from locket_app.evals.bench import baselines, measurements, suite
from locket_app.evals.bench.measurements import (
    BandwidthLimit,
    FirstTokenLatency,
    ServerTimes,
    Throughput,
    TimedAnswers,
    TimedTokens,
)
from locket_app.evals.bench.results import BenchResults, DecodeSpeeds
from locket_app.evals.bench.table import HEADER, build_rows
from locket_app.evals.bench.workload import OPEN_QUESTIONS, BenchClient, copy_home_temporarily
from locket_app.serving.chat_service import ChatService
from tests.tiny import run_sql

# The tiny model has 2 layers, each with q and o (64 x 64), k and v (64 x 32) and three MLP
# matrices (64 x 128). Its output head is 64 x 512.
TINY_LINEAR_WEIGHTS = 2 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 128) + 64 * 512

RESULTS = BenchResults(
    base_name="some/model",
    adapter_name="clinic",
    device_name="CPU",
    precision="4 bits",
    decode_speeds=DecodeSpeeds(
        locket=48,
        locket_without_speculation=40,
        peft_nf4=4,
        peft_by_float_dtype={"bfloat16": 12, "float32": 16},
    ),
    bandwidth_limit=BandwidthLimit(bytes_per_second=30e9, weight_bytes=400_000_000),
    locket_times=ServerTimes(TimedAnswers(0.5, ["a", "b", "c"]), prefill_seconds=1.0),
    llama_times={
        "Q8_0": ServerTimes(TimedAnswers(1.0, ["a", "b", "c"]), prefill_seconds=1.5),
        "Q4_0": ServerTimes(TimedAnswers(0.75, ["a", "x", "c"]), prefill_seconds=2.0),
        "F16": ServerTimes(TimedAnswers(3.0, ["a"]), prefill_seconds=4.0),
    },
    first_token=FirstTokenLatency(milliseconds=200, gate_fraction=0.01, switch_ratio=1.02),
    last_turn_ratio=0.6,
    throughput=Throughput(sequential=20, concurrent=70),
    first_start={"first_answer_s": 19, "resident_mb": 1300},
    later_start={"first_answer_s": 15, "resident_mb": 1200, "adapter_over_file": 2.5},
    import_seconds=10,
)


class MockClient:
    """Records its requests, and replies with the times to first token that a test gives it."""

    adapters = ("clinic", "lawfirm", "masked")
    main_adapter = "clinic"

    def __init__(self, first_token_ms=(1,)):
        self.requests = []
        self._first_token_ms = itertools.cycle(first_token_ms)

    def ask(self, adapter, messages, max_tokens, visitor=None):
        messages = messages if isinstance(messages, str) else list(messages)
        self.requests.append(SimpleNamespace(adapter=adapter, messages=messages, visitor=visitor))
        return SimpleNamespace(
            text="An answer.",
            tokens=max_tokens,
            first_token_ms=next(self._first_token_ms),
            route=SimpleNamespace(gate_ms=6),
        )


@pytest.fixture
def ticking_clock(monkeypatch):
    """Make the benchmark's clock advance by exactly one second each time it is read."""
    clock = SimpleNamespace(perf_counter=itertools.count().__next__)
    monkeypatch.setattr(measurements, "time", clock)
    monkeypatch.setattr(baselines, "time", clock)


@pytest.mark.slow
def test_a_real_run_is_consistent_and_leaves_the_home_unchanged(
    run, home, monkeypatch, short_bench
):
    def snapshot_home():
        return (
            home.read_manifests(),
            run_sql(home, "SELECT * FROM access_log"),
            set(home.cache.iterdir()),
        )

    monkeypatch.setattr(suite, "_NUM_EXTRA_ADAPTERS", 2)
    before = snapshot_home()
    results = run("bench", "--json")
    assert snapshot_home() == before

    speeds = results["decode_tok_s"]
    assert min(speeds["locket"], speeds["peft_nf4"], speeds["peft_best"]) > 0
    assert 0 < results["gate_share_of_first_token"] < 1
    assert min(results["throughput_8_over_1"], results["resident_mb"]) > 0

    throughput = results["throughput_tok_s"]
    assert results["throughput_8_over_1"] == throughput["eight"] / throughput["one"]
    limit = results["bandwidth_gb_s"] * 1000 / results["weights_mb"]
    assert speeds["bandwidth_limit"] == pytest.approx(limit)
    assert results["peft_best_dtype"] in ("bfloat16", "float16", "float32")
    assert results["adapter"] == "clinic"
    assert {len(row) for row in build_rows(results)} == {len(HEADER)} == {5}


def test_retrieval_adapters_are_timed_without_a_copy_of_their_stores(
    run, home, people, lock_for_retrieval
):
    lock_for_retrieval(people)
    run("adapters", "view", "support", "--from", "shop")
    run("adapters", "delete", "clinic")
    run("adapters", "delete", "lawfirm")
    with copy_home_temporarily(home) as copy:
        assert list(copy.root.rglob("records*")) == []
        client = BenchClient(ChatService(load_settings(copy.root)))
        assert client.main_adapter == "shop"
        reply = client.ask("shop", "What is Kwame Danquah's phone number?", 2)
        assert (reply.tokens, reply.sources) == (2, ())


def test_derived_fields_follow_their_definitions():
    assert RESULTS.to_json() == {
        "format": 1,
        "base": "some/model",
        "adapter": "clinic",
        "device": "CPU",
        "precision": "4 bits",
        "decode_tok_s": {
            "locket": 48,
            "locket_without_guessing": 40,
            "peft_nf4": 4,
            "peft_best": 16,
            "bandwidth_limit": 75,  # 30 GB/s over 400 MB
        },
        "peft_best_dtype": "float32",
        "bandwidth_gb_s": 30,
        "weights_mb": 400,
        "whole_answer_s": {"locket": 0.5, "llama_server": 0.75},
        "prefill_s": {"locket": 1.0, "llama_server": 1.5},
        "llama_server_fastest": "Q4_0",
        "llama_server": {
            "Q8_0": {"seconds": 1.0, "answers": 3, "same_answers": 3, "prefill_s": 1.5},
            "Q4_0": {"seconds": 0.75, "answers": 3, "same_answers": 2, "prefill_s": 2.0},
            "F16": {"seconds": 3.0, "answers": 1, "same_answers": 1, "prefill_s": 4.0},
        },
        "first_token_ms": 200,
        "gate_share_of_first_token": 0.01,
        "switch_over_stay": 1.02,
        "turn_10_over_1": 0.6,
        "throughput_tok_s": {"one": 20, "eight": 70},
        "throughput_8_over_1": 3.5,
        "resident_mb": 1300,
        "adapter_memory_over_file": 2.5,
        "start_to_first_answer_s": {"first": 19, "later": 15},
        "import_s": 10,
    }


def test_a_speed_is_total_tokens_over_total_time():
    runs = [TimedTokens(10, 1.0), TimedTokens(20, 4.0)]
    assert measurements.compute_tokens_per_second(runs) == 6


def test_the_bandwidth_limit_counts_the_models_weights(tiny_base, ticking_clock, monkeypatch):
    monkeypatch.setattr(measurements, "_BANDWIDTH_BLOCK_FLOATS", 1000)
    limit = measurements.measure_bandwidth_limit(tiny_base)
    assert limit.weight_bytes == TINY_LINEAR_WEIGHTS  # one byte each
    assert limit.bytes_per_second == 4000
    assert limit.tokens_per_second == 4000 / TINY_LINEAR_WEIGHTS


def test_unquantized_weights_count_at_their_own_size():
    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 5)).bfloat16()
    assert measurements.count_weight_bytes(model) == 4 * 5 * 2


@pytest.mark.parametrize("speculative", [True, False])
def test_locket_times_every_token_but_the_first(service, monkeypatch, speculative):
    client = BenchClient(service)
    scheduler = service.engine.scheduler
    usual_draft_budget = scheduler.speculative_token_budget
    ask = client.ask
    observed = []

    def ask_and_observe(*arguments):
        reply = ask(*arguments)
        observed.append((reply, scheduler.speculative_token_budget))
        return reply

    monkeypatch.setattr(client, "ask", ask_and_observe)
    timed = measurements.time_decoding(client, OPEN_QUESTIONS[0], speculative=speculative)
    ((reply, draft_budget),) = observed
    assert reply.tokens == 32
    assert timed.tokens == 31
    assert timed.tokens / timed.seconds == pytest.approx(reply.tokens_per_second)
    assert (draft_budget > 0) == speculative
    assert scheduler.speculative_token_budget == usual_draft_budget


def test_peft_times_every_token_but_the_first(tiny_base, home, ticking_clock):
    model = baselines.load_peft_model(tiny_base, home.adapters / "clinic", "float32")
    timed = baselines.time_peft_decoding(tiny_base, model, OPEN_QUESTIONS[0])
    assert timed == TimedTokens(tokens=31, seconds=31)


def test_a_whole_answers_time_is_the_mean_of_eight(ticking_clock):
    assert measurements.time_whole_answers(MockClient()) == TimedAnswers(1 / 8, ["An answer."] * 8)


def test_first_token_figures_compare_a_switch_with_a_repeat():
    client = MockClient(first_token_ms=[300, 200])
    latency = measurements.measure_first_token(client)
    assert latency.milliseconds == 200
    assert latency.switch_ratio == 1.5
    assert latency.gate_fraction == pytest.approx((6 / 300 + 6 / 200) / 2)
    adapters = [request.adapter for request in client.requests]
    assert len(adapters) == 32
    assert adapters[:6] == ["clinic", "clinic", "lawfirm", "lawfirm", "masked", "masked"]


def test_the_tenth_turn_repeats_the_first_question():
    client = MockClient(first_token_ms=[200, 1, 1, 1, 1, 1, 1, 1, 1, 150])
    assert measurements.measure_last_turn_ratio(client) == 0.75
    assert len(client.requests) == 30
    first_turn = client.requests[0]
    tenth_turn = client.requests[9]
    assert len(tenth_turn.messages) == 19
    assert tenth_turn.messages[-1] == first_turn.messages[-1]
    assert tenth_turn.visitor == first_turn.visitor != client.requests[10].visitor


def test_throughput_counts_eight_answers_in_turn_and_three_batches_of_eight(ticking_clock):
    throughput = measurements.measure_throughput(MockClient())
    # Each of the three rounds takes one tick for either way.
    assert throughput == Throughput(sequential=8 * 64 / 3, concurrent=3 * 8 * 64 / 3)


def test_the_table_shows_each_result_beside_its_target():
    rows = build_rows(RESULTS.to_json())
    assert [(row.result, row.target, row.met) for row in rows] == [
        ("48.0 tokens/s", "", ""),
        ("64%", ">= 70%", "no"),
        ("12.0x", ">= 8.0x", "yes"),
        ("3.0x", ">= 3.5x", "no"),
        ("1.50x", ">= 2.00x", "no"),
        ("1.50x", ">= 1.00x", "yes"),
        ("1.0%", "<= 5.0%", "yes"),
        ("1.02x", "<= 1.05x", "yes"),
        ("0.60x", "<= 1.50x", "yes"),
        ("3.50x", ">= 3.00x", "yes"),
        ("0.93x", ">= 1.50x", "no"),
        ("1,300 MB", "<= 1,000 MB", "no"),
        ("2.5x", "<= 3.0x", "yes"),
        ("19.0 s", "<= 20.0 s", "yes"),
        ("15.0 s", "<= 20.0 s", "yes"),
        ("1.50x", "<= 1.30x", "no"),
    ]


@pytest.mark.parametrize(
    ("field", "on_target", "past_target", "measure"),
    [
        ("decode_tok_s.peft_nf4", 6, 6.01, "PEFT in NF4"),
        ("decode_tok_s.bandwidth_limit", 68.5, 68.6, "Decode speed vs"),
        ("decode_tok_s.peft_best", 13.7, 13.8, "PEFT at its best"),
        ("whole_answer_s.llama_server", 1, 0.99, "Whole-answer"),
        ("prefill_s.llama_server", 1, 0.99, "Prefill"),
        ("throughput_tok_s.eight", 112.5, 112.4, "eight clients vs the bandwidth"),
        ("import_s", 11.6, 11.5, "importing"),
        ("gate_share_of_first_token", 0.05, 0.051, "Gate"),
        ("switch_over_stay", 1.05, 1.06, "switched"),
        ("turn_10_over_1", 1.5, 1.51, "turn 10"),
        ("throughput_8_over_1", 3, 2.99, "Throughput"),
        ("resident_mb", 1000, 1001, "Resident memory"),
        ("adapter_memory_over_file", 3, 3.01, "extra adapter"),
        ("start_to_first_answer_s.first", 20, 20.1, "new home"),
        ("start_to_first_answer_s.later", 20, 20.1, "later starts"),
    ],
)
def test_a_figure_past_its_target_fails_only_its_own_row(field, on_target, past_target, measure):
    def list_missed_measures(value):
        results = RESULTS.to_json()
        group, _, name = field.rpartition(".")
        fields = results[group] if group else results
        fields[name] = value
        return {row.measure for row in build_rows(results) if row.met == "no"}

    (missed_measure,) = list_missed_measures(past_target) - list_missed_measures(on_target)
    assert measure in missed_measure


def test_without_llama_server_its_rows_have_no_verdict():
    results = replace(RESULTS, llama_times={}).to_json()
    assert results["whole_answer_s"]["llama_server"] is None
    assert results["llama_server_fastest"] is None
    rows = [row for row in build_rows(results) if "llama-server" in row.measure]
    assert [(row.result, row.met) for row in rows] == [("not measured", "")] * 2


def test_peft_in_nf4_counts_as_its_best_where_it_is_the_fastest():
    speeds = replace(RESULTS.decode_speeds, peft_nf4=24)
    rows = build_rows(replace(RESULTS, decode_speeds=speeds).to_json())
    (row,) = [row for row in rows if "at its best" in row.measure]
    assert (row.result, row.details) == ("2.0x", "PEFT: 24.0 tokens/s in NF4")


def test_the_long_question_just_reaches_its_length(tiny_base):
    question = measurements.make_long_question(tiny_base)
    lengths = [
        len(tiny_base.encode_prompt([{"role": "user", "content": text}]))
        for text in (question.rpartition(" ")[0], question)
    ]
    assert lengths[0] < 256 <= lengths[1]
