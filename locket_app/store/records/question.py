"""Splits a question into terms, and keeps what their spelling says about them."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from locket_app.store.records.everyday_words import is_everyday_word
from locket_app.store.records.words import split_words, word_set

# A long message is a paste, whose question is at one of its ends.
_CHARACTERS_AT_EACH_END = 300
_TERM = re.compile(r"[A-Za-z]+:(?=\w)|[^\s/=\u2013\u2014]+(?:/[^\s]*)*")
_SENTENCE_END = re.compile(r"[.!?:][\"')\s]*$")
_QUESTION_SENTENCE = re.compile(r"(?:[^.!?\n]|\.(?=\S)|(?<=\b[A-Z][a-z])\.)+\?")
_TWO_CAPITALISED_WORDS = re.compile(r"\w [A-Z]\S+ [A-Z]")
_POSSESSIVE_END = re.compile(r"(['\u2019][sS]|s['\u2019])\W*$")
_PUNCTUATION_AROUND = "\"'`*()[]{}<>,;:.!?\u201c\u201d\u2018\u2019"


TITLES = word_set("mr mrs ms miss mx dr prof sir")
PERSONAL_PRONOUNS = word_set("he she him her his hers")
OTHER_PRONOUNS = word_set("they them their theirs")
PERSON_WORDS = word_set(
    "person customer client employee patient member student user record row entry tenant donor "
    "guest subscriber"
)
PEOPLE_WORDS = frozenset(f"{word}s" for word in PERSON_WORDS) | word_set(
    "people staff entries contacts anyone anybody everyone everybody someone somebody"
)
SEARCH_WORDS = word_set("who whos whom whose many count list headcount") | PEOPLE_WORDS
DETERMINERS = word_set("the a an this that his her their my our your")
_WORDS_BEFORE_IS = word_set("who what where when how that there here it he she let")
STOP_WORDS = (
    TITLES
    | PERSONAL_PRONOUNS
    | OTHER_PRONOUNS
    | PERSON_WORDS
    | SEARCH_WORDS
    | word_set(
        "and also too what how about same for now next the one i mean meant no sorry ok okay "
        "thanks please pls plz then as well great cool perfect thx thank can could you do check "
        "question with again plus ditto likewise "
        "which any all a an am are is was were be been being does did done have has had having may "
        "might must shall should will would im ive ill dont cant weve me my we us our your "
        "it its this that these those there here of in on at to from by under into over up "
        "or but if so not than when where why whats much tell give show get got find look "
        "know need want like see say says let help send pull bring remind confirm just still "
        "hi hello hey dear yes quick everything anything more else some other each "
        "every file files info information details detail profile listed recorded system database "
        "table data named called locket regarding concerning"
    )
)


@dataclass(frozen=True)
class Term:
    """What stands between two spaces: a word, or a number or an address with its punctuation."""

    text: str  # as typed, without the punctuation around it
    words: tuple[str, ...]
    start: int
    end: int
    starts_sentence: bool
    is_possessive: bool
    ends_phrase: bool  # punctuation follows it

    @cached_property
    def key(self) -> str:
        return "".join(self.words)

    @property
    def is_stop_word(self) -> bool:
        return self.key in STOP_WORDS or self.text.lower() in ("i'd", "i\u2019d")

    @cached_property
    def is_everyday_word(self) -> bool:
        return self.is_stop_word or all(map(is_everyday_word, self.words))

    @property
    def is_capitalised(self) -> bool:
        """Whether its capital letter marks it as a name, and not as the start of a sentence."""
        return self.text[:1].isupper() and not self.starts_sentence

    @cached_property
    def is_code(self) -> bool:
        """Whether it is a number, an identifier or an e-mail address."""
        return "@" in self.text or any(map(str.isdigit, self.key))


@dataclass(frozen=True)
class Question:
    """A user's message, with its terms."""

    text: str
    terms: tuple[Term, ...]

    @property
    def content_terms(self) -> list[Term]:
        return [term for term in self.terms if not term.is_stop_word]

    def list_content_beside(self, span: range) -> list[Term]:
        return [term for term in self.without([span]) if not term.is_stop_word]

    def get_text(self, span: range) -> str:
        return self.text[self.terms[span[0]].start : self.terms[span[-1]].end]

    def get_word_before(self, span: range) -> str:
        return self.terms[span.start - 1].key if span.start else ""

    def has_any(self, words: Iterable[str]) -> bool:
        return not {term.key for term in self.terms}.isdisjoint(words)

    def has_pair(self, firsts: Collection[str], is_second: Callable[[Term], bool]) -> bool:
        """Return whether one of the words is directly followed by a term that passes the test."""
        pairs = pairwise(self.terms)
        return any(first.key in firsts and is_second(second) for first, second in pairs)

    def without(self, spans: Iterable[range]) -> list[Term]:
        """Return the terms that are in none of the spans."""
        left_out = {index for span in spans for index in span}
        return [term for index, term in enumerate(self.terms) if index not in left_out]

    def replace_span(self, span: range, replacement: str) -> str:
        """Return the text with these terms replaced."""
        first = self.terms[span[0]]
        last = self.terms[span[-1]]
        possessive = "'s" if last.is_possessive else ""
        return f"{self.text[: first.start]}{replacement}{possessive}{self.text[last.end :]}"


def parse_question(text: str) -> Question:
    terms = []
    for start, end in _list_parts_to_read(text):
        starts_sentence = True
        for match in _TERM.finditer(text, start, end):
            stripped = match[0].strip(_PUNCTUATION_AROUND)
            words = tuple(split_words(stripped))
            if words:
                offset = match.start() + match[0].index(stripped)
                term_end = offset + len(stripped)
                is_abbreviation = words[0] in TITLES or len(stripped) == 1
                ends_phrase = term_end < match.end() and not is_abbreviation
                is_contraction = words[0] in _WORDS_BEFORE_IS
                is_possessive = bool(_POSSESSIVE_END.search(match[0])) and not is_contraction
                terms.append(
                    Term(
                        stripped,
                        words,
                        offset,
                        term_end,
                        starts_sentence,
                        is_possessive,
                        ends_phrase,
                    )
                )
                starts_sentence = ends_phrase and bool(_SENTENCE_END.search(match[0]))
    return Question(text, tuple(terms))


def _list_parts_to_read(text: str) -> list[tuple[int, int]]:
    """Return the whole message, or the ends of a paste. Their questions are the best parts."""
    tail_start = len(text) - _CHARACTERS_AT_EACH_END
    if tail_start <= _CHARACTERS_AT_EACH_END:
        return [(0, len(text))]
    ends = [(0, _CHARACTERS_AT_EACH_END), (tail_start, len(text))]
    asked = [match for end in ends for match in _QUESTION_SENTENCE.finditer(text, *end)]
    # A question without a name of its own may be about someone in the sentence before it.
    return [match.span() for match in asked if _TWO_CAPITALISED_WORDS.search(match[0])] or ends
