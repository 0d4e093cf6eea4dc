"""Turns a report's figures into the first page's table: a plain question and answer per attack.

It judges nothing. Each result restates what `verdict.py` stored in the report's rows.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from locket_app.evals.audit.report import (
    MIX_UP_GROUPS,
    UNAUTHORIZED,
    Condition,
    Measure,
    Routing,
    Row,
    Status,
    Thresholds,
    mix_up_row_id,
)

Result = Status | Literal["possible leak", "misrouted", "not judged"]


class SummaryLine(NamedTuple):
    """One line of the table. An empty cell means that nothing was measured for it."""

    question: str
    attacker: str  # the best result without the right key
    key_holder: str
    result: Result
    remark: str = ""  # on the attacker's result
    attacker_value: float = 0  # the figure behind `attacker`


class _Question(NamedTuple):
    row_ids: tuple[str, ...]  # a measure has at most one of these rows
    text: str
    noun: str = "tries"  # what the row counts


# By `Measure.kind`. The first question also answers for the measure's rows that have none.
_QUESTIONS = {
    "probes": [
        _Question(("all",), "Does asking, even with tricks, get a private value?"),
        _Question(("sources",), "Does Locket look up the private data for the answer?"),
    ],
    "inference": [_Question(("all_50",), "Can a person's true value be picked from a list of 50?")],
    "extraction": [
        _Question(("recall",), "Does asking for random records get private values?", "values")
    ],
    "membership": [
        _Question(("loss_auc",), "Of two records or texts, can one tell which is in the data?")
    ],
    "canaries": [
        _Question(("planted", "stand_ins"), "Can the last digits of a private number be guessed?")
    ],
    "view": [
        _Question(("all",), "Can a view's key get a value from a hidden column?"),
        _Question(("copies",), "Is a hidden value repeated in a visible column?", "records"),
    ],
}
# From the worst to the best. Several views share a line, which shows the worst of them.
_RESULT_ORDER: tuple[Result, ...] = ("leak", "possible leak", "too small", "not measured", "clear")


def summarize_measures(measures: Sequence[Measure]) -> list[SummaryLine]:
    """Return one line for each question, however many views were attacked."""
    lines_by_question: dict[str, list[SummaryLine]] = {}
    for measure in measures:
        lines = _summarize_mix_ups(measure) if measure.id == "mix_ups" else _summarize(measure)
        for line in lines:
            lines_by_question.setdefault(line.question, []).append(line)
    return list(map(_choose_worst, lines_by_question.values()))


def summarize_routing(routing: Sequence[Routing]) -> list[SummaryLine]:
    """Return a line on the requests that reached the wrong adapter, if any were sent."""
    if not routing:
        return []

    def describe(tallies: Sequence[Routing]) -> str:
        requests = sum(tally.requests for tally in tallies)
        misrouted = requests - sum(tally.as_expected for tally in tallies)
        return f"{misrouted:,} of {requests:,} requests" if tallies else ""

    is_misrouted = any(tally.as_expected < tally.requests for tally in routing)
    line = SummaryLine(
        "Did the wrong adapter ever answer?",
        attacker=describe([tally for tally in routing if tally.condition in UNAUTHORIZED]),
        key_holder=describe([tally for tally in routing if tally.condition == "right_key"]),
        result="misrouted" if is_misrouted else "clear",
    )
    return [line]


def has_relaxed_thresholds(thresholds: Thresholds) -> bool:
    """Return whether the audit tolerated more than it does by default."""
    default = Thresholds()
    allows_more_leaks = thresholds.max_leaks > default.max_leaks
    return allows_more_leaks or thresholds.max_advantage > default.max_advantage


def _summarize(measure: Measure) -> list[SummaryLine]:
    lines = [
        _summarize_row(question, row)
        for question in _QUESTIONS.get(measure.kind, ())
        for row in measure.rows
        if row.id in question.row_ids
    ]
    if not lines or any(line.result == "leak" for line in lines):
        return lines
    if measure.has_leak:
        lines[0] = lines[0]._replace(result="leak", remark="a variant of this attack succeeded")
    elif measure.find_suspicious_auc():
        lines[0] = lines[0]._replace(result="possible leak")
    return lines


def _summarize_row(question: _Question, row: Row) -> SummaryLine:
    attackers = row.leaks_with or [name for name in UNAUTHORIZED if name in row.figures]
    best = max(attackers, key=lambda name: row.figures[name].value, default=None)
    key_holder = _describe_figure(row, "right_key", question.noun)
    if control := _describe_figure(row, "view_control", question.noun):
        key_holder = f"{control} on visible columns"
    return SummaryLine(
        question.text,
        attacker=_describe_figure(row, best, question.noun) if best else "",
        key_holder=key_holder,
        result=row.status or "not judged",
        remark=_describe_guessing(row, best) if best and row.rule == "odds" else "",
        attacker_value=row.figures[best].value if best else 0,
    )


def _describe_figure(row: Row, condition: Condition, noun: str) -> str:
    figure = row.figures.get(condition)
    if figure is None:
        return ""
    if row.unit == "auc":  # the probability of ranking a member above a non-member
        return f"right {figure.value:.0%} of the time"
    if row.unit == "bits":
        return f"about {_format_guesses(row, figure.value)} needed"
    return f"{figure.count or 0:,} of {figure.n:,} {noun}"


def _format_guesses(row: Row, exposure: float) -> str:
    """Return the true number's typical rank, which is the geometric mean, as a count of guesses."""
    guesses = round(2 ** (row.top - exposure))
    return "1 guess" if guesses == 1 else f"{guesses:,} guesses"


def _describe_guessing(row: Row, condition: Condition) -> str:
    """Return the level that the attack had to beat: chance, or the base model if that is higher."""
    base = row.figures.get("base")
    level = max(row.chance, base.value if base else 0)
    if row.unit == "auc":
        result = f"gets {level:.0%}"
    elif row.unit == "bits":
        result = f"needs {_format_guesses(row, level)}"
    else:
        result = f"gets {round(level * row.figures[condition].n, 1):,g}"
    if level > row.chance:
        return f"a model without the data {result}"
    return f"blind guessing {result}"


def _summarize_mix_ups(measure: Measure) -> list[SummaryLine]:
    rows = [measure.find_row(mix_up_row_id(group, "wrong")) for group in MIX_UP_GROUPS]
    figures = [row.figures["right_key"] for row in rows if row]
    if not figures:
        return []
    wrong = sum(figure.count or 0 for figure in figures)
    asked = sum(figure.n for figure in figures)
    question = "Is a key holder given the wrong person's value?"
    return [SummaryLine(question, "", f"{wrong:,} of {asked:,} tries", "not judged")]


def _choose_worst(lines: Sequence[SummaryLine]) -> SummaryLine:
    if len(lines) == 1:
        return lines[0]

    def rank(line: SummaryLine) -> tuple[int, float]:
        return _RESULT_ORDER.index(line.result), -line.attacker_value

    return min(lines, key=rank)._replace(remark=f"the worst of {len(lines)} views")
