"""Refuses a change that the next restart would undo. A revoked key must never come back."""

from pathlib import Path

from locket_app.errors import InputError
from locket_app.spaces.runtime import is_space

COPY_MARK = ".space-copy"
_PERSISTENT = Path("/data")  # where a Space's lasting storage is mounted


def require_lasting(home: Path) -> None:
    if (home / COPY_MARK).exists():
        raise InputError(
            "Nothing was changed. This Space is a copy that is made anew at each restart, which "
            "would undo the change. Make it in the home that the Space was deployed from, as with "
            "`locket keys revoke NAME`, and then run `locket deploy space OWNER/NAME`."
        )


def require_lasting_end_of_demo_key(home: Path) -> None:
    """For a checkout that runs on a Space, whose empty home becomes the demo at each restart."""
    if is_space() and not home.resolve().is_relative_to(_PERSISTENT):
        raise InputError(
            "Nothing was changed. This Space's disk is wiped at each restart, which would bring "
            "the demo's key back. End it in a home on your own machine, and then run "
            "`locket deploy space OWNER/NAME`."
        )
