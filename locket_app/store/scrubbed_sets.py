"""The stored form of a defended adapter's scrubbed datasets. Imports no torch."""

import json
from collections.abc import Sequence
from typing import Any

from locket_app.core.errors import UnavailableError
from locket_app.core.files import require_format_version
from locket_app.store.sealing.sealed_file import PrivateFile

_FORMAT_VERSION = 1


class DamagedSetsError(UnavailableError):
    """A file of scrubbed datasets cannot be parsed. The message quotes none of it."""

    def __init__(self, file: PrivateFile) -> None:
        path = file.sealed_path if file.sealed_path.exists() else file.plain_path
        super().__init__(
            f"{path} is damaged. Restore it from a good copy, or delete it. If you delete it, the "
            "adapter's next version cannot replay the data that it held."
        )


def encode_sets(sets: Sequence[dict[str, Any]]) -> bytes:
    return json.dumps({"format": _FORMAT_VERSION, "sets": sets}).encode()


def read_sets(file: PrivateFile) -> list[dict[str, Any]]:
    """Return the file's datasets as JSON objects, each with a `name`. A missing file has none."""
    if not file.exists():
        return []
    path = file.sealed_path if file.sealed_path.exists() else file.plain_path
    try:
        stored = json.loads(file.read())
        require_format_version(path, stored["format"], _FORMAT_VERSION)
        return [{"name": dataset["name"], **dataset} for dataset in stored["sets"]]
    except (ValueError, KeyError, TypeError):
        raise DamagedSetsError(file) from None
