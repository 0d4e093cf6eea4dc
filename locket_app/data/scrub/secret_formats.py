"""Finds the secrets that show by their own form: private keys, API tokens and password hashes."""

from collections.abc import Iterator

import regex

from locket_app.data.scrub.spans import Span

_KNOWN_FORMAT = regex.compile(
    r"""
    # A private key. If its last line is missing, it ends with its lines of Base64.
      -{4,5}\ ?BEGIN\ [A-Z\d\ ]{0,30}PRIVATE\ KEY(?:\ BLOCK)?\ ?-{4,5}
        (?:(?:[^-]|-(?!---)){0,20000}+-{4,5}\ ?END\ [A-Z\d\ ]{0,50}-{4,5}
        | (?:(?:\s|\\n){1,20}[A-Za-z\d+/=]{16,}+)*+)
    # A JSON Web Token
    | (?<![\w-])eyJ[\w-]{8,}+(?:\.[\w-]++){1,4}
    # A password's hash: "$2b$12$..."
    | \$(?:[1256y][aby]?|argon2id?|apr1)\$[\w$./+=,]{16,}+
    # A token with a well-known prefix
    | \b(?:(?:gh[opsur]|github_pat|hf|npm|[sr]k_(?:live|test)|whsec)_|(?:sk|glpat|xox[a-z])-)
        (?=[\w-]{0,60}[A-Z\d]|[a-z]{20})[\w-]{16,}+
    | \b(?:AKIA|ASIA)[A-Z\d]{16}\b
    # A word with what password rules ask for: both cases, a digit and a symbol
    | (?<![^\s"'(:=])(?=[^\sa-z]{0,40}[a-z])(?=[^\sA-Z]{0,40}[A-Z])(?=[^\s\d]{0,40}\d)
        (?=[\w-]{0,40}[!\#$*])[\w!\#$*&@-]{8,40}+(?![^\s"').,;])""",
    regex.VERBOSE,
)
_BASE64_RUN = regex.compile(r"(?<![A-Za-z\d+/_-])[A-Za-z\d+/_-]{20,}+={0,2}")
_LETTERS_AND_DIGITS = regex.compile(r"[A-Za-z\d]{10,}")
# A word of an identifier: "get", "Element", "URL", "2"
_SEGMENT = regex.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# The segments of random Base64 have about two characters, and those of an identifier about five.
_MAX_RANDOM_SEGMENT_LENGTH = 2.8
_MIN_RANDOM_CHARACTERS = 16


def find_secret_formats(text: str) -> Iterator[Span]:
    """Yield the spans of the secrets. The spans may overlap."""
    for match in _KNOWN_FORMAT.finditer(text):
        yield Span(match.start(), match.end(), "SECRET")
    for match in _BASE64_RUN.finditer(text):
        if _looks_random(match[0]):
            yield Span(match.start(), match.end(), "SECRET")


def _looks_random(run: str) -> bool:
    """Return whether the run's long pieces change case too often to be words."""
    characters = " ".join(_LETTERS_AND_DIGITS.findall(run))
    has_both_cases = characters not in (characters.lower(), characters.upper())
    if len(characters) < _MIN_RANDOM_CHARACTERS or not has_both_cases:
        return False
    return len(characters) / len(_SEGMENT.findall(characters)) < _MAX_RANDOM_SEGMENT_LENGTH
