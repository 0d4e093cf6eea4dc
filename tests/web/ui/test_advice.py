"""Advice on the page names the page's controls, and not the command line's flags."""

import ast
import re
from pathlib import Path

import pytest

import locket_app
from locket_app.web.ui.advice import reword_for_page

PACKAGE = Path(locket_app.__file__).parent
# The page shows no message of these. Most run only in a terminal.
NOT_ON_THE_PAGE = (
    "cli/",
    "data/scrub/credential",  # its patterns match other programs' flags
    "deploy/",
    "evals/bench/",
    "evals/doctor",
    "evals/reproduce/",
    "web/server.py",
    "web/ui/advice.py",
)
# These are for options that only the command line has, or for another program's.
FLAGS_NOT_ON_THE_PAGE = (
    "--max-leaks",
    "--max-advantage",
    "--deny alone",
    "--keys-only",
    "--torch-backend",
    "--query-gpu",
    "--format=",
)
# The page has no control for these tasks, so it gives the whole command.
TERMINAL_COMMANDS = ("deploy", "doctor", "export", "keys revoke", "log", "secret", "serve")
COMMAND = re.compile(r"`locket ([^`]*)`")
FLAG = re.compile(r"(?<![\w-])--[a-z]")


def iter_texts(node):
    """Yield each string in some code, but no docstring. An f-string's fields become X."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from iter_texts(child)


@pytest.fixture(scope="module")
def reworded():
    """Every text in the source that names a flag or a command, as the page would show it."""
    texts = []
    for path in PACKAGE.rglob("*.py"):
        if not path.relative_to(PACKAGE).as_posix().startswith(NOT_ON_THE_PAGE):
            texts += iter_texts(ast.parse(path.read_text(encoding="utf-8")))
    # A command can be built apart from the sentence that quotes it.
    texts = [f"`{text}`" if text.startswith("locket ") else text for text in texts]
    texts = [text for text in texts if FLAG.search(text) or COMMAND.search(text)]
    assert len(texts) > 50
    return [reword_for_page(text) for text in texts]


def test_no_message_names_a_flag_on_the_page(reworded):
    with_flags = [text for text in reworded if FLAG.search(COMMAND.sub("", text))]
    unexplained = [
        text for text in with_flags if not any(flag in text for flag in FLAGS_NOT_ON_THE_PAGE)
    ]
    assert unexplained == []


def test_a_command_is_named_only_where_the_page_has_no_control(reworded):
    commands = {command for text in reworded for command in COMMAND.findall(text)}
    assert [command for command in commands if not command.startswith(TERMINAL_COMMANDS)] == []


def test_every_control_that_is_named_is_on_the_page(reworded):
    templates = (PACKAGE / "web/ui/templates").rglob("*.jinja")
    page = "".join(path.read_text(encoding="utf-8") for path in templates)
    labels = {label for text in reworded for label in re.findall(r"“([^:”]+)", text)}
    assert labels
    assert [label for label in labels if not re.search(f'[">]{re.escape(label)}', page)] == []


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("If it is data, use --header-row 0.", "If it is data, use “Header row: 0”."),
        ("--kind records corrects this.", "“Read as: records” corrects this."),
        ("--skip names '--sheet'.", "“Counts as: Left out” names '--sheet'."),
        ("Run `locket gate train`.", "Use “Retrain the gate” on the Gate tab."),
        (
            "Train it with `locket adapters retrain shop FILE --steps 80`.",
            "Train it with “Retrain” and “Steps: 80” on the Your data tab.",
        ),
        ("Run `locket log --name x`.", "Run `locket log --name x`."),
    ],
)
def test_advice_is_reworded(message, expected):
    assert reword_for_page(message) == expected
