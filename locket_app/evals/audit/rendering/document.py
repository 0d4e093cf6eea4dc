"""Renders the report as one self-contained HTML file, or as fragments for the page.

The markup is in the macros of `assets/audit/report.html`, which uses those in `templates/`.
"""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from locket_app.core.files import write_atomically
from locket_app.core.formatting import format_count, format_list
from locket_app.core.shipped import AUDIT_DATA_DIR
from locket_app.evals.audit.rendering.charts import build_charts
from locket_app.evals.audit.rendering.explanations import EXPLANATIONS
from locket_app.evals.audit.rendering.glossary import Glossary
from locket_app.evals.audit.rendering.numbers import (
    format_interval,
    format_number,
    format_sample_size,
    format_utc_time,
)
from locket_app.evals.audit.rendering.summary import (
    has_relaxed_thresholds,
    summarize_measures,
    summarize_routing,
)
from locket_app.evals.audit.report import (
    CONDITION_LABELS,
    HTML_FILE,
    JSON_FILE,
    MIX_UP_GROUPS,
    MIX_UP_OUTCOMES,
    Condition,
    Measure,
    Report,
    mix_up_row_id,
    report_to_json,
)

STYLE_FILE = AUDIT_DATA_DIR / "report.css"
_TEMPLATE_FOLDERS = (AUDIT_DATA_DIR, Path(__file__).parent / "templates")


def render_document(report: Report) -> str:
    """Return the whole report, with its style sheet inlined."""
    style = Markup(STYLE_FILE.read_text(encoding="utf-8"))
    return str(_macros().document(report, style))


def render_verdict(report: Report) -> str:
    """Return the verdict, and each attack's result in plain words."""
    return str(_macros().verdict(report))


def render_details(report: Report) -> str:
    """Return the rest: what was tested, what the test cannot show, and every measure."""
    return str(_macros().page_details(report))


def write_report(report: Report, folder: Path) -> None:
    """Write the report into the folder twice: as HTML and as JSON."""
    write_atomically(folder / HTML_FILE, render_document(report).encode(errors="replace"))
    write_atomically(folder / JSON_FILE, report_to_json(report).encode())


def _list_conditions(measure: Measure) -> list[Condition]:
    """Return the conditions that get a column: those with a figure in any row."""
    measured = {condition for row in measure.rows for condition in row.figures}
    return [condition for condition in CONDITION_LABELS if condition in measured]


@cache
def _macros() -> Any:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_FOLDERS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        CONDITION_LABELS=CONDITION_LABELS,
        EXPLANATIONS=EXPLANATIONS,
        MIX_UP_GROUPS=MIX_UP_GROUPS,
        MIX_UP_OUTCOMES=MIX_UP_OUTCOMES,
        Glossary=Glossary,
        build_charts=build_charts,
        format_count=format_count,
        has_relaxed_thresholds=has_relaxed_thresholds,
        list_conditions=_list_conditions,
        mix_up_row_id=mix_up_row_id,
        summarize_measures=summarize_measures,
        summarize_routing=summarize_routing,
    )
    environment.filters["in_words"] = format_list
    environment.filters["number"] = format_number
    environment.filters["interval"] = format_interval
    environment.filters["sample_size"] = format_sample_size
    environment.filters["utc_time"] = format_utc_time
    environment.filters["thousands"] = "{:,}".format
    return environment.get_template("report.html").module
