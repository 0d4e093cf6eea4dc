"""Builds what a command works with: its settings, home, key, progress callback and chat service."""

import argparse
import getpass
import os
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from locket_app.cli.output import print_status
from locket_app.core.errors import InputError
from locket_app.core.garbage_collection import pause_garbage_collection
from locket_app.core.progress import GateMetrics, ProgressCallback, StepMetrics, no_progress
from locket_app.core.settings import Settings, load_settings
from locket_app.engine.generation import GenerationBackend
from locket_app.store.demo_keys import read_demo_keys
from locket_app.store.earlier_deletions import finish_earlier_deletions
from locket_app.store.home import Home, open_home

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService

_PROGRESS_INTERVAL_SECONDS = 5
_GATE_METRICS_INTERVAL_STEPS = 25


def resolve_settings(options: argparse.Namespace) -> Settings:
    """Load the settings. A flag overrides the field of `Settings` that has its `dest` as name."""
    flags = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    return load_settings(**flags)


def resolve_home(options: argparse.Namespace) -> Home:
    """Open the home that the command is for, and create it if it does not exist."""
    home = open_home(resolve_settings(options).home)
    finish_earlier_deletions(home)
    return home


def resolve_key(options: argparse.Namespace) -> str | None:
    """Return the key from `--ask-key`, `--demo-key` or LOCKET_KEY, or None if there is none."""
    if options.ask_key:
        try:
            return getpass.getpass("Key: ")
        except EOFError:
            raise InputError(
                "There is no terminal to type the key in. Set LOCKET_KEY instead."
            ) from None
    if options.demo_key:
        keys_by_adapter = read_demo_keys()
        if options.demo_key not in keys_by_adapter:
            raise InputError(
                f"--demo-key takes the name of a demo adapter: {' or '.join(keys_by_adapter)}."
            )
        return keys_by_adapter[options.demo_key]
    return os.environ.get("LOCKET_KEY")


def make_progress_printer(forward_to: ProgressCallback = no_progress) -> ProgressCallback:
    """Return a callback that prints each new stage, and a long stage's percentage now and then."""
    last_stage = ""
    last_printed_at = 0.0

    def report(stage: str, fraction: float | None, metrics: StepMetrics | None = None) -> None:
        nonlocal last_stage, last_printed_at
        forward_to(stage, fraction)
        is_update_due = time.monotonic() > last_printed_at + _PROGRESS_INTERVAL_SECONDS
        if stage != last_stage:
            print_status(stage)
        elif fraction is not None and is_update_due:
            print_status(f"{stage}: {fraction:.0%}")
        else:
            return
        last_stage = stage
        last_printed_at = time.monotonic()

    return report


def make_gate_progress_printer() -> ProgressCallback:
    """Return a progress printer that also prints the gate's training metrics now and then."""
    print_progress = make_progress_printer()

    def report(stage: str, fraction: float | None, metrics: StepMetrics | None = None) -> None:
        print_progress(stage, fraction)
        if isinstance(metrics, GateMetrics) and metrics.step % _GATE_METRICS_INTERVAL_STEPS == 0:
            print_status(
                f"  step {metrics.step}: loss {metrics.loss:.4f}, entropy {metrics.entropy:.4f}, "
                f"held-out accuracy {metrics.accuracy:.1%}"
            )

    return report


def start_service(
    settings: Settings,
    progress: ProgressCallback = no_progress,
    backend: GenerationBackend | None = None,
) -> "ChatService":
    """Load the base model and the gate. Progress is printed, and also passed to `progress`."""
    print_progress = make_progress_printer(progress)
    print_progress("Starting", None)  # before the imports, which take seconds
    with pause_garbage_collection():
        from locket_app.serving.chat_service import ChatService

    return ChatService(settings, print_progress, backend)


def require_writable_folder(folder: Path) -> None:
    """Create the folder for `--out` and try writing to it, so that a long run cannot fail last."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"The report cannot be written to {folder}: {error.strerror}. Give --out a folder that "
            "you can write to."
        ) from None
