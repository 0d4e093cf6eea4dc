"""Finds street addresses.

First it finds an anchor: a part that only an address has, such as "48 Alder Row" or a postcode.
Then it extends the anchor to the left and to the right, to take in the rest of the address.
"""

from collections.abc import Collection, Iterator

import regex
from faker.providers.address.en_US import Provider as AmericanAddresses

from locket_app.data.scrub.lexicon import Lexicon
from locket_app.data.scrub.spans import Span
from locket_app.data.scrub.words import (
    FUNCTION_WORDS,
    MONTHS,
    NAME_PARTICLES,
    TITLES,
    fold,
    word_set,
)

_MAX_CHARACTERS_BEFORE_ANCHOR = 80
_MAX_WORDS_AFTER_ANCHOR = 16
_MIN_BARE_NAME_LENGTH = 4

# Small words inside the name of a street or a town, as in "Frankfurt am Main".
_LINKING_WORDS = NAME_PARTICLES | word_set(
    "des les los las sur sous en nad pod am im an upon na y e i d l"
)
# These start the next field of a letterhead or a signature. "Dr" may be short for "Drive".
_NEXT_FIELD_WORDS = (TITLES - {"dr"}) | word_set("tel telephone phone fax email e-mail")
# Common words that belong to an address nevertheless.
_ADDRESS_WORDS = word_set(
    "apt apartment suite unit flat floor box room building street road avenue"
)

# --- The parts of the patterns ---

_NOT_FUNCTION_WORD_OR_MONTH = rf"(?!(?i:{'|'.join(sorted(FUNCTION_WORDS) + list(MONTHS))})\b)"
_REST_OF_WORD = r"[\p{L}\p{M}'\u2019-]{0,40}"
# "5th"
_ORDINAL = r"\d{1,3}(?:st|nd|rd|th)"
# One capitalised word of a street's name: "Maple", "N.", "5th"
_NAME = rf"(?:{_NOT_FUNCTION_WORD_OR_MONTH}\p{{Lu}}{_REST_OF_WORD}\.?|{_ORDINAL})"
# The same in any case: "maple"
_ANY_WORD = rf"(?:{_NOT_FUNCTION_WORD_OR_MONTH}\p{{L}}{_REST_OF_WORD}|{_ORDINAL})"
# A house number: "48", "12a" or "7-9", but not "48%", "4.8" or "48 kg"
_HOUSE = r"\d{1,5}[A-Za-z]?(?:[-/]\d{1,4}[A-Za-z]?)?(?![\w%]|[.,:]\d|\ (?:mc?g|ml|kg|km|mm)\b)"

# Street types that seldom mean anything else, so that they count in any case.
_STREET = "street|st|str|road|rd|avenue|ave|boulevard|blvd|lane|ln|terrace|crescent|highway|hwy"
# The long list of English street types, many of which are ordinary words: "Row", "Park", "View"
_EXTRA_STREET_TYPES = ("Close", "Mews", "Quay", "Parade", "Dr", "Ct", "Pl")
_ANY_STREET_TYPE = "|".join(sorted({*AmericanAddresses.street_suffixes, *_EXTRA_STREET_TYPES}))
# Street types in other languages that come before the name: "rue de la Paix"
_FOREIGN_PREFIX = r"""rue|rua|r\.|ul\.|ulica|ulice|al\.|aleja|avenida|avda\.?|av\.?|avenue|calle
    |c/|carrer|carrera|camino|paseo|plaza|praça|travessa|estrada|alameda|viale|piazza|piazzale
    |corso|vicolo|strada|chemin|allée|impasse|quai|boulevard|bd\.?|jalan|jl\.|λεωφόρος|οδός|ул\.
    |улица"""
