"""Reads a question as a search by value, such as "Who lives in Oslo?" or "Whose ID is 17?"."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from locket_app.store.records.column_ranker import MIN_CLEAR_RELEVANCE, ColumnRanker
from locket_app.store.records.intent import Intent
from locket_app.store.records.name_index import Mention
from locket_app.store.records.question import (
    PEOPLE_WORDS,
    PERSON_WORDS,
    SEARCH_WORDS,
    Question,
    Term,
)
from locket_app.store.records.record_store import RecordStore
from locket_app.store.records.turn import Turn
from locket_app.store.records.value_index import ValueIndex, ValueMatch

_MIN_IDENTIFIER_LENGTH = 3
_MAX_TERMS_OF_A_SEARCH = 40  # in a longer message, many words would be in some cell by chance
_NEGATIONS = ("not", "isnt", "arent", "dont", "doesnt", "except")
_DIGITS_OF_A_YEAR = 4
_WHOLE_CELL_BONUS = 0.5
_VERBS_BEFORE_A_SUBJECT = ("does", "did", "is", "was")

_Candidates = dict[range, list[ValueMatch]]  # for some terms, the columns that have them


class Conditions(NamedTuple):
    """The values that a question gives, and the records that have them all."""

    matches: dict[range, ValueMatch]  # by the terms that give each
    records: list[int]


NO_CONDITIONS = Conditions({}, [])


class ConditionFinder:
    def __init__(self, store: RecordStore, columns: ColumnRanker) -> None:
        self._meanings = [column.meaning for column in store.columns]
        self._columns = columns
        self._values = ValueIndex(store.records, len(store.columns))

    def find(self, turn: Turn) -> Conditions:
        """Return a message's conditions, unless it has none or no record meets them all."""
        question = turn.question
        if not (has_identifier(question) or turn.is_search or question.has_any(SEARCH_WORDS)):
            return NO_CONDITIONS
        found = self.find_values(turn)
        has_code = any(_is_whole_code(question, span, found[span]) for span in found)
        names = [
            mention
            for mention in turn.mentions
            if not has_code or (mention.records and not _is_one_lower_case_word(mention, question))
        ]
        if any(_is_only_a_name(mention, question, found) for mention in names):
            return NO_CONDITIONS  # a value beside a name says which of their rows is meant
        others = question.without(found)
        unexplained = [term for term in others if not self._is_wording(term)]
        if any(term.is_code or (term.is_capitalised and not has_code) for term in unexplained):
            return NO_CONDITIONS
        if found and _is_negated(question) and not has_code:
            return NO_CONDITIONS  # those who do have the value would be a wrong answer
        if turn.is_search and not has_code:
            found |= self._find_ticked_column(question, found)
        if not found:
            return NO_CONDITIONS

        scores = self._columns.score(others)
        matches = {
            span: max(
                options, key=lambda match: scores[match.column] + self._bonus(match, question)
            )
            for span, options in sorted(found.items(), key=lambda item: item[0].start)
        }
        is_about_table = self._is_about_table(turn, matches, others, scores, has_code)
        records = sorted(set.intersection(*map(self._values.get_records, matches.values())))
        return Conditions(matches, records) if is_about_table and records else NO_CONDITIONS

    def _is_about_table(
        self,
        turn: Turn,
        matches: dict[range, ValueMatch],
        other_terms: Sequence[Term],
        scores: np.ndarray,
        has_code: bool,
    ) -> bool:
        """Tell a search from "Who is the president of France?", which has a value too."""
        question = turn.question
        # "Fly the flag of Panama" has a word of the header that its value is under.
        header_shares = self._columns.score_words(other_terms)
        if all(header_shares[match.column] for match in matches.values()):
            return True
        is_by_identifier = has_identifier(question) and turn.intent is not Intent.OTHER
        if not (turn.is_search or has_code or is_by_identifier):
            return False
        is_telling = any(
            match.is_whole or not all(map(is_commonplace, question.terms[span.start : span.stop]))
            for span, match in matches.items()
        )
        return (
            is_telling
            or question.has_any(PEOPLE_WORDS | PERSON_WORDS)
            or question.has_pair(self._columns.words, lambda term: term.is_code)
            or min(scores[match.column] for match in matches.values()) >= MIN_CLEAR_RELEVANCE
        )

    def find_values(self, turn: Turn) -> _Candidates:
        question = turn.question
        terms = question.terms
        is_short = len(terms) <= _MAX_TERMS_OF_A_SEARCH
        may_be_value = [
            ((term.is_capitalised and term.key != "i") or not self._is_wording(term))
            and (is_short or (term.is_code and len(term.key) > _DIGITS_OF_A_YEAR))
            for term in terms
        ]
        found = self._values.find(question, may_be_value)
        whole = {span for span in found if any(match.is_whole for match in found[span])}

        def is_value(span: range) -> bool:
            run = terms[span.start : span.stop]
            if run[-1].is_possessive:
                return False
            # Some cell contains almost any word. That counts only in a search with nothing better.
            is_labelled = run[0].is_code and question.get_word_before(span) in self._columns.words
            is_telling = len(span) > 1 or is_labelled or (turn.is_search and not whole)
            return span in whole or (is_telling and not all(map(self._is_wording, run)))

        return {span: options for span, options in found.items() if is_value(span)}

    def _find_ticked_column(self, question: Question, found: _Candidates) -> _Candidates:
        """Find the condition in "Who is subscribed?", whose value is a yes in that column."""
        scores = self._columns.score_words(
            [term for term in question.without(found) if not term.is_stop_word]
        )
        scores[[match.column for options in found.values() for match in options]] = 0
        # Beside another condition, a word that a header only shares is too little.
        is_named = scores == 1 if found else scores > 0
        if not is_named.any():
            return {}
        ticks = self._values.find_ticks(is_ticked=not _is_negated(question))
        named = [match for match in ticks if is_named[match.column]]
        return {range(0): named} if named else {}

    def _is_wording(self, term: Term) -> bool:
        return term.is_stop_word or self._columns.is_in_a_label(term)

    def _bonus(self, match: ValueMatch, question: Question) -> float:
        """Favour a whole cell. In "customer 17", also favour the customer's own ID."""
        is_own_id = len(match.rows) == 1 and self._meanings[match.column] == "id"
        is_named_by_id = is_own_id and question.has_pair(PERSON_WORDS, lambda term: term.is_code)
        return _WHOLE_CELL_BONUS * match.is_whole + is_named_by_id


