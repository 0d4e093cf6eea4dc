from locket_app.core.progress import no_progress
from locket_app.data.dataset import ReadOptions
from locket_app.data.readers.files import SourceFile
from locket_app.data.readers.read import read_dataset
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import Span
from locket_app.training.jobs.annotation import find_spans
from tests.tiny import PEOPLE_CSV


def test_saved_spans_are_used_only_for_the_same_cells(home, tmp_path):
    spans_file = tmp_path / "spans"
    spans_file.write_text('[[[0, 4, "PERSON"]]]\n')  # of an earlier release's first record
    seal = home.sealing_secret.get_or_create().seal

    def search(text, deny=()):
        files = [SourceFile("people.csv", text.encode())]
        dataset = read_dataset(files, ReadOptions(public=("Town",)))
        return find_spans(dataset, Scrubber(deny=deny), spans_file, no_progress, seal)

    spans = search(PEOPLE_CSV, deny=["Takoradi"])
    assert spans == [[[]], [[Span(0, 8, "PRIVATE_VALUE")]], [[]]]
    assert not spans_file.exists()
    assert b"PRIVATE_VALUE" not in (tmp_path / "spans.sealed").read_bytes()
    # Without the deny list, the same result can only come from the file.
    assert search(PEOPLE_CSV) == spans
    assert search(PEOPLE_CSV.replace("Takoradi", "Accra")) == [[[]], [[]], [[]]]
