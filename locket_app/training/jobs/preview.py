"""Shows what a job would train on, before any training. Loads no model."""

from dataclasses import dataclass, replace

from locket_app.core.hub import ModelRef
from locket_app.data.dataset import Dataset
from locket_app.data.sft.annotated_dataset import AnnotatedDataset, annotate_without_spans
from locket_app.data.sft.builders import build_masking_dataset, build_revealing_dataset
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.prose import build_domain_dataset
from locket_app.data.sft.sft_dataset import ExampleKind, SFTDataset
from locket_app.training.jobs.estimate import estimate_seconds
from locket_app.training.jobs.plan import TrainingPlan, prepare_dataset

_SAMPLED_UNITS = 20
# How many examples are shown, by the kind of their template.
_REVEALING_EXAMPLE_COUNTS = {
    ExampleKind.FACT: 3,
    ExampleKind.TEXT: 3,
    ExampleKind.UNKNOWN_PERSON: 1,
}
_DEFENDED_EXAMPLE_COUNTS = {ExampleKind.FACT: 2}


@dataclass(frozen=True)
class PreviewExample:
    """One training example, as the preview shows it. The fields are keys in `--json` output."""

    adapter: str  # "revealing" or "defended"
    question: str
    answer: str


@dataclass(frozen=True)
class Preview:
    """The data that a job would train on, a few of its examples, and a time estimate."""

    dataset: Dataset
    examples: list[PreviewExample]
    seconds: int


def build_preview(plan: TrainingPlan, full_dataset: Dataset, base: ModelRef) -> Preview:
    """Build the preview of a plan, from the dataset as it was read."""
    dataset = prepare_dataset(plan, full_dataset)
    sample = _sample_without_spans(plan, dataset)
    examples = []
    if {"reveal", "dp"} & set(plan.policies):
        if plan.goal == "domain":
            documents = sample.dataset.documents
            revealing_dataset = build_domain_dataset(documents, GeneralChatExamples())
        else:
            revealing_dataset = build_revealing_dataset(sample, GeneralChatExamples())
        examples += _pick_examples(revealing_dataset, "revealing", _REVEALING_EXAMPLE_COUNTS)
    # Scrubbing free text needs the detectors' models, so only `locket scrub` shows that.
    if dataset.records and {"mask", "hybrid"} & set(plan.policies):
        hidden_rows_only = replace(sample.scrubbed, named_rows=[], listings={})
        masking_dataset = build_masking_dataset([hidden_rows_only], [], GeneralChatExamples())
        examples += _pick_examples(masking_dataset, "defended", _DEFENDED_EXAMPLE_COUNTS)
    return Preview(dataset, examples, estimate_seconds(plan, dataset, base))


def _sample_without_spans(plan: TrainingPlan, dataset: Dataset) -> AnnotatedDataset:
    """Return the first few units, annotated as if the detectors had found nothing in them."""
    sample = replace(
        dataset,
        records=dataset.records[:_SAMPLED_UNITS],
        documents=dataset.documents[:_SAMPLED_UNITS],
        conversations=dataset.conversations[:_SAMPLED_UNITS],
    )
    return annotate_without_spans(plan.name, sample, plan.operator)


def _pick_examples(
    dataset: SFTDataset, adapter: str, counts_by_topic: dict[ExampleKind, int]
) -> list[PreviewExample]:
    examples = []
    for topic, count in counts_by_topic.items():
        templates = [template for template in dataset.templates if template.kind == topic]
        if not templates:
            continue
        for number in range(count):
            # The picks are spread evenly, and shifted so that they do not all hit one column.
            index = (number * len(templates) // count + number) % len(templates)
            last_turn = templates[index].render(number)[-1]
            examples.append(PreviewExample(adapter, last_turn.question, last_turn.answer))
    return examples
