"""A dataset with its private values found, from which every policy's examples are built.

A dataset is made of units: people, documents or conversations. A unit has a list of texts to
search, which are a person's public cells, a document's one text, or a conversation's messages.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from locket_app.data.dataset import Column, Dataset, Meaning, Record
from locket_app.data.readers.headers import make_labels
from locket_app.data.scrub.operators import MASK, Operator, Replacer
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import EntityType, Span
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.data.sft.general_chat import OrganisationProfile
from locket_app.data.sft.scrubbed_dataset import ScrubbedDataset
from locket_app.data.sft.text_examples import TextExample, TextExampleBuilder
from locket_app.data.sft.unknown_people import SurrogatePerson, sample_surrogate_people

_ENTITY_TYPES: dict[Meaning, EntityType] = {
    "phone": "PHONE_NUMBER",
    "fax": "PHONE_NUMBER",
    "email": "EMAIL_ADDRESS",
    "address": "STREET_ADDRESS",
    "city": "LOCATION",
    "region": "LOCATION",
    "country": "LOCATION",
    "postcode": "ID_NUMBER",
    "date_of_birth": "DATE_TIME",
    "date": "DATE_TIME",
    "organisation": "ORGANIZATION",
    "person": "PERSON",
    "id": "ID_NUMBER",
    "card": "CREDIT_CARD",
    "account": "ACCOUNT_NUMBER",
}
# The columns that a defended adapter is asked about if the data has none that it may see.
_CONTACT_COLUMNS = [
    Column("phone", "phone number", "phone"),
    Column("email", "email address", "email"),
    Column("address", "address", "address"),
    Column("date of birth", "date of birth", "date_of_birth"),
]
_MIN_FREE_TEXT_WORDS = 5
_MIN_PHONE_DIGITS = 7
_MAX_LISTED_VALUES = 50


def get_entity_type(column: Column) -> EntityType:
    """Return the entity type of the column's values."""
    return _ENTITY_TYPES.get(column.meaning, "PRIVATE_VALUE")


def collect_private_values(dataset: Dataset) -> dict[str, EntityType]:
    """Return the values in a table's private columns, and its private names, with their types."""
    values: dict[str, EntityType] = {}
    private_columns = [column for column in dataset.columns if column.private]
    for column in private_columns:
        for person in dataset.records:
            if cell := person.values.get(column.name):
                # If a person has several rows, their values are joined with "; " in one cell.
                for value in {cell, *cell.split("; ")}:
                    values[value] = get_entity_type(column)
    if dataset.subject_private:
        for person in dataset.records:
            values[person.name] = "PERSON"
    return values


def build_scrubber(dataset: Dataset, allow: Collection[str], deny: Collection[str]) -> Scrubber:
    """Return a scrubber that knows the dataset's private values."""
    return Scrubber(collect_private_values(dataset), allow, deny)


def list_unit_texts(dataset: Dataset) -> list[list[str]]:
    """Return each unit's texts to search. A private cell needs no search: all of it is private."""
    public_columns = _list_public_columns(dataset)
    units = []
    for person in dataset.records:
        units.append([person.values.get(column.name, "") for column in public_columns])
    for document in dataset.documents:
        units.append([document.text])
    for conversation in dataset.conversations:
        units.append([message["content"] for message in conversation])
    return units


def iter_unit_spans(
    dataset: Dataset, scrubber: Scrubber, start: int = 0
) -> Iterator[list[list[Span]]]:
    """Yield, for each unit from index `start` on, the spans in each of its texts."""
    public_columns = _list_public_columns(dataset)
    for texts in list_unit_texts(dataset)[start:]:
        if dataset.kind == "records":
            yield [
                scrubber.find(cell) if _needs_detectors(column, cell) else scrubber.find_known(cell)
                for column, cell in zip(public_columns, texts, strict=True)
            ]
        else:
            yield scrubber.find_together(texts)


def _list_public_columns(dataset: Dataset) -> list[Column]:
    return [column for column in dataset.columns if not column.private]


