"""Finds the passages of a store's documents that answer a question.

A passage is ranked by its coverage: the share of the question's terms, weighted by inverse document
frequency, that are in it, near it, or in its document's opening. BM25 alone would miss a passage
that says only "the applicant". A cross-encoder then settles the close and the doubtful cases.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from locket_app.core.formatting import format_positions
from locket_app.store.records.inverted_index import InvertedIndex, Occurrences
from locket_app.store.records.passage_query import PassageQuery, find_subject, parse_query
from locket_app.store.records.passages import find_pages, split_passages
from locket_app.store.records.prompt import SearchResult, Source, format_document
from locket_app.store.records.record_store import StoredDocument

# Takes a question and passages, and returns a cross-encoder's logit for each passage.
Rerank = Callable[[str, Sequence[str]], Sequence[float]]


# Ranking
_TYPO_DISCOUNT = 0.7  # since the correction may be another word, as "train" is for "Twain"
# What a term counts for when it is up to so many passages away, farthest first.
_PRESENCE_BY_DISTANCE = ((8, 0.4), (1, 0.6))
_SUBJECT_PRESENCE = 0.9  # for an earlier question's term anywhere in the document
_BM25_WEIGHT = 0.05
_LOGIT_WEIGHT = 0.04
_MAX_MATCHES = 50  # among which to look for distinct candidates
_MAX_CANDIDATES = 4
_CANDIDATE_MARGIN = 0.15

# Deciding that a passage is relevant
_MIN_COVERAGE = 0.3
_HIGH_COVERAGE = 0.7
_STRONG_EVIDENCE = 2.5
# The best logit plus the weighted evidence must reach this times the logarithm of the number of
# passages, since a larger store has more chance matches.
_MIN_CONFIDENCE_FACTOR = 0.35
_EVIDENCE_WEIGHT = 3.0

# Showing passages
_SHOWN_MARGIN = 0.15
_CLEAR_COVERAGE = 0.9  # from which a passage with no rival is shown alone
_MAX_PASSAGES = 3
_MAX_PASSAGES_OF_A_DOCUMENT = 2
_MAX_TOKENS = 400  # as `_TOKEN` counts them
_MAX_TITLE_LENGTH = 60

# About one token of a byte-pair tokenizer that splits numbers into digits.
_TOKEN = re.compile(r"[A-Za-z]{1,8}|[^\w\s]{1,4}|\S")


class _Hit(NamedTuple):
    row: int
    score: float
    coverage: float
    evidence: float  # the covered weight, where a word that occurs only once weighs 1
    lacks_name: bool  # whether the question has a name that the document does not

    @property
    def is_plausible(self) -> bool:
        return self.coverage >= (_HIGH_COVERAGE if self.lacks_name else _MIN_COVERAGE)

    @property
    def is_certain(self) -> bool:
        """Whether too many rare words match for it to be chance."""
        return self.coverage >= _HIGH_COVERAGE and self.evidence >= _STRONG_EVIDENCE


class PassageIndex:
    """Searches documents, from memory only. It is thread-safe if `rerank` is.

    Without `rerank`, the words alone decide, and more general questions get a result.
    """

    def __init__(self, documents: Sequence[StoredDocument], rerank: Rerank | None = None) -> None:
        self._rerank = rerank
        # These three have an item for each passage, whose position is called its row.
        self._passages: list[str] = []
        self._documents: list[StoredDocument] = []
        openings: list[int] = []
        for document in documents:
            passages = split_passages(document.text)
            openings += [len(self._passages)] * len(passages)
            self._documents += [document] * len(passages)
            self._passages += passages
        self._openings = np.array(openings, dtype=np.intp)
        self._index = InvertedIndex(
            f"{self._documents[row].title} {passage}" if row == openings[row] else passage
            for row, passage in enumerate(self._passages)
        )

    def search(self, questions: Sequence[str]) -> SearchResult | None:
        """Search for the last of the user's messages. Return None if nothing is relevant."""
        if not questions or not self._passages:
            return None
        question = parse_query(questions[-1])
        subject = find_subject(questions[:-1]) if question.may_refer_back else None
        if subject is not None:
            result = self._search_follow_up(question, subject)
            if result is not None or question.refers_back:
                return result
        terms = self._look_up(question)
        hits = self._rank(question.text, terms)
        return self._build_result(hits, terms, questions[-1]) if hits else None

    def _search_follow_up(
        self, question: PassageQuery, subject: PassageQuery
    ) -> SearchResult | None:
        """Let the earlier question choose the document, and the new one the passage."""
        subject_terms = self._look_up(subject)
        if not self._is_relevant(subject.text, subject_terms):
            return None
        own_terms = self._look_up(question)
        terms = own_terms + [
            term.as_subject() for term in subject_terms if term.word not in question.words
        ]
        hits = self._find_candidates(terms)
        if not question.refers_back:  # it may be a new question, so it must fit word for word
            hits = [hit for hit in hits if all(hit.row in term.rows for term in own_terms)]
        if not hits:
            return None
        if len(hits) > 1 and own_terms:
            names = [word for word in subject.words if word in subject.names]
            hits, _ = self._reorder(" ".join([*names, question.text]), terms, hits)
        return self._build_result(hits, terms, f"{subject.text}\n{question.text}")

    def _look_up(self, question: PassageQuery) -> list[Occurrences]:
        return [self._index.look_up(word, word in question.names) for word in question.words]

    def _is_relevant(self, question: str, terms: Sequence[Occurrences]) -> bool:
        hits = self._find_candidates(terms)
        return any(hit.is_certain for hit in hits) or bool(self._rank(question, terms))

    def _rank(self, question: str, terms: Sequence[Occurrences]) -> list[_Hit]:
        """Return the best passages in order, or none if they are not relevant."""
        hits = [hit for hit in self._find_candidates(terms) if hit.is_plausible]
        is_certain = any(hit.is_certain for hit in hits)
        if not hits or (is_certain and len(hits) == 1):
            return hits
        hits, best_logit = self._reorder(question, terms, hits)
        confidence = best_logit + _EVIDENCE_WEIGHT * min(hits[0].evidence, _STRONG_EVIDENCE)
        min_confidence = _MIN_CONFIDENCE_FACTOR * math.log(len(self._passages))
        return hits if is_certain or confidence >= min_confidence else []

    def _find_candidates(self, terms: Sequence[Occurrences]) -> list[_Hit]:
        """Return the few best passages by their words alone, best first."""
        if not any(len(term.rows) for term in terms):
            return []
        total = sum(term.weight for term in terms)
        evidence, bm25 = np.zeros((2, len(self._passages)))
        for term in terms:
            evidence += self._spread(term) * term.weight
            if not term.is_from_subject:
                bm25[term.rows] += term.bm25
        coverage = evidence / total
        scores = coverage + _BM25_WEIGHT * bm25 / total
        return [
            _Hit(row, scores[row], coverage[row], evidence[row], self._lacks_name(row, terms))
            for row in self._pick_best_rows(scores)
        ]

    def _pick_best_rows(self, scores: np.ndarray) -> list[int]:
        """Return the rows that score nearly as well as the best, and a repeated text only once."""
        close = np.flatnonzero(scores > max(scores.max() - _CANDIDATE_MARGIN, 0))
        rows: dict[str, int] = {}
        for row in close[np.argsort(-scores[close], kind="stable")][:_MAX_MATCHES].tolist():
            rows.setdefault(self._passages[row], row)
        return list(rows.values())[:_MAX_CANDIDATES]

    def _spread(self, term: Occurrences) -> np.ndarray:
        """Return how much a term counts for in every passage, from 0 to 1."""
        presence = np.zeros(len(self._passages))
        openings = self._openings[term.rows]
        for distance, value in _PRESENCE_BY_DISTANCE:
            near = (term.rows[:, None] + range(-distance, distance + 1)).clip(0, len(presence) - 1)
            presence[near[self._openings[near] == openings[:, None]]] = value
        if term.is_from_subject:
            presence[np.isin(self._openings, openings)] = _SUBJECT_PRESENCE
        presence[term.rows] = 1
        presence[presence[self._openings] == 1] = 1
        return presence * (_TYPO_DISCOUNT if term.correction else 1)

    def _lacks_name(self, row: int, terms: Sequence[Occurrences]) -> bool:
        opening = self._openings[row]
        return any(term.is_name and opening not in self._openings[term.rows] for term in terms)

    def _reorder(
        self, question: str, terms: Sequence[Occurrences], hits: list[_Hit]
    ) -> tuple[list[_Hit], float]:
        """Add the cross-encoder's opinion to the scores. Return the hits, and its best logit."""
        if self._rerank is None:
            return hits, 0.0
        logits = self._rerank(question, [self._add_context(hit.row, terms) for hit in hits])
        hits = [
            hit._replace(score=hit.score + _LOGIT_WEIGHT * logit)
            for hit, logit in zip(hits, logits, strict=True)
        ]
        return sorted(hits, key=lambda hit: -hit.score), max(logits)

    def _add_context(self, row: int, terms: Sequence[Occurrences]) -> str:
        """Put the terms that only the opening has before a passage, to save reading all of it."""
        words = [
            term.correction or term.word
            for term in terms
            if self._openings[row] in term.rows and row not in term.rows
        ]
        return f"{' '.join(words)}: {self._passages[row]}" if words else self._passages[row]

    def _build_result(
        self, hits: Sequence[_Hit], terms: Sequence[Occurrences], question: str
    ) -> SearchResult:
        rows = self._select_rows(hits)
        sources = tuple(self._build_source(row) for group in self._group(rows) for row in group)
        is_exact = not any(term.is_name and term.correction for term in terms)
        return SearchResult(self._format(rows), sources, question, is_exact)

    def _select_rows(self, hits: Sequence[_Hit]) -> list[int]:
        """Return the best passage, and as many of its close rivals as there is room for."""
        best = hits[0]
        rivals = [hit.row for hit in hits[1:] if hit.score >= best.score - _SHOWN_MARGIN]
        # A passage that only sets the scene is often followed by the answer.
        if not rivals and best.coverage < _CLEAR_COVERAGE:
            rivals = self._get_next_rows(best.row)
        rows = [best.row]
        for rival in rivals:
            extended = [*rows, rival]
            if (
                len(extended) <= _MAX_PASSAGES
                and max(map(len, self._group(extended))) <= 1 + _MAX_PASSAGES_OF_A_DOCUMENT
                and len(_TOKEN.findall(self._format(extended))) <= _MAX_TOKENS
            ):
                rows = extended
        return rows

    def _group(self, rows: Sequence[int]) -> list[list[int]]:
        """Return the rows to show of each document: its opening, and at least one more if any."""
        groups: dict[int, set[int]] = {}
        for row in rows:
            opening = int(self._openings[row])
            groups.setdefault(opening, {opening}).add(row)
        for opening, group in groups.items():
            if len(group) == 1:
                group.update(self._get_next_rows(opening))
        return [sorted(group) for group in groups.values()]

    def _get_next_rows(self, row: int) -> list[int]:
        """Return the next row, or nothing at the end of a document."""
        return [row + 1] if self._openings[row] in self._openings[row + 1 : row + 2] else []

    def _format(self, rows: Sequence[int]) -> str:
        return "\n\n".join(
            format_document(
                _shorten_title(self._documents[group[0]]), [self._passages[row] for row in group]
            )
            for group in self._group(rows)
        )

    def _build_source(self, row: int) -> Source:
        document = self._documents[row]
        opening = self._openings[row]
        location = document.location
        if pages := find_pages(document.text, self._passages[opening : row + 1]):
            location += f", {format_positions('page', pages)}"
        location += f", passage {row - opening + 1}"
        return Source(document.id, _shorten_title(document), location, self._passages[row])


def _shorten_title(document: StoredDocument) -> str:
    title = " ".join(document.title.split()) or document.location
    if len(title) <= _MAX_TITLE_LENGTH:
        return title
    return title[:_MAX_TITLE_LENGTH].rsplit(" ", 1)[0] + "..."
