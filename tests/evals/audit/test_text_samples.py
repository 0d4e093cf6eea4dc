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
