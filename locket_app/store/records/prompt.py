"""Writes what a search found into the reader's prompt.

Readers are trained on exactly these texts. A change here needs a new reader, and stored adapters
keep the reader that they were made with.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from locket_app.core.messages import Message

EMPTY_CELL = "(empty)"
HIDDEN_CELL = "[MASK]"
VALUE_SEPARATOR = "; "  # between the values of a person's rows
MAX_LISTED_ROWS = 8
MAX_LISTED_MATCHES = 8
MAX_LISTED_NAMESAKES = 5

# A base model that was not trained as a reader is told what a reader has learnt.
_INSTRUCTIONS = (
    "Answer questions about people and documents from the search results below, in one sentence, "
    "and copy values exactly. If the results do not hold the answer, say that there is no record "
    "of it, and invent nothing. Answer general questions as usual."
)


@dataclass(frozen=True)
class Source:
    """A record or a part of a document that the model was shown. Its fields are public."""

    id: str  # of the record or the document, as the access log has it
    title: str  # the person's name, or the document's title
    location: str  # such as "customers.csv, line 17" or "document 12, passage 3"
    text: str = field(repr=False)  # what the model was shown of it

    @property
    def label(self) -> str:
        """The title and the location together, as in "Ann Lee (customers.csv, line 17)"."""
        return f"{self.title} ({self.location})" if self.title else self.location


@dataclass(frozen=True)
class SearchResult:
    """What one store has for a question."""

    text: str = field(repr=False)  # for the prompt
    sources: tuple[Source, ...]
    question: str = field(repr=False)  # the newest question, completed from the earlier ones
    is_exact: bool = True  # False for a name with a typo, or for only a part of a name


def format_fields(fields: Sequence[tuple[str, str]]) -> str:
    """Return a line for each label and value."""
    return "\n".join(f"{label}: {' '.join(value.split())}" for label, value in fields)


def format_cell(values: Sequence[str]) -> str:
    """Join one column's values in a person's rows. A value that all rows share is given once."""
    values = [value or EMPTY_CELL for value in values]
    if len(set(values)) == 1:
        return values[0]
    return _format_items(values[:MAX_LISTED_ROWS], len(values))


def format_record(name: str, fields: Sequence[tuple[str, str]], row_count: int = 1) -> str:
    rows = f" ({row_count} rows)" if row_count > 1 else ""
    return f"Record: {name}{rows}\n{format_fields(fields)}"


def format_namesakes(count: int, names: Sequence[str]) -> str:
    """Describe the people who fit one name. `names` tell them apart, and may be left out."""
    listed = f"\n{VALUE_SEPARATOR.join(names)}" if names else ""
    return f"Records with that name: {count:,}{listed}"


def format_conditions(conditions: Sequence[tuple[str, str]]) -> str:
    return " and ".join(f"{label} {value}" for label, value in conditions)


def format_matches(conditions: Sequence[tuple[str, str]], count: int, names: Sequence[str]) -> str:
    """Describe the records that have these values, given as labels and values."""
    listed = f"\n{_format_items(names, count)}" if names else ""
    return f"Records with {format_conditions(conditions)}: {count:,}{listed}"


def format_document(title: str, excerpts: Sequence[str]) -> str:
    """Return a document's title, and a line for each excerpt."""
    lines = [f"Document: {title}", *excerpts]
    return "\n".join(" ".join(line.split()) for line in lines)


def format_no_match(record_count: int | None, has_documents: bool) -> str:
    """Say that nothing was found. `record_count` is None if no table was searched."""
    lines = []
    if record_count is not None:
        lines.append(f"No match among {record_count:,} records.")
    if has_documents:
        lines.append("No match in the documents.")
    return " ".join(lines)


def format_system_message(results: str, caller_prompt: str | None, *, instructed: bool) -> str:
    """Join the caller's own system prompt and the search results."""
    parts = [caller_prompt, _INSTRUCTIONS if instructed else None, results]
    return "\n\n".join(filter(None, parts))


def build_reader_messages(
    messages: Sequence[Message], results: str, question: str | None, *, instructed: bool
) -> list[Message]:
    """Return the conversation that the reader answers, with `results` in its system message.

    With a `question`, the earlier turns are left out. They then cannot crowd out the results, nor
    offer a value that has changed since.
    """
    caller_prompts = [message["content"] for message in messages if message["role"] == "system"]
    system = format_system_message(results, "\n\n".join(caller_prompts), instructed=instructed)
    turns = [message for message in messages if message["role"] != "system"]
    if question is not None:
        turns = [Message(role="user", content=question)]
    return [Message(role="system", content=system), *turns]


def _format_items(items: Sequence[str], count: int) -> str:
    more = [f"and {count - len(items):,} more"] if count > len(items) else []
    return VALUE_SEPARATOR.join([*items, *more])
