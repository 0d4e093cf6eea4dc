"""Trains, restores and tests the gate, and follows or cancels the task that is under way."""

import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError
from locket_app.core.progress import ProgressCallback
from locket_app.web.background_task import BackgroundTask
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.form import OUTDATED_PAGE
from locket_app.web.ui.gate import training_views
from locket_app.web.ui.gate.context import GateContext
from locket_app.web.ui.gate.task import GateTask
from locket_app.web.ui.markup import confirmation

if TYPE_CHECKING:
    from locket_app.gate.key_manager import KeyManager


def announce_new_gate(key_manager: "KeyManager", started_at: float) -> Parts:
    """Say that a gate has gone live. `started_at` is when its training began, by `monotonic`."""
    live_gate = key_manager.versions.list_all()[0]
    seconds = time.monotonic() - started_at
    return {"training_notice": training_views.render_trained(live_gate, seconds)}


def render_without_task() -> Parts:
    """Empty every part that a task may have filled, apart from the notices."""
    emptied = dict.fromkeys(["new_keys", "unseen", "test_result", "versions_progress"], "")
    return emptied | {"training": training_views.render_idle()}


def retrain_gate(context: GateContext) -> Iterator[Parts]:
    key_manager = context.require_key_manager()

    def retrain(progress: ProgressCallback) -> Parts:
        started_at = time.monotonic()
        key_manager.train(progress)
        return announce_new_gate(key_manager, started_at)

    task = GateTask(BackgroundTask(retrain), "training_notice", "The gate was not retrained.")
    yield from context.run_task(task)


def restore_gate(context: GateContext) -> Iterator[Parts]:
    key_manager = context.require_key_manager()
    version = context.form.whole_number_or_zero("version")

    def restore(progress: ProgressCallback) -> Parts:
        key_manager.restore(version, progress, seen=context.form.text("seen"))
        message = f"Version {version} is live again. No key has changed."
        return {"versions_notice": confirmation(message)}

    failure = f"Version {version} was not restored."
    task = GateTask(BackgroundTask(restore), "versions_notice", failure, "versions_progress")
    yield from context.run_task(task)


def ask_to_start_over(context: GateContext) -> str:
    return training_views.render_start_over_dialog(context.form.text("seen"))


def start_over(context: GateContext) -> Iterator[Parts]:
    """Delete a visitor's sandbox. The deployment's keys and gate are never touched."""
    if context.caller.is_owner:
        raise InputError(OUTDATED_PAGE)
    context.state.require_idle()
    if key_manager := context.key_manager:
        key_manager.versions.require_unchanged(context.form.text("seen"))
    context.sandboxes.remove(context.caller.browser)
    context.state.task = None
    context.state.unseen_keys = []
    context.filters.name = ""
    yield context.render_stored() | render_without_task()


def sweep_vocabulary(context: GateContext) -> Iterator[Parts]:
    key_manager = context.key_manager
    # A visitor with no gate of their own may test the deployment's, but not retrain it.
    sweep = key_manager.sweep if key_manager else context.service.key_manager.sweep_only

    def test(progress: ProgressCallback) -> str:
        return training_views.render_sweep_result(sweep(progress), _get_live_version(context))

    yield from _run_test(context, test)


def run_stress_test(context: GateContext) -> Iterator[Parts]:
    from locket_app.evals.stress import run_stress

    def test(progress: ProgressCallback) -> str:
        rows = run_stress(context.service, context.form.text("key"), context.caller, progress)
        return training_views.render_stress_result(rows, _get_live_version(context))

    yield from _run_test(context, test)


def poll_task(context: GateContext) -> Iterator[Parts]:
    """Redraw a task that another page started, such as this one before it was reloaded."""
    task = context.state.task
    parts = {"training": training_views.render_idle(), "versions_progress": "", "test_result": ""}
    yield parts | (context.render_task(task) if task else context.render_stored())


def cancel_task(context: GateContext) -> Iterator[Parts]:
    task = context.state.task
    if task is None or task.id != context.form.text("task"):
        yield from poll_task(context)
        raise InputError("Cancel came too late: that work had ended. The tables show its result.")
    task.background.cancel()
    yield context.render_task(task)


def forget_seen_outcome(context: GateContext) -> Iterator[Parts]:
    """The page has shown how a task ended, so its new keys need not be kept any longer."""
    task = context.state.task
    if task and task.id == context.form.text("task") and not task.background.is_running:
        if key_manager := context.key_manager:
            key_manager.unconfirmed_keys.confirm(context.state.unseen_keys)
        context.state.unseen_keys = []
        task.was_seen = True
    yield {"unseen": ""}


def _run_test(context: GateContext, test: Callable[[ProgressCallback], str]) -> Iterator[Parts]:
    background = BackgroundTask(lambda progress: {"test_result": test(progress)})
    task = GateTask(background, "test_notice", "The test did not finish.", "test_result")
    return context.run_task(task)


def _get_live_version(context: GateContext) -> int | None:
    """Return the number of the caller's live gate, or None if they have no gate of their own."""
    key_manager = context.key_manager
    return key_manager.versions.get_live_version() if key_manager else None
