"""What holds for every command: help texts, usage errors, and a quick start."""

import argparse
import io
import subprocess
import sys
from pathlib import Path

import pytest

from locket_app.cli import log
from locket_app.cli.main import build_parser, main
from locket_app.core.version import VERSION
from tests.tiny import CLINIC_KEY


def walk_parsers(parser):
    """Yield a parser, and those of all its subcommands."""
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                yield from walk_parsers(subparser)


def test_every_command_prints_its_help():
    parsers = list(walk_parsers(build_parser()))
    assert len(parsers) >= 55
    for parser in parsers:
        assert parser.description, parser.prog
        assert parser.format_help().startswith(f"usage: {parser.prog}")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["ask", "--key", CLINIC_KEY, "Hi"], "--ask-key"),
        (["ask", "Hi", CLINIC_KEY], "unrecognized"),
        (["ask", "Hi", "--keys-only"], "unrecognized arguments: --keys-only"),
        (["ask", "Hi", "--demo-key", CLINIC_KEY], "clinic or lawfirm"),
        ([CLINIC_KEY], "invalid choice"),
        (["keys", "list", CLINIC_KEY.lower()[4:]], "unrecognized arguments: ..."),
        (["ask", " "], "is empty"),
        (["serve", "--port", "99999"], "--port"),
        (["keys", "add", "m", "--adapter", "a", "--adapter", "b"], "adapters view"),
        (["data", "preview", "--skip", "salary", "absent.csv"], "FILE is missing"),
    ],
)
def test_bad_arguments_are_explained_and_no_key_is_echoed(capsys, arguments, advice):
    with pytest.raises(SystemExit) as exit_info:
        sys.exit(main(arguments))
    output = capsys.readouterr()
    assert exit_info.value.code != 0
    assert advice in output.err
    assert CLINIC_KEY not in output.out + output.err


@pytest.mark.parametrize(
    "arguments", [["--help"], ["keys", "list"], ["keys", "revoke", "paper"], ["log"]]
)
def test_quick_commands_import_no_heavy_library(home, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "locket_app", *arguments]
    result = subprocess.run(
        [*command, "--home", home.root], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "locket_app.cli.ask" in imported
    assert not imported & {"torch", "gradio", "transformers"}


@pytest.mark.parametrize(
    ("argument", "expected"), [("~/a.csv", Path.home() / "a.csv"), ("~$a.xlsx", Path("~$a.xlsx"))]
)
def test_a_tilde_is_the_home_folder_even_if_the_shell_leaves_it(argument, expected):
    assert build_parser().parse_args(["data", "preview", argument]).file == expected


def test_a_pipe_on_windows_gets_utf8_and_not_the_code_page(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with monkeypatch.context() as patch:
        patch.delenv("PYTHONIOENCODING", raising=False)
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "platform", "win32")
        patch.setattr(log, "_print_log", lambda options: print("Łódź 東京", end="") or 0)
        assert main(["log"]) == 0
    assert pipe.buffer.getvalue() == "Łódź 東京".encode()


def test_the_last_of_two_values_counts_with_a_warning_that_quotes_neither(capsys):
    assert build_parser().parse_args(["log", "--name", CLINIC_KEY, "--name", "b"]).name == "b"
    warning = capsys.readouterr().err
    assert "--name is given twice" in warning
    assert CLINIC_KEY not in warning


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"locket {VERSION}\n"


@pytest.mark.parametrize(
    "command",
    [
        "data preview --skip salary notes FILE",
        "data preview --skip salary --public town FILE --skip notes",
        "data preview FILE --skip salary notes --json --sheet a --sheet a",
        "lock --skip salary notes FILE --name hr",
        "adapters retrain hr --skip salary notes FILE",
    ],
)
def test_the_file_is_found_after_a_flag_with_several_values(people, command):
    arguments = [str(people) if word == "FILE" else word for word in command.split()]
    options = build_parser().parse_args(arguments)
    assert (options.file, options.skip) == (people, ["salary", "notes"])
