"""Rules that label the people whom the NER models missed, and extend names to their full length."""

from itertools import pairwise

import regex

from locket_app.data.scrub.lexicon import Lexicon
from locket_app.data.scrub.tokens import Word
from locket_app.data.scrub.words import (
    FUNCTION_WORDS,
    NAME_PARTICLES,
    NAME_SUFFIXES,
    TITLES,
    WEEKDAYS,
    word_set,
)

# What may separate two words of one name: spaces, a hyphen, an apostrophe, a caret, or nothing.
_GAP_INSIDE_NAME = regex.compile(r"[^\S\n]{1,2}|[-\u2010\u2011'\u2019^]|")
# After an initial or a title there may be a dot as well: "J. Berg", "J.-P.", "O'Dwyer".
_GAP_AFTER_ABBREVIATION = regex.compile(r"\.?[^\S\n]{0,2}|\.?-|['\u2019^]")
# Words that a name often follows: "call me ", "Dear ", "Regards, ".
_INTRODUCTION = regex.compile(
    r"""(?i)(?:\b(?:name(?:'s|\ is|\ was|:)|named|call(?:s|ed)?\ me|dear|hi|hello|i'm|i\ am|signed)
    |\b(?:regards|thanks|sincerely|cheers),)\s{1,8}\Z""",
    regex.VERBOSE | regex.REVERSE,
)
# Words after which even "will" or "may" is a name: "name is ", "name's ", "name: ".
_NAME_IS = regex.compile(r"(?i)\bname(?:'s| is|:) \Z", regex.REVERSE)
_MR_AND_MRS = regex.compile(r"\bMr\.? and Mrs\b")
# What comes before the field of an HL7 segment that holds a person's name
_BEFORE_HL7_NAME = regex.compile(
    r"\b(?:PID(?:\|[^|\n]{0,200}){4}|NK1\|\d{0,4}|GT1(?:\|[^|\n]{0,200}){2})\|\Z", regex.REVERSE
)

# Unlike "judge" or "miss", these are never ordinary words.
_UNAMBIGUOUS_TITLES = word_set("mr mrs ms mx dr prof mme mlle messrs herr frau capt sgt")
_ONE_LETTER_WORDS = ("i", "a")
_MIN_UNCASED_NAME_LENGTH = 4


def label_people(text: str, words: list[Word], lexicon: Lexicon) -> None:
    """Label more of the words as PERSON, in place."""
    for index, word in enumerate(words):
        follows_title = index > 0 and _is_name_after_title(words[index - 1], word, lexicon)
        if follows_title or (word.entity_type is None and _looks_like_name(text, word, lexicon)):
            word.entity_type = "PERSON"

    for surname, given_name in pairwise(words):
        if _is_caret_name(text, surname, given_name, lexicon):
            surname.entity_type = given_name.entity_type = "PERSON"

    for index in range(1, len(words)):
        next_word = words[index + 1] if index + 1 < len(words) else None
        if _extends_name_right(words[index - 1], words[index], next_word, lexicon):
            words[index].entity_type = "PERSON"

    for index in reversed(range(len(words) - 1)):
        if _extends_name_left(words[index], words[index + 1], lexicon):
            words[index].entity_type = "PERSON"

    # "Mr and Mrs Long" is one span.
    for index, word in enumerate(words):
        if word.text == "Mr" and _MR_AND_MRS.match(text, word.start):
            for couple_word in words[index : index + 2]:
                couple_word.entity_type = "PERSON"


def are_adjacent_in_name(left: Word, right: Word) -> bool:
    """Return whether the gap between two consecutive words could lie inside a person's name."""
    may_be_abbreviation = (
        len(left.folded) == 1
        or left.folded in TITLES
        or left.folded == "st"
        or (len(left.folded) == 2 and left.is_capitalised and left.is_person)
    )
    allowed_gap = _GAP_AFTER_ABBREVIATION if may_be_abbreviation else _GAP_INSIDE_NAME
    return bool(allowed_gap.fullmatch(right.gap_before))


def _is_name_after_title(title: Word, word: Word, lexicon: Lexicon) -> bool:
    """Return whether `title` is indeed a title, and the word after it is a name."""
    if title.folded not in TITLES or not word.folded.isalpha():
        return False
    if not (are_adjacent_in_name(title, word) or word.gap_before in ("\n", ".\n")):
        return False
    if title.folded in _UNAMBIGUOUS_TITLES and title.is_capitalised and word.is_capitalised:
        return word.is_initial or word.folded not in FUNCTION_WORDS or word.gap_before == " "
    is_title = title.folded in _UNAMBIGUOUS_TITLES or title.is_capitalised
    return is_title and lexicon.could_be_name(word.folded)


