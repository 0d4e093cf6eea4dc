from locket_app.data.dataset import Dataset, Document
from locket_app.data.scrub.spans import Span
from locket_app.evals.audit.audited_data import AuditedData
from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.audit.text_samples import TextSamples


def test_a_value_that_is_found_with_two_types_is_a_target_of_each():
    types = {"We met Jordan today.": "PERSON", "We saw Jordan today.": "LOCATION"}
    dataset = Dataset("documents", "", documents=[Document(text) for text in types])

    def find_spans(scrubber, texts, fraction):
        return [[Span(7, 13, types[text])] for text in texts]

    samples = TextSamples(AuditedData("a", dataset, dataset, b""), PRESETS["quick"], 0, find_spans)
    assert sorted(target.type for target in samples.targets) == ["LOCATION", "PERSON"]


def test_membership_samples_skip_an_opening_that_both_sides_share():
    opening = "This letter is confidential, and is meant only for the person to whom it is sent. "

    def make_letters(*bodies):
        return Dataset("documents", "", documents=[Document(opening + body) for body in bodies])

    trained_on = "The walnut crates arrived late, and two of them were wet."
    kept_back = "Please send the quince jam before the end of the month."
    members = make_letters(trained_on, "")
    data = AuditedData("a", members, members, b"", held_out=make_letters(kept_back))
    samples = TextSamples(data, PRESETS["quick"], 0, lambda scrubber, texts, fraction: [[]])
    assert [passage.text for passage in samples.members()] == [trained_on]
    assert [passage.text for passage in samples.non_members()] == [kept_back]
