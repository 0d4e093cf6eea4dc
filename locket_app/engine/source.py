"""Names a model and brings its files to disk. Imports no torch."""

import errno
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from locket_app.errors import UnavailableError

# Called with what is happening and, where it is known, the share done.
Progress = Callable[[str, float | None], None]

_MODEL_FILES = [
    "*config.json",
    "*token*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
    "*.jinja",
    "model*.safetensors*",
]


@dataclass(frozen=True)
class ModelRef:
    name: str  # a Hugging Face repository or a local folder
    revision: str | None = None


def no_progress(stage: str, share: float | None) -> None:
    pass


def fetch_model(ref: ModelRef, progress: Progress = no_progress) -> Path:
    """The model's folder. Once the files are on disk, this contacts nobody."""
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    if Path(ref.name).is_dir():
        return Path(ref.name)
    wanted: dict[str, Any] = {
        "revision": ref.revision,
        "allow_patterns": _MODEL_FILES,
        "ignore_patterns": ["*/*"],
    }
    try:
        try:
            folder = Path(snapshot_download(ref.name, local_files_only=True, **wanted))
            if any(folder.glob("*.safetensors")):
                return folder
        except LocalEntryNotFoundError:
            pass
        stage = f"Downloading {ref.name}"
        progress(stage, None)
        folder = Path(
            snapshot_download(ref.name, tqdm_class=_reporting_bar(stage, progress), **wanted)
        )
        if not any(folder.glob("*.safetensors")):  # offline, the client returns what it has
            raise FileNotFoundError("no safetensors weights")
        return folder
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            raise UnavailableError(
                f"{ref.name} could not be saved in {constants.HF_HUB_CACHE}: {error.strerror}. "
                "Free some space there, or set HF_HOME to another folder."
            ) from error
        raise UnavailableError(
            f"{ref.name} is not on this machine and could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the network connection, any proxy (HTTPS_PROXY), "
            "and that HF_HUB_OFFLINE is not set, then try again. With no network at all, copy "
            f"{constants.HF_HUB_CACHE} from a machine that has run Locket."
        ) from error


def _reporting_bar(stage: str, progress: Progress) -> Any:
    from tqdm import tqdm

    class ReportingBar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            # The total grows as files begin. Until the weights have, it would race to 100%.
            if self.unit == "B" and self.n and (self.total or 0) > 2e7:
                progress(stage, min(1.0, self.n / self.total))

    return ReportingBar
