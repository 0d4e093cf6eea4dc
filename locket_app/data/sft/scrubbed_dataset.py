"""The scrubbed dataset: all that a home keeps of a user's file, and all that `mask` trains on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from locket_app.data.dataset import Column, Record
from locket_app.data.sft.general_chat import OrganisationProfile
from locket_app.data.sft.text_examples import TextExample
from locket_app.data.sft.unknown_people import SurrogatePerson
from locket_app.store.private_files import pending_file, scrubbed_file
from locket_app.store.scrubbed_sets import DamagedSetsError, encode_sets, read_sets
from locket_app.store.sealing.sealed_file import PrivateFile


@dataclass(frozen=True)
class ScrubbedDataset:
    """A dataset with its private values replaced. It is stored beside a defended adapter.

    The fields are JSON keys on disk, and are hashed in this order to match checkpoints.
    """

    name: str  # of the data source
    stand_ins: list[SurrogatePerson]  # the made-up people whom the questions name
    columns: list[Column]  # for documents and conversations, the usual contact details
    # The rows with every cell replaced. They are distinct and sorted, so their order tells nothing.
    hidden_rows: list[Record]
    # Only if the names are public: each person, with their private cells masked.
    named_rows: list[Record] = field(default_factory=list)
    listings: dict[str, list[str]] = field(default_factory=dict)  # each public column's values
    texts: list[list[TextExample]] = field(default_factory=list)  # by document or conversation
    profile: OrganisationProfile | None = None

    def has_same_content(self, other: "ScrubbedDataset") -> bool:
        """Return whether the two are equal, apart from their names and their surrogate people."""
        compared = ("columns", "hidden_rows", "named_rows", "listings", "texts", "profile")
        return all(getattr(self, name) == getattr(other, name) for name in compared)


def encode_scrubbed_datasets(datasets: Iterable[ScrubbedDataset]) -> bytes:
    """Return the datasets as the JSON that is stored beside an adapter."""
    stored = TypeAdapter(list[ScrubbedDataset]).dump_python(list(datasets), exclude_defaults=True)
    return encode_sets(stored)


def read_scrubbed_datasets(adapter_folder: Path) -> Sequence[ScrubbedDataset]:
    """Read the datasets that an adapter was trained on, whether they are sealed or not."""
    return _read_datasets(scrubbed_file(adapter_folder))


def read_pending_datasets(adapter_folder: Path) -> Sequence[ScrubbedDataset]:
    """Read the datasets that an adapter has yet to learn."""
    return _read_datasets(pending_file(adapter_folder))


def _read_datasets(file: PrivateFile) -> Sequence[ScrubbedDataset]:
    try:
        return TypeAdapter(list[ScrubbedDataset]).validate_python(read_sets(file))
    except ValidationError:
        # The cause is not chained, because the parser's message could quote the file.
        raise DamagedSetsError(file) from None