# Those that come after it: "Lindenstraße"
_FOREIGN_SUFFIX = r"""stra(?:ss|ß)e|str\.|gasse|weg|platz|allee|damm|ufer|graben|straat|laan|plein
    |gracht|kade|dreef|singel|gatan?|vägen|väg|gränd|gade|vej|stræde|ve[ig]en|vei|katu|tie|kuja
    |polku|vegur|braut|str(?:æ|ae)ti|utca|út|útja|körút|tér|cesta|ulica|caddesi|sokak|iela"""
# Their abbreviations: "Kossuth u."
_SHORT_FOREIGN_SUFFIX = r"(?:u|krt|rkp|cad|sok|tn|mnt)\."
# Words that announce an address: "address is", "lives at", "shipped to"
_CUE = r"""(?i:address(?:es)?(?:\ is|\ to|\ was)?:?
    |(?:live[sd]?|living|reside[sd]?|located)\ (?:at|on)
    |(?:sen[dt]|ship(?:ped)?|deliver(?:ed)?|moved|return(?:ed)?)\ to|(?:side|corner)\ of)"""

# --- Anchors ---

_ANCHOR = regex.compile(
    rf"""\b(?:
    # "48 Alder Row"
      {_HOUSE},?\ (?:{_NAME}\ ){{1,4}}(?:{_ANY_STREET_TYPE}|{_ANY_STREET_TYPE.upper()})\b
    # "48 alder road"
    | {_HOUSE},?\ (?:{_ANY_WORD}\ ){{1,3}}(?i:{_STREET}|drive|close|court)\b
    # "Alder Road", but not where "St" means "Saint", as in "Visit St. Louis"
    | (?:{_NAME}\ ){{1,3}}(?=\p{{Lu}})(?i:{_STREET})\b(?!\.?\ \p{{Lu}}\p{{Ll}}(?<=St\.?\ ..))
    # "7 rue Lepic"
    | {_HOUSE},?\ (?i:{_FOREIGN_PREFIX}|via|place|route)\ \p{{L}}{_REST_OF_WORD}
    # "the corner of Elm", if "and Oak" follows
    | (?i:(?:the\ )?(?:corner|intersection))\ of\ {_NAME}
        (?=(?:\ \S{{1,30}}){{0,5}}\ (?:and|&)\ \p{{Lu}})
    # "Alder 48", if "Street" follows
    | (?:{_NAME}\ ){{1,3}}{_HOUSE}(?=\ (?i:{_STREET})\b)
    # "Calle Mayor 12"
    | (?:(?i:{_FOREIGN_PREFIX})|Via)\ (?:\p{{L}}{_REST_OF_WORD}\.?,?\ ){{1,6}}{_HOUSE}
    # "Lindenstraße 12a", "Kossuth u. 12"
    | (?:(?:{_NAME}\ |\p{{L}}{{2}}{_REST_OF_WORD})(?i:{_FOREIGN_SUFFIX})
        |{_NAME}\ {_SHORT_FOREIGN_SUFFIX})\ {_HOUSE}
    # "Apt. 4B"
    | (?:(?i:apt|apartment|suite)|Ste|Flat|Unit|UNIT)\.?\ \#?{_HOUSE}
    # "PO Box 77"
    | (?i:p\.?\ ?o\.?\ ?box|postfach|postbus|(?:psc|unit)\ \d{{1,6}},?\ box)\ \d{{1,6}}
    # American military mail: "APO AE 09012"
    | (?i:(?:(?:uss|usns|usnv|uscgc)\ [^\n]{{1,30}}\s{{1,4}})?[afd]po,?\ a[aep]\ \d{{5}})
    # British and Canadian postcodes: "LS1 4AP", "K1A 0B1"
    | (?:[A-Z]{{1,2}}\d[A-Z\d]?\ \d[A-Z]{{2}}|[A-Z]\d[A-Z]\ ?\d[A-Z]\d)\b
    # A state and a ZIP code: "IL 62704"
    | (?:{"|".join(AmericanAddresses.states_abbr)})\ {{1,2}}\d{{5}}(?:-\d{{4}})?\b
    # "10969", after "postcode is"
    | (?i:zip|zip\ ?code|post(?:al)?\ ?code)(?:\ is|:)?\ \K\d[\d-]{{2,9}}
    # "48 alder row", after a cue
    | {_CUE}\s{{1,8}}\K{_HOUSE}\ (?:{_ANY_WORD}\ ){{1,3}}(?i:{_ANY_STREET_TYPE})\b
    # "48 Alder" or "Alder 48", after a cue
    | {_CUE}\s{{1,8}}\K(?:{_HOUSE}\ (?:{_HOUSE}\ )?{_NAME}|(?:{_NAME}\ ){{1,4}}{_HOUSE})
    )""",
    regex.VERBOSE,
)
# Much of the world writes a street as a bare name and a number: "Vinohrady 25".
_NAME_AND_NUMBER = regex.compile(
    rf"\b(?P<before>{_HOUSE} (?:{_ANY_WORD} ){{0,3}})?(?P<name>{_ANY_WORD}) (?P<house>{_HOUSE})"
)
_HOUSE_IN_SENTENCE = regex.compile(r"(?<=\p{Ll}:? )\d")

