"""Regular expressions for values with a recognisable format: dates, amounts, contacts and numbers.

No repetition can backtrack far, so matching takes linear time. The patterns are compiled in verbose
mode, where a literal space has to be escaped. Each has a comment with examples of what it matches.
"""

from collections.abc import Iterator
from functools import cache

import regex
from faker.providers.currency import Provider as Currencies

from locket_app.data.scrub.spans import EntityType, Span
from locket_app.data.scrub.words import MONTHS

# A space, or a line break where the text was wrapped.
_SPACE = r"(?:[^\S\n]{1,3}|[^\S\n]{0,2}\n[^\S\n]{0,8})"
_DASH = r"[\-\u2010-\u2015]"
# "seven", "fifteen", "forty"
_NUMBER_WORD = """(?i:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve
    |(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"""
# "42", "forty-two"
_SMALL_NUMBER = rf"(?:\d{{1,3}}|{_NUMBER_WORD}(?:[\ -]{_NUMBER_WORD})?)"

# --- Dates, durations and ages ---

_SHORT_MONTHS = "|".join(month[:3] for month in MONTHS)
# "March", "Sept."
_MONTH = rf"(?i:(?:{'|'.join(MONTHS)})\b|(?:Sept|{_SHORT_MONTHS})\b\.?)"
# A month that is not also a verb. With no year beside it, "2 may" is not a date.
_UNAMBIGUOUS_MONTH = rf"(?!(?:may|march|mar)\b){_MONTH}"
# "04", "14th"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?i:st|nd|rd|th)?"
# "14", "3, 4 and 7", "3-5"
_DAYS = rf"(?:{_DAY}(?:,\ |\ (?:and|to|or)\ |\ ?{_DASH}\ ?)){{0,6}}{_DAY}"
# 1800 to 2099
_YEAR = r"(?:1[89]|20)\d\d"
# "9:30 pm", "09:30:00Z", "09:30+01:00"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:\ ?(?i:[ap]m\b)|Z|[+-]\d\d:?\d\d)?"
_ONE_DATE = rf"""\b(?:
    # "14 March 1978", "14th of March"
      {_DAYS}\.?{_SPACE}(?:of{_SPACE})?(?:{_MONTH},?{_SPACE}{_YEAR}|{_UNAMBIGUOUS_MONTH}(?<!\.))
    # "March 14th, 1978", "March 1978"
    | {_MONTH}{_SPACE}(?:(?:the\ )?{_DAYS},?{_SPACE}?|of\ )?{_YEAR}
    # "March the 14th"
    | {_UNAMBIGUOUS_MONTH}{_SPACE}(?:the\ )?{_DAYS}
    # "14-Mar-78"
    | \d\d?[-/]?(?i:{_SHORT_MONTHS})[-/]?\d\d(?:\d\d)?
    # "1978-03-14", "14.03.78" or "3/1978", but not as a part of a longer number
    | (?<!\d[-/.])(?:{_YEAR}[-/.][01]?\d[-/.]{_DAY}
        | {_DAY}[-/.]{_DAY}[-/.](?:{_YEAR}|\d\d)
        | [01]?\d/{_YEAR})(?![-/.]\d)
    )(?:(?:T|,?\ {{1,2}}){_TIME})?(?!\w)"""
# One date or several: "between 2 May and 9 June 1978", "end of June 1978". Dates in a row are one
# span, because they share their year, and a range is one fact.
_DATES = rf"""(?:\b(?i:between)\ (?={_ONE_DATE}\ and\ {_ONE_DATE})|\b(?:beginning|end)\ of\ )?
    {_ONE_DATE}(?:(?:,|,?\ (?:and|to|until)){_SPACE}{_ONE_DATE}){{0,8}}"""
# "two years and six months", or the "five years" of "five years in prison"
_DURATION = rf"""\b{_SMALL_NUMBER}\ years?,?\ (?:and\ )?{_SMALL_NUMBER}\ months?\b(?:['\u2019]s?)?
    | \b{_SMALL_NUMBER}[\ -](?:year|month)s?(?:['\u2019]s?)?
        (?=\ (?:of\ |in\ )?(?:imprisonment|prison|jail))"""
