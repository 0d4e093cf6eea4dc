"""Works out whom a conversation's newest question is about, and what it asks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from locket_app.store.records.column_ranker import (
    MIN_CLEAR_RELEVANCE,
    MIN_RELEVANCE,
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
    is_continuation,
)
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
from locket_app.store.records.words import split_words

_EARLIER_QUESTIONS = 12
_MAX_TERMS_READ = 250  # so that a chat of long pastes is searched as quickly as any other
_MIN_RELEVANCE_OF_RARE_WORDS = 0.42  # a name is somewhat like any column that holds names
_MAX_PEOPLE = 3
_MAX_NARROWED_RECORDS = 2000
_WORDS_BEFORE_OTHER_NAMES = ("in", "into", "near", "after", "before", "the", "a", "an")
_WORDS_BEFORE_A_PERSON = ("of", "for", "does")
_FIRST_WORDS_OF_PLACES = ("new", "mount", "lake", "north", "south", "united", "san", "los")
_NOT_NAMED = range(0)  # the span of a person whom only an earlier question names


@dataclass(frozen=True)
class TableQuery:
    """An understood question. Its person may be a stranger, who has no records."""

    question: Question
    people: list[Mention] = field(default_factory=list)
    conditions: Conditions = NO_CONDITIONS
    offered: Sequence[int] = ()  # the namesakes from whom its person was chosen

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

    def __init__(self, store: RecordStore, embed: Embed) -> None:
        self._records = store.records
        self.columns = ColumnRanker(store, embed)
        self._names = NameIndex([record.name for record in store.records], self.columns)
        self._conditions = ConditionFinder(store, self.columns)

    def parse(self, questions: Sequence[str]) -> TableQuery | None:
        """Return what the last question asks of the table, or None if it asks nothing of it."""
        turns = []
        for text in reversed(questions[-_EARLIER_QUESTIONS - 1 :]):
            question = parse_question(text)
            turns.append((question, self._names.find(question)))
            term_count = sum(len(read.terms) for read, _ in turns)
            if term_count > _MAX_TERMS_READ or self._stands_alone(*turns[-1]):
                break
        latest = None  # the latest question that did ask something
        query = None
        for question, mentions in reversed(turns):
            is_next = query is not None
            query = latest and self._amend(latest, question, mentions, is_next)
            query = query or self._parse_one(question, mentions, latest, is_next)
            latest = query or latest
        return query

    def list_value_words(self, terms: Sequence[Term]) -> set[str]:
        """Return the words that may quote a cell, such as an order's number."""
        words = {word for term in terms if not term.is_stop_word for word in term.words}
        return words - self.columns.words

    def _stands_alone(self, question: Question, mentions: Sequence[Mention]) -> bool:
        """Return whether a question has a full name and a topic, so that no earlier one matters."""
        if not (mentions and len(mentions[0].records) == 1 and len(mentions[0].span) > 1):
            return False
        span = mentions[0].span
        topic = question.list_content_beside(span)
        is_possessive = question.terms[span[-1]].is_possessive
        return any(is_possessive or self.columns.is_in_a_label(term) for term in topic)

    def _amend(
        self, latest: TableQuery, question: Question, mentions: Sequence[Mention], is_next: bool
    ) -> TableQuery | None:
        """Return the last query with another person or value, if the message gives only that."""
        if len(latest.people) != 1:
            return self._search_again(latest, question) if is_next and not latest.people else None
        if is_next and (chosen := self._choose_namesake(question, mentions, latest)):
            return chosen
        other = find_other_person(question, mentions)
        return self._repeat_for(other, latest) if other else None

    def _parse_one(
        self,
        question: Question,
        mentions: Sequence[Mention],
        latest: TableQuery | None,
        is_next: bool,
    ) -> TableQuery | None:
        """`is_next` says that no other question has come since `latest`."""
        is_follow_up = bool(latest) and is_about_earlier_person(
            question, self.columns, is_next=is_next
        )
        query = TableQuery(question)
        if not (is_follow_up and question.has_any(PERSONAL_PRONOUNS)):
            query = replace(query, conditions=self._conditions.find(question, mentions))
        has_full_name = any(mention.is_full_name for mention in mentions)
        people = [
            self._narrow(mention, question.without([mention.span]))
            for mention in mentions
            if mention.records
            and self._is_meant_as_name(mention, query, has_full_name, is_follow_up)
        ]
        if people or query.conditions.matches:
            in_order = sorted(people[:_MAX_PEOPLE], key=lambda person: person.span.start)
            return replace(query, people=in_order)
        unknown = [mention for mention in mentions if not mention.records]
        # In "Is she in Human Resources?", the pronoun comes first and is the subject.
        unknown = [mention for mention in unknown if not _follows_pronoun(question, mention)]
        if is_follow_up:
            unknown = [mention for mention in unknown if not self._is_a_topic(question, mention)]
        if unknown:
            is_aside = all(self._is_of_an_aside(question, mention) for mention in unknown)
            return None if is_aside else replace(query, people=unknown[:1])
        if self._is_failed_look_up(question):
            return query
        return replace(query, people=latest.subjects) if latest and is_follow_up else None

    def _is_a_topic(self, question: Question, unknown: Mention) -> bool:
        """Tell rare words for a column, as in "and loyalty tier?", from a name in lower case."""
        terms = question.terms[unknown.span.start : unknown.span.stop]
        is_plain = not any(term.is_capitalised or term.is_possessive for term in terms)
        is_all = is_plain and not question.list_content_beside(unknown.span)
        return is_all and self.columns.score_best(terms) >= _MIN_RELEVANCE_OF_RARE_WORDS

    def _is_failed_look_up(self, question: Question) -> bool:
        """Return whether a question asks for someone by a code. "His" then means a stranger."""
        codes = [term for term in question.terms if term.is_code and not is_commonplace(term)]
        has_id = question.has_pair(PERSON_WORDS | {"id"}, lambda term: term.is_code)
        has_id |= question.has_any(["whose"]) and any(term.is_code for term in question.terms)
        if not has_id and all(map(self.columns.is_in_a_label, codes)):
            return False
        if question.has_any(PERSONAL_PRONOUNS | OTHER_PRONOUNS) or is_continuation(question):
            return False
        is_for_someone = question.has_any(PERSON_WORDS | {"whose"})
        return is_for_someone or any(map(self.columns.is_in_a_label, question.content_terms))

    def _is_of_an_aside(self, question: Question, unknown: Mention) -> bool:
        """Tell "Who wrote Moby Dick?" from a question about a stranger, who then is "he"."""
        named = question.terms[unknown.span.start : unknown.span.stop]
        topic = question.list_content_beside(unknown.span)
        word_before = question.get_word_before(unknown.span)
        if word_before in _WORDS_BEFORE_OTHER_NAMES or named[0].key in _FIRST_WORDS_OF_PLACES:
            return True
        if word_before == "does":  # an acronym is nobody, as in "What does CSV stand for?"
            is_acronym = len(named) == 1 and named[0].text.isupper()
            return is_acronym and not question.text.isupper()
        if not topic or named[-1].is_possessive:
            return False
        if question.terms[0].key == "who":
            return self.columns.score_best(topic) < MIN_CLEAR_RELEVANCE
        # A missed follow-up does less harm than the record of someone who was not meant.
        if len(named) > 1 and named[-1].is_capitalised:
            return False
        return self.columns.score_best(topic) < MIN_RELEVANCE

    def _repeat_for(self, person: Mention, latest: TableQuery) -> TableQuery:
        """Return the last query with another person in it."""
        earlier_span = latest.people[0].span
        if not earlier_span:  # it had a pronoun, which fits anyone
            return TableQuery(latest.question, [replace(person, span=_NOT_NAMED)])
        name = self._records[person.records[0]].name if person.records else "someone"
        repeated = parse_question(latest.question.replace_span(earlier_span, name))
        span = range(earlier_span.start, earlier_span.start + len(parse_question(name).terms))
        return TableQuery(repeated, [replace(person, span=span)])

    def _search_again(self, latest: TableQuery, question: Question) -> TableQuery | None:
        """Read "Who are they?" or "And in Rome?" after a search by value."""
        content = question.content_terms
        if not content:
            asks_who = question.has_any(["who", "list", "which"])
            is_for_names = asks_who and question.has_any([*OTHER_PRONOUNS, "those"])
            return replace(latest, question=question) if is_for_names else None
        if not is_continuation(question):
            return None
        value = question.text[content[0].start : content[-1].end]
        columns = [match.column for match in latest.conditions.matches.values()]
        for span in filter(None, latest.conditions.matches):
            repeated = parse_question(latest.question.replace_span(span, value))
            conditions = self._conditions.find(repeated, ())
            if [match.column for match in conditions.matches.values()] == columns:
                return TableQuery(repeated, conditions=conditions)
        return None

    def _is_meant_as_name(
        self, mention: Mention, query: TableQuery, has_full_name: bool, is_follow_up: bool
    ) -> bool:
        """Tell a name from a word that happens to be one, as in "the capital of Jordan"."""
        question = query.question
        term = question.terms[mention.span[-1]]
        if term.is_possessive:
            return True
        covering = [span for span in query.conditions.matches if set(span) & set(mention.span)]
        if covering:  # "Who reports to Ann Lee?" may also be "Whom does Ann Lee report to?"
            return len(mention.span) > 1 and covering == [mention.span]
        if len(mention.span) > 1 or (mention.is_exact and term.is_code):
            return True
        if (has_full_name and not mention.is_whole) or (is_follow_up and not term.is_capitalised):
            return False  # the question has its subject, as "And her company?" does

        others = question.without([mention.span])
        word_before = question.get_word_before(mention.span)
        if word_before in _WORDS_BEFORE_OTHER_NAMES:
            return False
        is_doubtful = word_before == "of" or mention.typos or term.is_stop_word
        if all(other.is_stop_word for other in others) or (term.is_capitalised and not is_doubtful):
            return True
        if term.is_everyday_word and not term.is_capitalised:  # "good morning"
            return any(self.columns.is_in_a_label(other) for other in others)
        is_likely = term.starts_sentence or word_before in _WORDS_BEFORE_A_PERSON
        threshold = MIN_RELEVANCE if is_likely else MIN_CLEAR_RELEVANCE
        return self.columns.score_best(others) >= threshold

    def _narrow(self, mention: Mention, terms: Sequence[Term]) -> Mention:
        """Keep the namesakes whose cells share the most words with the terms, if any do."""
        words = self.list_value_words(terms)
        if not words or not 1 < len(mention.records) <= _MAX_NARROWED_RECORDS:
            return mention
        counts = {}
        for index in mention.records:
            record = self._records[index]
            text = " ".join([record.name, *(cell for row in record.rows for cell in row.cells)])
            counts[index] = len(words.intersection(split_words(text)))
        best = max(counts.values())
        return replace(mention, records=[index for index in counts if counts[index] == best])

    def _choose_namesake(
        self, question: Question, mentions: Sequence[Mention], latest: TableQuery
    ) -> TableQuery | None:
        """Return the last query for one namesake, if the question answers "Which do you mean?"."""
        (person,) = latest.people
        offered = latest.offered or person.records
        is_own_question = any(term.is_possessive for term in question.terms) or any(
            mention.is_exact and set(mention.records).isdisjoint(offered) for mention in mentions
        )
        if len(offered) < 2 or is_own_question:
            return None
        records = choose_by_position(question, offered, person.records)
        records = records or self._narrow(person, question.terms).records
        if records == person.records:
            return None
        return replace(latest, people=[replace(person, records=records)], offered=offered)


def _follows_pronoun(question: Question, mention: Mention) -> bool:
    before = question.terms[: mention.span.start]
    is_possessive = question.terms[mention.span[-1]].is_possessive
    return not is_possessive and any(term.key in PERSONAL_PRONOUNS for term in before)
