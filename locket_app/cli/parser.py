"""An argument parser that drops no flag silently, finds its FILE, and quotes no key."""

import argparse
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from locket_app.core.redaction import redact_keys

# An imported key can have any format, so any long word may be one.
_POSSIBLE_KEY = re.compile(r"[\w-]{20,}")
_GIVEN_FLAGS = "_given_flags"  # an attribute of the namespace


class _StoreAction(argparse.Action):
    """Stores a flag's value. Of two values the last counts, as scripts expect, but with a warning.

    With `if_repeated`, a second value is refused instead, and that text is the advice.
    """

    def __init__(self, *args: Any, if_repeated: str = "", **options: Any) -> None:
        super().__init__(*args, **options)
        self._advice = if_repeated

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        given_flags = vars(namespace).setdefault(_GIVEN_FLAGS, set())
        if self.dest in given_flags and getattr(namespace, self.dest) != values:
            problem = f"{option_string} is given twice, with different values."
            if self._advice:
                parser.error(f"{problem} {self._advice}")
            print(f"warning: {problem} Only the last is used.", file=sys.stderr)
        given_flags.add(self.dest)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """The parser of `locket`, and of each of its commands."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("type", Path, _parse_path)
        self.register("action", None, _StoreAction)

    def parse_known_args(
        self, args: Iterable[str] | None = None, namespace: Any = None
    ) -> tuple[Any, list[str]]:
        """Parse as usual, but find FILE in `--skip salary hr.csv`, where the flag takes it too."""
        file = next((a for a in self._get_positional_actions() if a.type is Path), None)
        if file is None:
            return super().parse_known_args(args, namespace)
        is_required, file.required = file.required, False
        try:
            options, unknown = super().parse_known_args(args, namespace)
        finally:
            file.required = is_required
        if getattr(options, file.dest) is None:
            setattr(options, file.dest, self._take_back_path(options))
        if is_required and getattr(options, file.dest) is None:
            self.error(f"{file.metavar} is missing, or does not exist. Put it before the flags.")
        return options, unknown

    def error(self, message: str) -> NoReturn:
        """Keep keys out of usage errors, in which argparse quotes the arguments that it rejects."""
        message = _POSSIBLE_KEY.sub("...", redact_keys(message))
        if "--key" in message.replace("--keys-only", ""):
            message = (
                "a key on the command line would stay in the shell's history. "
                "Use --ask-key, or set LOCKET_KEY."
            )
        super().error(message)

    def _take_back_path(self, options: argparse.Namespace) -> Path | None:
        """Remove and return the only value of any flag's list that is an existing file's path."""
        paths = [
            (values, value)
            for values in vars(options).values()
            if isinstance(values, list)
            for value in values[1:]
            if isinstance(value, str) and value and os.path.exists(_parse_path(value))  # noqa: PTH110
        ]
        if len(paths) != 1:
            return None
        ((values, value),) = paths
        values.remove(value)
        return _parse_path(value)


def _parse_path(argument: str) -> Path:
    """Expand a leading `~`, which PowerShell 5.1 and cmd leave to the program."""
    path = Path(argument)
    return path.expanduser() if path.parts[:1] == ("~",) else path
