"""Takes an upload through its preview to a job."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import PurePosixPath

from locket_app.core.errors import InputError, LocketError
from locket_app.core.identity import fingerprint
from locket_app.core.redaction import redact_keys
from locket_app.data.dataset import Dataset
from locket_app.data.demo.customers import make_customers_file
from locket_app.data.readers.files import SourceFile
from locket_app.data.scrub.operators import Replacer
from locket_app.data.sft.annotated_dataset import collect_private_values
from locket_app.data.sft.scrub_preview import build_scrub_preview
from locket_app.store.adapter_store import check_adapter_name
from locket_app.store.home import Home
from locket_app.training.accountant import DEFAULT_EPSILON
from locket_app.training.jobs.estimate import compare_methods, estimate_job_seconds
from locket_app.training.jobs.job import Job
from locket_app.training.jobs.plan import (
    TrainingPlan,
    add_removals,
    plan_retraining,
    prepare_dataset,
    require_trainable,
)
from locket_app.training.jobs.preview import build_preview
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.data import preview_views
from locket_app.web.ui.data.context import DataContext, OutdatedFormError
from locket_app.web.ui.data.draft_form import apply_form, apply_training_fields, switch_method
from locket_app.web.ui.data.drafts import Draft
from locket_app.web.ui.data.job_actions import start_worker
from locket_app.web.ui.data.preview_views import DraftPreview, TrainingSample
from locket_app.web.ui.markup import hint, notice, progress_bar

_MAX_SUGGESTED_NAME_LENGTH = 40
_SAMPLE_NAME = "customers"


def render_overview(context: DataContext) -> Parts:
    """Render the whole tab. A draft's form is filled in as it was last submitted."""
    parts = context.render_jobs_and_library()
    draft = context.drafts.get(context.browser)
    if draft and draft.files:
        _, preview_parts = _preview(draft, context.home)
        return parts | preview_parts
    return parts | {"draft": preview_views.render_file_chooser(draft), "duration": ""}


def upload_files(context: DataContext) -> Iterator[Parts]:
    """Start a new draft, or give a retraining or a refresh the files that it is waiting for."""
    files = context.form.files()
    if not files:
        raise InputError("There is no file to read. Choose a file or a folder.")
    if waiting_id := context.form.text("replaces"):
        waiting = _require_draft(context, waiting_id)
        _require_retrained_adapter(context, waiting)
        draft = Draft(
            waiting.plan,
            files,
            num_previous_deny_terms=waiting.num_previous_deny_terms,
            retrained_fingerprint=waiting.retrained_fingerprint,
        )
    else:
        draft = _make_draft(_suggest_adapter_name(files), files)
    context.drafts.put(context.browser, draft)
    yield {"draft_notice": progress_bar("Reading the data")}
    yield _save_and_preview(context, draft)


def load_sample(context: DataContext) -> Iterator[Parts]:
    yield {"draft_notice": progress_bar("Making up the customers")}
    taken = {name.casefold() for name in context.adapters.list_names()}
    names = (f"{_SAMPLE_NAME}-{number}" if number > 1 else _SAMPLE_NAME for number in count(1))
    name = next(name for name in names if name not in taken)
    draft = _make_draft(name, [make_customers_file()])
    context.drafts.put(context.browser, draft)
    yield _save_and_preview(context, draft)


def prepare_retraining(context: DataContext) -> Iterator[Parts]:
    """Ask for the data of an adapter's next version."""
    name = context.require_seen_row()
    seen = context.fingerprint_adapters(name)
    plan, num_deny_terms = plan_retraining(name, context.adapters)
    draft = Draft(plan, num_previous_deny_terms=num_deny_terms, retrained_fingerprint=seen)
    context.drafts.put(context.browser, draft)
    yield render_overview(context) | {"draft_notice": ""}


def update_preview(context: DataContext) -> Iterator[Parts]:
    draft = apply_form(context.form, _require_draft(context, context.form.text("upload_id")))
    yield {"draft_notice": progress_bar("Updating the preview")}
    yield _save_and_preview(context, draft)


