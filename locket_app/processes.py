"""What a child process of Locket's is started with."""

import os
from pathlib import Path

_SECRETS = ("LOCKET_KEY", "LOCKET_OWNER_PASSWORD", "LOCKET_SERVER_TOKEN")
_PACKAGE_ROOT = str(Path(__file__).resolve().parents[1])


def child_environment() -> dict[str, str]:
    """It imports this very package, and gets none of the secrets."""
    environment = {name: value for name, value in os.environ.items() if name not in _SECRETS}
    paths = filter(None, (_PACKAGE_ROOT, os.environ.get("PYTHONPATH")))
    return environment | {"PYTHONPATH": os.pathsep.join(paths)}