def _is_caret_name(text: str, surname: Word, given_name: Word, lexicon: Lexicon) -> bool:
    """Return whether the words are a name as HL7 and DICOM write it: "BERG^ANNA"."""
    if given_name.gap_before != "^" or not (surname.folded + given_name.folded).isalpha():
        return False
    if surname.is_person or _BEFORE_HL7_NAME.match(text, 0, surname.start):
        return True
    is_given_name = given_name.is_person or given_name.folded in lexicon.given_names
    return is_given_name and len(given_name.folded) > 2


def _looks_like_name(text: str, word: Word, lexicon: Lexicon) -> bool:
    """Return whether the word lists, the word's case and the words before it point to a name."""
    folded = word.folded
    if folded in lexicon.frequent_given_names and _NAME_IS.match(text, 0, word.start):
        return True
    if not lexicon.could_be_name(folded):
        return False
    if _INTRODUCTION.match(text, 0, word.start):
        return word.is_capitalised or not lexicon.is_common_word(folded)
    if lexicon.is_common_word(folded):
        return False
    is_long_enough = len(folded) >= _MIN_UNCASED_NAME_LENGTH
    if word.text.islower():
        return is_long_enough and folded in lexicon.frequent_given_names
    if word.text.isupper():
        return is_long_enough and lexicon.is_listed_name(folded) and not lexicon.is_english(folded)
    if word.is_misc:
        return not lexicon.is_english(folded)
    return word.is_capitalised


def _could_be_surname(word: Word, lexicon: Lexicon) -> bool:
    """Return whether the word has a capital that is not explained by the start of a sentence."""
    if not word.is_capitalised or not word.folded.isalpha() or word.folded in FUNCTION_WORDS:
        return False
    if word.gap_before == " " and word.text.istitle() and word.text not in WEEKDAYS:
        return True
    return not lexicon.is_common_word(word.folded) or lexicon.is_listed_name(word.folded)


def _extends_name_right(name: Word, word: Word, next_word: Word | None, lexicon: Lexicon) -> bool:
    """Return whether `name` is a person's, and the unlabelled word after it belongs to it."""
    if not name.is_person or word.entity_type is not None:
        return False
    if word.folded in NAME_SUFFIXES and word.gap_before in (" ", ", ") and word.is_capitalised:
        return True
    is_possessive = word.folded == "s" and not word.is_capitalised
    if is_possessive or not are_adjacent_in_name(name, word):
        return False

    name_goes_on = (
        next_word is not None
        and are_adjacent_in_name(word, next_word)
        and (next_word.is_person or _could_be_surname(next_word, lexicon))
    )
    if word.is_initial:
        return name_goes_on or word.folded not in _ONE_LETTER_WORDS
    if len(word.folded) == 1 or word.folded in NAME_PARTICLES:
        return name_goes_on
    if name.text.islower():
        return lexicon.could_be_name(word.folded) and not lexicon.is_common_word(word.folded)
    starts_sentence = "." in word.gap_before and not name.is_initial
    if starts_sentence and lexicon.is_english(word.folded):
        return False
    return _could_be_surname(word, lexicon) or (word.gap_before == "-" and word.is_capitalised)


def _extends_name_left(word: Word, name: Word, lexicon: Lexicon) -> bool:
    """Return whether `name` is a person's, and the unlabelled word before it belongs to it."""
    if not name.is_person or word.entity_type is not None or not are_adjacent_in_name(word, name):
        return False
    if word.folded in TITLES:
        return word.is_capitalised or word.folded in _UNAMBIGUOUS_TITLES
    if name.folded in TITLES or not word.folded.isalpha():
        return False
    if len(word.folded) == 1:
        if word.gap_before in ("'", "\u2019"):  # the end of a contraction, as in "it's"
            return False
        return word.folded not in _ONE_LETTER_WORDS or "." in name.gap_before
    if word.folded in NAME_PARTICLES:
        return word.folded not in FUNCTION_WORDS
    if word.is_capitalised:
        is_given_name = word.folded in lexicon.given_names and word.folded not in FUNCTION_WORDS
        return is_given_name or not lexicon.is_common_word(word.folded)
    return name.text.islower() and lexicon.could_be_name(word.folded)
