"""Collects the benchmark's measurements, and derives the fields of `locket bench --json`."""

from dataclasses import dataclass
from typing import Any

from locket_app.evals.bench.measurements import (
    BandwidthLimit,
    FirstTokenLatency,
    ServerTimes,
    Throughput,
)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class DecodeSpeeds:
    """Tokens per second after the first token, for one request at a time."""

    locket: float
    locket_without_speculation: float
    peft_nf4: float
    peft_by_float_dtype: dict[str, float]


@dataclass(frozen=True)
class BenchResults:
    """Everything that one run of the benchmark measured."""

    base_name: str
    adapter_name: str
    device_name: str
    precision: str
    decode_speeds: DecodeSpeeds
    bandwidth_limit: BandwidthLimit
    locket_times: ServerTimes
    # By GGUF quantization. It is empty if llama-server did not run.
    llama_times: dict[str, ServerTimes]
    first_token: FirstTokenLatency
    last_turn_ratio: float
    throughput: Throughput
    # The figures of the module `startup`. The first start has no caches, and the later one has.
    first_start: dict[str, float]
    later_start: dict[str, float]
    import_seconds: float  # of torch, transformers and gradio alone

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT_VERSION,
            "base": self.base_name,
            "adapter": self.adapter_name,
            "device": self.device_name,
            "precision": self.precision,
            **self._format_decoding(),
            **self._format_whole_answers(),
            "first_token_ms": self.first_token.milliseconds,
            "gate_share_of_first_token": self.first_token.gate_fraction,
            "switch_over_stay": self.first_token.switch_ratio,
            "turn_10_over_1": self.last_turn_ratio,
            "throughput_tok_s": {
                "one": self.throughput.sequential,
                "eight": self.throughput.concurrent,
            },
            "throughput_8_over_1": self.throughput.concurrent / self.throughput.sequential,
            "resident_mb": max(self.first_start["resident_mb"], self.later_start["resident_mb"]),
            "adapter_memory_over_file": self.later_start["adapter_over_file"],
            "start_to_first_answer_s": {
                "first": self.first_start["first_answer_s"],
                "later": self.later_start["first_answer_s"],
            },
            "import_s": self.import_seconds,
        }

    def _format_decoding(self) -> dict[str, Any]:
        speeds = self.decode_speeds
        peft_speeds = speeds.peft_by_float_dtype
        best_dtype = max(peft_speeds, key=lambda dtype: peft_speeds[dtype])
        return {
            "decode_tok_s": {
                "locket": speeds.locket,
                "locket_without_guessing": speeds.locket_without_speculation,
                "peft_nf4": speeds.peft_nf4,
                "peft_best": peft_speeds[best_dtype],
                "bandwidth_limit": self.bandwidth_limit.tokens_per_second,
            },
            "peft_best_dtype": best_dtype,
            "bandwidth_gb_s": self.bandwidth_limit.bytes_per_second / 1e9,
            "weights_mb": self.bandwidth_limit.weight_bytes / 1e6,
        }

    def _format_whole_answers(self) -> dict[str, Any]:
        llama_runs = {}
        for quantization, (
            (mean_seconds, llama_texts),
            prefill_seconds,
        ) in self.llama_times.items():
            # A slow quantization is cut short, so it may have fewer answers than Locket.
            text_pairs = zip(self.locket_times.answers.texts, llama_texts, strict=False)
            llama_runs[quantization] = {
                "seconds": mean_seconds,
                "answers": len(llama_texts),
                "same_answers": sum(ours == theirs for ours, theirs in text_pairs),
                "prefill_s": prefill_seconds,
            }
        fastest = min(llama_runs, key=lambda name: llama_runs[name]["seconds"], default=None)
        return {
            "whole_answer_s": {
                "locket": self.locket_times.answers.mean_seconds,
                "llama_server": llama_runs[fastest]["seconds"] if fastest else None,
            },
            "prefill_s": {
                "locket": self.locket_times.prefill_seconds,
                "llama_server": min(
                    (run["prefill_s"] for run in llama_runs.values()), default=None
                ),
            },
            "llama_server_fastest": fastest,
            "llama_server": llama_runs,
        }