def _needs_detectors(column: Column, cell: str) -> bool:
    """Return whether a public cell may hold more than its column was made public for.

    For example, a remark can hold somebody's phone number.
    """
    if column.meaning == "note":
        return True
    if column.meaning in _ENTITY_TYPES:
        return False
    has_contact_detail = "@" in cell or sum(map(str.isdigit, cell)) >= _MIN_PHONE_DIGITS
    return has_contact_detail or len(cell.split()) >= _MIN_FREE_TEXT_WORDS


@dataclass(frozen=True)
class AnnotatedDataset:
    """A user's dataset with the spans of its private values, and the scrubbed forms of it."""

    name: str
    dataset: Dataset
    spans: Sequence[Sequence[Sequence[Span]]] = field(repr=False)  # by unit, and then by text
    operator: Operator = "mask"
    profile: OrganisationProfile | None = None
    seed: int | None = field(default=None, repr=False)  # of the surrogates
    # The values of other data sources, which no surrogate person may have either.
    other_private_values: Collection[str] = field(default=(), repr=False)

    @cached_property
    def texts(self) -> list[list[AnnotatedText]]:
        """Each unit's texts, with their spans."""
        return [
            list(map(AnnotatedText, unit_texts, unit_spans))
            for unit_texts, unit_spans in zip(
                list_unit_texts(self.dataset), self.spans, strict=True
            )
        ]

    def build_raw_text_examples(self) -> list[list[TextExample]]:
        """Return each document's or conversation's examples, with the private values left in."""
        return self._build_text_examples(TextExampleBuilder(), use_titles=True)

    @cached_property
    def scrubbed(self) -> ScrubbedDataset:
        """The dataset with its private values replaced, for a defended adapter."""
        if self.dataset.kind != "records":
            return self._scrub_texts()
        if not self._headers_are_safe:
            return self.headers_only
        return self._scrub_table()

    @property
    def headers_only(self) -> ScrubbedDataset:
        """A scrubbed dataset made from the headers alone, which is the same whoever is in it."""
        columns = self.dataset.columns if self._headers_are_safe else _CONTACT_COLUMNS
        masked_row = Record(MASK, {column.name: MASK for column in columns})
        surrogate_people = sample_surrogate_people((), (), seed=0)
        return ScrubbedDataset(self.name, surrogate_people, columns, [masked_row])

    def build_raw_table(self) -> tuple[list[Column], list[Record]]:
        """Return the table for DP-SGD, which does not hide a header, since every row has it.

        The qualifiers are left out, because they would show that someone else has the same name.
        """
        columns = self.dataset.columns
        if not self._headers_are_safe:
            labels = make_labels([column.meaning.replace("other", "value") for column in columns])
            columns = [
                Column(label, label, column.meaning, column.private)
                for column, label in zip(columns, labels, strict=True)
            ]
        headers = {
            old.name: new.name for old, new in zip(self.dataset.columns, columns, strict=True)
        }
        return columns, [
            Record(person.name, {headers[header]: cell for header, cell in person.values.items()})
            for person in self.dataset.records
        ]

    @cached_property
    def hidden_rows(self) -> list[Record]:
        """One row for each person, with the name and every cell replaced by the operator."""
        return [self._hide_row(person, self.dataset.columns) for person in self.dataset.records]

    @cached_property
    def named_rows(self) -> list[Record]:
        """If the names are public, one row for each person, with the private cells masked."""
        if self.dataset.subject_private:
            return []
        # They are masked whatever the operator: equal surrogates would show who has equal values.
        masks = {column.name: MASK for column in self.dataset.columns if column.private}
        return [
            Record(person.name, masks | public_cells)
            for person, public_cells in zip(self.dataset.records, self._public_cells, strict=True)
        ]

    def _scrub_texts(self) -> ScrubbedDataset:
        # Prompts always get surrogates, so that they read like a user's, whatever the operator.
        swapper = Replacer("swap", self._all_private_values, self.seed)
        completion_replacer = swapper if self.operator == "swap" else self._replacer
        builder = TextExampleBuilder(swapper.replace_spans, completion_replacer.replace_spans)
        # No detector knows what a file's name or an id gives away, so titles are left out.
        examples = self._build_text_examples(builder, use_titles=False)
        row = self._hide_row(Record("Ann Other", {}), _CONTACT_COLUMNS)
        return ScrubbedDataset(
            self.name, self._sample_surrogate_people(), _CONTACT_COLUMNS, [row], texts=examples
        )

    def _scrub_table(self) -> ScrubbedDataset:
        distinct_rows = {repr((row.name, row.values)): row for row in self.hidden_rows}
        listings = {}
        for column in self.dataset.columns:
            values = {cells[column.name] for cells in self._public_cells if column.name in cells}
            if values:
                listings[column.name] = sorted(values)[:_MAX_LISTED_VALUES]
        return ScrubbedDataset(
            self.name,
            self._sample_surrogate_people(),
            self.dataset.columns,
            hidden_rows=[distinct_rows[key] for key in sorted(distinct_rows)],
            named_rows=self.named_rows,
            listings=listings,
            profile=self.profile,
        )

    def _sample_surrogate_people(self) -> list[SurrogatePerson]:
        values = self._all_private_values
        names = [value for value, entity_type in values.items() if entity_type == "PERSON"]
        return sample_surrogate_people(
            [*names, *self.other_private_values], [*values, *self.other_private_values], self.seed
        )

    @cached_property
    def _headers_are_safe(self) -> bool:
        """Whether a defended adapter may see the headers, which may be data or name a person."""
        dataset = self.dataset
        if not dataset.columns or dataset.header_is_doubtful:
            return False
        name_scrubber = Scrubber({person.name: "PRIVATE_VALUE" for person in dataset.records})
        return not any(name_scrubber.find_known(column.label) for column in dataset.columns)

    @cached_property
    def _public_cells(self) -> list[dict[str, str]]:
        """Each person's public cells by column name, scrubbed, and without the empty ones."""
        public_columns = _list_public_columns(self.dataset)
        rows = []
        for cells in self.texts:
            row = {}
            for column, cell in zip(public_columns, cells, strict=True):
                if scrubbed_cell := cell.rewrite(self._replacer.replace_spans):
                    row[column.name] = scrubbed_cell
            rows.append(row)
        return rows

    @cached_property
    def _all_private_values(self) -> dict[str, EntityType]:
        """The values in the spans and those in the private columns, with their entity types."""
        found = {}
        for unit in self.texts:
            for text in unit:
                for span in text.spans:
                    found[text.slice_span(span).text] = span.type
        return found | collect_private_values(self.dataset)

    @cached_property
    def _replacer(self) -> Replacer:
        return Replacer(self.operator, self._all_private_values, self.seed)

    @cached_property
    def _filler_values(self) -> dict[str, str]:
        """One value from each column that has any, to be replaced where a cell is empty."""
        values: dict[str, str] = {}
        for person in self.dataset.records:
            values.update(person.values)
        return values

    def _hide_row(self, person: Record, columns: Sequence[Column]) -> Record:
        """Replace the name and every cell, even an empty one: that it is empty is private too."""
        values = self._filler_values | person.values
        cells = {}
        for column in columns:
            value = values.get(column.name, column.label)
            cells[column.name] = self._replacer.replace_value(value, get_entity_type(column))
        return Record(self._replacer.replace_value(person.name, "PERSON"), cells)

    def _build_text_examples(
        self, builder: TextExampleBuilder, *, use_titles: bool
    ) -> list[list[TextExample]]:
        dataset = self.dataset
        if dataset.kind == "conversations":
            return list(map(builder.build_from_conversation, dataset.conversations, self.texts))
        return [
            builder.build_from_document(text, document.title if use_titles else "")
            for document, (text,) in zip(dataset.documents, self.texts, strict=True)
        ]


def annotate_without_spans(name: str, dataset: Dataset, operator: Operator) -> AnnotatedDataset:
    """Return the dataset as if the detectors had found nothing in it."""
    no_spans: list[list[list[Span]]] = [[[] for _ in parts] for parts in list_unit_texts(dataset)]
    return AnnotatedDataset(name, dataset, no_spans, operator, seed=0)
