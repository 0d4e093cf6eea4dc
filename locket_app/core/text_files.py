"""Reads files within a size limit, decodes their bytes to text, and parses TOML."""

import codecs
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from locket_app.core.errors import InputError

_MAX_TOML_BYTES = 1_000_000
# `tomllib` takes quadratic time and memory over a dotted name, and a kilobyte for each table.
_MAX_TOML_PUNCTUATION = 30_000
_LONG_DOTTED_NAME = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}"""
)
_CODE_FENCE = re.compile(r"```\w*+(?=[\r\n])")

# These show beyond doubt, in the structure of the bytes or in a byte-order mark.
_CERTAIN_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-32")
_ENCODINGS = (
    *_CERTAIN_ENCODINGS,
    "utf-16-le", "utf-16-be",
    "cp1252", "cp1250", "iso8859-2", "cp1254", "cp1257", "mac-roman", "cp850",
    "cp1251", "koi8-r", "cp1253", "cp1255", "cp1256",
    "cp932", "euc-jp", "gb18030", "big5", "euc-kr",
)  # fmt: skip
# Added to chardet's confidence. On a few names the Latin code pages score almost the same, and
# Windows-1252 is by far the most common. Without this, "Peña" is read as Polish.
_PRIOR: dict[str | None, float] = {"cp1252": 0.03}


@dataclass(frozen=True)
class DecodedText:
    """A text, and the encoding that it was decoded from."""

    text: str = field(repr=False)
    encoding: str  # the name of a Python codec
    is_guess: bool = False  # neither the user nor the bytes made the encoding certain

    @property
    def is_wide(self) -> bool:
        """Whether the encoding is UTF-16 or UTF-32, in which ordinary text has zero bytes."""
        return self.encoding.startswith(("utf-16", "utf-32"))


def decode_bytes(content: bytes, encoding: str | None = None) -> DecodedText:
    """Decode a data file with `encoding`, or else with the one that chardet detects.

    Line endings are kept. Bytes that do not fit a given `encoding` raise an InputError.
    """
    content = content.removeprefix(codecs.BOM_UTF8)
    if encoding:
        return _decode_strictly(content, encoding)
    import chardet  # here, so that `locket --help` does not wait for it

    candidates = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=len(content) + 1,  # all of it, because the first accent can come late
        include_encodings=_ENCODINGS,
        compat_names=False,
    )
    best = max(candidates, key=lambda match: match["confidence"] + _PRIOR.get(match["encoding"], 0))
    # chardet names no encoding for binary data, such as a table with a column of raw bytes.
    encoding = best["encoding"] or "utf-8"
    text = content.decode(encoding, errors="replace")
    is_certain = best["encoding"] in _CERTAIN_ENCODINGS or text.isascii()
    return DecodedText(text, encoding, is_guess=not is_certain)


def decode_config_text(content: bytes) -> str:
    """Decode a configuration or key file, and give it Unix line endings."""
    return normalize_newlines(decode_bytes(content).text)


def _decode_strictly(content: bytes, encoding: str) -> DecodedText:
    codec = codec_name(encoding)
    try:
        text = content.decode(codec)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} has bytes that are not {codec} text. "
            "Name another encoding with --encoding, or save the file as UTF-8."
        ) from None
    return DecodedText(replace_surrogates(text).removeprefix("\ufeff"), codec)


def codec_name(encoding: str) -> str:
    """Return Python's name for a text encoding that the user typed, or raise an InputError."""
    try:
        "a".encode(encoding)  # unlike `lookup`, this also refuses codecs such as base64
        return codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding names {encoding!r}, which is not a known text encoding. "
            "Use a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from None


def decode_secret(content: bytes) -> str:
    """Decode a sealing secret by a fixed rule: UTF-16 after its mark, UTF-8, or Windows-1252.

    No detector is used, because another guess would give another secret. The rule must not change.
    """
    try:
        text = content.decode(encoding_from_bom(content))
    except UnicodeError:
        text = content.decode("cp1252", errors="replace")
    return normalize_newlines(text)


def encoding_from_bom(start: bytes) -> str:
    """Return UTF-16 if the bytes start with its byte-order mark, and UTF-8 otherwise.

    Windows PowerShell writes UTF-16 to files and pipes.
    """
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig"


def normalize_newlines(text: str) -> str:
    """Replace Windows and classic Mac line endings with Unix ones."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def strip_code_fence(text: str) -> str:
    """Remove a Markdown code fence around the whole text, as data copied from a chatbot has."""
    if fence := _CODE_FENCE.match(text):
        return text[fence.end() :].rstrip().removesuffix("```")
    return text


def replace_surrogates(text: str) -> str:
    """Replace each lone surrogate with "?".

    JSON and command-line arguments can carry half of a surrogate pair, which neither tokenizers
    nor SQLite accept.
    """
    return text.encode(errors="replace").decode()


def read_bounded(path: Path, limit: int, source: str) -> bytes:
    """Read at most `limit + 1` bytes, so that a huge file is noticed without being read whole.

    `source` is what an error message calls the file.
    """
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise InputError(
            f"{source} cannot be read: {error.strerror}. Check the path and its rights."
        ) from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read and parse a TOML file, or raise an InputError that quotes nothing from it."""
    content = read_bounded(path, _MAX_TOML_BYTES, str(path))
    if len(content) > _MAX_TOML_BYTES:
        raise InputError(f"{path} is larger than {_MAX_TOML_BYTES:,} bytes. Check the path.")
    return parse_toml(decode_config_text(content), str(path))


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """Parse TOML. `source` is what an error message calls the file."""
    if sum(map(text.count, ".[{")) > _MAX_TOML_PUNCTUATION or _LONG_DOTTED_NAME.search(text):
        raise InputError(
            f"{source} has more than {_MAX_TOML_PUNCTUATION:,} dots and opening brackets, or a "
            "name with 32 dots. Remove the entries that Locket does not read."
        )
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if "\u00a0" in text:  # text that was copied from a web page has no-break spaces
            return parse_toml(text.replace("\u00a0", " "), source)
        # Report only the position: the parser's message can quote a line that holds a key.
        position = re.search(r"at line \d+|at end of document", str(error))
        raise InputError(
            f"{source} is not valid TOML {position[0] if position else 'text'}. "
            'Write each entry once, as name = "value", with straight quotes.'
        ) from None
