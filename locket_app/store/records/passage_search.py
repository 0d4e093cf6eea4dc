"""Finds the passages of a store's documents that answer a question.

A passage is ranked by its coverage: the share of the question's terms, weighted by inverse document
frequency, that are in it, near it, or in its document's opening. BM25 alone would miss a passage
that says only "the applicant". A cross-encoder then settles the close and the doubtful cases.

A small reader often declines when a passage does not use the question's words. So an extractive
model looks for the answer in the best passages, and the reader is shown the span that it picks.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from locket_app.store.records.inverted_index import InvertedIndex, Occurrences
from locket_app.store.records.passage_list import PassageList
from locket_app.store.records.passage_query import PassageQuery, find_subject, parse_query
from locket_app.store.records.prompt import SearchResult, format_fields
from locket_app.store.records.record_store import StoredDocument

# Takes a question and passages, and returns a cross-encoder's logit for each passage.
Rerank = Callable[[str, Sequence[str]], Sequence[float]]
# Takes a question, a prefix and a passage. Returns the passage's span that answers best, and its
# logit less that of "no answer". Returns None if the model is missing.
Extract = Callable[[str, str, str], tuple[str, float] | None]

# Ranking
_TYPO_DISCOUNT = 0.7  # since the correction may be another word, as "train" is for "Twain"
# What a term counts for when it is up to so many passages away, farthest first.
_PRESENCE_BY_DISTANCE = ((8, 0.4), (1, 0.6))
_SUBJECT_PRESENCE = 0.9  # for an earlier question's term anywhere in the document
_BM25_WEIGHT = 0.05
_LOGIT_WEIGHT = 0.08
_HIGH_LOGIT = 9.0  # which the cross-encoder seldom exceeds
_MAX_MATCHES = 50  # among which to look for distinct candidates
_MAX_CANDIDATES = 8
_CANDIDATE_MARGIN = 0.15

# Deciding that a passage is relevant
_MIN_COVERAGE = 0.3
_MEDIUM_COVERAGE = 0.5
_HIGH_COVERAGE = 0.7
_STRONG_EVIDENCE = 2.5
# The best logit plus the weighted evidence must reach this times the logarithm of the number of
# passages, since a larger store has more chance matches.
_MIN_CONFIDENCE_FACTOR = 0.35
_EVIDENCE_WEIGHT = 3.0

# Extracting the answer
_MAX_EXTRACTIONS = 3
_SPAN_WEIGHT = 0.01
_MIN_SPAN_LOGIT = -4.0  # below 0, since the model wrongly doubts "the applicant" and "I"
_SURE_SPAN_LOGIT = 8.0  # a higher one counts no more
# A question that has no answer often gets the span of a related fact, which the reader would
# repeat. So a span needs a high logit from the cross-encoder, or a very high one of its own.
_MIN_LOGIT_FOR_SPAN = 5.0
_MIN_UNSUPPORTED_SPAN_LOGIT = 10.0

# Showing passages
_RIVAL_MARGIN = 0.2  # within which the second passage is shown too
_CLEAR_COVERAGE = 0.9  # from which a passage with no rival is shown alone
_MAX_TOKENS = 400


class _Hit(NamedTuple):
    row: int
    score: float
    coverage: float
    evidence: float  # the covered weight, where a word that occurs only once weighs 1
    missing_names: float  # the share of the question's names, by weight, that the document lacks
    logit: float = 0.0  # the cross-encoder's
    span: str = ""  # the likely answer, if one was extracted

    @property
    def is_plausible(self) -> bool:
        if not self.missing_names:
            return self.coverage >= _MIN_COVERAGE
        return self.coverage >= (_MEDIUM_COVERAGE if self.missing_names < 0.5 else _HIGH_COVERAGE)

    @property
    def is_certain(self) -> bool:
        """Whether too many rare words match for it to be chance."""
        return self.coverage >= _HIGH_COVERAGE and self.evidence >= _STRONG_EVIDENCE


class PassageIndex:
    """Searches documents, from memory only. It is thread-safe if the models are.

    Without `rerank`, the words alone decide, and more general questions get a result.
    """

    def __init__(self, documents: Sequence[StoredDocument], rerank: Rerank | None = None) -> None:
        self._rerank = rerank
        self._passages = PassageList(documents)
        self._openings = self._passages.openings
        self._index = InvertedIndex(
            map(self._passages.get_searchable_text, range(len(self._passages)))
        )

    def search(
        self, questions: Sequence[str], extract: Extract | None = None
    ) -> SearchResult | None:
        """Search for the last of the user's messages. Return None if nothing is relevant.

        Without `extract`, the result has passages only.
        """
        if not questions or not self._passages:
            return None
        question = parse_query(questions[-1])
        subject = find_subject(questions[:-1]) if question.may_refer_back else None
        if subject is not None:
            result = self._search_follow_up(question, subject, extract)
            if result is not None or question.refers_back:
                return result
        terms = self._look_up(question)
        hits = self._rank(question.text, terms)
        if not hits:
            return None
        if extract:
            hits = self._extract_spans(question.text, terms, hits, extract)
        return self._build_result(hits, terms, question, questions[-1])

    def _search_follow_up(
        self, question: PassageQuery, subject: PassageQuery, extract: Extract | None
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
        if own_terms:
            names = [word for word in subject.words if word in subject.names]
            hits = self._reorder(" ".join([*names, question.text]), terms, hits)
        if extract and own_terms:
            hits = self._extract_spans(question.text, terms, hits, extract)
        return self._build_result(hits, terms, question, f"{subject.text}\n{question.text}")

    def _look_up(self, question: PassageQuery) -> list[Occurrences]:
        return [self._index.look_up(word, word in question.names) for word in question.words]

    def _is_relevant(self, question: str, terms: Sequence[Occurrences]) -> bool:
        hits = self._find_candidates(terms)
        return any(hit.is_certain for hit in hits) or bool(self._rank(question, terms))

    def _rank(self, question: str, terms: Sequence[Occurrences]) -> list[_Hit]:
        """Return the best passages in order, or none if they are not relevant."""
        hits = [hit for hit in self._find_candidates(terms) if hit.is_plausible]
        if not hits:
            return []
        is_certain = any(hit.is_certain for hit in hits)
        hits = self._reorder(question, terms, hits)
        best_logit = max(hit.logit for hit in hits)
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
            _Hit(row, scores[row], coverage[row], evidence[row], self._weigh_missing(row, terms))
            for row in self._pick_best_rows(scores)
        ]

    def _pick_best_rows(self, scores: np.ndarray) -> list[int]:
        """Return the rows that score nearly as well as the best, and a repeated text only once."""
        close = np.flatnonzero(scores > max(scores.max() - _CANDIDATE_MARGIN, 0))
        rows: dict[str, int] = {}
        for row in close[np.argsort(-scores[close], kind="stable")][:_MAX_MATCHES].tolist():
            rows.setdefault(self._passages.texts[row], row)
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

    def _weigh_missing(self, row: int, terms: Sequence[Occurrences]) -> float:
        """Return the share of the question's names that are nowhere in the row's document."""
        names = [term for term in terms if term.is_name]
        missing = [name for name in names if self._openings[row] not in self._openings[name.rows]]
        if not missing:
            return 0.0
        return sum(name.weight for name in missing) / sum(name.weight for name in names)

    def _reorder(self, question: str, terms: Sequence[Occurrences], hits: list[_Hit]) -> list[_Hit]:
        """Add the cross-encoder's opinion to the scores, and return the hits in their new order.

        The reading stops, and the other hits are dropped, once they are unlikely to come first.
        On a CPU, a batch would be no faster than one passage at a time.
        """
        if self._rerank is None:
            return hits
        read: list[_Hit] = []
        for hit in hits:
            if any(other.score >= hit.score + _LOGIT_WEIGHT * _HIGH_LOGIT for other in read):
                break
            text = self._build_prefix(hit.row, terms) + self._passages.texts[hit.row]
            (logit,) = self._rerank(question, [text])
            read.append(hit._replace(score=hit.score + _LOGIT_WEIGHT * logit, logit=logit))
        return sorted(read, key=lambda hit: -hit.score)

    def _extract_spans(
        self, question: str, terms: Sequence[Occurrences], hits: Sequence[_Hit], extract: Extract
    ) -> list[_Hit]:
        """Add the extractive model's opinion to the scores, and return the hits in their new order.

        A span can only lower a score, so the reading stops once no other hit can come first.
        """
        read: list[_Hit] = []
        for hit in hits[:_MAX_EXTRACTIONS]:
            if any(other.score >= hit.score for other in read):
                break
            prefix = self._build_prefix(hit.row, terms)
            extraction = extract(question, prefix, self._passages.texts[hit.row])
            if extraction is None:
                return list(hits)
            span, logit = extraction
            score = hit.score - _SPAN_WEIGHT * max(_SURE_SPAN_LOGIT - logit, 0)
            is_supported = hit.logit >= _MIN_LOGIT_FOR_SPAN
            min_logit = _MIN_SPAN_LOGIT if is_supported else _MIN_UNSUPPORTED_SPAN_LOGIT
            read.append(hit._replace(score=score, span=span if logit >= min_logit else ""))
        return sorted([*read, *hits[len(read) : _MAX_EXTRACTIONS]], key=lambda hit: -hit.score)

    def _build_prefix(self, row: int, terms: Sequence[Occurrences]) -> str:
        """Return the terms that only the opening has, so that a model need not read all of it."""
        words = [
            (term.correction or term.word).title() if term.is_name else term.correction or term.word
            for term in terms
            if self._openings[row] in term.rows and row not in term.rows
        ]
        return f"{' '.join(words)}: " if words else ""

    def _build_result(
        self,
        hits: Sequence[_Hit],
        terms: Sequence[Occurrences],
        question: PassageQuery,
        full_question: str,
    ) -> SearchResult:
        best = hits[0]
        rivals = [hit.row for hit in hits[1:2] if hit.score >= best.score - _RIVAL_MARGIN]
        if best.span:
            rows = [*rivals, best.row]  # so that the span follows its passage
            suggestion = format_fields([("Q", question.text), ("A", best.span)])
            text = f"{self._passages.format(rows)}\n{suggestion}"
        else:
            rows = self._select_with_openings(best, rivals)
            text = self._passages.format(rows)
        sources = tuple(map(self._passages.build_source, rows))
        is_exact = not any(term.is_name and term.correction for term in terms)
        return SearchResult(text, sources, full_question, is_exact)

    def _select_with_openings(self, best: _Hit, rivals: Sequence[int]) -> list[int]:
        """Return the rows from which the reader can judge alone, as far as there is room."""
        # A passage that only sets the scene is often followed by the answer.
        if not rivals and best.coverage < _CLEAR_COVERAGE:
            rivals = self._passages.get_next_rows(best.row)
        rows = self._passages.add_openings([best.row, *rivals])
        if self._passages.estimate_tokens(rows) <= _MAX_TOKENS:
            return rows
        return self._passages.add_openings([best.row])
