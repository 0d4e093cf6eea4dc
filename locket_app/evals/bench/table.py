"""Sets the benchmark's results against their targets, which are for the demo on two CPU cores."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

HEADER = ("Measure", "Result", "Target", "Met", "Details")


class Row(NamedTuple):
    """The cells of one row, in the order of `HEADER`."""

    measure: str
    result: str
    target: str = ""
    met: str = ""
    details: str = ""


@dataclass(frozen=True)
class _Target:
    measure: str
    comparison: Literal[">=", "<="]
    bound: float
    number_format: str

    def __str__(self) -> str:
        return f"{self.comparison} {self.number_format.format(self.bound)}"

    def judge(self, value: float, details: str = "") -> Row:
        """Return the row that shows `value`, and whether it meets this target."""
        is_met = value >= self.bound if self.comparison == ">=" else value <= self.bound
        result = self.number_format.format(value)
        return Row(self.measure, result, str(self), "yes" if is_met else "no", details)


_PEFT_NF4_SPEEDUP = _Target("Decode speed-up over PEFT in NF4", ">=", 8, "{:.1f}x")
_DECODE_FRACTION = _Target("Decode speed vs the bandwidth limit", ">=", 0.7, "{:.0%}")
_PEFT_BEST_SPEEDUP = _Target("Decode speed-up over PEFT at its best", ">=", 3.5, "{:.1f}x")
_ANSWER_SPEEDUP = _Target("Whole-answer speed-up over llama-server", ">=", 2, "{:.2f}x")
_PREFILL_SPEEDUP = _Target("Prefill speed-up over llama-server", ">=", 1, "{:.2f}x")
_BATCH_FRACTION = _Target("Throughput, eight clients vs the bandwidth limit", ">=", 1.5, "{:.2f}x")
_GATE_FRACTION = _Target("Gate's part of the time to first token", "<=", 0.05, "{:.1%}")
_SWITCH_RATIO = _Target("Time to first token, switched vs same adapter", "<=", 1.05, "{:.2f}x")
_LAST_TURN_RATIO = _Target("Time to first token, turn 10 vs turn 1", "<=", 1.5, "{:.2f}x")
_BATCHING_SPEEDUP = _Target("Throughput, eight clients vs one", ">=", 3, "{:.2f}x")
_RESIDENT_MEMORY = _Target("Resident memory", "<=", 1000, "{:,.0f} MB")
_ADAPTER_MEMORY = _Target("Memory per extra adapter vs its file size", "<=", 3, "{:.1f}x")
_FIRST_START = _Target("Start to first answer, in a new home", "<=", 20, "{:.1f} s")
_LATER_START = _Target("Start to first answer, on later starts", "<=", 20, "{:.1f} s")
_START_RATIO = _Target("A later start vs importing the libraries", "<=", 1.3, "{:.2f}x")


def build_rows(results: dict[str, Any]) -> list[Row]:
    """Return the table's rows, from the results as `locket bench --json` prints them."""
    throughput = results["throughput_tok_s"]
    start_seconds = results["start_to_first_answer_s"]
    return [
        *_build_decode_rows(results),
        _build_llama_server_row(_ANSWER_SPEEDUP, results, "whole_answer_s", "seconds"),
        _build_llama_server_row(_PREFILL_SPEEDUP, results, "prefill_s", "prefill_s"),
        _GATE_FRACTION.judge(
            results["gate_share_of_first_token"], f"of {results['first_token_ms']:.0f} ms"
        ),
        _SWITCH_RATIO.judge(results["switch_over_stay"]),
        _LAST_TURN_RATIO.judge(results["turn_10_over_1"]),
        _BATCHING_SPEEDUP.judge(
            results["throughput_8_over_1"],
            f"{throughput['eight']:.1f} vs {throughput['one']:.1f} tokens/s",
        ),
        _BATCH_FRACTION.judge(throughput["eight"] / results["decode_tok_s"]["bandwidth_limit"]),
        _RESIDENT_MEMORY.judge(results["resident_mb"]),
        _ADAPTER_MEMORY.judge(results["adapter_memory_over_file"]),
        _FIRST_START.judge(start_seconds["first"]),
        _LATER_START.judge(start_seconds["later"]),
        _START_RATIO.judge(
            start_seconds["later"] / results["import_s"],
            f"torch, transformers and gradio take {results['import_s']:.1f} s",
        ),
    ]


def _build_decode_rows(results: dict[str, Any]) -> list[Row]:
    speeds = results["decode_tok_s"]
    locket_speed = speeds["locket"]
    speed_details = (
        f"{speeds['locket_without_guessing']:.1f} without speculative decoding; memory bandwidth "
        f"({results['bandwidth_gb_s']:.1f} GB/s) allows {speeds['bandwidth_limit']:.1f}"
    )
    peft_speed, peft_dtype = max(
        (speeds["peft_best"], results["peft_best_dtype"]), (speeds["peft_nf4"], "NF4")
    )
    return [
        Row("Decode speed", f"{locket_speed:.1f} tokens/s", details=speed_details),
        _DECODE_FRACTION.judge(locket_speed / speeds["bandwidth_limit"]),
        _PEFT_NF4_SPEEDUP.judge(
            locket_speed / speeds["peft_nf4"], f"PEFT: {speeds['peft_nf4']:.1f} tokens/s"
        ),
        _PEFT_BEST_SPEEDUP.judge(
            locket_speed / peft_speed, f"PEFT: {peft_speed:.1f} tokens/s in {peft_dtype}"
        ),
    ]


def _build_llama_server_row(
    target: _Target, results: dict[str, Any], field: str, run_field: str
) -> Row:
    """Compare `results[field]`. `run_field` names the same time in each of llama-server's runs."""
    locket_seconds = results[field]["locket"]
    llama_seconds = results[field]["llama_server"]
    if not llama_seconds:
        return Row(
            target.measure,
            "not measured",
            str(target),
            details="needs llama-server on the PATH, a demo or retrieval adapter, and a base "
            "model that exports to GGUF",
        )
    runs = results["llama_server"]
    quantization = min(runs, key=lambda name: runs[name][run_field])
    details = f"{locket_seconds:.2f} s vs {llama_seconds:.2f} s in {quantization}"
    return target.judge(llama_seconds / locket_seconds, details)
