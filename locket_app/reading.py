"""Reads text as editors and shells really save it."""

import codecs
import io
import re
import tomllib
from pathlib import Path
from typing import Any

from locket_app.errors import InputError


def encoding_of(start: bytes) -> str:
    """UTF-8, unless the first bytes show UTF-16, which Windows PowerShell writes."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(content), encoding_of(content)).read())
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check the path and its rights."
        ) from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # Only the place: the parser's own words can quote a line, and the line can hold a key.
        place = re.search(r"at line \d+|at end of document", str(error))
        raise InputError(
            f"{path} is not valid TOML {place[0] if place else 'text'}. "
            'Write each entry once, as name = "value", with straight quotes.'
        ) from None
