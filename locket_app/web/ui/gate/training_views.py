"""Renders the gate's training curves, its vocabulary sweep, its stress test and its versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from locket_app.core.progress import GateMetrics
from locket_app.store.gate_versions import GateVersion
from locket_app.store.times import format_timestamp
from locket_app.web.ui.charts import LineChart, make_line_chart
from locket_app.web.ui.markup import render

if TYPE_CHECKING:
    from locket_app.evals.stress import StressRow
    from locket_app.gate.key_manager import SweepReport

_TEMPLATE = "gate/training.jinja"


@dataclass(frozen=True)
class Progress:
    """A running task, as its progress bar and its Cancel button need it."""

    task_id: str
    stage: str
    fraction: float | None
    polls: bool


def render_idle() -> str:
    """Render the empty charts that are shown before any training."""
    return render(_TEMPLATE, "idle", charts=_make_charts([]))


def render_progress(progress: Progress | None) -> str:
    """Render a progress bar and a Cancel button, or nothing once the task has ended."""
    return render(_TEMPLATE, "task_progress", progress=progress)


def render_training(metrics: Sequence[GateMetrics], progress: Progress | None) -> str:
    """Render the training curves so far, above the task's progress."""
    return render(_TEMPLATE, "training", charts=_make_charts(metrics), progress=progress)


def render_trained(live_gate: GateVersion, seconds: float) -> str:
    """Render the message that a newly trained gate has gone live."""
    return render(
        _TEMPLATE,
        "trained",
        version=live_gate.version,
        seconds=seconds,
        num_keys=live_gate.key_count,
        passed_sweep=live_gate.swept,
    )


def render_test_forms() -> str:
    return render(_TEMPLATE, "test_forms")


def render_sweep_result(report: "SweepReport", version: int | None) -> str:
    return render(
        _TEMPLATE,
        "sweep_result",
        summary=report.summary(),
        has_passed=not report.live.opened,
        version=version,
    )


def render_stress_result(rows: Sequence["StressRow"], version: int | None) -> str:
    return render(
        _TEMPLATE,
        "stress_result",
        num_passed=sum(row.as_expected for row in rows),
        num_prompts=sum(row.prompts for row in rows),
        rows=[row.to_cells() for row in rows],
        version=version,
    )


def render_versions(newest_first: Sequence[GateVersion], is_owner: bool) -> str:
    rows = [
        {
            "version": gate.version,
            "reason": gate.reason,
            "num_keys": gate.key_count,
            "passed_sweep": gate.swept,
            "created_at": format_timestamp(gate.created_at),
        }
        for gate in newest_first
    ]
    seen = newest_first[0].fingerprint if newest_first else ""
    return render(_TEMPLATE, "versions", rows=rows, seen=seen, is_owner=is_owner)


def render_start_over_dialog(seen: str) -> str:
    return render(_TEMPLATE, "start_over_dialog", seen=seen)


def _make_charts(history: Sequence[GateMetrics]) -> list[LineChart]:
    losses = [(metrics.step, metrics.loss) for metrics in history]
    entropies = [(metrics.step, metrics.entropy) for metrics in history]
    accuracies = [(metrics.step, metrics.accuracy) for metrics in history]
    return [
        make_line_chart("Loss", losses, ".4f"),
        make_line_chart("Entropy", entropies, ".4f"),
        make_line_chart("Held-out accuracy", accuracies, ".1%", y_max=1),
    ]
