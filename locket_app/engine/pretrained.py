"""The one place where transformers loads a model's weights."""

import json
import re
import traceback
from pathlib import Path
from typing import Any

import safetensors

from locket_app.engine.bitsandbytes_import import import_bitsandbytes

# In a formatted traceback, the first line that is neither its heading nor indented.
_EXCEPTION_LINE = re.compile(r"^(?!Traceback)\S.*", re.MULTILINE)


def load_pretrained(model_class: Any, folder: Path, **options: Any) -> Any:
    """Load a model from safetensors files on disk, without any request to the Hub.

    By default, transformers would download kernels for a GPU from the Hub, and run their code.
    """
    import_bitsandbytes()
    try:
        return model_class.from_pretrained(
            folder, use_safetensors=True, use_kernels=False, **options
        )
    except RuntimeError as error:
        cause = _find_conversion_error(error)
        if cause is None:
            raise
        raise RuntimeError(cause.removeprefix("RuntimeError: ")) from error


def _find_conversion_error(error: RuntimeError) -> str | None:
    """Return the first error that happened while the weights were being quantised, if any.

    transformers logs such errors, out of memory among them, and raises one that names no cause.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        reports = getattr(frame.f_locals.get("loading_info"), "conversion_errors", {})
        for report in reports.values():
            if match := _EXCEPTION_LINE.search(report):
                return match[0]
    return None


def find_damaged_file(folder: Path) -> Path | None:
    """Return the first of a model's JSON and safetensors files that cannot be parsed."""
    for file in sorted(folder.iterdir()):
        try:
            if file.suffix == ".json":
                json.loads(file.read_bytes())
            elif file.suffix == ".safetensors":
                safetensors.safe_open(file, framework="pt")
        except (ValueError, safetensors.SafetensorError):
            return file
        except OSError:  # a file that cannot be opened may well be intact
            continue
    return None
