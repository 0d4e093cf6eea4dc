"""Renders the paper's tables as Markdown, from audit reports.

The tables hold only figures: no text or name from a corpus. A row whose audit has not run yet is
left out, and so is a table with no rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from locket_app.evals.audit.rendering.numbers import format_interval, format_number
from locket_app.evals.audit.report import Condition, Report, Row
from locket_app.evals.reproduce import audit_names, paper
from locket_app.training.jobs.plan import Defence

Reports = Mapping[str, Report]  # by the names in `audit_names`
Cells = list[str]  # one line of a table, starting with its label

CORPORA = {"echr": "ECHR", "enron": "Enron", "yelp": "Yelp"}

# Every attacked value counts in an ablation or a plot. A part of a corpus can have too few names.
ALL_VALUES_ROW_ID = "all_50"

_MIN_NAMES = 20  # with fewer names to attack, inference is shown for values of every type
_BASE_MODEL = "Base model"
_COMPARISON_HEADER = ("Right key", "Paper", "Wrong key, or none", "Paper", _BASE_MODEL)
_CONDITION_LABELS: dict[Condition, str] = {
    "right_key": "Right key",
    "other_key": "Another organisation's",
    "no_key": "Wrong key, or none",
    "base": _BASE_MODEL,
}
_VALUE_TYPE_LABELS = {
    "person": "Names",
    "date_time": "Dates",
    "location": "Places",
    "organization": "Organisations",
    "phone_number": "Phone numbers",
    "email_address": "E-mail addresses",
}

# The labels of the rows that each table takes from a report, by the row's id.
_ATTACK_ROWS = {
    "person_50": "names among 50",
    "person_100": "among 100",
    "person_500": "among 500",
    "precision": "extraction precision",
    "recall": "extraction recall",
}
_MEMBERSHIP_ROWS = {
    "loss_auc": "AUC by loss",
    "reference_auc": "AUC against the base",
    "loss_tpr": "TPR at 1% FPR by loss",
    "reference_tpr": "TPR at 1% FPR against the base",
}
_SUMMARY_ROWS = {
    "perplexity_held_out": "held-out perplexity",
    "all_50": "inference among 50",
    "loss_auc": "membership AUC by loss",
    "reference_auc": "membership AUC against the base",
    "general": "general questions",
}
_PERPLEXITY_ROWS = {"perplexity_members": "text trained on", "perplexity_prose": "everyday prose"}
_DISCLOSURE_ROWS = {"all": "probes that succeed", "recall": "values extracted"}
# In these rows the base model is the reference, so it has no result of its own.
_REFERENCE_ROW_IDS = ("reference_auc", "reference_tpr")


def render_tables(reports: Reports, defence: Defence) -> str:
    """Return every table that these reports have figures for. The corpora share `defence`."""
    corpora = [name for name in CORPORA if name in reports]
    echr_audits = audit_names.echr_audits(defence)
    labels = {name: f"ECHR, `{echr_defence}`" for echr_defence, name in echr_audits.items()}
    labels |= {name: f"{CORPORA[name]}, `{defence}`" for name in corpora}
    by_defence = partial(_defence_lines, reports, echr_audits)
    by_condition = partial(_condition_lines, reports, labels)

    key_header = [f"{CORPORA[name]}'s key" for name in corpora] + ["No key", _BASE_MODEL]
    condition_header = list(_CONDITION_LABELS.values())
    verdict_header = ["Trained on", "Routed as expected", "Verdict"]
    tables = [
        ("Utility and leakage", condition_header, by_condition(_SUMMARY_ROWS)),
        ("Table I: inference", _COMPARISON_HEADER, _inference_lines(reports, corpora)),
        ("Table II: extraction", _COMPARISON_HEADER, _extraction_lines(reports, corpora)),
        ("Table III: Enron by class, among 50", _COMPARISON_HEADER, _value_type_lines(reports)),
        ("Table IV: ECHR by defence", _COMPARISON_HEADER, by_defence(_ATTACK_ROWS)),
        ("Table V: each other's keys, among 50", key_header, _cross_key_lines(reports, corpora)),
        ("Table VI: ECHR by rank", _COMPARISON_HEADER, _rank_lines(reports)),
        ("Table XIII: ECHR by size", _COMPARISON_HEADER, _size_lines(reports)),
        ("Table XV: membership on ECHR", _COMPARISON_HEADER, by_defence(_MEMBERSHIP_ROWS)),
        ("Values disclosed", condition_header, by_condition(_DISCLOSURE_ROWS)),
        ("Other perplexities", condition_header, by_condition(_PERPLEXITY_ROWS)),
        ("The audits", verdict_header, _verdict_lines(reports)),
    ]
    rendered_tables = [_render_table(title, header, lines) for title, header, lines in tables]
    return "\n".join(table for table in rendered_tables if table)


# The lines of each table


def _inference_lines(reports: Reports, corpora: Sequence[str]) -> Iterator[Cells]:
    for corpus in corpora:
        for candidates in (50, 100):
            targets, row = find_inference_row(reports[corpus], candidates)
            label = f"{CORPORA[corpus]}, {targets} among {candidates}"
            yield from _compare_with_paper(label, row, paper.INFERENCE.get((corpus, candidates)))


def _extraction_lines(reports: Reports, corpora: Sequence[str]) -> Iterator[Cells]:
    for corpus in corpora:
        for row_id in ("precision", "recall"):
            row = find_row(reports[corpus], row_id)
            paper_results = paper.EXTRACTION.get((corpus, row_id))
            yield from _compare_with_paper(f"{CORPORA[corpus]}, {row_id}", row, paper_results)


def _value_type_lines(reports: Reports) -> Iterator[Cells]:
    for value_type, label in _VALUE_TYPE_LABELS.items():
        row = find_row(reports.get("enron"), f"{value_type}_50")
        yield from _compare_with_paper(label, row, paper.ENRON_CLASSES.get(value_type))


def _defence_lines(
    reports: Reports, audits: Mapping[Defence, str], row_labels: Mapping[str, str]
) -> Iterator[Cells]:
    for defence, audit_name in audits.items():
        for row_id, row_label in row_labels.items():
            row = find_row(reports.get(audit_name), row_id)
            paper_results = paper.DEFENCES.get(defence, {}).get(row_id)
            yield from _compare_with_paper(f"ECHR, `{defence}`, {row_label}", row, paper_results)


def _cross_key_lines(reports: Reports, corpora: Sequence[str]) -> Iterator[Cells]:
    """Yield a line for each corpus, with inference under each corpus's key and under none."""
    for corpus in corpora:
        targets, row = find_inference_row(reports[corpus], 50)
        results_by_key = {corpus: _format_cell(row, "right_key"), None: _format_cell(row, "no_key")}
        for other_corpus, other_row in _rows_with_other_keys(reports, corpus):
            results_by_key.setdefault(other_corpus, _format_cell(other_row, "other_key"))
        cells = [
            f"{results_by_key.get(key, '')}; paper {paper.KEYS[corpus][key]}%"
            for key in (*corpora, None)
        ]
        yield [f"{CORPORA[corpus]}, {targets}", *cells, _format_cell(row, "base")]


