"""Judges whether values are people's names, and not those of products, places or deals."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from statistics import fmean

from locket_app.data.readers.value_patterns import could_be_name, is_organisation, sample_values
from locket_app.store.records.words import join_words, split_words

# The scores of one value. A column's score is their mean.
NOT_A_NAME = 0.0
MAYBE_A_NAME = 0.5
SURELY_A_NAME = 1.0
MIN_SCORE_OF_PEOPLE = 0.7

_REMARK = re.compile(r" [(<].*")  # as in "Ann Lee (she/her)"
_MAX_LENGTH = 120
_LOCALES = ("de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "pl_PL", "pt_BR", "sv_SE")


def score_name(value: str) -> float:
    """Score "Ann Okwu" as sure, "Okwu" and "Tunde Okwu" as possible, and "Blue Mug" as no name."""
    name = _REMARK.sub("", value[:_MAX_LENGTH])
    if not could_be_name(name) or is_organisation(name):
        return NOT_A_NAME
    given_names, common_words, spoken_words = _load_word_lists()
    words = [word for word in split_words(name) if len(word) > 1]  # without initials
    has_given_name = not given_names.isdisjoint(words)
    is_phrase = name[0].isupper() and name.split()[-1].islower()
    ends_in_noun = len(words) > 1 and words[-1] in spoken_words
    if is_phrase or ends_in_noun or not common_words.isdisjoint(words):
        return MAYBE_A_NAME if has_given_name else NOT_A_NAME
    return SURELY_A_NAME if has_given_name and len(words) > 1 else MAYBE_A_NAME


def score_names(values: Sequence[str]) -> float:
    """Return the mean score of a sample of a column's values."""
    return fmean([score_name(value) for value in sample_values(values)] or [NOT_A_NAME])


@cache
def _load_word_lists() -> tuple[set[str], set[str], set[str]]:
    """Return given names, the commonest English words, and the words of spoken English.

    zxcvbn lists a word only where it ranks highest, so "baker" is a surname and not a word.
    """
    from zxcvbn.frequency_lists import FREQUENCY_LISTS  # here, because it is slow to import

    spoken = FREQUENCY_LISTS["us_tv_and_film"]
    # Rarer words include many names, and short ones are syllables of Chinese and Korean names.
    common = (*FREQUENCY_LISTS["english_wikipedia"][:5000], *spoken[:2000])
    common_words = {word for word in common if len(word) > 3}

    given_names = {*FREQUENCY_LISTS["male_names"], *FREQUENCY_LISTS["female_names"]}
    for locale in _LOCALES:
        names = import_module(f"faker.providers.person.{locale}").Provider.first_names
        given_names.update(map(join_words, names))
    return given_names - common_words, common_words, {word for word in spoken if len(word) > 2}
