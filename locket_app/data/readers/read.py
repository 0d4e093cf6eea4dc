"""Reads a user's files, in memory, into a dataset to train on or into texts to scrub."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.core.text_files import codec_name
from locket_app.data.dataset import Dataset, Kind, ReadOptions
from locket_app.data.readers.content import FileContent, read_content
from locket_app.data.readers.documents import deduplicate_documents
from locket_app.data.readers.extraction import Extractor
from locket_app.data.readers.files import SourceFile, UnreadableFileError, digest_files, load_files
from locket_app.data.readers.limits import check_byte_count, check_item_count
from locket_app.data.readers.raw_texts import read_raw_texts
from locket_app.data.readers.records import read_records

__all__ = ["SourceFile", "load_files", "read_dataset", "read_texts"]

_DEFAULT_OPTIONS = ReadOptions()
_MAX_NOTES_IN_ERROR = 3
_EXPECTED_CONTENT: dict[Kind, str] = {
    "records": "a table with a header and at least one row",
    "documents": "text, mail or a table with a text column",
    "conversations": "OpenAI or ShareGPT chats in which the assistant answers",
}

_NamedContent = tuple[str, FileContent]  # with the name of its file


def read_dataset(
    files: Sequence[SourceFile], options: ReadOptions = _DEFAULT_OPTIONS, *, keep_rows: bool = False
) -> Dataset:
    """Read files into one dataset of one kind. Its notes tell of each guess and each omission.

    With `keep_rows`, a table's dataset also has each person's rows, as a record store needs them.
    """
    options = _normalize_options(options)
    is_only_file = len(files) == 1
    contents, unreadable_notes = _read_files(
        files, lambda file, extractor: read_content(file, options, is_only_file, extractor)
    )
    kind = options.kind or _most_common_kind(contents)
    kept = []
    left_out = []
    for name, content in contents:
        if content.kind == kind and len(content) > 0:
            kept.append((name, content))
        else:
            left_out.append(name)

    notes = _collect_notes(kept or contents, name_files=not is_only_file) + unreadable_notes
    if not kept:
        raise _no_data_error(kind, options, notes)
    if left_out:
        notes.append(
            f"Left out, because they hold no {kind}: {format_list(left_out)}. "
            "Choose another kind with --kind."
        )

    dataset = _combine(kind, kept, options, digest_files(files), keep_rows)
    if dataset.count == 0:
        raise _no_data_error(kind, options, notes)
    if kind != "records" and (options.subject or options.public):
        notes.append(f"--subject and --public are for records, and do nothing for {kind}.")
    if options.encoding:  # retraining reuses the stored options, perhaps for another file
        notes.append(f"Text was read as {options.encoding}, which was chosen with --encoding.")
    return replace(dataset, notes=notes + dataset.notes)


def read_texts(
    files: Sequence[SourceFile], options: ReadOptions = _DEFAULT_OPTIONS, *, as_given: bool = True
) -> tuple[list[str], list[str]]:
    """Return every text in its order, the empty and repeated ones too, and notes on the files.

    With `as_given`, no text is repaired, and a message does not get its sender in front.
    """
    options = _normalize_options(options)
    is_only_file = len(files) == 1
    contents, unreadable_notes = _read_files(
        files,
        lambda file, extractor: read_raw_texts(file, options, is_only_file, extractor, as_given),
    )
    texts = [document.text for _, content in contents for document in content.documents]
    return texts, _collect_notes(contents, name_files=not is_only_file) + unreadable_notes


def _normalize_options(options: ReadOptions) -> ReadOptions:
    # A web form sends an empty field where a command line sends none.
    return replace(
        options,
        sheet=options.sheet or None,
        text_field=options.text_field or None,
        encoding=codec_name(options.encoding) if options.encoding else None,
    )


def _read_files(
    files: Sequence[SourceFile], read_file: Callable[[SourceFile, Extractor], FileContent]
) -> tuple[list[_NamedContent], list[str]]:
    """Return each file's name and content, and notes on the files that cannot be read."""
    if not files:
        raise InputError("There is no file to read. Choose a file or a folder.")
    check_byte_count(sum(len(file.content) for file in files))
    check_item_count(len(files), "files")

    contents = []
    unreadable: dict[str, list[str]] = {}  # the files' names, by the reason
    item_count = 0
    with closing(Extractor()) as extractor:
        for file in files:
            try:
                content = read_file(file, extractor)
            except UnreadableFileError as error:
                unreadable.setdefault(str(error), []).append(file.name)
                continue
            except InputError as error:
                raise InputError(f"{file.name}: {error}") from None
            except RecursionError:
                message = f"{file.name}: The data is nested too deeply. Flatten it."
                raise InputError(message) from None
            contents.append((file.name, content))
            item_count += len(content)
            check_item_count(item_count, "rows, documents or conversations")

    if not contents:
        reason, names = next(iter(unreadable.items()))
        raise InputError(f"{names[0]}: {reason}")
    notes = [f"Left out {format_list(names)}. {reason}" for reason, names in unreadable.items()]
    return contents, notes


def _most_common_kind(contents: Sequence[_NamedContent]) -> Kind:
    """Return the kind with the most items. Documents lose a tie, so a README hides no table."""
    counts = Counter[Kind]()
    for _, content in contents:
        counts[content.kind] += len(content)
    return max(counts, key=lambda kind: (counts[kind], kind != "documents"))


def _combine(
    kind: Kind,
    contents: Sequence[_NamedContent],
    options: ReadOptions,
    digest: str,
    keep_rows: bool,
) -> Dataset:
    if kind == "records":
        tables = [(name, content.table) for name, content in contents if content.table]
        return read_records(tables, options, digest, keep_rows)
    if kind == "documents":
        all_documents = [document for _, content in contents for document in content.documents]
        documents, notes = deduplicate_documents(all_documents)
        return Dataset(kind, digest, documents=documents, notes=notes)
    conversations = [chat for _, content in contents for chat in content.conversations]
    return Dataset(kind, digest, conversations=conversations)


def _collect_notes(contents: Sequence[_NamedContent], name_files: bool) -> list[str]:
    """Return each distinct note once. With `name_files`, it starts with the names of its files."""
    files_by_note: dict[str, list[str]] = {}
    for name, content in contents:
        for note in content.notes:
            files_by_note.setdefault(note, []).append(name)
    if not name_files:
        return list(files_by_note)
    return [f"{format_list(names)}: {note}" for note, names in files_by_note.items()]


def _no_data_error(kind: Kind, options: ReadOptions, notes: Sequence[str]) -> InputError:
    cause = f"The data holds no {kind}: Locket expected {_EXPECTED_CONTENT[kind]}."
    fix = "Check the file, or leave out --kind." if options.kind else "Check that it is not empty."
    return InputError(" ".join([cause, fix, *notes[:_MAX_NOTES_IN_ERROR]]))
