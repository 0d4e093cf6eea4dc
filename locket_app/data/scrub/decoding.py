"""Undoes escapes, mojibake and the marks of quoted mail, so that the detectors read plain text.

The decoded text is only searched. What is replaced is always the text as it was given.
"""

import html
from collections.abc import Callable
from functools import cache

import regex

from locket_app.data.scrub.edited_text import Edit, EditedText
from locket_app.data.scrub.spans import Span

_MAX_ROUNDS = 3  # an escape may itself be escaped, as in "%2540"

_LAYOUT = regex.compile(
    r"""
    # A soft line break of quoted-printable, or a word that is hyphenated at the end of a line
      (?:(?<!=)=|(?<=\p{L})-(?=\r?\n[>\ \t]{0,12}\p{Ll}))\r?\n(?:[\ \t]{0,8}>){0,9}+
        (?:(?<=>)\ |(?<=-\r?\n)[\ \t]{1,12})?
    # The marks that quote a line of a mail
    | (?<=\n)(?:[\ \t]{0,3}>){1,9}+\ ?
    # Characters that cannot be seen, such as a soft hyphen
    | \p{Cf}+ | \r(?=\n)""",
    regex.VERBOSE,
)
_HTML_REFERENCE = regex.compile(r"&(?:#\d{1,7}|#[xX]\p{AHex}{1,6}|[A-Za-z]{2,30}\d{0,2});")
_UNICODE_ESCAPE = regex.compile(r"\\u(?![dD][89a-fA-F])\p{AHex}{4}")
_SPACE_IN_QUERY = regex.compile(r"\+(?<=\w=[\w%+.-]{1,60}\+)")
# "=40" is an escape only in a text with a sure sign of quoted-printable, and not in "size=40px".
_QUOTED_PRINTABLE_SIGN = regex.compile(
    r"[^=\s]\ ?=\r?\n|=3D|=20\r?$|=[C-E][\dA-F]=[89AB][\dA-F]|\p{L}=[C-F][\dA-F]\p{Ll}"
    r"|\w=40\p{L}{2,63}\.\p{L}",
    regex.MULTILINE,
)
# A word with a character beyond ASCII. A longer one is repaired in pieces.
_NON_ASCII_WORD = regex.compile(
    r"(?:(?<![A-Za-z])[A-Za-z]{1,40}+)?[^\x00-\x7f][A-Za-z\x80-\U0010ffff]{0,200}"
)
# A lost letter, as in "M?ller", but not a lost apostrophe. Any vowel keeps the word in one piece.
_LOST_LETTER = regex.compile(
    r"(?:\ufffd(?<=\p{L}.)\ufffd?|\?(?<=\b\p{Lu}\p{Ll}{0,20}.)\??)"
    r"(?!(?:[stdm]|ll|re|ve)\b)(?=\p{Ll}{1,30}+(?![=\w]))"
)


def _compile_escaped_character(prefix: str) -> regex.Pattern[str]:
    """Return a pattern for one character whose bytes are each the prefix and two hex digits."""
    next_byte = rf"(?:{prefix}[89ABab]\p{{AHex}})"
    return regex.compile(
        rf"""{prefix}(?:[2-7]\p{{AHex}}|0[9AaDd]
        | [CDcd]\p{{AHex}}{next_byte} | [Ee]\p{{AHex}}{next_byte}{{2}} | [Ff][0-4]{next_byte}{{3}}
        # A letter of Latin-1, inside a word
        | (?<=\p{{L}}{prefix})[C-F][\dA-F])""",
        regex.VERBOSE,
    )


_PERCENT_OR_HEX_ESCAPE = _compile_escaped_character(r"(?:%|\\x)")
_QUOTED_PRINTABLE_ESCAPE = _compile_escaped_character("=")


class DecodedText:
    """A decoded text, which can translate spans between itself and the original."""

    def __init__(self, original: str) -> None:
        self.text = original
        self._steps: list[EditedText] = []
        is_quoted_printable = _QUOTED_PRINTABLE_SIGN.search(original) is not None
        self._replace(_LAYOUT, lambda _: "")
        if is_quoted_printable:
            self._replace(_QUOTED_PRINTABLE_ESCAPE, _decode_bytes)
        self._replace(_SPACE_IN_QUERY, lambda _: " ")
        for _ in range(_MAX_ROUNDS):
            num_steps = len(self._steps)
            self._replace(_PERCENT_OR_HEX_ESCAPE, _decode_bytes)
            self._replace(_HTML_REFERENCE, html.unescape)
            self._replace(_UNICODE_ESCAPE, lambda escape: chr(int(escape[2:], 16)))
            if len(self._steps) == num_steps:
                break
        if not self.text.isascii():
            from ftfy import fix_encoding  # here, because it is slow to import

            # Word by word, because ftfy does not say which characters it changed.
            self._replace(_NON_ASCII_WORD, cache(fix_encoding))
        self._replace(_LOST_LETTER, lambda _: "e")

    @property
    def is_changed(self) -> bool:
        return bool(self._steps)

    def to_original(self, span: Span) -> Span:
        for step in reversed(self._steps):
            span = step.to_original(span)
        return span

    def from_original(self, span: Span) -> Span:
        for step in self._steps:
            span = step.from_original(span)
        return span

    def _replace(self, pattern: regex.Pattern[str], decode: Callable[[str], str]) -> None:
        edits = []
        for match in pattern.finditer(self.text):
            replacement = decode(match[0])
            if replacement != match[0]:
                edits.append(Edit(match.start(), match.end(), replacement))
        if edits:
            self._steps.append(EditedText(self.text, edits))
            self.text = self._steps[-1].text


def _decode_bytes(escapes: str) -> str:
    encoded = bytes.fromhex(regex.sub(r"\P{AHex}", "", escapes))
    return encoded.decode("latin-1" if len(encoded) == 1 else "utf-8", errors="replace")