# "1978", "1978-82" or "1970s", but not the digits of an amount
_LONE_YEAR = rf"(?<![\w$£€]|\d[.,])(?:19|20)\d\d(?:{_DASH}(?:{_YEAR}|\d\d)|s)?(?!\w|[.,]\d)"
# "forty-two years old", "42 y/o", "aged 42"
_AGE = rf"""\b(?:{_SMALL_NUMBER}[\ -](?:years?[\ -]old|years\ of\ age|y/?o)
    | (?i:aged?(?:\ of|:)?)\ {_SMALL_NUMBER})\b"""

# --- Amounts of money ---

# "1,200.50", "3 000", "2 million", "40k"
_FIGURE = r"\d{1,12}(?:[,.]\d{1,3}|[\ \u00a0\u202f]\d{3}\b){0,5}(?:\ ?(?:[mb]illion|bn|[kKmM])\b)?"
_CODES_THAT_ARE_WORDS = ("ALL", "TOP", "CUP")
_ISO_CODES = "|".join(
    code for code, _ in Currencies.currencies if code not in _CODES_THAT_ARE_WORDS
)
# "EUR", and some codes that are out of use
_CURRENCY_CODE = rf"(?:{_ISO_CODES}|ATS|DEM|FRF|ITL|ESP|NLG|BEF|FIM|GRD|TRL)"
# "euros", "pounds sterling"
_CURRENCY = r"""(?i:euros?|dollars?|pounds?(?:\ sterling)?|liras?|lire|francs?|zlotys?|kron[aeo]r?
    |sc?hillings?|marks|ro?ubles?|rupees?|pesos?|pesetas?|yen|yuan|forints?|korunas?|hryvnias?)"""
_ONE_AMOUNT = rf"""
    # The currency comes first: "US$40", "EUR 3,000"
    (?:(?:\b[A-Z]{{1,2}})?\p{{Sc}}\ ?|\b{_CURRENCY_CODE}{_SPACE}?){_FIGURE}
    # The figure comes first: "40 €", "40 EUR", "40 Swiss francs (CHF)"
    | \b{_FIGURE}(?:\ ?[€£]|{_SPACE}?{_CURRENCY_CODE}\b
        | {_SPACE}(?:(?:new\ |\p{{Lu}}\p{{L}}{{1,12}}\ ){{0,2}}){_CURRENCY}\b
          (?:\ \([A-Z]{{3}}\))?)"""
_ROUGHLY = r"(?:approximately|approx\.|about|around)\ "
# An amount, perhaps with its conversion: "about 40 francs (approximately EUR 6)"
_AMOUNT = rf"(?:\b{_ROUGHLY})?(?:{_ONE_AMOUNT})(?:\ [(\[](?:{_ROUGHLY})?(?:{_ONE_AMOUNT})[)\]])?"

# --- E-mail addresses, URLs and handles ---

# One part of a domain name, between its dots
_DNS_LABEL = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}_-]{0,62}"
# What comes before the "@": "o'neil+bills"
_LOCAL_PART = r"(?<![\w.%+-])\w[\w.%+'-]{0,127}"
# "@", " @ ", " [at] "
_AT = r"(?:\ ?[\[({<]\ ?(?i:at|@)\ ?[\])}>]\ ?|\ @\ |[@\uff20])"
# ".", " dot ", " [dot] "
_DOT = r"(?:\ ?[\[({<]\ ?(?i:dot|\.)\ ?[\])}>]\ ?|\ (?i:dot)\ |\.)"
_TOP_LEVEL_DOMAIN = r"(?i:com|org|net|edu|gov|mil|info|biz|io|co|uk|de|fr|eu|ca|au|nl|ch|example)\b"
_EMAIL = rf"""(?:{_LOCAL_PART}(?:{_DOT}{_DNS_LABEL}){{0,3}}|\w{{1,64}}(?=@))
    (?:
    # "bob@corp.example", "bob [at] corp [dot] com"
      {_AT}{_DNS_LABEL}(?:{_DOT}{_DNS_LABEL}){{1,8}}
    # "bob@corp"
    | @{_DNS_LABEL}
    # "bob at corp dot com". A plain "at" counts only if a dot is spelt out too.
    | \ (?i:at)\ (?:{_DNS_LABEL}\.){{0,4}}{_DNS_LABEL}(?!\.){_DOT}
        (?:{_DNS_LABEL}{_DOT}){{0,3}}(?:{_TOP_LEVEL_DOMAIN}))"""
# "Write to ann at corp.com" holds an address, but "shop at corp.com" does not.
_SPOKEN_EMAIL = rf"""(?i:\b(?:e-?mail|address|write|contact|reach)\b)[^\n.]{{0,30}}?
    \K{_LOCAL_PART}\ at\ (?:{_DNS_LABEL}\.){{1,4}}{_TOP_LEVEL_DOMAIN}"""
