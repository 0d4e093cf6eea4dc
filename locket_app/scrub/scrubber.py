"""Replaces private values in a text with `[MASK]`. It prepares training data, never an answer."""

import re
from collections.abc import Collection

from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
from presidio_analyzer.nlp_engine import NoOpNlpEngine

from locket_app.errors import UnavailableError
from locket_app.scrub.detectors import known_values_recognizer, standard_recognizers

MASK = "[MASK]"
# A list of masks would still tell how many values there were.
_RUN_OF_MASKS = re.compile(rf"{re.escape(MASK)}(?:,? ?{re.escape(MASK)})+")


class Scrubber:
    def __init__(self, private_values: Collection[str] = ()) -> None:
        recognizers = standard_recognizers()
        if private_values:
            recognizers.append(known_values_recognizer(private_values))
        self._analyzer = AnalyzerEngine(
            registry=RecognizerRegistry(recognizers),
            nlp_engine=NoOpNlpEngine([{"lang_code": "en", "model_name": "no_op"}]),
        )

    def mask(self, text: str) -> str:
        try:
            findings = self._analyzer.analyze(text, language="en")
        except Exception as error:
            raise UnavailableError(
                f"A detector failed ({type(error).__name__}), so scrubbing stopped before it could "
                "miss a private value. Check the memory and the NER model's files, and run again."
            ) from error
        pieces, masked_until = [], 0
        for finding in sorted(findings, key=lambda found: found.start):
            if finding.start >= masked_until:
                pieces += [text[masked_until : finding.start], MASK]
            masked_until = max(masked_until, finding.end)
        return _RUN_OF_MASKS.sub(MASK, "".join(pieces) + text[masked_until:])
