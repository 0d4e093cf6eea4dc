"""Makes sure that a value is masked whole, when it is wrapped or only a part of it was found."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

import regex

from locket_app.data.scrub.edited_text import Edit, EditedText
from locket_app.data.scrub.lexicon import Lexicon
from locket_app.data.scrub.spans import Span, merge_spans
from locket_app.data.scrub.words import FUNCTION_WORDS, UNSPACED, fold

SpanFinder = Callable[[str], Iterable[Span]]

# A single line break, with the text up to the nearest space on either side. The line before it is
# not just a number, as it is in a column of figures.
_LINE_BREAK = regex.compile(
    r"""\n(?<=(?P<left>\S{1,200}+)(?P<trailing>[\ \t]{0,2})\n)(?<!^[\ \t]{0,40}[\d.,]{1,9}\n)
    [\ \t]{0,12}+(?=(?P<right>\S{1,200}))""",
    regex.VERBOSE | regex.MULTILINE,
)
# The start of a line that is a field or an item of a list: "port=25", "Fax:", "2."
_NEW_FIELD = regex.compile(r"""["']?[\w.-]{1,60}["']?(?::|=(?!=|$))|\d\d?[.)]$|[^\w@./]|__""")
_PLAIN_WORD = regex.compile(r"""[("']?(\p{L}+(?:['\u2019-]\p{L}+|/\p{Lu}\p{Ll}+)?)[.,;:!?)"']*""")
_DOMAIN_ENDINGS = ("com", "org", "net", "edu", "gov")
_MAX_ACRONYM_LENGTH = 4

# A letter or a digit, or the sign for a character that was lost
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\ufffd]--[{UNSPACED}]]"
_FILE_EXTENSION = r"(?:pdf|docx?|xlsx?|pptx?|txt|csv|json|html?|png|jpe?g|zip|log)\b"
# What may stand inside a token: "a_b", "a.b", and the "?" or symbol of a garbled letter
_JOINER = (
    rf"(?:_{{1,3}}|[.?](?=[\p{{Ll}}\d])(?!{_FILE_EXTENSION})"
    r"|[[\p{S}\x80-\xbf]--[\x00-\x7f\xa0]]{1,3})"
)
_TOKEN = regex.compile(rf"{_LETTER}++(?:{_JOINER}{_LETTER}++)*+", regex.V1)


def join_lines_with_spaces(text: str) -> EditedText:
    """Return the text as it was, if its lines were wrapped between words."""
    breaks = _LINE_BREAK.finditer(text)
    return EditedText(text, (Edit(match.start("trailing"), match.end(), " ") for match in breaks))


def join_broken_tokens(text: str, lexicon: Lexicon) -> EditedText:
    """Return the text without the line breaks that may lie inside a token, such as a URL."""
    edits = [
        Edit(match.start("trailing"), match.end(), "")
        for match in _LINE_BREAK.finditer(text)
        if _may_be_one_token(match["left"], match["right"], lexicon)
    ]
    return EditedText(text, edits)


def find_wrapped_values(
    text: str, joined: EditedText, find_spans: SpanFinder, found: Iterable[Span]
) -> Iterator[Span]:
    """Yield the values in the joined text that cross a line break of the text.

    One that adds nothing to what was `found` is left out, so that the lines of a list stay apart.
    """
    if joined.text == text:
        return
    blanks = (
        Edit(span.start, span.end, " " * (span.end - span.start)) for span in merge_spans(found)
    )
    rest = EditedText(text, blanks).text
    for span in map(joined.to_original, find_spans(joined.text)):
        if "\n" in text[span.start : span.end] and rest[span.start : span.end].strip():
            yield span


def widen_to_tokens(text: str, spans: Iterable[Span]) -> list[Span]:
    """Return the spans, each with the rest of a token that it starts or ends in."""
    tokens: list[tuple[int, int]] = [token.span() for token in _TOKEN.finditer(text)]
    starts = [start for start, _ in tokens]

    def find_token_around(position: int) -> tuple[int, int]:
        index = bisect_left(starts, position) - 1
        if index >= 0 and position < tokens[index][1]:
            return tokens[index]
        return position, position

    return [
        Span(find_token_around(span.start)[0], find_token_around(span.end)[1], span.type)
        for span in spans
    ]


def _may_be_one_token(left: str, right: str, lexicon: Lexicon) -> bool:
    """Return whether the end of one line and the start of the next could be halves of a token."""
    if left[-1] in "-@&_" and left[:-1][-1:].isalnum():
        return True
    if _NEW_FIELD.match(right) or left[-1] in ",;:!>)\"'":
        return False
    if left.isdigit() or right.rstrip(".,").isdigit():
        return left[-1].isdigit() and right[0].isdigit()
    if left.endswith(".") and right[0].isupper():
        return False
    return not (_is_plain_word(left, lexicon) or _is_plain_word(right, lexicon))


def _is_plain_word(token: str, lexicon: Lexicon) -> bool:
    match = _PLAIN_WORD.fullmatch(token)
    if match is None or match[1] in _DOMAIN_ENDINGS:
        return False
    word = fold(match[1])
    if match[1].isupper() and len(word) <= _MAX_ACRONYM_LENGTH:
        return True
    if len(word) <= 2:
        return word in FUNCTION_WORDS
    return match[1].istitle() or not word.isalpha() or lexicon.is_common_word(word)
