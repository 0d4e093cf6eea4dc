"""Rewords Locket's messages for the page, where there are controls in place of flags and commands.

The layers below the page write their advice for the command line, and know nothing of the page.
The `notice` widget rewords every error and warning, on every tab. A task that needs a terminal
stays a whole command. tests/web/ui/test_advice.py passes every message in the source through
`reword_for_page`, so a new flag or command needs an entry here.
"""

import re

_DATA_TAB = "on the Your data tab"
_GATE_TAB = "on the Gate tab"

# By the start of a command, after `locket`. The first that fits is used.
_COMMANDS = {
    r"adapters erase": f"“Erase a person” {_DATA_TAB}",
    r"adapters fallback": f"“Make fallback” {_DATA_TAB}",
    r"adapters retrain .* --remove": f"“Retrain” and “People to remove” {_DATA_TAB}",
    r"adapters retrain .* --steps (\S+)": rf"“Retrain” and “Steps: \1” {_DATA_TAB}",
    r"adapters retrain": f"“Retrain” or “Refresh” {_DATA_TAB}",
    r"adapters view --replace": f"“Change” {_DATA_TAB}",
    r"audit": "“Audit my data” on the Audit tab",
    r"demo update": f"“Update the demo” {_DATA_TAB}",
    r"gate train": f"“Retrain the gate” {_GATE_TAB}",
    r"jobs cancel": f"“Cancel” {_DATA_TAB}",
    r"jobs list": "The Your data tab",
    r"jobs resume": f"“Resume” {_DATA_TAB}",
    r"keys add": f"“Issue a key” {_GATE_TAB}",
    r"lock": f"“Upload a file” {_DATA_TAB}",
    r"train": f"“Upload a file” {_DATA_TAB}",
}

# The label of each flag's control. A label with a colon names the choice in that control too.
_FLAGS = {
    "canaries": "Canaries",
    "deny": "Further private values",
    "drop-older-versions": "Older versions: delete",
    "encoding": "Encoding",
    "header-row": "Header row",
    "held-out": "Held-out data",
    "kind": "Read as",
    "method": "Method",
    "name": "Adapter",
    "public": "Counts as: Public",
    "replace": "Change",
    "sheet": "Sheet",
    "skip": "Counts as: Left out",
    "steps": "Steps",
    "subject": "Counts as: Name",
    "text-field": "Text field",
}

# Where a flag's label alone would be wrong, or the page has no such control.
_PHRASES = {
    "`locket lock` or `locket train --policy mask`": "`locket lock`",
    ", or give it to the command with --ask-key or LOCKET_KEY": "",
    "add --replace": "press --replace",
    "columns with --public": "columns under “Columns that anyone may see”",
    "fewer with --public": "fewer under “Columns that anyone may see”",
    "--defence withhold": "“Lock: a key, and a fallback that never sees the data”",
    "--goal recall": "“Goal: recall”",
    "--method finetune": "“Fine-tuning”",
    "--device cpu": "`locket serve --device cpu`",
    "with --home": "with `locket serve --home DIR`",
}

# It matches a whole command first, so that the flags inside one are left alone. A flag directly
# after a quotation mark is the user's own text, such as a column's name.
_ADVICE = re.compile(
    r"(?:(?P<verb>\b[Rr]un) )?`locket (?P<command>[^`]*)`"
    r"|(?<![\w'\"-])--(?P<flag>[a-z][a-z-]*)(?: (?P<value>\d+|records|documents|retrieval)\b)?"
)


def reword_for_page(message: str) -> str:
    """Return the message with the page's controls named in place of flags and commands."""
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return _ADVICE.sub(_name_control, message)


def _name_control(advice: re.Match[str]) -> str:
    if label := _FLAGS.get(advice["flag"]):
        return f"“{label}: {advice['value']}”" if advice["value"] else f"“{label}”"
    for pattern, control in _COMMANDS.items():
        if command := re.match(pattern, advice["command"] or ""):
            verb = {"Run": "Use ", "run": "use ", None: ""}[advice["verb"]]
            return verb + command.expand(control)
    return advice[0]
