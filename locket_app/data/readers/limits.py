"""Limits how much data Locket reads. Each limit is checked before the work that it bounds."""

from locket_app.core.errors import InputError

MAX_MEGABYTES = 150  # of all files together, and of a workbook or Word file once unpacked
MAX_BYTES = MAX_MEGABYTES * 10**6
MAX_ITEMS = 150_000  # rows, documents or conversations
MAX_COLUMNS = 250  # so that 200 fields fit beside the names and IDs
MAX_XML_TAGS = 25_000_000  # in a workbook, where a cell takes four to eight
MAX_WORD_XML_TAGS = 5_000_000
MAX_PDF_PAGES = 10_000
MAX_EXTRACTION_MEGABYTES = 1_000  # of memory, for the process that reads PDF and Word files
MAX_JSON_VALUES = 10_000_000  # in one file, at any depth
MAX_CELL_CHARACTERS = 2_000  # in a record; a document can be as long as its file


def max_extraction_seconds(size: int) -> float:
    """Return the CPU time that a PDF or Word file of this many bytes may take."""
    return min(5 + 10 * size / 10**6, 120)


def check_byte_count(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"The data is larger than {MAX_MEGABYTES} MB. Split it, or leave a part out."
        )


def check_item_count(count: int, plural_noun: str) -> None:
    if count > MAX_ITEMS:
        raise InputError(f"There are more than {MAX_ITEMS:,} {plural_noun}. Split the data.")


def check_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"The table has more than {MAX_COLUMNS} columns. Save it with those that you need."
        )


def check_character_count(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(
            f"The documents hold more than {MAX_BYTES:,} characters. Leave a part of them out."
        )