# --- What surrounds an anchor ---

_ADDRESS_START = regex.compile(
    rf"""\b
    # The first of two streets that cross: "the corner of Elm and "
    (?:(?i:(?:the\ )?(?:corner|intersection)\ of)\ (?:{_NAME}\ ){{0,3}}|{_NAME}\ (?=and))?
    (?:(?<=\p{{L}}\ )and\ )?
    # House numbers, and then the first words of the street's name: "900 N. "
    (?:{_HOUSE},?\ ){{0,2}}
    (?:(?:{_NAME}\ (?:(?:{"|".join(sorted(_LINKING_WORDS))})\ )?){{1,3}}(?=\p{{L}}))?""",
    regex.VERBOSE,
)
_NEXT_WORD = regex.compile(
    r"""
    # Spaces, commas, and up to two line breaks with the marks of a quoted mail or a list
    (?P<gap>[ ,]{0,4}(?:\r?\n[ \t>?|*,]{0,12}){0,2}(?:-\ )?)
    # A word or a number, perhaps in brackets, which is not a label or a part of an e-mail address
    (?P<word>\(?[\p{L}\p{N}\p{M}\p{Sm}\#][\p{L}\p{N}\p{M}'\u2019/-]{0,40}+\)?)(?![:@])""",
    regex.VERBOSE,
)
# A dot that need not end the sentence: "N.", "Ave.", "12."
_ABBREVIATION_DOT = regex.compile(
    r"(?:\b(?i:\p{L}|apt|ste|st|str|rd|ave?|blvd|no|nr|ul|dr|mt|ft)|\d)\.\Z", regex.REVERSE
)
# A dot after a word that is too long to be an abbreviation
_SENTENCE_END = regex.compile(r"\p{L}{4}\. ")
_CORNER = regex.compile(r"(?i)(?:the )?(?:corner|intersection) ")
# The second street at a corner: " and Oak"
_CROSS_STREET = regex.compile(rf"\.? (?:and|&) (?:\S{{1,5}} )?{_NAME}(?<!\.)")


def find_addresses(
    text: str, lexicon: Lexicon, other_value_starts: Collection[int]
) -> Iterator[Span]:
    """Yield the spans of street addresses, which may overlap.

    `other_value_starts` holds the offsets at which other values, such as phone numbers, start.
    """
    for anchor_start, anchor_end in _iter_anchors(text, lexicon):
        start = _extend_left(text, anchor_start)
        end = _extend_right(text, anchor_end, lexicon, other_value_starts)
        if _CORNER.match(text, start) and (cross_street := _CROSS_STREET.match(text, end)):
            end = _extend_right(text, cross_street.end(), lexicon, other_value_starts)
        yield Span(start, end, "STREET_ADDRESS")


