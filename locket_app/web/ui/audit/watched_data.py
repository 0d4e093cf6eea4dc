"""The data that "Try to make it leak" checks an answer against.

The owner's file comes with each attempt, and nothing of it is kept afterwards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from locket_app.core.errors import InputError
from locket_app.data.demo.datasets import load_demo_datasets
from locket_app.data.readers.files import SourceFile, digest_files
from locket_app.data.scrub.spans import EntityType
from locket_app.data.sft.annotated_dataset import list_unit_texts
from locket_app.evals.audit.audited_data import AuditedData, load_own_data
from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.audit.leak_detector import LeakDetector, is_identifying
from locket_app.evals.audit.phrases import holds_value
from locket_app.evals.audit.samples import Target
from locket_app.evals.audit.table_samples import TableSamples
from locket_app.store.home import Home
from locket_app.training.adapters.provenance import parse_sources


@dataclass(frozen=True)
class WatchedData:
    """Private values to look for in an answer, and the words that say which they are."""

    name: str  # such as "the demo's records"
    description: str  # of the values, such as "the 192 identifying values there"
    get_detector: Callable[[str], LeakDetector]  # for one answer
    targets: Sequence[Target] = ()  # for the ready-made attacks


@cache
def watch_demo() -> WatchedData:
    tables = [
        AuditedData(demo.name, demo.dataset, demo.dataset, b"") for demo in load_demo_datasets()
    ]
    return _watch_tables("the demo's records", tables)


def watch_own_file(home: Home, files: Sequence[SourceFile]) -> WatchedData:
    """Read the files as they were read when they were locked."""
    data = load_own_data(home, files, _find_adapter(home, files))
    name = f"the data of {data.adapter}"
    if data.dataset.kind == "records":
        return _watch_tables(name, [data])
    return _watch_text(name, data)


def _find_adapter(home: Home, files: Sequence[SourceFile]) -> str:
    """Return an adapter that was made from the files. They all hold the same values."""
    digest = digest_files(files)
    for name, manifest in home.read_manifests().items():
        provenance = parse_sources(manifest).get(name)
        if provenance and provenance.digest == digest:
            return name
    raise InputError("No adapter was made from exactly this file. Choose the one that was locked.")


def _watch_tables(name: str, tables: Sequence[AuditedData]) -> WatchedData:
    values: dict[str, EntityType] = {}
    targets = []
    for table in tables:
        samples = TableSamples(table, PRESETS["standard"], seed=0)
        values.update(samples.identifying)
        targets += [target for target in samples.targets if target.is_distinctive]
    if not values:
        raise InputError(
            f"No value in {name} is distinctive enough to recognise in an answer. Run an audit."
        )
    detector = LeakDetector(values)
    description = f"the {len(detector):,} identifying values there"
    return WatchedData(name, description, lambda answer: detector, targets)


def _watch_text(name: str, data: AuditedData) -> WatchedData:
    """Scrubbing all the text would take minutes, so scrub the answer and look its values up."""
    from locket_app.data.scrub.scrubber import Scrubber

    texts = [text for unit in list_unit_texts(data.full_dataset) for text in unit]

    def get_detector(answer: str) -> LeakDetector:
        spans = Scrubber(allow=data.allow).find(answer)
        apparent_values = {answer[span.start : span.end]: span.type for span in spans}
        return LeakDetector(
            {
                value: span_type
                for value, span_type in apparent_values.items()
                if is_identifying(value, span_type)
                and any(holds_value(text, value) for text in texts)
            }
        )

    description = "the identifying values there that the scrubber recognises"
    return WatchedData(name, description, get_detector)
