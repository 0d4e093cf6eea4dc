"""Errors whose messages are shown to the user.

A message names the cause and the fix, and never contains a key. It may name a flag or a command:
the page shows its own control instead (see `web/ui/advice.py`).
"""


class LocketError(Exception):
    """The base class of every error that the person who runs Locket can fix."""


class InputError(LocketError):
    """A request, an argument or a file is not valid."""


class TooLongError(InputError):
    """A message does not fit in the model's context window."""


class UnavailableError(LocketError):
    """Something that Locket needs is missing or broken, so it refuses to answer."""


class GpuMemoryError(UnavailableError):
    """The accelerator ran out of memory. A smaller batch may succeed."""


class MissingSecretError(UnavailableError):
    """A file is sealed, and the sealing secret that decrypts it cannot be found."""


class CancelledError(LocketError):
    """The user stopped a long operation before it changed anything."""


class PausedError(CancelledError):
    """The user stopped a long operation, and what it has done is kept for resuming it."""


class BusyError(UnavailableError):
    """Too many requests are running or waiting. The same request can be retried later."""