def _is_negated(question: Question) -> bool:
    """Find the "not" in "Who is not here?", and pass over that in "Not sure, who is here?"."""
    asked = dropwhile(lambda term: term.key not in SEARCH_WORDS, question.terms)
    return any(term.key in _NEGATIONS for term in asked)


def _is_whole_code(question: Question, span: range, options: Sequence[ValueMatch]) -> bool:
    """Return whether the terms are a code that points to one row."""
    is_unique = any(match.is_whole and len(match.rows) == 1 for match in options)
    return is_unique and question.terms[span[-1]].is_code


def is_commonplace(term: Term) -> bool:
    """Return whether any question could have the term, as it could a year."""
    return term.is_everyday_word or (term.key.isdigit() and len(term.key) <= _DIGITS_OF_A_YEAR)


def _is_one_lower_case_word(mention: Mention, question: Question) -> bool:
    """Tell a surname such as Held from the word in "Account 17 is held by whom?"."""
    term = question.terms[mention.span[0]]
    return len(mention.span) == 1 and term.text.islower() and term.text.isalpha()


def has_identifier(question: Question) -> bool:
    if question.has_pair(PERSON_WORDS | {"id", "number"}, lambda term: term.is_code):
        return True
    return any(term.is_code and len(term.key) >= _MIN_IDENTIFIER_LENGTH for term in question.terms)


def _is_only_a_name(mention: Mention, question: Question, found: _Candidates) -> bool:
    """Return whether a name is surely one, and no cell's value as in "Who reports to Ann Lee?"."""
    word_before = question.get_word_before(mention.span)
    is_own_id = mention.is_exact and question.terms[mention.span[0]].is_code
    if is_own_id and word_before in PERSON_WORDS | {"of", "for", "id"}:
        return True  # in "user 17", it does not matter that someone is aged 17
    covering = [match for span in found if set(mention.span) <= set(span) for match in found[span]]
    if any(match.is_whole or not mention.records for match in covering):
        return False
    inside = [span for span in found if len(span) > 1 and set(span) < set(mention.span)]
    if not mention.records and any(match.is_whole for span in inside for match in found[span]):
        return False  # a rare word beside the value was taken for a part of a name
    is_subject = word_before in _VERBS_BEFORE_A_SUBJECT
    # Unusual words in lower case are as likely to be a search's wording as a stranger's name.
    if not mention.records and question.terms[mention.span[-1]].text.islower() and found:
        return is_subject
    return mention.is_full_name or (is_subject and bool(mention.records))
