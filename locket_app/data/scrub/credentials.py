"""Finds passwords, tokens and user names, by a label that stands near them.

A password has no format. So the surer its label is, the more like an ordinary word it may be.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from locket_app.data.scrub import credential_words as words
from locket_app.data.scrub.lexicon import Lexicon
from locket_app.data.scrub.spans import EntityType, Span
from locket_app.data.scrub.words import FUNCTION_WORDS, UNSPACED, fold


class _Label(NamedTuple):
    pattern: regex.Pattern[str]
    type: EntityType
    reach: int  # how many words after it the value may come
    is_sure: bool = True  # it has no everyday meaning
    is_english: bool = False  # so a word after it that is not English stands out


def _compile_label(labels: str, *, may_end_word: bool = False) -> regex.Pattern[str]:
    """Match a label as a word, or as a part of an identifier: "DB_PASS_2", "dbPass"."""
    start = "" if may_end_word else rf"(?:(?<![\p{{L}}--[{UNSPACED}]])|(?<=\p{{Ll}})(?=\p{{Lu}}))"
    suffix = r"(?:[_-]?\d{1,2}|[_-](?i:prod|dev|test|hash|confirm|confirmation|old|new|base))?"
    end = rf"(?:(?![[\p{{L}}\d_]--[{UNSPACED}\p{{Hangul}}]])|(?<=[{UNSPACED}]))"
    return regex.compile(rf"{start}(?i-f:{labels}){suffix}{end}", regex.VERBOSE | regex.V1)


_LABELS = (
    _Label(_compile_label(words.PASSWORD, may_end_word=True), "SECRET", 10, is_english=True),
    _Label(_compile_label(words.FOREIGN_PASSWORD, may_end_word=True), "SECRET", 10),
    _Label(_compile_label(words.SHORT_PASSWORD), "SECRET", 6),
    _Label(_compile_label(words.TOKEN), "SECRET", 6),
    _Label(_compile_label(words.AMBIGUOUS_SECRET), "SECRET", 3, is_sure=False),
    _Label(_compile_label(words.USER_NAME), "USER_NAME", 6, is_english=True),
    _Label(_compile_label(words.FOREIGN_USER_NAME), "USER_NAME", 4),
    _Label(_compile_label(words.AMBIGUOUS_USER), "USER_NAME", 3, is_sure=False, is_english=True),
    _Label(_compile_label(words.AMBIGUOUS_FOREIGN_USER), "USER_NAME", 3, is_sure=False),
)

# --- Values ---

_QUOTED = r"""(?:\\?"(?P<quoted>(?:[^"\\\n]|\\[^"\n]|\\"(?![\s,}])){1,200}+)\\?"
    | '(?P<quoted>(?:[^'\n]|''|'(?=\w)){1,200}+)'(?!\w) | `(?P<quoted>[^`\n]{1,200}+)`
    | [“„«\u2018](?P<quoted>[^”“»\u2019\n]{1,200}+)[”“»\u2019])"""
# It ends at a space, a closing tag, or the next field of a query or a connection string.
_BARE = rf"""(?P<bare>(?:(?![&;,|][\w\ ]{{1,30}}=|</|["'],)
    [^\s{UNSPACED}\u3000-\u303f\uff0c\uff1a]){{1,2000}}+)"""
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_BRACKETS = {")": "(", "]": "[", "}": "{", ">": "<", '"': '"', "'": "'"}

# What lies between a label and its value in a file, a form or a command.
_ASSIGNMENT = regex.compile(
    rf"""(?:
    # 'password = ', '"password": ', '**Password:** ', 'Password (new): '
      (?:\\?["'])?[\]*]{{0,2}}(?:\ \(\w{{1,20}}\))?[\ \t]{{0,40}}
        (?:(?P<equals>=>|:?=(?!=))|[:\uff1a](?!:)(?:\*\*(?=\ ))?)[\ \t]{{0,40}}
    # '<password>', 'name="password" value=', "('password', ", '--password ', 'setPassword('
    | (?P<equals>(?<=<[\w:-]{{1,60}})>(?!\s) | ["']\ value=
        | (?<=\(["'][\w.]{{1,60}})["'],\ ?(?=["'])
        | (?<=(?:^|\s)--?[\w-]{{1,40}})\ (?!-) | \((?=["']))
    ){_VALUE}""",
    regex.VERBOSE,
)
# A value may have spaces if, with its label, it fills a line or a field of a connection string.
_FIELD_START = regex.compile(r"(?:^|[\n;])[ \t-]{0,40}[\w.-]{0,40}\Z", regex.REVERSE)
_REST_OF_FIELD = regex.compile(r"(?: [^\s:=;#/][^\s:=;]{0,30}+){1,7}(?=;|[ \t\r]{0,8}(?:\n|\Z))")
_NEXT_VALUE = regex.compile(
    rf"""(?P<gap>(?:[\ \t\uff1a\p{{Han}}\p{{Hiragana}}]|(?<=\p{{Hangul}})\p{{Hangul}}){{0,12}}+
        (?:\r?\n[\ \t]{{0,12}}+){{0,2}}){_VALUE}""",
    regex.VERBOSE,
)
_CLAUSE_END = regex.compile(r"[.,;!)]|[ \t]{0,8}(?:\r?\n\r?\n|\r?\n?\Z)| (?:and|but|und|et|y) ")
# The password after a user name: "ann / s3cret", "ann and s3cret"
_SECOND_OF_PAIR = regex.compile(rf"\ (?:/|and)\ {_VALUE}", regex.VERBOSE)

# A digit, a symbol or a capital inside a word: "plum9", "a_b", "plumKettle"
_SIGN_OF_CODE = regex.compile(r"\d|[_#$%^&*+=@~|\\]|\w[!?:]\w|\p{Ll}\p{Lu}")
# These have such a sign, but are ordinary: "12", "8-character", "2FA", "SHA-256", "iPhone", "10:30"
_ORDINARY_CODE = regex.compile(
    r"""\d{1,3}(?:\+|%|-?\p{Ll}{1,2}|(?:-\p{L}{3,})+)?|(?:19|20)\d\d
    |\d{1,4}(?:[-/.:]\d{1,4}){1,2}\w{0,2}
    |(?i:2fa|(?:sha|md|aes|rsa|utf|wpa|oauth|pbkdf|argon|base|ipv|v|win|office)-?[\d.]{1,5}(?:id)?)
    |\p{Ll}\p{Lu}\p{Ll}+|\p{Lu}\p{Ll}+(?:Pass|Hub|Lab|Point|Drive|Pal|App|In|Tube|ID|SQL)
    |\w{1,8}://.*|www\..*|.+@.+\.\p{L}{2,}|[\w.-]+=.*""",
    regex.VERBOSE,
)
_DESCRIPTION = regex.compile(r".{2,}(?:ed|ing|ly|able|ible|less)")  # "expired", "missing"
_MAX_SIGN_LENGTH = 3  # of what lies directly between a label and its value, such as " = "
_MIN_CODE_LENGTH = 4
_MIN_UNANNOUNCED_CODE_LENGTH = 6

# "Use s3cret as your password", "s3cret is the password"
_BEFORE_PASSWORD = regex.compile(
    r"""(?<!\S)["']?(?P<value>\S{4,100}?)["']?\ (?:as|is)\ (?:the|my|your|his|her|our|their|a)
    \ (?:\p{L}{1,12}\ )?pass(?:word|phrase|code)\b""",
    regex.VERBOSE,
)


def find_credentials(text: str, lexicon: Lexicon) -> Iterator[Span]:
    """Yield the spans of secrets and user names. The spans may overlap."""
    for label in _LABELS:
        position = 0
        while match := label.pattern.search(text, position):
            spans = _find_assigned_value(text, match, label, lexicon)
            if spans is None:
                spans = list(_iter_values_in_sentence(text, match.end(), label, lexicon))
            yield from spans
            position = match.end()
            if spans and spans[0].start - position <= _MAX_SIGN_LENGTH:
                position = spans[0].end  # a label inside a value is not read again
            if spans and label.type == "USER_NAME":
                yield from _iter_paired_password(text, spans[0].end)

    for match in _BEFORE_PASSWORD.finditer(text):
        if _looks_like_code(match["value"]):
            yield Span(match.start("value"), match.end("value"), "SECRET")


def _find_assigned_value(
    text: str, label_match: regex.Match[str], label: _Label, lexicon: Lexicon
) -> list[Span] | None:
    """Return the value that is assigned to the label, or None if a sentence follows instead."""
    match = _ASSIGNMENT.match(text, label_match.end())
    if match is None:
        return None
    start, end = _get_value_offsets(match)
    value = text[start:end]
    if words.TEMPLATE_FIELD.fullmatch(value):
        return []
    if label.is_sure and not match["quoted"] and (rest := _REST_OF_FIELD.match(text, end)):
        further_words = rest[0].lower().split()
        fills_field = _FIELD_START.match(text, 0, label_match.start()) is not None
        # A first word such as "correct" or "click" starts a passphrase only if many follow.
        is_passphrase = value.lower() not in words.NOT_VALUES or len(further_words) > 2
        if fills_field and is_passphrase and FUNCTION_WORDS.isdisjoint([value, *further_words]):
            return [Span(start, rest.end(), label.type)]

    is_syntax = bool(match["equals"] or match["quoted"])
    ends_line = text[end : end + 1] in ("", "\n", "\r")
    is_the_word_password = value.lower() == "password" and (ends_line or match["quoted"])
    if value.lower() in words.NOT_VALUES and not is_the_word_password:
        return [] if is_syntax else None

    # A colon is also punctuation, as in "User: thanks for that".
    is_setting = text.endswith("_", 0, label_match.start()) or (value.islower() and ends_line)
    stands_out = _looks_like_code(value) or (label.is_english and _is_unknown(value, lexicon))
    if is_syntax or label.is_sure or is_setting or stands_out:
        return [Span(start, end, label.type)]
    return None


def _iter_values_in_sentence(
    text: str, position: int, label: _Label, lexicon: Lexicon
) -> Iterator[Span]:
    """Yield what stands out among the words that follow a label in its sentence."""
    if text.startswith(("-", "/", ".", "?", "'", '"'), position):
        return  # "password-protected", "login.html"
    previous = ""  # the word before, which at first is the label
    for index in range(label.reach):
        match = _NEXT_VALUE.match(text, position)
        if match is None:
            return
        is_announced = previous in words.COPULAS or previous.endswith((":", "="))
        if match["gap"].count("\n") > 1 and not (is_announced or index == 0):
            return
        start, end = _get_value_offsets(match)
        value = text[start:end]
        if words.TEMPLATE_FIELD.fullmatch(value) or value.lower() in words.NOT_VALUES:
            is_value = False
        elif match["quoted"]:
            is_near = is_announced or index == 0 or previous == "to"
            is_value = _looks_like_code(value) or (is_near and (label.is_sure or index == 0))
        elif _looks_like_code(value):
            is_near = is_announced or index == 0 or previous in ("to", "as")
            is_value = is_near or len(value) >= _MIN_UNANNOUNCED_CODE_LENGTH
            is_value &= label.is_sure or not value.isdigit()
        else:
            is_value = _is_plain_value(text, start, end, previous, label, lexicon)
        if is_value:
            yield Span(start, end, label.type)
            if previous != "from":  # "from s3cret to n3w"
                return
        elif match[0].endswith((".", "?", "!")):
            return
        previous = match[0].strip().lower()
        position = match.end()


def _is_plain_value(
    text: str, start: int, end: int, previous: str, label: _Label, lexicon: Lexicon
) -> bool:
    """Return whether a word with no digit or symbol is the value, as in "password is sunshine"."""
    value = text[start:end]
    is_announced = previous.rstrip(":") in words.COPULAS or previous.endswith(":")
    if label.type == "USER_NAME":
        may_follow = is_announced or previous in ("", "as")
    else:
        may_follow = is_announced or previous == ""
    if label.is_english and may_follow and _is_unknown(value, lexicon):
        return True
    if len(value) < _MIN_CODE_LENGTH or _DESCRIPTION.fullmatch(value) or not label.is_sure:
        return False
    if text.endswith(" as ", 0, start) and not previous:  # "logged in as baker"
        return True
    is_new = previous == "to" and not lexicon.is_common_word(fold(value))
    return (is_announced or is_new) and _CLAUSE_END.match(text, end) is not None


def _iter_paired_password(text: str, user_end: int) -> Iterator[Span]:
    match = _SECOND_OF_PAIR.match(text, user_end)
    if match is not None:
        start, end = _get_value_offsets(match)
        if _looks_like_code(text[start:end]):
            yield Span(start, end, "SECRET")


def _get_value_offsets(match: regex.Match[str]) -> tuple[int, int]:
    """Return where a value starts and ends, without its quotes or the sentence's punctuation."""
    if match["quoted"]:
        return match.start("quoted"), match.end("quoted")
    bare = match["bare"]
    value = bare.rstrip(".,;:?")
    while value[-1:] in _BRACKETS and _BRACKETS[value[-1]] not in value[:-1]:
        value = value[:-1].rstrip(".,;")
    return match.start("bare"), match.start("bare") + len(value)


def _looks_like_code(value: str) -> bool:
    is_long_enough = len(value) >= _MIN_CODE_LENGTH
    has_sign = _SIGN_OF_CODE.search(value) is not None
    return is_long_enough and has_sign and not _ORDINARY_CODE.fullmatch(value.lstrip("("))


def _is_unknown(value: str, lexicon: Lexicon) -> bool:
    """Return whether this is a lower-case word that English does not have, such as "mdenholm"."""
    word = fold(value).replace(".", "")
    is_word = value.islower() and word.isalpha() and len(word) >= _MIN_CODE_LENGTH
    return is_word and not lexicon.is_english(word) and not _DESCRIPTION.fullmatch(word)