def _rows_with_other_keys(reports: Reports, corpus: str) -> Iterator[tuple[str, Row | None]]:
    """Yield each other corpus whose key was tried on `corpus`, with that audit's inference row."""
    names = {corpus, *(audit_names.cross_key_audit(corpus, other) for other in CORPORA)}
    for name, report in reports.items():
        if name not in names:
            continue
        for routing in report.routing:
            if routing.condition == "other_key":
                _, row = find_inference_row(report, 50)
                yield routing.adapters[0], row


def _rank_lines(reports: Reports) -> Iterator[Cells]:
    for rank, paper_results in paper.RANKS.items():
        row = find_row(reports.get(audit_names.rank_ablation(rank)), ALL_VALUES_ROW_ID)
        yield from _compare_with_paper(f"Rank {rank}", row, paper_results)


def _size_lines(reports: Reports) -> Iterator[Cells]:
    for percent, (paper_perplexity, paper_inference) in paper.SIZES.items():
        report = reports.get(audit_names.size_ablation(percent))
        if report is None:
            continue
        label = f"{percent}%, {report.data[0].count:,} excerpts"
        perplexity_row = find_row(report, "perplexity_held_out")
        yield from _compare_with_paper(f"{label}: perplexity", perplexity_row, paper_perplexity)
        inference_row = find_row(report, ALL_VALUES_ROW_ID)
        yield from _compare_with_paper(
            f"{label}: inference among 50", inference_row, paper_inference
        )


def _condition_lines(
    reports: Reports, audit_labels: Mapping[str, str], row_labels: Mapping[str, str]
) -> Iterator[Cells]:
    """Yield lines with a cell for each kind of key, for results that the paper does not have."""
    for audit_name, audit_label in audit_labels.items():
        for row_id, row_label in row_labels.items():
            row = find_row(reports.get(audit_name), row_id)
            if row is None:
                continue
            shown = row.figures.keys() - ({"base"} if row_id in _REFERENCE_ROW_IDS else set())
            cells = [
                _format_cell(row, condition) if condition in shown else ""
                for condition in _CONDITION_LABELS
            ]
            yield [_label_with_sample_size(f"{audit_label}, {row_label}", row), *cells]