def update_duration(context: DataContext) -> Iterator[Parts]:
    """Estimate the time for the form's settings. It stores nothing, so Start may overtake it."""
    draft = context.drafts.get(context.browser)
    html = ""
    if draft and draft.dataset and draft.upload_id == context.form.text("upload_id"):
        try:
            plan = apply_training_fields(context.form, draft.plan)
            html = _render_duration(plan, prepare_dataset(plan, draft.dataset), context.home)
        except InputError as error:
            html = hint(reword_for_page(str(error)))  # not an alert: the owner may still be typing
    yield {"duration": html}


def discard_draft(context: DataContext) -> Iterator[Parts]:
    is_discarded = context.drafts.take(context.browser, context.form.text("upload_id"))
    if not is_discarded and context.drafts.get(context.browser):
        raise _refuse_outdated_form(context)
    yield render_overview(context)


def start_job(context: DataContext) -> Iterator[Parts]:
    """Start the job, unless there is a new preview or a warning to look at first."""
    previewed = _require_draft(context, context.form.text("upload_id"))
    _require_retrained_adapter(context, previewed)
    draft = apply_form(context.form, previewed)
    check_adapter_name(draft.plan.name)
    if context.form.text("seen") != previewed.fingerprint or _needs_another_look(previewed, draft):
        message = "The settings have changed since they were shown. Check the preview, then start."
        parts = _save_and_preview(context, draft)
        yield parts | {"draft_notice": parts["draft_notice"] or notice(message)}
        return
    dataset = _read_dataset(draft)
    plan = add_removals(draft.people_to_remove, draft.plan, dataset)
    warnings = _check_plan(plan, dataset, draft.num_previous_deny_terms)
    settings = fingerprint(draft.plan, draft.plan.deny, draft.people_to_remove)
    if warnings and settings != previewed.warned_settings:
        message = f"{' '.join(warnings)} To go on all the same, press the button again."
        parts = _save_and_preview(context, replace(draft, warned_settings=settings))
        yield parts | {"draft_notice": notice(message)}
        return
    # The draft is taken first, so that a second click finds none.
    if not context.drafts.take(context.browser, draft.upload_id):
        raise _refuse_outdated_form(context)
    job = Job(context.home, plan.name)
    try:
        job.submit(plan, draft.files)
    except BaseException:
        context.drafts.put(context.browser, previewed)
        raise
    start_worker(context, job)
    yield render_overview(context)


def _make_draft(name: str, files: list[SourceFile]) -> Draft:
    # It is first read for retrieval, so that a large file, which gets that method, is read once.
    return Draft(TrainingPlan(name, "reveal", method="retrieval"), files, has_method=False)


def _suggest_adapter_name(files: Sequence[SourceFile]) -> str:
    """Name an adapter after the first file, or after its folder: "My Shop.csv" gives "my-shop"."""
    top_level_name = PurePosixPath(files[0].name or "data").parts[0]
    stem = redact_keys(PurePosixPath(top_level_name).stem)
    name = re.sub(r"[^a-z0-9]+", "-", stem.lower()).strip("-")
    return name[:_MAX_SUGGESTED_NAME_LENGTH]


def _require_draft(context: DataContext, upload_id: str) -> Draft:
    draft = context.drafts.get(context.browser)
    if draft is None or draft.upload_id != upload_id:
        raise _refuse_outdated_form(context)
    return draft


def _refuse_outdated_form(context: DataContext) -> OutdatedFormError:
    if context.drafts.get(context.browser):
        message = (
            "Another tab has chosen different data, which is now shown here. Nothing was done."
        )
    else:
        message = (
            "That upload is no longer in memory: it was started or discarded, or it expired. "
            "Check the jobs, or choose the file again."
        )
    return OutdatedFormError(message, lambda: render_overview(context))


def _require_retrained_adapter(context: DataContext, draft: Draft) -> None:
    """Drop a retraining whose adapter has been replaced, since its name may now mean other data."""
    name = draft.plan.name
    if draft.plan.is_retraining and draft.retrained_fingerprint != context.fingerprint_adapters(
        name
    ):
        context.drafts.take(context.browser, draft.upload_id)
        raise OutdatedFormError(
            f"Nothing was started, because {name} has changed since you chose it. "
            "Check the library, and choose it again.",
            lambda: render_overview(context),
        )


