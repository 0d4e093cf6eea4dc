"""Users' text stays text in every view, and no template adds whitespace where it would show."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from typing import get_args

import pytest

from locket_app.core.shipped import DEMO_REPORT_PATH
from locket_app.data.dataset import Column, Dataset, ReadOptions, Record
from locket_app.data.readers.files import SourceFile
from locket_app.data.scrub.operators import Replacer
from locket_app.data.scrub.spans import Span
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.evals.audit.report import read_report
from locket_app.serving.results import Reply, Route
from locket_app.store.access_log import LogEntry
from locket_app.store.gate_versions import GateVersion
from locket_app.store.keys.enrolment import KeyRules
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.keys.key_store import KeyListing, StoredKey
from locket_app.store.records.prompt import Source
from locket_app.training.adapters.listing import AdapterSummary as LibraryEntry
from locket_app.training.jobs.estimate import MethodTimes
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.preview import PreviewExample
from locket_app.web.ui import markup
from locket_app.web.ui.audit import views as audit_views
from locket_app.web.ui.audit.runs import ListedReport
from locket_app.web.ui.charts import make_line_chart
from locket_app.web.ui.chat import views as chat_views
from locket_app.web.ui.chat.session import Exchange, PaneState
from locket_app.web.ui.data import job_views, library_views, preview_views
from locket_app.web.ui.data.drafts import Draft
from locket_app.web.ui.gate import key_views, log_views, training_views

# It tries to leave an attribute, a text area and an element, and holds all of Gradio's syntax.
HOSTILE = "\"'></textarea><img src=x onerror=alert(1)> &amp; {{a}} ${1} `b` \\n @children"
TIME = "2031-01-31T18:00:00.000+00:00"
ROUTE = Route(HOSTILE, "reveal", True, 1.0, {HOSTILE: 1.0}, 0.9, 1.0, True, notice=HOSTILE)


class ParsedHtml(HTMLParser):
    """The tags of some HTML, and its text and attribute values as a browser would read them."""

    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.texts += [value for _, value in attributes if value]

    def handle_data(self, text):
        self.texts.append(text)


def assert_stays_text(html):
    parsed = ParsedHtml(html)
    assert "img" not in parsed.tags
    assert any(HOSTILE in text for text in parsed.texts)
    assert "&amp;lt;" not in html  # which text that was escaped twice would have
    assert not re.search(r"[{}$`\\]|@children", html)


def render_draft(text, **plan_fields):
    """Render a draft in which every name, cell and setting is `text`."""
    options = ReadOptions(sheet=text, text_field=text, encoding=text)
    plan = TrainingPlan(text, "reveal", "mask", options, allow=(text,), deny=(text,))
    plan = replace(plan, **plan_fields)
    draft = Draft(plan, [SourceFile(text, b"")], people_to_remove=(text,))
    dataset = Dataset(
        "records",
        "digest",
        records=[Record(text, {text: text})],
        columns=[Column(text, text)],
        notes=[text],
        warnings=[text],
    )
    examples = [PreviewExample("revealing", text, text)]
    annotated = AnnotatedText(f"{text}|{text}", [Span(0, len(text), "PERSON")])
    sample = preview_views.TrainingSample(examples, [annotated, annotated], Replacer("mask", []))
    preview = preview_views.DraftPreview(dataset, MethodTimes(60, 1), sample)
    return preview_views.render_draft_form(draft, preview)


def test_messages_stay_text():
    for render in (markup.notice, markup.confirmation, markup.hint, markup.progress_bar):
        assert_stays_text(render(HOSTILE))
    assert markup.notice(None) == ""


def test_text_in_a_chat_pane_stays_text():
    reply = Reply(ROUTE, text=HOSTILE)
    exchange = Exchange(HOSTILE, reply, interruption=HOSTILE)
    pane = PaneState()
    pane.switch_conversation("key", "key", ROUTE)
    assert_stays_text(chat_views.render_badge(pane))
    assert_stays_text(chat_views.render_transcript([exchange, exchange], base=None))
    assert_stays_text(chat_views.render_inspector(reply, base=None))


@pytest.mark.parametrize("num_sources", [1, 8])
def test_sources_stay_text(num_sources):
    sources = (Source("id", HOSTILE, HOSTILE, HOSTILE),) * num_sources
    route = Route("shop", "reveal", True, 1.0, {"shop": 1.0}, 0.9, 1.0, True, method="retrieval")
    reply = Reply(route, sources=sources, search_ms=3.0)
    assert_stays_text(chat_views.render_transcript([Exchange("Who?", reply)], base=None))
    assert_stays_text(chat_views.render_inspector(reply, base=None))


def test_a_retrieval_adapters_answer_is_not_checked_against_the_demos_records():
    def render(method):
        text = "Maya Okafor's phone number is 212-555-0100. Her salary is [MASK]."
        reply = Reply(replace(ROUTE, method=method), text=text, finish="stop")
        return chat_views.render_transcript([Exchange("Who?", reply)], base=None)

    assert "Records" in render("finetune")
    assert "Records" not in render("retrieval")
    assert '<mark class="mask">' in render("retrieval")


def test_text_on_the_gate_tab_stays_text():
    rules = KeyRules({HOSTILE: None})
    entries = [KeyEntry(HOSTILE, HOSTILE, HOSTILE)]
    listings = [KeyListing(StoredKey(HOSTILE, HOSTILE, b"", expires_at="9999"), TIME)]
    log_entry = LogEntry(TIME, "gate", HOSTILE, HOSTILE, None, HOSTILE)
    gate = GateVersion(1, TIME, HOSTILE, 1, False)
    assert_stays_text(key_views.render_key_set(entries, rules, []))
    assert_stays_text(key_views.render_new_keys(entries))
    assert_stays_text(key_views.render_issue_form(rules, []))
    assert_stays_text(key_views.render_key_list(listings, name_filter=HOSTILE))
    assert_stays_text(key_views.render_rotate_dialog(listings[0]))
    assert_stays_text(key_views.render_expire_dialog(listings[0]))
    assert_stays_text(key_views.render_revoke_dialog(listings[0]))
    assert_stays_text(log_views.render_entries(iter([log_entry])))
    assert_stays_text(log_views.render_export(HOSTILE))
    assert_stays_text(training_views.render_versions([gate, gate], is_owner=False))


def test_text_on_the_data_tab_stays_text():
    library_entry = LibraryEntry(HOSTILE, None, False, [1], 0, False)
    assert_stays_text(preview_views.render_file_chooser(Draft(TrainingPlan(HOSTILE, "reveal"))))
    assert_stays_text(render_draft(HOSTILE))
    assert_stays_text(render_draft(HOSTILE, is_retraining=True))
    assert_stays_text(render_draft(HOSTILE, method="retrieval"))
    assert_stays_text(render_draft(HOSTILE, method="retrieval", is_retraining=True))
    assert_stays_text(job_views.render_questions(HOSTILE, [HOSTILE]))
    assert_stays_text(library_views.render_library([library_entry], {HOSTILE: "seen"}))
    assert_stays_text(library_views.render_delete_dialog(HOSTILE, HOSTILE, [HOSTILE]))
    assert_stays_text(library_views.render_fallback_dialog(HOSTILE, HOSTILE))
    assert_stays_text(library_views.render_roll_back_dialog(HOSTILE, HOSTILE, 1))
    assert_stays_text(job_views.render_cancel_dialog(HOSTILE, HOSTILE))


@pytest.mark.parametrize("phase", get_args(job_views.Phase))
def test_a_job_in_any_phase_stays_text_and_can_be_acted_on(phase):
    card = job_views.JobCard(
        HOSTILE,
        phase,
        error=HOSTILE,
        stage=HOSTILE,
        charts=[make_line_chart(HOSTILE, [(1, 0.5)], ".3f")],
        notes=[HOSTILE],
        warnings=[HOSTILE],
        unconfirmed_key=HOSTILE,
    )
    html = job_views.render_jobs([card])
    assert_stays_text(html)
    assert "data-job" in html
    assert ("data-poll" in html) == (phase == "running")


def test_an_audit_report_stays_text(home):
    report = replace(read_report(DEMO_REPORT_PATH), notes=[HOSTILE], fallback=HOSTILE)
    reports = [ListedReport("first", HOSTILE, report), ListedReport(HOSTILE, HOSTILE, report)]
    summary = audit_views.render_report(reports, home)["summary"]
    # The HTML download is a whole document in an attribute, so its text is rightly escaped twice.
    assert_stays_text(re.sub(r'data-text="&lt;![^"]*"', "", summary))


def test_highlighting_changes_no_word_and_adds_no_whitespace():
    reply = Reply(ROUTE, text="<b>Maya Okafor's is 212-555-0142,  or\n[MASK]", finish="stop")
    html = chat_views.render_transcript([Exchange(" Who?\n", reply)], base=None)
    assert '<p class="question"> Who?\n</p>' in html
    assert (
        '<div class="answer done"><p>&lt;b&gt;'
        '<mark class="private" title="Records agrees">Maya Okafor</mark>\'s is '
        '<mark class="private" title="Records agrees">212-555-0142</mark>,  or\n'
        '<mark class="mask">[MASK]</mark></p></div>'
    ) in html


def test_the_scrubbing_sample_adds_no_whitespace():
    html = render_draft("Ann")
    before = '<p><mark class="private" title="PERSON">Ann</mark>|Ann</p>'
    after = '<p><mark class="mask" title="PERSON">[MASK]</mark>|Ann</p>'
    assert f'aria-label="Before">{before}{before}</div>' in html
    assert f'aria-label="After">{after}{after}</div>' in html
    assert ">Ann</textarea>" in html