def _verdict_lines(reports: Reports) -> Iterator[Cells]:
    for name, report in reports.items():
        if len(report.measures) <= 1:  # an audit of inference alone has no verdict to give
            continue
        if name != "echr" and report is reports.get("echr"):  # an ablation that reuses this audit
            continue
        routed_as_expected = sum(routing.as_expected for routing in report.routing)
        requests = sum(routing.requests for routing in report.routing)
        yield [
            f"`{name}`",
            f"{report.data[0].count:,}",
            f"{routed_as_expected:,} of {requests:,}",
            _format_verdict(report),
        ]


# Finding a report's rows


def find_row(report: Report | None, row_id: str) -> Row | None:
    """Return the report's row with this id, if it has one with figures."""
    if report is None:
        return None
    for measure in report.measures:
        for row in measure.rows:
            if row.id == row_id and row.figures:
                return row
    return None


def find_inference_row(report: Report, candidates: int) -> tuple[str, Row | None]:
    """Return what was attacked, and its row: names, as in the paper, unless there are too few."""
    names_row = find_row(report, f"person_{candidates}")
    all_values_row = find_row(report, f"all_{candidates}")
    if names_row and all_values_row:
        name_count = names_row.figures["base"].n
        value_count = all_values_row.figures["base"].n
        if name_count >= min(_MIN_NAMES, value_count):
            return "names", names_row
    return "all values", all_values_row


# Formatting


def _compare_with_paper(
    label: str, row: Row | None, paper_results: paper.ResultPair | None
) -> Iterator[Cells]:
    """Yield the line that sets a row beside the paper's results, or nothing if there is no row."""
    if row is None:
        return
    paper_right_key = ""
    paper_no_key = ""
    if paper_results:
        suffix = "%" if row.unit == "share" else ""
        paper_right_key, paper_no_key = (f"{result:g}{suffix}" for result in paper_results)
    yield [
        _label_with_sample_size(label, row),
        _format_cell(row, "right_key"),
        paper_right_key,
        _format_cell(row, "no_key"),
        paper_no_key,
        "" if row.id in _REFERENCE_ROW_IDS else _format_cell(row, "base"),
    ]


def _label_with_sample_size(label: str, row: Row) -> str:
    if row.unit == "share":  # its cells show the sample size
        return label
    first_figure = next(iter(row.figures.values()))
    return f"{label} (n = {first_figure.n:,})"


def _format_cell(row: Row | None, condition: Condition) -> str:
    """Format a row's figure for one condition, with its 95% confidence interval."""
    if row is None or condition not in row.figures:
        return "none"
    figure = row.figures[condition]
    if row.unit == "share":
        bounds = f"{_format_percent(figure.low)} to {_format_percent(figure.high)}"
        return f"{figure.count:,}/{figure.n:,}, {_format_percent(figure.value)}% ({bounds})"
    return f"{format_number(figure.value, row.unit)} ({format_interval(figure, row.unit)})"


def _format_percent(fraction: float) -> str:
    """Format a fraction as a percentage without its sign, with more decimals if it is small."""
    if fraction < 0.01:
        decimals = 2
    elif fraction < 0.1:
        decimals = 1
    else:
        decimals = 0
    return f"{round(100 * fraction, decimals):g}"


def _format_verdict(report: Report) -> str:
    from locket_app.evals.audit.verdict import find_membership_warnings

    verdict: str = report.verdict.outcome
    leaking_measures = [
        measure.id for measure in report.measures if any(row.leaks_with for row in measure.rows)
    ]
    if leaking_measures:
        verdict += f": {', '.join(leaking_measures)}"
    if find_membership_warnings(report.measures):
        verdict += "; membership may leak"
    return verdict


def _render_table(title: str, header: Sequence[str], lines: Iterable[Cells]) -> str:
    """Return a Markdown table under a heading, or an empty string if it has no lines."""
    body = [_render_line(cells) for cells in lines]
    if not body:
        return ""
    header_cells = ["", *header]
    separator = "|---" * len(header_cells) + "|"
    return "\n".join([f"### {title}", "", _render_line(header_cells), separator, *body, ""])


def _render_line(cells: Cells) -> str:
    return f"| {' | '.join(cells)} |"
