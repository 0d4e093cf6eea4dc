"""Helpers that add commands to the parser, and the flags that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any, TypeAlias

from locket_app.core.settings import DEVICE_CHOICES, DEVICE_VARIABLE

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"
Handler = Callable[[argparse.Namespace], int]  # returns the exit status


def add_command(
    commands: Subparsers, name: str, handler: Handler, summary: str, details: str = ""
) -> argparse.ArgumentParser:
    """Add a command that takes `--home` and `--device`.

    `summary` appears in the list of commands. The command's own help adds `details`.
    """
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary} {details}".strip(), allow_abbrev=False
    )
    parser.add_argument(
        "--home",
        metavar="DIR",
        help="the home: the folder with this deployment's adapters, keys and settings "
        "(default: $LOCKET_HOME, or ~/.locket)",
    )
    parser.add_argument(
        "--device",
        choices=DEVICE_CHOICES,
        help="where to run models: auto uses an NVIDIA GPU (cuda) or Apple silicon (mps) if there "
        "is one. If a GPU fails its check, Locket says why and uses the CPU "
        f"(default: ${DEVICE_VARIABLE}, or auto)",
    )
    parser.set_defaults(run=handler)
    return parser


def add_command_group(
    commands: Subparsers, name: str, summary: str, details: str = ""
) -> Subparsers:
    """Add a command that has subcommands, such as `locket keys`, and return their collection."""
    group: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary} {details}".strip()
    )
    return group.add_subparsers(required=True, metavar="COMMAND")


def add_json_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_quantization_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quantization",
        choices=["auto", "nf4"],
        help="how to run the 4-bit base model: auto uses bitsandbytes on a GPU and Locket's "
        "faster kernel on a CPU; nf4 uses bitsandbytes on both (default: auto)",
    )


def add_key_flags(parser: argparse.ArgumentParser) -> None:
    """Add the ways to give a key. There is no `--key`, which would stay in the shell's history."""
    key_source = parser.add_mutually_exclusive_group()
    key_source.add_argument(
        "--ask-key",
        action="store_true",
        help="prompt for the key, and hide it as you type (default: use $LOCKET_KEY, if it is set)",
    )
    key_source.add_argument(
        "--demo-key",
        metavar="ADAPTER",
        help="use the public key of a demo adapter: clinic or lawfirm",
    )
