"""Works out whom a conversation's newest question is about, and what it asks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from locket_app.store.records.column_ranker import (
    MIN_CLEAR_RELEVANCE,
    ColumnRanker,
    Embed,
)
from locket_app.store.records.conditions import (
    NO_CONDITIONS,
    ConditionFinder,
    Conditions,
    is_commonplace,
)
from locket_app.store.records.follow_ups import (
    choose_by_position,
    find_other_person,
    is_about_earlier_person,
)
from locket_app.store.records.intent import NAMING_INTENTS, Intent, IntentClassifier
from locket_app.store.records.name_index import Mention, NameIndex
from locket_app.store.records.question import (
    OTHER_PRONOUNS,
    PERSON_WORDS,
    PERSONAL_PRONOUNS,
    Question,
    Term,
    parse_question,
)
from locket_app.store.records.record_store import RecordStore
from locket_app.store.records.turn import Turn
from locket_app.store.records.words import split_words

_EARLIER_QUESTIONS = 12
_MAX_TERMS_READ = 250  # so that a chat of long pastes is searched as quickly as any other
_MAX_PEOPLE = 3
_MAX_NARROWED_RECORDS = 2000
_WORDS_BEFORE_OTHER_NAMES = ("in", "into", "near", "after", "before", "the", "a", "an")
_FIRST_WORDS_OF_PLACES = ("new", "mount", "lake", "north", "south", "united", "san", "los")
_NOT_NAMED = range(0)  # the span of a person whom only an earlier question names


@dataclass(frozen=True)
class TableQuery:
    """An understood question. Its person may be a stranger, who has no records."""

    question: Question
    people: list[Mention] = field(default_factory=list)
    conditions: Conditions = NO_CONDITIONS
    offered: Sequence[int] = ()  # the namesakes from whom its person was chosen
    wants_only_count: bool = False

    @property
    def topic(self) -> list[Term]:
        """The terms that say what is asked, and not of whom."""
        names = [person.span for person in self.people]
        return self.question.without([*names, *self.conditions.matches])

    @property
    def is_about_known_people(self) -> bool:
        return any(person.records for person in self.people)

    @property
    def subjects(self) -> list[Mention]:
        """Whose records are shown, and whom a follow-up question would be about."""
        if self.people or len(self.conditions.records) != 1:
            return [replace(person, span=_NOT_NAMED) for person in self.people]
        return [Mention(_NOT_NAMED, self.conditions.records, is_whole=True)]


class QueryParser:
    """Holds a table's indexes, and reads questions with them."""

    def __init__(self, store: RecordStore, embed: Embed, intents: IntentClassifier) -> None:
        self._records = store.records
        self.columns = ColumnRanker(store, embed)
        self._names = NameIndex([record.name for record in store.records], self.columns)
        self._conditions = ConditionFinder(store, self.columns)
        self._intents = intents

    def parse(self, questions: Sequence[str]) -> TableQuery | None:
        """Return what the last question asks of the table, or None if it asks nothing of it."""
        turns = []
        for text in reversed(questions[-_EARLIER_QUESTIONS - 1 :]):
            turns.append(self._read(text))
            term_count = sum(len(turn.question.terms) for turn in turns)
            if term_count > _MAX_TERMS_READ or self._stands_alone(turns[-1]):
                break
        latest = None  # the latest question that did ask something
        query = None
        for turn in reversed(turns):
            is_next = query is not None
            query = latest and self._amend(latest, turn, is_next)
            query = query or self._parse_one(turn, latest, is_next)
            latest = query or latest
        return query

    def list_value_words(self, terms: Sequence[Term]) -> set[str]:
        """Return the words that may quote a cell, such as an order's number."""
        words = {word for term in terms if not term.is_stop_word for word in term.words}
        return words - self.columns.words

    def _read(self, text: str) -> Turn:
        return Turn(text, self._names, self._intents)

    def _stands_alone(self, turn: Turn) -> bool:
        """Return whether a message has a full name and a topic, so that no earlier one matters."""
        if not (turn.full_names and len(turn.mentions[0].records) == 1):
            return False
        has_topic = bool(turn.question.list_content_beside(turn.mentions[0].span))
        return has_topic and turn.intent is Intent.LOOK_UP

    def _amend(self, latest: TableQuery, turn: Turn, is_next: bool) -> TableQuery | None:
        """Return the last query with another person or value, if the message gives only that."""
        if len(latest.people) != 1:
            return self._search_again(latest, turn) if is_next and not latest.people else None
        if is_next and (chosen := self._choose_namesake(turn, latest)):
            return chosen
        other = find_other_person(turn, self.columns)
        return self._repeat_for(other, latest) if other else None

    def _parse_one(self, turn: Turn, latest: TableQuery | None, is_next: bool) -> TableQuery | None:
        """`is_next` says that no other question has come since `latest`."""
        question = turn.question
        is_follow_up = bool(latest) and is_about_earlier_person(turn, self.columns, is_next=is_next)
        query = TableQuery(question)
        if not (is_follow_up and question.has_any(PERSONAL_PRONOUNS)):
            conditions = self._conditions.find(turn)
            is_count = turn.intent is Intent.COUNT or question.has_any(["many"])
            query = replace(query, conditions=conditions, wants_only_count=is_count)
        people = [
            self._narrow(mention, question.without([mention.span]))
            for mention in turn.mentions
            if mention.records and self._is_meant_as_name(mention, turn, query, is_follow_up)
        ]
        if people or query.conditions.matches:
            in_order = sorted(people[:_MAX_PEOPLE], key=lambda person: person.span.start)
            return replace(query, people=in_order)
        if strangers := [mention for mention in turn.mentions if _is_a_stranger(mention, turn)]:
            return replace(query, people=[max(strangers, key=lambda mention: len(mention.span))])
        if self._is_failed_look_up(turn):
            return query
        if latest and is_follow_up:
            return replace(query, people=latest.subjects)
        # A name that was not recognised must still keep "his" from meaning the person before.
        has_other_name = any(not mention.records for mention in turn.mentions)
        return query if turn.intent in NAMING_INTENTS and not has_other_name else None

    def _is_failed_look_up(self, turn: Turn) -> bool:
        """Return whether a question asks for someone by a code. "His" then means a stranger."""
        question = turn.question
        codes = [term for term in question.terms if term.is_code and not is_commonplace(term)]
        has_id = question.has_pair(PERSON_WORDS | {"id"}, lambda term: term.is_code)
        has_id |= question.has_any(["whose"]) and any(term.is_code for term in question.terms)
        if not has_id and all(map(self.columns.is_in_a_label, codes)):
            return False
        if question.has_any(PERSONAL_PRONOUNS | OTHER_PRONOUNS) or turn.intent is Intent.FOLLOW_UP:
            return False
        is_for_someone = question.has_any(PERSON_WORDS | {"whose"})
        return is_for_someone or any(map(self.columns.is_in_a_label, question.content_terms))

    def _repeat_for(self, person: Mention, latest: TableQuery) -> TableQuery:
        """Return the last query with another person in it."""
        earlier_span = latest.people[0].span
        if not earlier_span:  # it had a pronoun, which fits anyone
            return TableQuery(latest.question, [replace(person, span=_NOT_NAMED)])
        name = self._records[person.records[0]].name if person.records else "someone"
        repeated = parse_question(latest.question.replace_span(earlier_span, name))
        span = range(earlier_span.start, earlier_span.start + len(parse_question(name).terms))
        return TableQuery(repeated, [replace(person, span=span)])

    def _search_again(self, latest: TableQuery, turn: Turn) -> TableQuery | None:
        """Read "Who are they?" or "And in Rome?" after a search by value."""
        question = turn.question
        if not question.content_terms:
            is_for_names = turn.intent is Intent.WHO
            return TableQuery(question, conditions=latest.conditions) if is_for_names else None
        if turn.intent not in (Intent.REPEAT, Intent.FOLLOW_UP):
            return None
        columns = [match.column for match in latest.conditions.matches.values()]
        new_spans = self._conditions.find_values(turn)
        for new, old in product(new_spans, filter(None, latest.conditions.matches)):
            value = question.get_text(new)
            repeated = self._read(latest.question.replace_span(old, value))
            conditions = self._conditions.find(repeated)
            if [match.column for match in conditions.matches.values()] == columns:
                return replace(latest, question=repeated.question, conditions=conditions)
        return None

    def _is_meant_as_name(
        self, mention: Mention, turn: Turn, query: TableQuery, is_follow_up: bool
    ) -> bool:
        """Tell a name from a word that happens to be one, as in "the capital of Jordan"."""
        question = turn.question
        term = question.terms[mention.span[-1]]
        if term.is_possessive:
            return True
        covering = [span for span in query.conditions.matches if set(span) & set(mention.span)]
        if covering:  # "Who reports to Ann Lee?" may also be "Whom does Ann Lee report to?"
            return len(mention.span) > 1 and covering == [mention.span]
        if len(mention.span) > 1 or (mention.is_exact and term.is_code):
            return True
        has_full_name = any(
            other.is_full_name and (other.records or _is_a_stranger(other, turn))
            for other in turn.mentions
        )
        is_after_preposition = question.get_word_before(mention.span) in _WORDS_BEFORE_OTHER_NAMES
        if (has_full_name and not mention.is_whole) or is_after_preposition:
            return False
        has_subject = is_follow_up or len(query.conditions.records) == 1
        if has_subject and not term.is_capitalised:
            return False  # a pronoun or a value already says who is meant

        others = question.without([mention.span])
        if all(other.is_stop_word for other in others):
            return True
        if term.is_everyday_word and not term.is_capitalised:  # "good morning"
            has_label = any(map(self.columns.is_in_a_label, others))
            is_only_name = not any(other.records for other in turn.mentions if other != mention)
            return has_label and is_only_name and turn.intent is not Intent.OTHER
        is_clear = term.is_capitalised and not (mention.typos or term.is_stop_word)
        if turn.intent in NAMING_INTENTS or (is_clear and turn.intent is not Intent.OTHER):
            return True
        return self.columns.score_best(others) >= MIN_CLEAR_RELEVANCE

    def _narrow(self, mention: Mention, terms: Sequence[Term]) -> Mention:
        """Keep the namesakes whose cells share the most words with the terms, if any do."""
        words = self.list_value_words(terms)
        if not words or not 1 < len(mention.records) <= _MAX_NARROWED_RECORDS:
            return mention
        has_email = any("@" in term.text for term in terms)
        counts = {}
        for index in mention.records:
            record = self._records[index]
            cells = [cell for row in record.rows for cell in row.cells]
            # "Where do her bills go?" does not choose the namesake whose address is at bills.com.
            text = " ".join(
                [record.name, *(cell for cell in cells if has_email or "@" not in cell)]
            )
            counts[index] = len(words.intersection(split_words(text)))
        best = max(counts.values())
        return replace(mention, records=[index for index in counts if counts[index] == best])

    def _choose_namesake(self, turn: Turn, latest: TableQuery) -> TableQuery | None:
        """Return the last query for one namesake, if the question answers "Which do you mean?"."""
        question = turn.question
        (person,) = latest.people
        offered = latest.offered or person.records
        is_own_question = any(term.is_possessive for term in question.terms) or any(
            mention.is_exact and set(mention.records).isdisjoint(offered)
            for mention in turn.mentions
        )
        if len(offered) < 2 or is_own_question:
            return None
        records = choose_by_position(question, offered, person.records)
        records = records or self._narrow(person, question.terms).records
        if records == person.records:
            return None
        return replace(latest, people=[replace(person, records=records)], offered=offered)


def _is_a_stranger(mention: Mention, turn: Turn) -> bool:
    """Tell a name that nobody has from other rare words, as in "Who wrote Moby Dick?"."""
    if mention.records:
        return False
    terms = turn.question.terms
    named = terms[mention.span.start : mention.span.stop]
    if named[-1].is_possessive:
        return True
    if named[0].key in _FIRST_WORDS_OF_PLACES:
        return False
    # In "Is she in Human Resources?", the pronoun comes first and is the subject.
    if any(term.key in PERSONAL_PRONOUNS for term in terms[: mention.span.start]):
        return False
    if turn.intent is Intent.FOLLOW_UP:  # a missed follow-up does less harm than a wrong record
        return len(named) > 1 and all(term.text.istitle() for term in named)
    return turn.intent is not Intent.OTHER
