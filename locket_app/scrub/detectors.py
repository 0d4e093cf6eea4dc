"""Presidio recognisers: a transformer for names, and patterns for what Presidio's own miss."""

import re
from functools import cache
from typing import Any

from presidio_analyzer import (
    AnalyzerEngine,
    EntityRecognizer,
    Pattern,
    PatternRecognizer,
    RecognizerRegistry,
    RecognizerResult,
)
from presidio_analyzer.nlp_engine import NoOpNlpEngine
from presidio_analyzer.predefined_recognizers import DateRecognizer, PhoneRecognizer
from presidio_analyzer.predefined_recognizers.ner import HuggingFaceNerRecognizer

from locket_app.engine.source import ModelRef, fetch_model
from locket_app.scrub.spans import Span, merge

NER_MODEL = ModelRef("dslim/bert-base-NER", "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc")

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_STREET = "Street|St|Road|Rd|Avenue|Ave|Lane|Drive|Way|Court|Place|Row|Close|Terrace|Square"
_PATTERNS = {
    # Presidio's own drops reserved domains, and fetches a list of suffixes from the network.
    "EMAIL_ADDRESS": r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+",
    "PHONE_NUMBER": r"(?:\(\d{3}\) ?|\b\d{3}[ .-])?\b\d{3}[.-]\d{4}\b",
    "DATE_TIME": rf"\b(?:\d{{1,2}} {_MONTH}|{_MONTH} \d{{1,2}},?) \d{{4}}\b",
    "STREET_ADDRESS": rf"\b\d{{1,5}} (?:[A-Z][a-z]+ ){{1,3}}(?:{_STREET})\b",
}


class StrictNerRecognizer(HuggingFaceNerRecognizer):
    """Raises when the model fails. Its parent logs the error and reports that it found nothing."""

    def _predict_chunk(self, chunk_text: str) -> list[RecognizerResult]:
        pipeline: Any = self.ner_pipeline
        return [
            RecognizerResult(
                self.label_mapping[label], found["start"], found["end"], float(found["score"])
            )
            for found in pipeline(chunk_text)
            if (label := found["entity_group"]) in self.label_mapping
        ]


def standard_recognizers() -> list[EntityRecognizer]:
    ner = StrictNerRecognizer(
        model_name=str(fetch_model(NER_MODEL)),
        label_mapping={"PER": "PERSON", "LOC": "LOCATION", "ORG": "ORGANIZATION"},
        aggregation_strategy="first",  # whole words, never a piece of a name
    )
    patterns = [
        PatternRecognizer(
            entity,
            name=entity,
            patterns=[Pattern(entity, regex, 0.8)],
            global_regex_flags=re.MULTILINE,
        )
        for entity, regex in _PATTERNS.items()
    ]
    return [ner, PhoneRecognizer(), DateRecognizer(), *patterns]


@cache
def _analyzer() -> AnalyzerEngine:
    return AnalyzerEngine(
        registry=RecognizerRegistry(standard_recognizers()),
        nlp_engine=NoOpNlpEngine([{"lang_code": "en", "model_name": "no_op"}]),
    )


def detect(text: str) -> list[Span]:
    found: list[Any] = _analyzer().analyze(text, language="en")
    return merge(Span(each.start, each.end, each.entity_type) for each in found)