# "https://firm.example/a?b=1" or "firm.com/a", without the punctuation that follows it
_URL = rf"""(?:\b(?i:https?://|ftp://|www\.)[^\s<>"]{{1,500}}
    | (?<![\w@.-])(?:{_DNS_LABEL}\.){{1,5}}{_TOP_LEVEL_DOMAIN}(?:/[^\s<>"]{{0,500}})?
    )(?<![.,;:!?)\]'])"""
# "@annberg"
_HANDLE = r"(?<![\w@])@\p{L}\w{2,30}"

# --- Phone numbers, card numbers and other identifiers ---

# A dash, a space, a dot or a slash
_SEPARATOR = rf"(?:[\ \u00a0]?{_DASH}[\ \u00a0]?|[\ \u00a0./])"
# "+44 (0)113 496 0123", "212.555.0142 ext. 12", "4111 1111 1111 1112"
_GROUPED_DIGITS = regex.compile(
    rf"""(?<![\w+]|\d,)(?:\+\ ?)?(?:\(\+?\d{{1,5}}\){_SEPARATOR}?)?\d{{1,40}}
    (?:(?:{_SEPARATOR}|\ ?\(\d{{1,5}}\){_SEPARATOR}?)\d{{1,20}}){{0,12}}
    (?P<extension>,?\ ?(?i:x|ext\.?|extension)\ ?\d{{1,6}})?""",
    regex.VERBOSE,
)
# Grouped digits that identify nobody: "3.14159265", "1978-1982", "1 2 3 4 5 6 7 8 9 10"
_HARMLESS_DIGITS = regex.compile(
    rf"\d{{1,3}}\.\d{{5,}}|{_YEAR} ?{_DASH} ?{_YEAR}|\d\d?(?: \d){{6,}} 10"
)
# "123-45-6789", "192.0.2.14"
_SSN_OR_IP_ADDRESS = regex.compile(r"\d{3}-\d\d-\d{4}|\d{1,3}(?:\.\d{1,3}){3}")
_MIN_DIGITS = 7
_MIN_DIGITS_WITH_DIALLING_CODE = 6
_MIN_CARD_DIGITS = 13
_MAX_CARD_DIGITS = 19

# "gb00test12345678901234", "DE00 1234 5678 9012 3456 78"
_IBAN = r"""\b(?i:[a-z]{2}\d\d[a-z\d]{11,30})\b
    | \b[A-Z]{2}\d\d(?:\ [A-Z\d]{4}){2,7}(?:\ [A-Z\d]{1,3})?\b"""
# "90417/88", "2019:1234", "1:21-cv-04567-ABC"
_CASE_NUMBER = r"""(?<![\w/])(?:\d{3,7}/\d{2,4}|\d{1,2}/\d{4}|\d{1,5}(?:/\d{1,5}){2,4}|\d{3}/\d
    | \d{4}[/:]\d{1,7}
    | (?:\d{1,2}:)?\d{2,4}-(?i:[a-z]{2,4})-\d{3,7}(?:-[A-Z]{2,4}){0,2})(?![\w/])"""
# What follows the digits in "100th", "250g" or "1080p"
_UNIT = r"(?i:st|nd|rd|th|s|[kmcµ]?[gml]|[kmgt]b|[kmg]?hz|p|px|[ap]m|ft|lbs?|mph|k)"
# "X1234567", "P-204"
_ALPHANUMERIC_ID = rf"""
    # It starts a word, and is not a measurement such as "250g" or "100-page".
    (?<![\p{{L}}\p{{N}}]|\d[.,])(?!\d{{1,4}}-?{_UNIT}\b|\d{{1,4}}-\p{{Ll}}{{3}})
    # It has five digits in a row, or three among letters.
    (?=[\w-]{{0,60}}\d{{5}}|(?=[\d-]{{0,60}}[A-Za-z])(?:[A-Za-z_-]{{0,20}}\d){{3}})
    [A-Za-z\d]++(?:[-_/][A-Za-z\d]++){{0,8}}"""