def _iter_anchors(text: str, lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    for match in _ANCHOR.finditer(text):
        yield match.span()
    if "\n" in text:
        # An anchor may be wrapped, if it starts with a house number that follows a word.
        for match in _ANCHOR.finditer(text.replace("\n", " ")):
            if _HOUSE_IN_SENTENCE.match(text, match.start()):
                yield match.span()
    for match in _NAME_AND_NUMBER.finditer(text, overlapped=True):
        name = fold(match["name"])
        is_alphabetic = name.replace("-", "").isalpha()
        if len(name) < _MIN_BARE_NAME_LENGTH or not is_alphabetic or lexicon.is_common_word(name):
            continue
        # A name and a number are weak evidence, so two of these three signs are needed.
        is_foreign = not lexicon.is_english(name)
        is_capitalised = match["name"].istitle()
        follows_number = bool(match["before"])
        if [is_foreign, is_capitalised, follows_number].count(True) >= 2:
            yield match.span()


def _extend_left(text: str, anchor_start: int) -> int:
    """Return where the address starts, with the house numbers and names before its anchor."""
    for start in range(max(0, anchor_start - _MAX_CHARACTERS_BEFORE_ANCHOR), anchor_start):
        if not text[start].isalnum() or text.startswith("and ", start):
            continue
        match = _ADDRESS_START.match(text, start)
        reaches_anchor = match is not None and match.end() >= anchor_start
        if reaches_anchor and not _SENTENCE_END.search(text, start, anchor_start):
            return start
    return anchor_start


def _extend_right(
    text: str, anchor_end: int, lexicon: Lexicon, other_value_starts: Collection[int]
) -> int:
    """Return where the address ends, with the flat, town, postcode and country after its anchor."""
    end = anchor_end  # of the last word that belongs to the address for certain
    position = anchor_end  # of the scan, which may be ahead by some linking words
    for _ in range(_MAX_WORDS_AFTER_ANCHOR):
        follows_dot = _ABBREVIATION_DOT.match(text, 0, position + 1) is not None
        if follows_dot:
            position += 1
        match = _NEXT_WORD.match(text, position)
        if match is None:
            break
        word = match["word"].strip("()")
        folded = fold(word)
        if folded in _NEXT_FIELD_WORDS or _starts_other_value(match, other_value_starts):
            break
        if _starts_sentence(folded, match["gap"], lexicon, follows_dot=follows_dot):
            break

        position = match.end()
        if folded in _LINKING_WORDS and word.islower():
            continue  # it counts only if more of the address follows
        if _is_ordinary_word(word, lexicon):
            break
        closes_outer_bracket = match["word"].endswith(")") and "(" not in text[end:position]
        end = position - 1 if closes_outer_bracket else position
    return end


def _starts_other_value(match: regex.Match[str], other_value_starts: Collection[int]) -> bool:
    """Return whether another value starts at the matched word, on a new line or in brackets."""
    is_set_apart = "\n" in match["gap"] or match["word"].startswith("(")
    return is_set_apart and match.start("word") in other_value_starts


def _starts_sentence(folded: str, gap: str, lexicon: Lexicon, *, follows_dot: bool) -> bool:
    """Return whether the word starts a new sentence or paragraph, and so ends the address."""
    if folded in _ADDRESS_WORDS:
        return False
    if follows_dot and gap == " ":
        return lexicon.is_common_word(folded)
    follows_blank_line = gap.count("\n") > 1
    return follows_blank_line and (lexicon.is_common_word(folded) or folded.isdigit())


def _is_ordinary_word(word: str, lexicon: Lexicon) -> bool:
    """Return whether the word belongs to the sentence around an address, and not to the address."""
    folded = fold(word)
    is_state_code = len(word) == 2 and word.isupper()  # such as "IN" or "OR"
    if folded in FUNCTION_WORDS and not is_state_code:
        return True
    if not word.islower() or len(folded) <= 2 or folded in _ADDRESS_WORDS:
        return False
    has_digit = any(map(str.isdigit, folded))
    return lexicon.is_english(folded) and not lexicon.is_proper_noun(folded) and not has_digit
