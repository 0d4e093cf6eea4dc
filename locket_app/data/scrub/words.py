"""Splits text into words and folds them, and lists titles, function words and the like."""

import unicodedata

import regex

from locket_app.core.unicode import normalize_unicode

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # scripts that put no space between words
# A run of letters, digits and combining marks, or one character of an unspaced script.
WORD = regex.compile(rf"[{UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+", regex.V1)


def word_set(words: str) -> frozenset[str]:
    """Return the set of the words in a string, which are separated by whitespace."""
    return frozenset(words.split())


TITLES = word_set(
    """mr mrs ms miss mx dr doctor prof professor sir dame lord lady rev reverend fr hon judge
    justice messrs mme mlle madam madame monsieur herr frau sr sra srta senor senora capt captain
    lt lieutenant sgt sergeant col colonel gen rabbi imam sheikh pastor prophet"""
)
NAME_PARTICLES = word_set(
    "van von der den de del della di da das do dos du la le el al bin bint ibn ben ter ten af zu"
)
NAME_SUFFIXES = word_set("jr sr ii iii iv md phd dds dvm esq qc kc")
FUNCTION_WORDS = word_set(
    """a about above after again against all also although am an and any are as at be because been
    before being below between both but by can could dear did do does down during each either even
    every few for from had has have he hello her here hers hey hi him his how however i if in into
    is it its just may me might more most much must my neither never no none nor not now of off oh
    ok okay on once only onto or other our ours out over per please she should since so some such
    than thank thanks that the their them then there these they this those though through to too
    under until up upon us very via was we were what when where whether which while who whom whose
    why will with within without would yes yet you your yours"""
)
FUNCTION_WORDS_THAT_ARE_NAMES = word_set("will may")
MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def fold(word: str) -> str:
    """Return the word in lower case and without accents, which is how words are compared."""
    if word.isascii():
        return word.lower()
    # Going through upper case makes the dotless i of Turkish equal to its capital, I.
    caseless = normalize_unicode("NFKD", word).upper().casefold()
    letters = normalize_unicode("NFKD", caseless)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def split_and_fold(text: str) -> list[str]:
    """Split the text into words and fold them. A word of combining marks alone is dropped."""
    words = map(fold, WORD.findall(text))
    return [word for word in words if word]


def extract_name_parts(name: str) -> list[str]:
    """Return the words of a name that could identify the person on their own.

    Titles, initials, numbers, particles ("van") and suffixes ("Jr") are left out.
    """
    words = WORD.findall(name)
    is_all_lower_case = name.islower()
    parts = []
    for index, word in enumerate(words):
        folded = fold(word)
        if len(folded) <= 1 or folded.isdigit():
            continue
        # Case and position matter here, because Ben and Lord are also names.
        is_suffix = folded in NAME_SUFFIXES and index > 0
        is_particle = word in NAME_PARTICLES and not is_all_lower_case
        is_title = folded in TITLES and index < len(words) - 1
        if not (is_suffix or is_particle or is_title):
            parts.append(word)
    return parts
