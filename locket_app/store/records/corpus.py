"""Everything that one retrieval adapter may search, decrypted and indexed in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from locket_app.core.errors import UnavailableError
from locket_app.store.manifest import Manifest, read_manifest
from locket_app.store.records.column_ranker import Embed
from locket_app.store.records.hidden_columns import VisibleStore, hide_columns
from locket_app.store.records.intent import IntentClassifier
from locket_app.store.records.passage_search import Extract, PassageIndex, Rerank
from locket_app.store.records.prompt import Source, format_no_match
from locket_app.store.records.record_store import get_store_file, read_store
from locket_app.store.records.table_search import TableSearch


@dataclass(frozen=True)
class Findings:
    """What all of an adapter's stores have for a question."""

    text: str = field(repr=False)
    sources: tuple[Source, ...] = ()
    question: str | None = field(default=None, repr=False)  # None leaves the chat as it is


class Corpus:
    """Searches tables and documents together. It is safe to call from many threads."""

    def __init__(
        self,
        stores: Sequence[VisibleStore],
        embed: Embed,
        rerank: Rerank,
        extract: Extract | None = None,
        embed_message: Embed | None = None,
    ) -> None:
        """`embed` is the column matcher, and `embed_message` the intent classifier's model."""
        tables = [visible for visible in stores if visible.store.is_table]
        intents = IntentClassifier(embed_message if tables else None)
        self._tables = [TableSearch(*table, embed, intents) for table in tables]
        has_documents = len(tables) < len(stores)
        documents = [document for store, _ in stores for document in store.documents]
        self._passages = PassageIndex(documents, rerank) if documents else None
        self._extract = extract
        record_count = sum(table.store.count for table in tables) if tables else None
        self._no_match = Findings(format_no_match(record_count, has_documents))
        # The receipts of all erasures. A chat that began with fewer may hold an erased value.
        self.erasures = frozenset(
            erasure.receipt for store, _ in stores for erasure in store.erasures
        )

    def search(self, questions: Sequence[str]) -> Findings:
        """Search for the last of a conversation's questions."""
        results = list(filter(None, (table.search(questions) for table in self._tables)))
        # A name that one table has exactly is not a typo of a name in another.
        results = [result for result in results if result.is_exact] or results
        # The reader follows an extracted answer, which must not overrule a table's value.
        extract = None if results else self._extract
        if self._passages and (passages := self._passages.search(questions, extract)):
            results.append(passages)
        if not results:
            reworded = (table.reword_for_stranger(questions) for table in self._tables)
            return replace(self._no_match, question=next(filter(None, reworded), None))
        text = "\n\n".join(result.text for result in results)
        sources = tuple(source for result in results for source in result.sources)
        return Findings(text, sources, results[0].question)


def read_visible_stores(folder: Path) -> list[VisibleStore]:
    """Read the stores that the adapter in `folder` may search, without their hidden columns."""
    manifest = read_manifest(folder)
    stores = []
    for store_folder, store_manifest in _list_store_folders(folder, manifest):
        store = read_store(store_folder, store_manifest)
        if manifest.view_of:
            stores.append(hide_columns(store, manifest.view_of[store_folder.name]))
        else:
            stores.append(VisibleStore(store))
    return stores


def read_fingerprint(folder: Path) -> object:
    """Return a value that changes whenever what the adapter may search does. It is quick."""
    manifest = read_manifest(folder)
    try:
        files = [get_store_file(*entry) for entry in _list_store_folders(folder, manifest)]
        return manifest.retrieval, [file.read_fingerprint() for file in files]
    except OSError as error:
        raise UnavailableError(
            f"The records of {folder.name} cannot be read: {error.strerror}. Restore them."
        ) from None


def _list_store_folders(folder: Path, manifest: Manifest) -> list[tuple[Path, Manifest]]:
    folders = [folder.parent / source for source in manifest.view_of] or [folder]
    entries = [(path, read_manifest(path)) for path in folders]
    if not all(stored.retrieval and stored.retrieval.store_id for _, stored in entries):
        raise UnavailableError(
            f"{folder.name} reads an adapter that has no records. Make it again."
        )
    return entries
