"""A manifest's record of the data that its adapter was trained on. It holds none of that data."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from locket_app.core.errors import UnavailableError
from locket_app.data.canaries import Canary
from locket_app.data.dataset import Kind, ReadOptions
from locket_app.data.removal import RemovedPerson
from locket_app.data.scrub.operators import Operator
from locket_app.data.sft.sft_dataset import Goal
from locket_app.store.manifest import Manifest, Policy
from locket_app.training.config import Preset


@dataclass(frozen=True)
class DataProvenance:
    """One source of an adapter: which data it was, and how it was read and trained on.

    The fields are JSON keys, under `sources` in a manifest, and are hashed into a checkpoint's
    identity. Their names and order must stay.
    """

    name: str  # of the adapter that was made for this data
    kind: Kind
    count: int  # of records, documents or conversations, without canaries
    digest: str  # of the input files
    policy: Policy
    choices: ReadOptions = field(default_factory=ReadOptions)
    operator: Operator = "mask"  # how the scrubber replaces a private value
    preset: Preset = "default"
    allow: tuple[str, ...] = ()  # terms that the scrubber leaves alone
    deny_terms: int = 0  # the length of the deny list, whose terms are private
    removed: tuple[RemovedPerson, ...] = ()
    privacy: dict[str, Any] | None = None  # the guarantee and settings of DP-SGD, if it was used
    # These are left out of the repr, and so of a checkpoint's identity: older ones must match.
    canaries: tuple[Canary, ...] = field(default=(), repr=False)
    goal: Goal = field(default="recall", repr=False)

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = TypeAdapter(DataProvenance).dump_python(self, mode="json")
        return fields


def parse_sources(manifest: Manifest, *, with_pending: bool = False) -> dict[str, DataProvenance]:
    """Parse the sources that a manifest's weights have learnt, and return them by name."""
    stored = manifest.all_sources if with_pending else manifest.sources
    try:
        sources = TypeAdapter(list[DataProvenance]).validate_python(stored)
    except ValidationError:
        raise UnavailableError(
            "An adapter's locket.json has damaged `sources`. Restore it from a good copy."
        ) from None
    return {source.name: source for source in sources}
