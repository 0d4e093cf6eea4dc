"""Searches one table for a question, and chooses the few cells that the reader is shown."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from locket_app.store.records import prompt
from locket_app.store.records.column_choice import (
    asks_for_whole_record,
    choose_columns,
    find_sure_column,
)
from locket_app.store.records.column_ranker import Embed
from locket_app.store.records.intent import IntentClassifier
from locket_app.store.records.name_index import Mention
from locket_app.store.records.prompt import SearchResult, Source
from locket_app.store.records.qualifiers import find_qualifying_column
from locket_app.store.records.record_store import RecordStore, StoredRecord, StoredRow
from locket_app.store.records.table_query import QueryParser, TableQuery
from locket_app.store.records.words import split_words

_MAX_COLUMNS_OF_WHOLE_RECORD = 16
_MAX_CHARACTERS_OF_WHOLE_RECORD = 700
_MAX_CHARACTERS_OF_QUOTED_CELLS = 280
_MAX_LOCATIONS = 3


class _Block(NamedTuple):
    """A part of the prompt, and the records in it."""

    text: str
    sources: list[Source]
    columns: Sequence[int] = ()  # those that are shown of one record


class TableSearch:
    """Finds the records that a question is about. It is safe to call from many threads."""

    def __init__(
        self,
        store: RecordStore,
        hidden_columns: Collection[int],
        embed: Embed,
        intents: IntentClassifier,
    ) -> None:
        """The cells of `hidden_columns` must have been emptied. They are shown as a mask."""
        self._records = store.records
        self._columns = store.columns
        self._hidden_columns = hidden_columns
        self._parser = QueryParser(store, embed, intents)

    def search(self, questions: Sequence[str]) -> SearchResult | None:
        """Return what the table has for the last of a conversation's questions, if anything."""
        query = self._parser.parse(questions)
        if query is None or not (query.conditions.matches or query.is_about_known_people):
            return None
        blocks = []
        if query.conditions.matches:
            blocks.append(self._describe_matches(query))
        for person in query.subjects:
            if len(person.records) == 1:
                blocks.append(self._describe_record(self._records[person.records[0]], query))
            else:
                blocks.append(self._describe_namesakes(person))
        sources = {source.id: source for block in blocks for source in block.sources}
        return SearchResult(
            text="\n\n".join(block.text for block in blocks),
            sources=tuple(sources.values()),
            question=self._reword(query, blocks),
            is_exact=all(person.is_exact for person in query.people),
        )

    def reword_for_stranger(self, questions: Sequence[str]) -> str | None:
        """Return a plain question for a statement such as "Ed Fox wants to know his balance."

        With nothing found, the reader would take that for small talk, and make something up.
        """
        if not questions or "?" in questions[-1]:
            return None
        query = self._parser.parse(questions[-1:])
        if query is None or len(query.people) != 1 or not query.people[0].span:
            return None
        columns = choose_columns(self._parser.columns, query.topic)
        if not columns:
            return None
        name = query.question.get_text(query.people[0].span).removesuffix("'s")
        return f"What is {name}'s {self._columns[min(columns)].label}?"

    def _reword(self, query: TableQuery, blocks: Sequence[_Block]) -> str:
        """Return the question in words that the reader knows, or it may decline a synonym."""
        if self._asks_only_who(query, blocks):
            return f"Who has {prompt.format_conditions(self._list_conditions(query))}?"
        shown = blocks[0].columns if len(blocks) == 1 else ()
        has_own_words = not all(term.is_stop_word for term in query.topic)
        if shown and has_own_words and asks_for_whole_record(self._parser.columns, query.topic):
            return f"Tell me about {blocks[0].sources[0].title}."
        column = find_sure_column(self._parser.columns, query.topic, shown)
        text = query.question.text
        if column is None:
            return text
        label = self._columns[column].label
        return text if label.casefold() in text.casefold() else f"{text} ({label})"

    def _asks_only_who(self, query: TableQuery, blocks: Sequence[_Block]) -> bool:
        """Return whether one record has the values, and no other column of it is asked for."""
        if query.people or query.wants_only_count or len(query.conditions.records) != 1:
            return False
        searched = {match.column for match in query.conditions.matches.values()}
        words = [term for term in query.topic if not term.is_stop_word]
        are_in_labels = all(map(self._parser.columns.is_in_a_label, words))
        return are_in_labels and searched.issuperset(blocks[-1].columns)

    def _list_conditions(self, query: TableQuery) -> list[tuple[str, str]]:
        matches = query.conditions.matches.values()
        return [(self._columns[match.column].label, match.value) for match in matches]

    def _describe_matches(self, query: TableQuery) -> _Block:
        conditions = self._list_conditions(query)
        count = len(query.conditions.records)
        wants_only_count = count > 1 and query.wants_only_count
        listed = [] if wants_only_count else query.conditions.records[: prompt.MAX_LISTED_MATCHES]
        records = [self._records[index] for index in listed]
        text = prompt.format_matches(conditions, count, [record.name for record in records])
        fields = prompt.format_fields(conditions)
        return _Block(text, [_make_source(record, record.rows, fields) for record in records])

    def _describe_namesakes(self, person: Mention) -> _Block:
        count = len(person.records)
        if count > prompt.MAX_LISTED_NAMESAKES:
            return _Block(prompt.format_namesakes(count, []), [])
        records = [self._records[index] for index in person.records]
        names = self._tell_apart(records)
        sources = [
            _make_source(record, record.rows, name)
            for record, name in zip(records, names, strict=True)
        ]
        return _Block(prompt.format_namesakes(count, names), sources)

    def _tell_apart(self, records: Sequence[StoredRecord]) -> list[str]:
        """Return the names. If some are alike, add each person's value in a column that differs."""
        if len({tuple(split_words(record.name)) for record in records}) == len(records):
            return [record.name for record in records]
        rows = [record.rows[0] for record in records]
        meanings = [column.meaning for column in self._columns]
        index = find_qualifying_column(meanings, [row.cells for row in rows])
        if index is None:
            qualifiers = [row.location for row in rows]
        else:
            qualifiers = [f"{self._columns[index].label} {row.cells[index]}" for row in rows]
        return [f"{record.name} ({text})" for record, text in zip(records, qualifiers, strict=True)]

    def _describe_record(self, record: StoredRecord, query: TableQuery) -> _Block:
        quoted = query.question.without(person.span for person in query.people)
        words = self._parser.list_value_words(quoted)
        overlaps = [
            len(words.intersection(split_words(" ".join(row.cells)))) for row in record.rows
        ]
        best_overlap = max(overlaps)
        rows = [
            row for row, count in zip(record.rows, overlaps, strict=True) if count == best_overlap
        ]
        cells = [
            prompt.HIDDEN_CELL
            if index in self._hidden_columns
            else prompt.format_cell([row.cells[index] for row in rows])
            for index in range(len(self._columns))
        ]
        columns = self._choose_columns(cells, query, words, len(rows) < len(record.rows))
        fields = [(self._columns[index].label, cells[index]) for index in sorted(columns)]
        fields = fields or [("name", record.name)]  # the reader declines more surely beside a cell
        text = prompt.format_record(record.name, fields, len(rows))
        return _Block(text, [_make_source(record, rows, prompt.format_fields(fields))], columns)

    def _choose_columns(
        self, cells: Sequence[str], query: TableQuery, value_words: set[str], chose_rows: bool
    ) -> list[int]:
        ranker = self._parser.columns
        topic = query.topic
        filled = [index for index, cell in enumerate(cells) if cell != prompt.EMPTY_CELL]
        whole_record = _take_what_fits(
            filled[:_MAX_COLUMNS_OF_WHOLE_RECORD], cells, _MAX_CHARACTERS_OF_WHOLE_RECORD
        )
        if not query.conditions.matches and asks_for_whole_record(ranker, topic):
            return whole_record
        quoted = [
            index
            for index, cell in enumerate(cells)
            if cell not in (prompt.EMPTY_CELL, prompt.HIDDEN_CELL)
            and not value_words.isdisjoint(split_words(cell))
        ]
        quoted = _take_what_fits(quoted, cells, _MAX_CHARACTERS_OF_QUOTED_CELLS)
        # In "What did she pay for order 17?", the words that choose the row hide what is asked.
        quoted_words = {word for index in quoted for word in split_words(cells[index])}
        rest = [
            term
            for term in topic
            if quoted_words.isdisjoint(term.words) and not ranker.score_words([term])[quoted].any()
        ]
        has_rest = len(rest) < len(topic) and not all(term.is_stop_word for term in rest)
        columns = choose_columns(ranker, topic).union(quoted)
        if has_rest:
            columns |= choose_columns(ranker, rest)
        if chose_rows and columns <= set(quoted):  # it asks about those rows, in unknown words
            columns.update(whole_record)
        return list(columns)


def _take_what_fits(columns: Sequence[int], cells: Sequence[str], max_characters: int) -> list[int]:
    taken = []
    for column in columns:
        if len(cells[column]) <= max_characters:
            taken.append(column)
            max_characters -= len(cells[column])
    return taken


def _make_source(record: StoredRecord, rows: Sequence[StoredRow], text: str) -> Source:
    locations = [row.location for row in rows[:_MAX_LOCATIONS]]
    if len(rows) > _MAX_LOCATIONS:
        locations.append(f"and {len(rows) - _MAX_LOCATIONS:,} more")
    return Source(record.id, record.name, "; ".join(locations), text)
