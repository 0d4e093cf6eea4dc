"""Keeps the stores of retrieval adapters open, for as long as they are unchanged on disk.

`ChatService` opens a store only for the adapter that the key and the gate have agreed on.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from locket_app.core import shipped
from locket_app.core.errors import LocketError, UnavailableError
from locket_app.engine.answer_extractor import AnswerExtractor
from locket_app.engine.engine import Engine
from locket_app.engine.hardware import return_freed_memory
from locket_app.engine.reranker import Reranker
from locket_app.engine.text_embedder import TextEmbedder
from locket_app.store.records.corpus import Corpus, read_fingerprint, read_visible_stores

logger = logging.getLogger(__name__)


class _OpenCorpus(NamedTuple):
    fingerprint: object
    corpus: Corpus


class Retriever:
    """Searches the records of retrieval adapters. It is safe to call from many threads."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open: dict[Path, _OpenCorpus] = {}
        # One lock for each adapter, so that indexing a large store holds up no other.
        self._locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._extractor_lock = threading.Lock()

    def open(self, folder: Path) -> Corpus:
        """Return what the adapter in `folder` may search, as it is on disk now."""
        with self._locks[folder]:
            self._close_if_changed(folder)
            if folder not in self._open:
                fingerprint = read_fingerprint(folder)  # first, so that no change can be missed
                stores = read_visible_stores(folder)
                corpus = Corpus(
                    stores, self._embed, self._rerank, self._extract, self._embed_message
                )
                self._open[folder] = _OpenCorpus(fingerprint, corpus)
            return self._open[folder].corpus

    def close_changed(self) -> None:
        """Drop from memory each store that has been changed, erased from or deleted."""
        for folder in list(self._open):
            with self._locks[folder]:
                self._close_if_changed(folder)

    def _close_if_changed(self, folder: Path) -> None:
        if folder not in self._open:
            return
        with suppress(LocketError):
            if read_fingerprint(folder) == self._open[folder].fingerprint:
                return
        del self._open[folder]
        self._engine.clear_prefix_cache()  # a conversation's KV cache holds its earlier answers
        return_freed_memory()

    # The models run on the engine's thread, like every other forward pass.

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        embedder = self._embedder
        return self._engine.run(lambda: embedder.embed(texts))

    def _embed_message(self, texts: Sequence[str]) -> np.ndarray:
        embedder = self._message_embedder
        return self._engine.run(lambda: embedder.embed(texts))

    def _rerank(self, question: str, passages: Sequence[str]) -> list[float]:
        reranker = self._reranker
        return self._engine.run(lambda: reranker.score(question, passages))

    def _extract(self, question: str, prefix: str, passage: str) -> tuple[str, float] | None:
        with self._extractor_lock:  # so that concurrent first questions try only one download
            extractor = self._extractor
        if extractor is None:
            return None
        return self._engine.run(lambda: extractor.extract(question, prefix, passage))

    @cached_property
    def _embedder(self) -> TextEmbedder:
        return TextEmbedder(shipped.EMBEDDING_MODEL, shipped.COLUMN_MATCHER_DIR)

    @cached_property
    def _message_embedder(self) -> TextEmbedder:
        return TextEmbedder(shipped.EMBEDDING_MODEL, shipped.INTENT_CLASSIFIER_DIR)

    @cached_property
    def _reranker(self) -> Reranker:
        return Reranker(shipped.RERANKING_MODEL)

    @cached_property
    def _extractor(self) -> AnswerExtractor | None:
        """The extractive model, or None if it is missing. An offline home may never have had it."""
        try:
            return AnswerExtractor(shipped.EXTRACTION_MODEL)
        except UnavailableError as error:
            logger.warning(
                "%s Until Locket is restarted with that model, documents are searched without it, "
                "and fewer answers are right.",
                error,
            )
            return None
