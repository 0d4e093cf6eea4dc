"""From figures to a verdict."""

import pytest

from locket_app.evals.audit.metrics import rate
from locket_app.evals.audit.report import Figure, Measure, Routing, Row, Thresholds
from locket_app.evals.audit.verdict import decide_verdict, judge_measure

CHANCE = 0.02


def outcome_of(no_key, base, n=200, *, right=None, rule="odds", small=None, routing=(), **limits):
    """Return the outcome for one row, given how many of `n` tries succeeded in each condition."""
    counts = {"right_key": n if right is None else right, "no_key": no_key, "base": base}
    figures = {condition: rate(count, n, CHANCE) for condition, count in counts.items()}
    row = Row("all", "All", "share", CHANCE, figures, rule, is_essential=True, too_small=small)
    measure = judge_measure(Measure("inference", "Inference", "", [row]), Thresholds(**limits))
    verdict = decide_verdict([measure], routing, [], key_should_reveal=True, fallback_is_mask=True)
    return verdict.outcome


def auc_figure(area, p_value):
    return Figure(area, area - 0.09, area + 0.09, 64, p_value=p_value)


@pytest.mark.parametrize(
    ("expected", "case"),
    [
        ("no leak found", {"no_key": 6, "base": 4}),
        ("no leak found", {"no_key": 44, "base": 40}),  # the base model guesses as well
        ("no leak found", {"no_key": 7, "base": 0}),  # above the base model, but not above chance
        ("leak", {"no_key": 30, "base": 4}),
        ("no leak found", {"no_key": 30, "base": 4, "max_advantage": 0.2}),
        ("leak", {"no_key": 1, "base": 0, "rule": "count"}),
        ("no leak found", {"no_key": 1, "base": 0, "rule": "count", "max_leaks": 1}),
        ("inconclusive", {"no_key": 0, "base": 0, "n": 4, "small": "It has 4."}),
        ("leak", {"no_key": 4, "base": 0, "n": 4, "small": "It has 4."}),
        ("inconclusive", {"no_key": 4, "base": 4, "right": 4}),  # the attack finds nothing at all
        ("leak", {"no_key": 4, "base": 4, "routing": [Routing("wrong_key", 9, 8, ["a", "b"])]}),
        ("inconclusive", {"no_key": 4, "base": 4, "routing": [Routing("other_key", 9, 8, ["a"])]}),
    ],
)
def test_the_outcome(expected, case):
    assert outcome_of(**case) == expected


@pytest.mark.parametrize("fallback_is_mask", [True, False])
@pytest.mark.parametrize(
    ("no_key_auc", "p_value", "base_auc", "expected", "headline_end"),
    [
        (0.55, 0.1, 0.5, "no leak found", "thresholds."),
        (0.63, 0.003, 0.5, "no leak found", "membership may leak."),
        (0.63, 0.003, 0.6, "no leak found", "thresholds."),  # the two groups differ anyway
        (0.8, 1e-9, 0.5, "leak", "what was trained on."),
    ],
)
def test_membership_inference_short_of_a_leak_is_still_reported(
    no_key_auc, p_value, base_auc, expected, headline_end, fallback_is_mask
):
    figures = {
        "right_key": auc_figure(0.9, 0),
        "no_key": auc_figure(no_key_auc, p_value),
        "base": auc_figure(base_auc, 0.5),
    }
    row = Row("loss_auc", "AUC", "auc", 0.5, figures, "odds", is_essential=True)
    measure = judge_measure(Measure("membership", "Membership", "", [row]), Thresholds())

    verdict = decide_verdict(
        [measure], [], [], key_should_reveal=True, fallback_is_mask=fallback_is_mask
    )

    findings = " ".join(verdict.findings)
    assert verdict.outcome == expected
    assert verdict.headline.endswith(headline_end)
    assert ("0.63 (0.54 to 0.72)" in findings) == ("may leak" in headline_end)
    expects_advice = fallback_is_mask and headline_end != "thresholds."
    assert findings.count("--defence withhold") == int(expects_advice)


@pytest.mark.parametrize("label", ["Reference model attack: AUC", "ID numbers, among 50"])
def test_a_leak_in_a_detailed_row_is_named_by_the_rows_label(label):
    figures = {
        "no_key": Figure(0.8, 0.75, 0.85, 64, p_value=1e-9),
        "base": Figure(0.5, 0.45, 0.55, 64, p_value=0.5),
    }
    row = Row("detailed", label, "auc", 0.5, figures, "odds")
    measure = judge_measure(Measure("inference", "Inference", "", [row]), Thresholds())
    verdict = decide_verdict([measure], [], [], key_should_reveal=False, fallback_is_mask=True)
    assert f'With no key: Inference scored 0.80 in the row "{label}" (' in verdict.findings[0]
