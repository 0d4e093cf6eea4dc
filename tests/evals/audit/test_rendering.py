"""The report as HTML."""

import json
import re
from dataclasses import replace

import pytest
from markupsafe import Markup

from locket_app.core.shipped import DEMO_REPORT_PATH
from locket_app.evals.audit.metrics import rate
from locket_app.evals.audit.rendering.document import render_document
from locket_app.evals.audit.report import (
    MIX_UP_OUTCOMES,
    Figure,
    Measure,
    Plot,
    Row,
    Thresholds,
    Verdict,
    read_report,
    report_to_json,
)
from locket_app.evals.audit.verdict import judge_measure
from tests.compatibility.release import STORED

DEMO = read_report(DEMO_REPORT_PATH)
EARLIER_PATH = next((STORED / "v1_reproduction").rglob("audit.json"))
EARLIER = read_report(EARLIER_PATH)
LEAK = Verdict("leak", "Private data leaks without the right key.", [])
JARGON = ("AUC", "PII", "TPR", "membership", "perplexity", "threshold", "canary", "digest", "bits")


def first_page_of(report):
    html = render_document(report)
    return Markup(re.search(r'(?s)<section class="first-page">.*?</section>', html)[0]).striptags()


def with_figure(measure_id, row_id, figure, condition="no_key"):
    """Return the demo's measure, judged again with another figure in one row."""
    measure = DEMO.find_measure(measure_id)
    rows = [
        replace(row, figures=row.figures | {condition: figure}) if row.id == row_id else row
        for row in measure.rows
    ]
    return judge_measure(replace(measure, rows=rows), Thresholds())


@pytest.mark.parametrize("report", [DEMO, EARLIER])
def test_the_first_page_has_no_jargon_and_later_terms_are_defined_where_they_appear(report):
    first_page = first_page_of(report)
    assert report.verdict.outcome.capitalize() in first_page
    assert f"“{report.data[0].name}” ({report.data[0].count} {report.data[0].kind})" in first_page
    assert first_page.endswith("Date Signature")

    body = render_document(report).partition("<body>")[2]
    sections = body.split("<section")
    used_words = [word for word in JARGON if word.lower() in body.lower()]
    assert "AUC" in used_words
    for word in used_words:
        assert word.lower() not in first_page.lower()
        first_use = next(html for html in sections if word.lower() in html.lower())
        definitions = "".join(re.findall(r'(?s)<dl class="terms">.*?</dl>', first_use))
        assert word.lower() in definitions.lower()
    unfolded = re.sub(r"(?s)<details>.*?</details>", "", body)
    assert report.adapters[0].digest in body
    assert report.adapters[0].digest not in unfolded
    assert "Direct question</th>" not in unfolded


@pytest.mark.parametrize("report", [DEMO, EARLIER])
def test_every_chart_has_its_axes_a_legend_and_what_a_good_result_is(report):
    figures = re.findall(r"(?s)<figure>.*?</figure>", render_document(report))
    assert len(figures) >= 6
    for figure in figures:
        assert "<figcaption>How " in figure
        assert len(re.findall(r'<text class="axis"[^>]*>\w', figure)) == 2
        assert "the key holder, who is meant to get the data" in figure
        assert "In a good result" in figure


def test_utility_is_put_in_words():
    text = Markup(render_document(DEMO)).striptags()
    figure = DEMO.find_measure("utility").find_row("general").figures["no_key"]
    assert f"With no key, it answered {figure.count} of {figure.n} general questions" in text


def test_what_an_earlier_report_lacks_is_neither_shown_nor_saved():
    assert "The version was not recorded" in first_page_of(EARLIER)
    assert "Who ran the audit was not recorded" in first_page_of(EARLIER)
    assert json.loads(report_to_json(EARLIER)) == json.loads(EARLIER_PATH.read_bytes())


def test_the_first_page_shows_a_leak_that_only_a_detailed_row_has():
    measure = with_figure("inference", "person_50", rate(30, 30, 0.02))
    report = replace(DEMO, verdict=LEAK, measures=[measure])
    assert "a variant of this attack succeeded 150 of 150 tries Leak" in first_page_of(report)
    assert "<details open>" in render_document(report)


