"""Applies the preview's form to a draft. Its fields match the flags of `locket lock`."""

from dataclasses import dataclass, replace
from typing import get_args

from locket_app.core.errors import InputError
from locket_app.core.identity import fingerprint
from locket_app.data.dataset import Kind, ReadOptions
from locket_app.data.scrub.operators import OPERATORS
from locket_app.data.sft.sft_dataset import Goal
from locket_app.store.manifest import Method, Policy
from locket_app.training.accountant import DEFAULT_EPSILON
from locket_app.training.config import PRESETS
from locket_app.training.jobs.plan import Defence, TrainingPlan
from locket_app.web.ui.data.drafts import Draft
from locket_app.web.ui.form import Form


@dataclass(frozen=True)
class Outcome:
    """One choice of what a job trains."""

    label: str
    policy: Policy  # of the new adapter
    defence: Defence | None = None  # None if the fallback is left alone


OUTCOMES: dict[str, Outcome] = {
    "lock": Outcome("Lock: a key, and a masking fallback", "reveal", "mask"),
    "lock-withhold": Outcome(
        "Lock: a key, and a fallback that never sees the data", "reveal", "withhold"
    ),
    "lock-hybrid": Outcome("Lock: a key, and a hybrid fallback", "reveal", "hybrid"),
    "lock-dp": Outcome("Lock: a key, and a dp fallback", "reveal", "dp"),
    **{policy: Outcome(f"One adapter: {policy}", policy) for policy in get_args(Policy)},
}

# What a table's column can count as, with the page's label. A subject says who a record is about.
COLUMN_ROLES = {
    "private": "Private",
    "public": "Public",
    "subject": "Name, private",
    "public subject": "Name, public",
    "skip": "Left out",
}
# A store has no public columns: only its key can search it.
STORED_COLUMN_ROLES = {"private": "Stored", "subject": "Name", "skip": "Left out"}


def name_role_field(column: str) -> str:
    """Name a column's field after the column, since its position changes with the roles."""
    return f"role_{fingerprint(column)}"


def apply_form(form: Form, draft: Draft) -> Draft:
    """Return a copy of the draft with the form's settings."""
    plan = replace(draft.plan, choices=_parse_read_options(form, draft))
    if plan.method == "finetune" and form.text("preset"):  # a form for retrieval has no such fields
        plan = apply_training_fields(form, plan)
    if plan.is_retraining:  # the adapter keeps its name, its method and its policies
        plan = replace(plan, drops_older_versions=form.text("older") == "delete")
        people_to_remove = form.lines("remove") if plan.method == "finetune" else ()
        return replace(draft.with_plan(plan), people_to_remove=people_to_remove)
    plan = replace(plan, name=form.text("name"))
    if form.text("method"):  # the choice is not offered while the files cannot be read
        plan = switch_method(plan, form.choice("method", get_args(Method)))
    return draft.with_plan(plan)


def switch_method(plan: TrainingPlan, method: Method) -> TrainingPlan:
    """Return a plan that locks the same data with this method."""
    if method == plan.method:
        return plan
    if method == "retrieval":
        return plan.for_retrieval()
    return TrainingPlan(plan.name, "reveal", "mask", plan.choices)


def apply_training_fields(form: Form, plan: TrainingPlan) -> TrainingPlan:
    plan = replace(
        plan,
        operator=form.choice("operator", OPERATORS),
        allow=form.lines("allow"),
        deny=form.lines("deny"),
        preset=form.choice("preset", PRESETS),
        steps=form.whole_number("steps"),
        epsilon=_parse_epsilon(form),
        canaries=form.whole_number("canaries") or 0,
    )
    if not plan.is_retraining:
        outcome = OUTCOMES[form.choice("outcome", OUTCOMES)]
        plan = replace(plan, policy=outcome.policy, defence=outcome.defence)
    # Only documents have this field, and it means nothing to another policy.
    has_goal = form.text("goal") and plan.policy == "reveal"
    return replace(plan, goal=form.choice("goal", get_args(Goal)) if has_goal else "recall")


def _parse_epsilon(form: Form) -> float:
    text = form.text("epsilon").replace(",", ".")  # a decimal comma
    try:
        return float(text or DEFAULT_EPSILON)
    except ValueError:
        raise InputError("Epsilon must be a number, such as 8.") from None


def _parse_read_options(form: Form, draft: Draft) -> ReadOptions:
    previous = draft.plan.choices
    options = ReadOptions(
        kind=form.choice("kind", get_args(Kind)) if form.text("kind") else None,
        sheet=form.text("sheet") or None,
        header_row=form.whole_number("header_row"),
        text_field=form.text("text_field") or None,
        encoding=form.text("encoding") or None,
    )
    if "subject_columns" in form.fields:  # the file could not be read, so columns are typed in
        return replace(
            options,
            subject=form.lines("subject_columns"),
            public=form.lines("public_columns"),
            skip=form.lines("skip_columns"),
        )
    previous_without_roles = replace(previous, subject=(), public=(), skip=())
    if options != previous_without_roles:
        return options  # the table may have other columns now, so their roles are guessed again
    chosen = {
        name: form.text(name_role_field(name)) or role for name, role in draft.column_roles.items()
    }
    if chosen == draft.column_roles:
        return previous

    def columns_with_role(*roles: str) -> tuple[str, ...]:
        return tuple(name for name, role in chosen.items() if role in roles)

    return replace(
        options,
        subject=columns_with_role("subject", "public subject"),
        public=columns_with_role("public", "public subject"),
        skip=columns_with_role("skip"),
    )
