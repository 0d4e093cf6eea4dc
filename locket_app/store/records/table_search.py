"""Searches one table for a question, and chooses the few cells that the reader is shown."""

from collections.abc import Collection, Sequence

import numpy as np

from locket_app.store.records import prompt
from locket_app.store.records.column_ranker import Embed
from locket_app.store.records.name_index import Mention
from locket_app.store.records.prompt import SearchResult, Source
from locket_app.store.records.qualifiers import find_qualifying_column
from locket_app.store.records.record_store import RecordStore, StoredRecord, StoredRow
from locket_app.store.records.table_query import QueryParser, TableQuery
from locket_app.store.records.words import split_words

# Each column delays the answer and may mislead the reader, so one is shown only if it has a chance.
_MAX_COLUMNS = 11
_MAX_COLUMNS_BESIDE_NAMED_ONE = 4
_MAX_SCORE_GAP = 0.3  # applies only if the question has no word but a header's
_MAX_CHARACTERS = 280
_RANKS_WITH_EMPTY_CELLS = 3
_MAX_COLUMNS_OF_WHOLE_RECORD = 16
_MAX_CHARACTERS_OF_WHOLE_RECORD = 700
_MIN_SCORE_OF_NAMED_COLUMN = 0.7  # such a column is shown however long its cell is
_QUOTED_VALUE_BONUS = 0.5
_MAX_LOCATIONS = 3

_Block = tuple[str, list[Source]]  # a part of the prompt, and the records in it


class TableSearch:
    """Finds the records that a question is about. It is safe to call from many threads."""

    def __init__(self, store: RecordStore, hidden_columns: Collection[int], embed: Embed) -> None:
        """The cells of `hidden_columns` must have been emptied. They are shown as a mask."""
        self._records = store.records
        self._columns = store.columns
        self._hidden_columns = hidden_columns
        self._parser = QueryParser(store, embed)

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
        sources = {source.id: source for _, shown in blocks for source in shown}
        return SearchResult(
            text="\n\n".join(text for text, _ in blocks),
            sources=tuple(sources.values()),
            question=query.question.text,
            is_exact=all(person.is_exact for person in query.people),
        )

    def _describe_matches(self, query: TableQuery) -> _Block:
        matches = query.conditions.matches.values()
        conditions = [(self._columns[match.column].label, match.value) for match in matches]
        count = len(query.conditions.records)
        wants_only_count = count > 1 and query.question.has_any(["many", "count", "headcount"])
        listed = [] if wants_only_count else query.conditions.records[: prompt.MAX_LISTED_MATCHES]
        records = [self._records[index] for index in listed]
        text = prompt.format_matches(conditions, count, [record.name for record in records])
        fields = prompt.format_fields(conditions)
        return text, [_make_source(record, record.rows, fields) for record in records]

    def _describe_namesakes(self, person: Mention) -> _Block:
        count = len(person.records)
        if count > prompt.MAX_LISTED_NAMESAKES:
            return prompt.format_namesakes(count, []), []
        records = [self._records[index] for index in person.records]
        names = self._tell_apart(records)
        sources = [
            _make_source(record, record.rows, name)
            for record, name in zip(records, names, strict=True)
        ]
        return prompt.format_namesakes(count, names), sources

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
        columns = self._choose_columns(cells, query, words)
        fields = [(self._columns[index].label, cells[index]) for index in sorted(columns)]
        text = prompt.format_record(record.name, fields, len(rows))
        return text, [_make_source(record, rows, prompt.format_fields(fields))]

    def _choose_columns(
        self, cells: Sequence[str], query: TableQuery, value_words: set[str]
    ) -> list[int]:
        ranker = self._parser.columns
        topic = query.topic
        if _asks_for_whole_record(query) and not ranker.score_words(topic).any():
            filled = [index for index, cell in enumerate(cells) if cell != prompt.EMPTY_CELL]
            candidates = filled[:_MAX_COLUMNS_OF_WHOLE_RECORD]
            return _take_what_fits(candidates, cells, _MAX_CHARACTERS_OF_WHOLE_RECORD, ())

        scores = ranker.score(topic)
        ruled_out = ranker.list_ruled_out(topic)
        named = np.flatnonzero(scores >= min(_MIN_SCORE_OF_NAMED_COLUMN, scores.max())).tolist()
        names_a_header = ranker.score_words(topic).max() == 1
        has_other_words = not all(term.is_stop_word or ranker.is_in_a_label(term) for term in topic)
        is_clear = names_a_header and not has_other_words
        min_score = scores.max() - _MAX_SCORE_GAP if is_clear else -np.inf
        max_count = _MAX_COLUMNS_BESIDE_NAMED_ONE if names_a_header else _MAX_COLUMNS

        is_quoted = [not value_words.isdisjoint(split_words(cell)) for cell in cells]
        scores = scores + _QUOTED_VALUE_BONUS * np.array(is_quoted)

        def has_a_chance(rank: int, index: int) -> bool:
            is_telling = rank < _RANKS_WITH_EMPTY_CELLS or cells[index] != prompt.EMPTY_CELL
            return index in named or (
                is_telling and rank < max_count and scores[index] >= min_score
            )

        order = [index for index in np.argsort(-scores).tolist() if index not in ruled_out]
        ranked = enumerate(order[:_MAX_COLUMNS])
        candidates = [index for rank, index in ranked if has_a_chance(rank, index)]
        return _take_what_fits(candidates, cells, _MAX_CHARACTERS, named)


def _asks_for_whole_record(query: TableQuery) -> bool:
    """Return whether a question names only the person, unlike "What does she do?"."""
    topic = query.topic
    ends_in_verb = bool(topic) and topic[-1].key in ("do", "have")
    has_topic = ends_in_verb or query.question.has_any(["where", "when"])
    return all(term.is_stop_word for term in topic) and not (has_topic or query.conditions.matches)


def _take_what_fits(
    columns: Sequence[int], cells: Sequence[str], max_characters: int, required: Collection[int]
) -> list[int]:
    taken = []
    for column in columns:
        if len(cells[column]) <= max_characters or column in required:
            taken.append(column)
            max_characters = max(0, max_characters - len(cells[column]))
    return taken


def _make_source(record: StoredRecord, rows: Sequence[StoredRow], text: str) -> Source:
    locations = [row.location for row in rows[:_MAX_LOCATIONS]]
    if len(rows) > _MAX_LOCATIONS:
        locations.append(f"and {len(rows) - _MAX_LOCATIONS:,} more")
    return Source(record.id, record.name, "; ".join(locations), text)
