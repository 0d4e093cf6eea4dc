"""Finds passwords, tokens and user names, by a label before them or by the syntax around them.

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
    is_sure: bool  # it has no everyday meaning
    is_english: bool  # so a word after it that is not English stands out
    reach: int  # how many words after it the value may come


def _compile_label(labels: str, *, may_end_word: bool = False) -> regex.Pattern[str]:
    """Match a label as a word, or as a part of an identifier: "DB_PASS_2", "dbPass"."""
    start = "" if may_end_word else rf"(?:(?<![\p{{L}}--[{UNSPACED}]])|(?<=\p{{Ll}})(?=\p{{Lu}}))"
    suffix = r"(?:[_-]?\d{1,2}|[_-](?i:prod|dev|test|hash|confirm|confirmation|old|new|base))?"
    end = rf"(?:(?![[\p{{L}}\d_]--[{UNSPACED}\p{{Hangul}}]])|(?<=[{UNSPACED}]))"
    return regex.compile(rf"{start}(?i-f:{labels}){suffix}{end}", regex.VERBOSE | regex.V1)


_LABELS = (
    _Label(_compile_label(words.PASSWORD, may_end_word=True), "SECRET", True, True, 10),
    _Label(_compile_label(words.SHORT_PASSWORD), "SECRET", True, False, 6),
    _Label(_compile_label(words.TOKEN), "SECRET", True, False, 6),
    _Label(_compile_label(words.AMBIGUOUS_SECRET), "SECRET", False, False, 3),
    _Label(_compile_label(words.USER_NAME), "USER_NAME", True, True, 6),
    _Label(_compile_label(words.FOREIGN_USER_NAME), "USER_NAME", True, False, 4),
    _Label(_compile_label(words.AMBIGUOUS_USER_NAME), "USER_NAME", False, True, 3),
    _Label(_compile_label(words.AMBIGUOUS_FOREIGN_USER_NAME), "USER_NAME", False, False, 3),
)

# --- Values ---

_QUOTED = r"""(?:\\?"(?P<quoted>(?:[^"\\\n]|\\[^"\n]|\\"(?![\s,}])){1,200}+)\\?"
    | '(?P<quoted>[^'\n]{1,200}+)'(?!\w) | `(?P<quoted>[^`\n]{1,200}+)`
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
    | (?P<equals>(?<=<[\w:-]{{1,60}})>(?!\s) | ["']\ value= | (?<=\(["'][\w.]{{1,60}})["'],\ ?(?=["'])
        | (?<=(?:^|\s)--?[\w-]{{1,40}})\ (?!-) | \((?=["']))
    ){_VALUE}""",
    regex.VERBOSE,
)
# The further words of a passphrase that fills its line
_REST_OF_LINE = regex.compile(r"(?: [\p{L}\d!-]{1,20}){1,7}(?=[ \t\r]{0,8}$)", regex.MULTILINE)
_NEXT_VALUE = regex.compile(
    rf"""(?P<gap>(?:[\ \t\uff1a\p{{Han}}\p{{Hiragana}}]|(?<=\p{{Hangul}})\p{{Hangul}}){{0,12}}+
        (?:\r?\n[\ \t]{{0,12}}+){{0,2}}){_VALUE}""",
    regex.VERBOSE,
)
_CLAUSE_END = regex.compile(r"[.,;!)]|[ \t]{0,8}(?:\r?\n\r?\n|\r?\n?\Z)| (?:and|but|und|et|y) ")
# The password after a user name: "ann / s3cret", "ann and s3cret"
_SECOND_OF_PAIR = regex.compile(rf"\ (?:/|and)\ {_VALUE}", regex.VERBOSE)

# A variable, a call or a template's field: "${PASS}", "<your name>", "os.environ[", "****"
_PLACEHOLDER = regex.compile(
    r"""\$\{.*|\$\(.*|\$[A-Z_]+|\{\{.*|\{\w*\}?|%\w+%|%s|<[\w\ -]*>?|\[[A-Z_]*\]?|[\W_]*|[xX]{3,}
    |[a-z_.]+(?:\(|\[["']).*|(?:self|this|args|config|settings|process|request)\.[\w.]+""",
    regex.VERBOSE,
)
# A digit, a symbol or a capital inside a word: "plum9", "a_b", "plumKettle"
_SIGN_OF_CODE = regex.compile(r"\d|[_#$%^&*+=@~|\\]|\w[!?:]\w|\p{Ll}\p{Lu}")
# These have such a sign, but are ordinary: "12", "8-character", "2FA", "SHA-256", "iPhone", "10:30"
_ORDINARY_CODE = regex.compile(
    r"""\d{1,3}(?:\+|%|-?\p{Ll}{1,2}|(?:-\p{L}{3,})+)?|(?:19|20)\d\d|\d{1,4}(?:[-/.:]\d{1,4}){1,2}\w{0,2}
    |(?i:2fa|(?:sha|md|aes|rsa|utf|wpa|oauth|pbkdf|argon|base|ipv|v|win|office)-?[\d.]{1,5}(?:id)?)
    |\p{Ll}\p{Lu}\p{Ll}+|\p{Lu}\p{Ll}+(?:Pass|Hub|Lab|Point|Drive|Pal|App|In|Tube|ID|SQL)
    |\w{1,8}://.*|www\..*|.+@.+\.\p{L}{2,}|[\w.-]+=.*""",
    regex.VERBOSE,
)
_DESCRIPTION = regex.compile(r".{2,}(?:ed|ing|ly|able|ible|less)")  # "expired", "missing"
_MIN_CODE_LENGTH = 4
_MIN_UNANNOUNCED_CODE_LENGTH = 6

# --- Syntax that needs no label. A group's name says what it holds. ---

_ARGUMENT = r"""(?:'(?P<NAME>[^'\n]{1,200})'|"(?P<NAME>[^"\n]{1,200})"|(?P<NAME>[^\s'"-]\S{0,200}))"""
_SECRET_ARGUMENT = _ARGUMENT.replace("NAME", "secret")
_ACCOUNT = r"[\p{L}\d_][\w.$-]{0,63}(?<![.-])"
_AFTER_LOGIN_COMMAND = rf"(?<=\b(?:{words.LOGIN_COMMANDS})\ (?:[^\n|;&]{{0,200}}\ )?-.)"
_SYNTAX = [
    regex.compile(pattern, regex.VERBOSE)
    for pattern in (
        # "postgres://ann:s3cret@host"
        r"""://(?P<user>[^\s:/@]{0,100}+)(?::(?!\d{1,5}/)(?P<secret>[^\s"<>]{1,200}))?@(?=[\w\[])""",
        # "curl -u ann:s3cret", "mysql -uann -ps3cret"
        rf"""\ (?:-[uU]{_AFTER_LOGIN_COMMAND}\ ?|--user[\ =])["']?(?P<user>{_ACCOUNT})
            (?:[:%](?P<secret>[^\s"']{{1,200}}))?""",
        rf"\ -[pP]{_AFTER_LOGIN_COMMAND}\ ?(?!\d{{1,5}}\b){_SECRET_ARGUMENT}",
        # SQL
        rf"""\b(?i:identified\ (?:with\ \w{{1,40}}\ )?by)\ (?:(?<=BY\ )|(?=["'])){_SECRET_ARGUMENT}""",
        rf"""\b(?:CREATE|ALTER|DROP)\ (?:USER|LOGIN)\ ["']?(?P<user>{_ACCOUNT})""",
        # An HTTP header
        r"""(?:\b(?i:authorization)["']?[:=]\ ?["']?\p{L}{3,10}|\bBearer(?=\ \S{16}))
            \ (?P<secret>[\w.~+/=-]{6,4000})(?<!\.)""",
        # A log of logins
        rf"""\b(?:Failed|Accepted)\ (?:password|publickey)\ for\ (?:invalid\ user\ )?
            (?P<user>{_ACCOUNT})""",
        # A home folder, whose name may have spaces if the path goes on
        rf"""(?:(?:\b[A-Za-z][:$]|/[a-z])[\\/]{{1,2}}(?i:users|documents\ and\ settings|benutzer)
            | [\\/]Users | \\home | (?<![\w.-]|\w/\w{{1,20}})/(?:(?:usr|export|var|mnt|data)/)?home\d?
            | /var/(?:spool/)?mail | /run/media)
            [\\/]{{1,2}}(?!(?i:public|default|shared|all\ users|user(?:name)?)(?![\w.-]))
            (?P<user>{_ACCOUNT}(?:(?:[\ '][\w.-]{{1,30}}){{1,2}}(?=[\\/]))?(?:~\d)?)""",
        r"(?<!\S)~(?P<user>[a-z][\w.-]{1,31})/",
        # "CORP\ann", but not a path, a file or the escape in "done\nNext"
        rf"""(?<![\w\\/:.%$-])(?!HK[A-Z_]{{2}})(?P<user>
            (?:[A-Z][A-Z\d-]{{1,14}}\\{{1,2}}(?![nrt]\p{{Lu}})|[A-Za-z][A-Za-z\d-]{{2,14}}\\(?![nrtux]))
            (?=\p{{L}}[\w.])(?>{_ACCOUNT}))(?![\\{{])(?<!\.(?i:exe|dll|txt|log|ini|py|pdf|docx?))""",
    )
]
# "Use s3cret as your password", "s3cret is the password"
_BEFORE_PASSWORD = regex.compile(
    r"""(?<!\S)["']?(?P<value>\S{4,100}?)["']?\ (?:as|is)\ (?:the|my|your|his|her|our|their|a)
    \ (?:\p{L}{1,12}\ )?pass(?:word|phrase|code)\b""",
    regex.VERBOSE,
)


def find_credentials(text: str, lexicon: Lexicon) -> Iterator[Span]:
    """Yield the spans of secrets and user names. The spans may overlap."""
    for label in _LABELS:
        for match in label.pattern.finditer(text):
            spans = _find_assigned_value(text, match, label, lexicon)
            if spans is None:
                spans = list(_iter_values_in_sentence(text, match.end(), label, lexicon))
            yield from spans
            if spans and label.type == "USER_NAME":
                yield from _iter_paired_password(text, spans[0].end)

    groups: dict[str, EntityType] = {"user": "USER_NAME", "secret": "SECRET"}
    for pattern in _SYNTAX:
        for match in pattern.finditer(text):
            for group, value in match.groupdict().items():
                if value and not _PLACEHOLDER.fullmatch(value):
                    yield Span(match.start(group), match.end(group), groups[group])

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
    if _PLACEHOLDER.fullmatch(value):
        return []
    is_syntax = bool(match["equals"] or match["quoted"])
    if value.lower() in words.NOT_VALUES:
        is_label_as_value = value.lower() == "password" and label.type == "SECRET"
        if not is_label_as_value:
            return [] if is_syntax else None
    if is_syntax:
        return [Span(start, end, label.type)]

    # A colon is also punctuation, as in "User: thanks for that".
    rest = _REST_OF_LINE.match(text, end)
    if label.is_sure and rest and value.isalpha() and FUNCTION_WORDS.isdisjoint(rest[0].split()):
        end = rest.end()
    is_setting = value.islower() and text[end : end + 1] in ("", "\n", "\r")
    is_in_identifier = text.endswith("_", 0, label_match.start())
    stands_out = _looks_like_code(value) or (label.is_english and _is_unknown(value, lexicon))
    if label.is_sure or is_in_identifier or stands_out or is_setting:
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
        if _PLACEHOLDER.fullmatch(value) or value.lower() in words.NOT_VALUES:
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
    is_english = label.is_english and text[max(start - 20, 0) : start].isascii()
    if label.type == "USER_NAME":
        may_follow = is_announced or previous in ("", "as")
    else:
        may_follow = previous in ("is", "was", "is:")
    if is_english and may_follow and _is_unknown(value, lexicon):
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
