"""Renders the page's HTML from the Jinja macros in `templates/`.

Autoescape keeps users' text as text. The templates are given plain values, which the `views`
modules pick out of Locket's objects. The only HTML among them is from `chat/answer_html.py`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from locket_app.core.shipped import ASSETS_DIR
from locket_app.web.ui.advice import reword_for_page

_ENVIRONMENT = Environment(
    loader=FileSystemLoader([Path(__file__).parent / "templates", ASSETS_DIR]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,  # the chat renders several times a second, so do not check the files
)
_ENVIRONMENT.filters["reword_for_page"] = reword_for_page
_ENVIRONMENT.filters["thousands"] = "{:,}".format
_ENVIRONMENT.filters["percent"] = lambda fraction, decimals=0: f"{fraction:.{decimals}%}"

# `gr.HTML` evaluates JavaScript template strings and Handlebars, and would read these as syntax.
_GRADIO_SYNTAX = {
    "{": "&#123;",
    "}": "&#125;",
    "$": "&#36;",
    "`": "&#96;",
    "\\": "&#92;",
    "@children": "&#64;children",
}


def render(template: str, macro: str, /, **arguments: object) -> str:
    """Call a macro of a template file, and return HTML that is ready for a `gr.HTML`.

    The result is a plain string, which another template would escape. Nest macros in the templates.
    """
    macros = _ENVIRONMENT.get_template(template).module
    html = str(getattr(macros, macro)(**arguments))
    return inert(html.strip())


def inert(html: str) -> str:
    """Replace what Gradio would read as template syntax by HTML character references."""
    for syntax, reference in _GRADIO_SYNTAX.items():
        html = html.replace(syntax, reference)
    return html


def notice(message: str | None) -> str:
    """Render an error or a warning. Return an empty string if there is no message."""
    return render("widgets.jinja", "notice", message=message)


def confirmation(message: str) -> str:
    """Render a message that says an action has succeeded."""
    return render("widgets.jinja", "confirmation", message=message)


def hint(message: str) -> str:
    """Render a line of explanatory text."""
    return render("widgets.jinja", "hint", message=message)


def progress_bar(stage: str, fraction: float | None = None) -> str:
    """Render the progress of a stage. Without a fraction, the bar is indeterminate."""
    return render("widgets.jinja", "progress_bar", stage=stage, fraction=fraction)


def unseen_marker(**fields: str) -> str:
    """Render a hidden element that makes the browser report when the user can see its tab."""
    return render("widgets.jinja", "unseen_marker", fields=fields)


@dataclass(frozen=True)
class Highlight:
    """A span of a text that is shown in a `<mark>`."""

    start: int
    end: int
    css_class: str
    tooltip: str = ""
    replacement: str | None = None  # shown instead of the span's own text


@dataclass(frozen=True)
class Segment:
    """A piece of a text for the `highlighted` macro. It is plain if it has no CSS class."""

    text: str
    css_class: str = ""
    tooltip: str = ""


def split_at_highlights(text: str, highlights: Iterable[Highlight]) -> list[Segment]:
    """Cut a text into plain and highlighted segments, leaving out empty ones.

    The highlights must be sorted by their start. One that overlaps an earlier one is skipped.
    """
    segments = []
    position = 0
    for highlight in highlights:
        if highlight.start < position:
            continue
        shown = highlight.replacement
        if shown is None:
            shown = text[highlight.start : highlight.end]
        segments.append(Segment(text[position : highlight.start]))
        segments.append(Segment(shown, highlight.css_class, highlight.tooltip))
        position = highlight.end
    segments.append(Segment(text[position:]))
    return [segment for segment in segments if segment.text]
