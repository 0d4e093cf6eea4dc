"""Counts and times requests for Prometheus. No metric holds a key, a text or an adapter's name."""

import time
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from locket_app.core.errors import BusyError, TooLongError
from locket_app.engine.fair_queue import FairQueue
from locket_app.serving.results import Reply
from locket_app.store.keys.throttle import RateLimitError

Outcome = Literal["unlocked", "fallback", "cancelled", "busy", "too_long", "throttled", "failed"]

_OUTCOME_BY_ERROR: dict[type[BaseException], Outcome] = {
    GeneratorExit: "cancelled",
    BusyError: "busy",
    TooLongError: "too_long",
    RateLimitError: "throttled",
}
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)  # in seconds


class Metrics:
    """One service's metrics. It is safe to call from many threads."""

    def __init__(self, queue: FairQueue) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = Counter(
            "locket_requests", "Requests that have ended.", ["outcome"], registry=self.registry
        )
        for outcome in get_args(Outcome):
            self._requests.labels(outcome)  # so that each is reported from zero
        running = self._add_gauge("requests_running", "Requests that are being answered.")
        running.set_function(lambda: queue.num_running)
        waiting = self._add_gauge("requests_waiting", "Requests that wait in the queue.")
        waiting.set_function(lambda: queue.num_waiting)
        self._gate = self._add_histogram("gate_latency", "The time that the gate took.")
        self._first_token = self._add_histogram(
            "time_to_first_token", "The time from a request's arrival to its first token."
        )
        self._whole_answer = self._add_histogram(
            "e2e_request_latency", "The time from a request's arrival to its last token."
        )

    def record_answer(self, reply: Reply, arrival_time: float) -> None:
        """Count a finished answer. `arrival_time` comes from `time.perf_counter`."""
        self._requests.labels("unlocked" if reply.route.unlocked else "fallback").inc()
        self._gate.observe(reply.route.gate_ms / 1000)
        self._whole_answer.observe(time.perf_counter() - arrival_time)
        if reply.first_token_ms is not None:
            self._first_token.observe(reply.first_token_ms / 1000)

    def record_failure(self, error: BaseException) -> None:
        """Count a request that was refused, cancelled or failed."""
        self._requests.labels(_OUTCOME_BY_ERROR.get(type(error), "failed")).inc()

    def _add_gauge(self, name: str, description: str) -> Gauge:
        return Gauge(f"locket_num_{name}", description, registry=self.registry)

    def _add_histogram(self, name: str, description: str) -> Histogram:
        name = f"locket_{name}_seconds"
        return Histogram(name, description, buckets=_BUCKETS, registry=self.registry)