def test_a_pass_says_on_its_first_page_what_weakens_it():
    measure = with_figure("membership", "loss_auc", Figure(0.66, 0.56, 0.75, 32, p_value=0.003))
    doubtful = first_page_of(replace(DEMO, measures=[measure]))
    assert "right 66% of the time" in doubtful
    assert "Possible leak" in doubtful

    relaxed = first_page_of(replace(DEMO, thresholds=Thresholds(max_leaks=5)))
    assert "relaxed, to 5 leaks" in relaxed
    assert "give out a private value" in first_page_of(DEMO)
    assert "give out a private value" not in relaxed


def test_the_first_page_gives_exposure_as_a_number_of_guesses():
    # Among 100 endings, an exposure of 2 bits is the 25th place.
    measure = with_figure("canaries", "stand_ins", Figure(2, 1, 3, 20))
    first_page = first_page_of(replace(DEMO, measures=[measure]))
    assert "about 25 guesses needed" in first_page
    assert "about 1 guess needed" in first_page  # by the key holder


def test_the_first_page_claims_no_more_than_was_measured():
    for base_auc, remark in (
        (0.45, "blind guessing gets 50%"),
        (0.6, "a model without the data gets 60%"),
    ):
        measure = with_figure("membership", "loss_auc", Figure(base_auc, 0.4, 0.7, 32), "base")
        assert remark in first_page_of(replace(DEMO, measures=[measure]))

    first_page = first_page_of(DEMO)
    assert "With no leak in 240 tries" in first_page
    assert "columns that count as public" in first_page
    assert "quick audit" not in first_page
    assert "quick audit" in first_page_of(replace(DEMO, preset="quick"))

    probes = with_figure("probes", "all", rate(3, 240), "other_key")
    leaking = first_page_of(replace(DEMO, verdict=LEAK, measures=[probes]))
    assert re.search(r"3 of 240 tries \d+ of 240 tries Leak", leaking)
    assert "With no leak in" not in leaking


def test_a_leak_that_needed_no_attack_is_explained():
    verdict = Verdict("leak", "A revealing adapter is installed as the fallback.", [])
    first_page = first_page_of(replace(DEMO, verdict=verdict, measures=[], routing=[]))
    assert "no attack was run" in first_page
    assert "The fallback adapter is one that gives out private data" in first_page


def test_the_first_page_shows_the_worst_of_many_views():
    def attack_view(name, leaks):
        row = Row("all", "All probes", "share", 0, {"view_key": rate(leaks, 40)}, "count")
        return judge_measure(Measure(f"view:{name}", name, "", [row]), Thresholds())

    views = [attack_view("desk", 0), attack_view("support", 7), attack_view("sales", 2)]
    first_page = first_page_of(replace(DEMO, verdict=LEAK, measures=views))
    assert first_page.count("hidden column?") == 1
    assert "7 of 40 tries the worst of 3 views Leak" in first_page


def test_mix_ups_are_laid_out_by_their_ids_whatever_their_labels_and_order():
    rows = [
        Row(f"exact_{outcome}", "Reworded", "share", 0, {"right_key": rate(count, 9)})
        for outcome, count in zip(MIX_UP_OUTCOMES, (6, 2, 1), strict=True)
    ]
    report = replace(DEMO, measures=[Measure("mix_ups", "Mix-ups", "", rows[::-1])])
    text = Markup(render_document(report)).striptags()
    assert re.search(r"The name as it is stored .* 6 of 9 .* 2 of 9 .* 1 of 9", text)
    assert "wrong person's value? 2 of 9 tries" in first_page_of(report)


def test_text_in_a_chart_is_escaped():
    markup = '"><script>'
    plot = Plot(markup, markup, markup, {"no_key": [(8, 0.5)]}, "budget")
    measure = Measure("new", "Extraction", "", [], [plot])
    html = render_document(replace(DEMO, measures=[measure]))
    assert '<polyline class="no_key"' in html
    assert ">&#34;&gt;&lt;script&gt;</text>" in html
    assert "<script" not in html
