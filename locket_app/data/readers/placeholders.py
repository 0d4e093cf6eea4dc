"""Recognises what forms and databases write in place of a value that they do not have."""

import re

_NULL_MARKERS = frozenset({
    "null", "(null)", "<null>", "[null]", "\\n", "n/a", "n.a.", "na", "<na>", "nan", "nat", "nil",
    "none", "(none)", "undefined", "(blank)", "(empty)", "#n/a", "#null!", "#ref!", "#value!",
    "#name?", "#div/0!", "#num!",
})  # fmt: skip
_MAX_PLACEHOLDER_LENGTH = 40

# The first and last days of the calendars of .NET, SQL Server, Excel and Outlook.
_SENTINEL_DATES = (
    (1, 1, 1), (1753, 1, 1), (1899, 12, 30), (1899, 12, 31), (1900, 1, 0), (1900, 1, 1),
    (4501, 1, 1), (9999, 12, 31), (9999, 99, 99),
)  # fmt: skip
_SENTINEL_DATE = "|".join(
    rf"{year:04}[/.-]0?{month}[/.-]0?{day}"
    rf"|(?:0?{month}[/.-]0?{day}|0?{day}[/.-]0?{month})[/.-]{year:04}"
    for year, month, day in _SENTINEL_DATES
)
_PLACEHOLDER = re.compile(
    # An input mask that nobody filled in: `/  /`, `(___) ___-____`.
    r"[ /._()?\u2013\u2014-]++(?::[ _:]*+|)"
    # A mask with one filler throughout: `0/0/00`, `(000) 000-0000`, `XXX-XX-XXXX`.
    r"|(?:\(?(?P<filler>[0x#])(?P=filler)*+\)?(?:[ /.-]++(?P=filler)++){2,}"
    # A date's format: `dd/mm/yyyy`, `TT.MM.JJJJ`.
    r"|(?:dd|mm|tt|jj|gg|yyyy)[/.-](?:mm|dd)[/.-](?:dd|yy|jj|aa){1,2}"
    rf"|(?=\d++[/.-]\d++[/.-])(?:{_SENTINEL_DATE}))(?:[t ][\d:.+z]++(?: ?[ap]m)?)?"
)
# Elsewhere these can be answers, so they count only where a name or an identifier belongs.
_UNKNOWN = re.compile(
    r"[(\[<]?(?:unknown|unk|anonymous|anonymi[sz]ed|missing|pending|tb[acd]|n/?[dk]|declined|"
    r"refused|withheld|redacted|deleted|not (?:available|given|known|provided|set|specified)|"
    r"no ?(?:name|e-?mail|phone|number)|unbekannt|anonym|keine?(?: angabe)?|k\. ?a\.|inconnue?|"
    r"anonyme|aucune?|non renseigné|desconocid[oa]|an[oóô]nimo|sin datos|ninguno|desconhecido|"
    r"não informado|sconosciuto|onbekend|anoniem|geen|okänd|brak|неизвестно|不明|未知)[)\]>]?"
)
_MADE_UP_IDENTIFIER = re.compile(
    r"no|xx+|0+|\(?(\d)(?:[ ()./-]*+\1){6,}|(?:none|no[._-]?e?-?mail|unknown|null)@.*|n/?a@na\..*"
)


def is_null(cell: str) -> bool:
    """Return whether the cell is empty, or stands for no value, as "N/A" and "0/0/00" do."""
    if len(cell) > _MAX_PLACEHOLDER_LENGTH:
        return False
    text = cell.lower()
    return not text or text in _NULL_MARKERS or bool(_PLACEHOLDER.fullmatch(text))


def says_unknown(cell: str) -> bool:
    """Return whether the cell is a word such as "unknown" or "anonymous"."""
    return len(cell) <= _MAX_PLACEHOLDER_LENGTH and bool(_UNKNOWN.fullmatch(cell.lower()))


def is_made_up_identifier(cell: str) -> bool:
    """Return whether the cell only fills a required field, as "9999999999" or "none@x.com" does."""
    is_short = len(cell) <= _MAX_PLACEHOLDER_LENGTH
    return says_unknown(cell) or (is_short and bool(_MADE_UP_IDENTIFIER.fullmatch(cell.lower())))
