"""Hashes values: to name caches, to match checkpoints, and to notice that something has changed."""

import hashlib
from dataclasses import fields, is_dataclass
from typing import Any

# Stored hashes were made with these class names. With another name, the stored work would not be
# found, and it would be done again without a warning.
_STORED_CLASS_NAMES = {
    "AuditBudget": "Effort",
    "DataProvenance": "Source",
    "OrganisationProfile": "Profile",
    "PoissonSchedule": "Sampling",
    "ReadOptions": "Choices",
    "RemovedPerson": "Removed",
    "ScrubbedDataset": "ScrubbedSet",
    "TextExample": "Exercise",
    "TrainingConfig": "Recipe",
}
# These fields were added after hashes had been stored. Each is left out while it is None, so that
# those hashes still match.
_OMITTED_WHEN_NONE = {("ReadOptions", "encoding")}
_FINGERPRINT_LENGTH = 16


def fingerprint(*values: object) -> str:
    """Return a short hash of values whose `repr` is the same whenever they are equal.

    It is only compared while the app runs, and is never stored.
    """
    return hashlib.sha256(repr(values).encode()).hexdigest()[:_FINGERPRINT_LENGTH]


def stable_repr(value: object) -> str:
    """Return `repr(value)`, with each dataclass under the name that stored hashes use for it."""
    if is_dataclass(value):
        return _dataclass_repr(value)
    if isinstance(value, dict):
        items = (f"{stable_repr(key)}: {stable_repr(item)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(stable_repr, value))}]"
    if isinstance(value, tuple):
        trailing_comma = "," if len(value) == 1 else ""
        return f"({', '.join(map(stable_repr, value))}{trailing_comma})"
    return repr(value)


def _dataclass_repr(instance: Any) -> str:
    class_name = type(instance).__name__
    arguments = []
    for field in fields(instance):
        value = getattr(instance, field.name)
        is_omitted = value is None and (class_name, field.name) in _OMITTED_WHEN_NONE
        if field.repr and not is_omitted:
            arguments.append(f"{field.name}={stable_repr(value)}")
    return f"{_STORED_CLASS_NAMES.get(class_name, class_name)}({', '.join(arguments)})"