# "QQ 12 34 56 C"
_NATIONAL_INSURANCE_NUMBER = r"\b[A-Z]{2}(?:\ \d\d){3}\ [A-Z]\b"
# "09/27", after a word such as "expires" or after a card's number
_CARD_EXPIRY = r"""(?:\b(?i:exp(?:ir\p{L}{1,6})?|(?:valid|good)\ (?:thru|through|until|till|to)
        |gültig\ bis|ablaufdatum|caducidad|vencimiento|validade|scadenza)
        (?i:[\ _]?date|\ on|\ is|\ in){0,2}[\s.:="']{1,5}
    | \d{4}[\ -]?\d{4}[\ -]?\d{3,7}[\ ,;|(]{1,3})
    \K(?:(?:0?[1-9]|1[0-2])\ ?[/-]\ ?(?:20)?\d\d
        | (?<=\p{L}\W{1,5})(?:0[1-9]|1[0-2])[2-4]\d)(?![\w/])"""
# The last digits of a card: "ends in 4417", "****4417"
_CARD_ENDING = rf"""(?:\b(?i:end(?:s|ing)\ (?:in|with)(?!\ {_YEAR})
    |last\ (?:four|4)(?:\ digits)?(?:\ are|\ is|:)?)\ |[*•]{{4}}[\ -]?)\K\d{{4}}\b"""

# --- Coordinates ---

_DEGREES = r"(?:1[0-7]\d|\d\d?)"
_DECIMAL_DEGREES = rf"[-+\u2212]?{_DEGREES}\.\d{{3,20}}°?"
# "47.252876, -122.444290", but not two fractions, or a part of a longer list of numbers
_DECIMAL_COORDINATES = rf"""(?<![\w.-]|\.\d{{3,20}}[,;]?\ ?)(?!-?0\.\d{{1,20}}[,;\ ]{{1,2}}-?0\.)
    {_DECIMAL_DEGREES}(?:\ ?[,;/]\ ?|\ ){_DECIMAL_DEGREES}(?<=\d{{4}}°?|[-\u2212][\d.°]{{5,50}})
    (?!\d|[,;]?\ ?-?\d{{1,3}}\.\d{{3}})"""
_MINUTES_AND_SECONDS = r"""\ ?\d\d?(?:[.,]\d{1,8})?\ ?['\u2032\u2019]
    (?:\ ?\d\d?(?:[.,]\d{1,8})?\ ?(?:["\u2033\u201d]|['\u2032\u2019]{2}))?"""
# "47°15'10.4"", "47.25°", "47.2528", "47 15 10"
_ANGLE = rf"""-?{_DEGREES}(?:(?:[.,]\d{{1,20}})?\ ?(?:[°º]|deg\b)(?:{_MINUTES_AND_SECONDS})?
    |\.\d{{2,20}}|\ [0-5]?\d\ [0-5]?\d(?:\.\d{{1,8}})?)"""
_COMPASS_COORDINATES = rf"""(?<![\w.])(?:
    # "47.25° N, 122.44° W", "N 47° 15.173' W 122° 26.657'"
      {_ANGLE}\ ?(?:[NS]|(?i:north|south))[,;/\ ]{{0,3}}{_ANGLE}\ ?(?:[EWO]|(?i:east|west))\b
    | [NS]\ ?{_ANGLE}[,;/\ ]{{1,3}}[EWO]\ ?{_ANGLE}
    # One angle by itself, if it has minutes
    | -?{_DEGREES}\ ?[°º]{_MINUTES_AND_SECONDS}(?:\ ?[NSEW]\b)?)"""
# "lat=47.25", "Longitude: -122.44"
_LABELLED_COORDINATE = rf"""(?<!\p{{L}})
    (?:(?i:lat|latitude?|lon|lng|longitude?|breitengrad|längengrad|gps|coordinates|coords)
        |(?i:long)(?=["']?[:=]|\.?\ -?\d{{1,3}}\.\d{{3}}))
    (?:\ is|\ are|\ of)?["'>\ .:=(\[]{{1,5}}\K[-+\u2212]?{_DEGREES}[.,]\d{{2,20}}°?(?:\ ?[NSEW]\b)?
    (?:,\ ?[-\u2212]?{_DEGREES}\.\d{{2,20}})?"""


def _build_labelled_pattern(labels: str) -> str:
    """Return a pattern for a code of any format after one of the labels: "card ending in 4242"."""
    return rf"""(?:\b(?i:{labels})(?:\b|(?<=\W)))
        # Words such as "number is" may come between the label and the code.
        (?:[\ .:\#=]{{0,4}}(?i:number|num|nos?|nr|id|code|is|was|ending|ends|in|with)\b){{0,4}}
        # The match starts at the code, which must have three digits.
        [\s.:\#=]{{0,5}}\K(?=(?:[A-Za-z/.-]{{0,12}}\ ?\d){{3}})
        (?:[A-Z]{{1,4}}\ )?[A-Za-z\d]{{1,40}}(?:[-/.][A-Za-z\d]{{1,20}}|\ \d{{2,10}}\b){{0,8}}"""


