from locket_app.core.progress import no_progress
from locket_app.data.dataset import ReadOptions
from locket_app.data.readers.files import SourceFile
from locket_app.data.readers.read import read_dataset
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import Span
from locket_app.training.jobs.annotation import find_spans
from tests.tiny import PEOPLE_CSV


def test_the_search_resumes_after_the_last_complete_line(home, tmp_path):
    files = [SourceFile("people.csv", PEOPLE_CSV.encode())]
    dataset = read_dataset(files, ReadOptions(public=("Town",)))
    spans_file = tmp_path / "spans"
    spans_file.write_text('[[[0, 4, "PERSON"]]]\n[[[0, ')
    seal = home.sealing_secret.get_or_create().seal

    spans = find_spans(dataset, Scrubber(deny=["Takoradi"]), spans_file, no_progress, seal)

    assert spans == [[[Span(0, 4, "PERSON")]], [[Span(0, 8, "PRIVATE_VALUE")]], [[]]]
    assert not spans_file.exists()
    assert b"PERSON" not in (tmp_path / "spans.sealed").read_bytes()
    # Without the deny list, the same result can only come from the file.
    assert find_spans(dataset, Scrubber(), spans_file, no_progress, seal) == spans
