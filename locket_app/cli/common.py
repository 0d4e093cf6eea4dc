"""What the subcommands share: their common flags, and starting Locket with progress on stderr."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from locket_app.engine.source import Progress, no_progress
from locket_app.settings import Settings, load_settings

if TYPE_CHECKING:
    from locket_app.locket import Locket


def add_command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, allow_abbrev=False
    )
    parser.add_argument(
        "--home", metavar="DIR", help="the deployment's folder (default: LOCKET_HOME, or ~/.locket)"
    )
    return parser


def add_quantization(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quantization",
        choices=["auto", "nf4"],
        help="nf4 forces bitsandbytes' kernels on a CPU too",
    )


def settings_from(options: argparse.Namespace) -> Settings:
    flags = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    return load_settings(**flags)


def start_locket(settings: Settings, also_report: Progress = no_progress) -> "Locket":
    last_line = ""

    def report(stage: str, share: float | None) -> None:
        nonlocal last_line
        also_report(stage, share)
        line = stage if share is None else f"{stage}: {int(share * 10) * 10}%"
        if line != last_line:
            print(last_line := line, file=sys.stderr, flush=True)

    report("Starting", None)
    from locket_app.engine.hardware import unused_gpu_advice
    from locket_app.locket import Locket

    if advice := unused_gpu_advice():
        print(advice, file=sys.stderr)
    return Locket(settings, report)