_ID_LABELS = r"""id|ssn|passport|licen[cs]e|plate|mrn|nhs|pin|cvv|cvc|badge|policy|member|ref
    |reference|plots?|parcels?|serial|invoice|order|ticket|patient|employee|customer
    |social\ security"""
# Here the word before a number tells its entity type.
_LABELLED_PATTERNS: list[tuple[EntityType, str]] = [
    ("CASE_NUMBER", _build_labelled_pattern("case|docket|application|matter|claim|file")),
    ("ACCOUNT_NUMBER", _build_labelled_pattern(r"account|acct|a/c|iban|routing|sort\ code")),
    ("CREDIT_CARD", _build_labelled_pattern("card")),
    ("ID_NUMBER", _build_labelled_pattern(_ID_LABELS)),
    ("PHONE_NUMBER", _build_labelled_pattern("phone|tel|telephone|fax|mobile|cell|ext|extension")),
]
_OTHER_PATTERNS: list[tuple[EntityType, str]] = [
    ("EMAIL_ADDRESS", _EMAIL),
    ("EMAIL_ADDRESS", _SPOKEN_EMAIL),
    ("URL", _URL),
    ("ID_NUMBER", _HANDLE),
    ("DATE_TIME", _DATES),
    ("DATE_TIME", _LONE_YEAR),
    ("DATE_TIME", _CARD_EXPIRY),
    ("CREDIT_CARD", _CARD_ENDING),
    ("LOCATION", _DECIMAL_COORDINATES),
    ("LOCATION", _COMPASS_COORDINATES),
    ("LOCATION", _LABELLED_COORDINATE),
    ("AGE", _AGE),
    ("DURATION", _DURATION),
    ("AMOUNT", _AMOUNT),
    ("ACCOUNT_NUMBER", _IBAN),
    ("CASE_NUMBER", _CASE_NUMBER),
    ("ID_NUMBER", _build_labelled_pattern(r"nos?\.|number|code")),
    ("ID_NUMBER", _ALPHANUMERIC_ID),
    ("ID_NUMBER", _NATIONAL_INSURANCE_NUMBER),
]


def find_patterns(text: str) -> list[Span]:
    """Return the span of every match of every pattern. The spans may overlap."""
    labelled = list(_iter_matches(_LABELLED_PATTERNS, text))
    # A label says more about a number's type than its length does.
    labelled_offsets = {(span.start, span.end) for span in labelled}
    numbers = [
        span for span in _iter_long_numbers(text) if (span.start, span.end) not in labelled_offsets
    ]
    return [*labelled, *numbers, *_iter_matches(_OTHER_PATTERNS, text)]


def _iter_matches(patterns: list[tuple[EntityType, str]], text: str) -> Iterator[Span]:
    for entity_type, pattern in patterns:
        for match in _compile(pattern).finditer(text):
            yield Span(match.start(), match.end(), entity_type)


@cache
def _compile(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERBOSE)


def _iter_long_numbers(text: str) -> Iterator[Span]:
    for match in _GROUPED_DIGITS.finditer(text):
        entity_type = _classify_number(match[0], match["extension"] or "")
        if entity_type is not None:
            yield Span(match.start(), match.end(), entity_type)


def _classify_number(number: str, extension: str) -> EntityType | None:
    """Return the entity type that a number's length and format suggest, or None if it is harmless.

    No checksum or numbering plan is checked: a mistyped number is as private as a valid one.
    """
    num_digits = sum(map(str.isdigit, number.removesuffix(extension)))
    has_dialling_code = number.startswith(("+", "("))
    min_digits = _MIN_DIGITS_WITH_DIALLING_CODE if has_dialling_code else _MIN_DIGITS
    if num_digits < min_digits or _HARMLESS_DIGITS.fullmatch(number):
        return None
    if _SSN_OR_IP_ADDRESS.fullmatch(number):
        return "ID_NUMBER"
    if num_digits < _MIN_CARD_DIGITS or has_dialling_code or number.startswith("00"):
        return "PHONE_NUMBER"
    return "CREDIT_CARD" if num_digits <= _MAX_CARD_DIGITS else "ID_NUMBER"