def _needs_another_look(previewed: Draft, draft: Draft) -> bool:
    if previewed.dataset is None or draft.plan.method != previewed.plan.method:
        return True
    # A subject is set if only the columns' roles were changed, which needs no second look.
    return draft.plan.choices != previewed.plan.choices and not draft.plan.choices.subject


def _save_and_preview(context: DataContext, draft: Draft) -> Parts:
    draft, parts = _preview(draft, context.home)
    # Reading can take seconds, in which another request may have ended this draft.
    if not context.drafts.update(context.browser, draft):
        raise _refuse_outdated_form(context)
    return parts


def _preview(draft: Draft, home: Home) -> tuple[Draft, Parts]:
    """Read a draft's files, and render its form, which stays even if they cannot be read."""
    preview = None
    duration = ""
    error_message = None
    try:
        if not draft.has_method:
            draft = _preselect_method(draft, home)
        dataset = _read_dataset(draft)
        draft = _apply_defaults(replace(draft, dataset=dataset), dataset)
        preview = _make_preview(draft, dataset, home)
        duration = _render_duration(draft.plan, preview.dataset, home)
    except LocketError as error:
        error_message = redact_keys(str(error))
    column_roles = preview_views.list_column_roles(preview.dataset) if preview else {}
    draft = replace(draft, column_roles=column_roles)
    return draft, {
        "draft": preview_views.render_draft_form(draft, preview),
        "duration": duration,
        "draft_notice": notice(error_message),
    }


def _render_duration(plan: TrainingPlan, dataset: Dataset, home: Home) -> str:
    if plan.method == "retrieval":
        return ""  # no setting changes its time, so the form itself gives that
    return preview_views.render_duration(plan, estimate_job_seconds(plan, dataset, home))


def _read_dataset(draft: Draft) -> Dataset:
    return draft.dataset or draft.plan.read_dataset(draft.files)


def _apply_defaults(draft: Draft, dataset: Dataset) -> Draft:
    """Preselect the defence and the goal whenever a new kind of data is to be fine-tuned on."""
    plan = draft.plan
    kind = dataset.kind if plan.method == "finetune" else None
    if kind and kind != draft.defaults_kind and not plan.is_retraining:
        defaults = plan.with_defaults_for(dataset)
        plan = replace(defaults, defence=plan.defence) if plan.uses_dp_sgd else defaults
    return replace(draft, plan=plan, defaults_kind=kind)


def _preselect_method(draft: Draft, home: Home) -> Draft:
    dataset = _read_dataset(draft)
    draft = replace(draft, dataset=dataset, has_method=True)
    if compare_methods(draft.plan, dataset, home).suggests_retrieval:
        return draft
    return draft.with_plan(switch_method(draft.plan, "finetune"))


def _make_preview(draft: Draft, full_dataset: Dataset, home: Home) -> DraftPreview:
    plan = add_removals(draft.people_to_remove, draft.plan, full_dataset)
    if plan.method == "retrieval":
        dataset = prepare_dataset(plan, full_dataset)
        return DraftPreview(dataset, compare_methods(plan, dataset, home))
    training = build_preview(plan, full_dataset, home.base)
    dataset = training.dataset
    sample = TrainingSample(
        training.examples,
        build_scrub_preview(dataset, plan.allow, plan.deny),
        Replacer(plan.operator, collect_private_values(dataset)),
    )
    return DraftPreview(dataset, compare_methods(plan.for_retrieval(), dataset, home), sample)


def _check_plan(plan: TrainingPlan, dataset: Dataset, num_previous_deny_terms: int) -> list[str]:
    """Raise if the plan cannot be trained. Otherwise return the warnings to show first."""
    training_data = prepare_dataset(plan, dataset)
    require_trainable(plan, training_data)
    if not plan.uses_dp_sgd and plan.epsilon != DEFAULT_EPSILON:
        raise InputError("ε applies only to dp and hybrid. Choose one of those, or empty it.")
    warnings = list(training_data.warnings)
    if num_previous_deny_terms and not plan.deny:
        warnings.append("Warning: the last version had a deny list, which Locket did not keep.")
    return warnings
