"""Runs Presidio's analyser with Locket's own recognisers, on a long text chunk by chunk."""

import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, get_args

from presidio_analyzer import AnalyzerEngine, EntityRecognizer, RecognizerRegistry, RecognizerResult
from presidio_analyzer.nlp_engine import NoOpNlpEngine
from presidio_analyzer.predefined_recognizers import IpRecognizer

from locket_app.data.scrub.addresses import find_addresses
from locket_app.data.scrub.credential_syntax import find_credentials_by_syntax
from locket_app.data.scrub.credentials import find_credentials
from locket_app.data.scrub.decoding import DecodedText
from locket_app.data.scrub.lexicon import Lexicon
from locket_app.data.scrub.names import find_names
from locket_app.data.scrub.ner_models import NerModels
from locket_app.data.scrub.patterns import find_patterns
from locket_app.data.scrub.phrase_index import MatchRule, PhraseIndex
from locket_app.data.scrub.secret_formats import find_secret_formats
from locket_app.data.scrub.spans import EntityType, Span, merge_spans
from locket_app.data.scrub.whole_values import (
    find_wrapped_values,
    join_broken_tokens,
    join_lines_with_spaces,
    widen_to_tokens,
)
from locket_app.data.scrub.words import FUNCTION_WORDS, WORD, extract_name_parts, split_and_fold

CHUNK_CHARACTERS = 20_000
# Chunks overlap by more than the longest value, so that every value is whole in one of them.
_OVERLAP_CHARACTERS = 600
_MAX_WORD_CHARACTERS = 200
_SCORE_THRESHOLD = 0.5
# The detectors find no value in the middle of a word. So a longer word is masked whole, unread.
_LONG_WORD_CHARACTERS = 1_000
# The search for repeats compares a whole phrase at each word, so a longer one is cut into pieces.
_MAX_PHRASE_WORDS = 50

# A value of one of these types ends a street address, unless it is as short as a year, which could
# be a postcode.
_TYPES_THAT_END_ADDRESS = ("PHONE_NUMBER", "EMAIL_ADDRESS", "URL", "DATE_TIME", "AMOUNT")
_YEAR_CHARACTERS = 4

# One chunk is analysed at a time: the models must load only once, and each uses every core.
_analyzer_lock = threading.Lock()


class _FunctionRecognizer(EntityRecognizer):
    """A Presidio recogniser that wraps a function, and lets its exceptions propagate.

    Presidio's own NER and pattern recognisers log an error and report that they found nothing.
    """

    def __init__(self, name: str, find_spans: Callable[[str], Iterable[Span]]) -> None:
        super().__init__(list(get_args(EntityType)), name=name)
        self._find_spans = find_spans

    def load(self) -> None:
        pass

    def analyze(
        self, text: str, entities: list[str], nlp_artifacts: Any = None
    ) -> list[RecognizerResult]:
        results = []
        for span in self._find_spans(text):
            # A shorter span scores higher, because Presidio drops a result inside another unless
            # it does. The town in "town, country" has to be kept, to find its repeats.
            score = _SCORE_THRESHOLD + (1 - _SCORE_THRESHOLD) / (span.end - span.start)
            results.append(RecognizerResult(span.type, span.start, span.end, score))
        return results


def detect(text: str) -> list[Span]:
    """Return the detected spans, sorted and disjoint.

    A value that is detected once is also found wherever the text repeats it.
    """
    with _analyzer_lock:
        lexicon = _load_analyzer()[1].lexicon
    decoded = DecodedText(text)
    detected = list(_analyze(decoded.text))
    if decoded.is_changed:
        # What looks like an escape may be none, and a "%20" does not end a URL or a password.
        literal = map(decoded.from_original, _find_literal_values(text, lexicon))
        detected += [span for span in literal if span.start < span.end]
    detected = widen_to_tokens(decoded.text, detected)
    merged = merge_spans(detected)

    # A repeat can add a span, but it does not change the type of one that was detected.
    detected_offsets = {(span.start, span.end) for span in merged}
    index = _index_detected_values(decoded.text, [*merged, *sorted(detected)], lexicon)
    repeats = widen_to_tokens(decoded.text, index.find(decoded.text))
    new_spans = [span for span in repeats if (span.start, span.end) not in detected_offsets]
    spans = merged + new_spans + _find_long_words(decoded.text)
    return merge_spans(map(decoded.to_original, spans))


def _analyze(text: str) -> Iterator[Span]:
    for start, end in _iter_chunks(text):
        with _analyzer_lock:
            analyzer, _ = _load_analyzer()
            results: list[Any] = analyzer.analyze(
                text[start:end], "en", score_threshold=_SCORE_THRESHOLD
            )
        for result in results:
            yield Span(start + result.start, start + result.end, result.entity_type)


def _find_literal_values(text: str, lexicon: Lexicon) -> Iterator[Span]:
    for start, end in _iter_chunks(text):
        for span in _find_formatted_values(text[start:end], lexicon):
            yield Span(start + span.start, start + span.end, span.type)


def _find_formatted_values(text: str, lexicon: Lexicon) -> list[Span]:
    return [
        *find_patterns(text),
        *find_secret_formats(text),
        *find_credentials(text, lexicon),
        *find_credentials_by_syntax(text, lexicon),
    ]


def _find_long_words(text: str) -> list[Span]:
    return [
        Span(word.start(), word.end(), "PRIVATE_VALUE")
        for word in WORD.finditer(text)
        if word.end() - word.start() > _LONG_WORD_CHARACTERS
    ]


def get_device_notice() -> str | None:
    """Return a notice if the NER models are loaded, and on the CPU where a GPU was expected."""
    with _analyzer_lock:
        if not _load_analyzer.cache_info().currsize:
            return None
        _, models = _load_analyzer()
    return models.device_notice


def unload_models() -> None:
    with _analyzer_lock:
        if not _load_analyzer.cache_info().currsize:
            return
        _load_analyzer.cache_clear()
    gc.collect()  # the analyser and its recognisers refer to each other


@cache
def _load_analyzer() -> tuple[AnalyzerEngine, NerModels]:
    models = NerModels()
    lexicon = models.lexicon

    def recognize_names(text: str) -> Iterable[Span]:
        return find_names(text, models.label_words(text), lexicon)

    def recognize_patterns(text: str) -> Iterable[Span]:
        find_values = partial(_find_formatted_values, lexicon=lexicon)
        spans = find_values(text)
        other_value_starts = {
            span.start
            for span in spans
            if span.type in _TYPES_THAT_END_ADDRESS and span.end - span.start > _YEAR_CHARACTERS
        }
        spans += find_addresses(text, lexicon, other_value_starts)
        return [
            *spans,
            *find_wrapped_values(text, join_lines_with_spaces(text), find_patterns, spans),
            *find_wrapped_values(text, join_broken_tokens(text, lexicon), find_values, spans),
        ]

    recognizers = [
        _FunctionRecognizer("names", recognize_names),
        _FunctionRecognizer("patterns", recognize_patterns),
        IpRecognizer(supported_entity="ID_NUMBER"),
    ]
    analyzer = AnalyzerEngine(
        registry=RecognizerRegistry(recognizers),
        nlp_engine=NoOpNlpEngine([{"lang_code": "en", "model_name": "no_op"}]),
    )
    return analyzer, models


def _iter_chunks(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each chunk. Of a long word, the chunks hold only the two ends."""
    start = 0
    for word in _find_long_words(text):
        yield from _iter_overlapping_chunks(text, start, word.start + _MAX_WORD_CHARACTERS)
        start = word.end - _MAX_WORD_CHARACTERS
    yield from _iter_overlapping_chunks(text, start, len(text))


def _iter_overlapping_chunks(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    while stop - start > CHUNK_CHARACTERS:
        end = _find_word_boundary(text, start + CHUNK_CHARACTERS)
        yield start, end
        start = _find_word_boundary(text, end - _OVERLAP_CHARACTERS)
    yield start, stop


def _find_word_boundary(text: str, position: int) -> int:
    """Move a cut back to the nearest whitespace, because half a word could pass for a name."""
    for boundary in range(position, position - _MAX_WORD_CHARACTERS, -1):
        if text[boundary].isspace():
            return boundary
    return position


def _index_detected_values(text: str, spans: Iterable[Span], lexicon: Lexicon) -> PhraseIndex:
    """Index the values in the spans, and the parts of people's names, to search for repeats."""
    index = PhraseIndex()
    distinct_values = dict.fromkeys((text[span.start : span.end], span.type) for span in spans)
    for value, entity_type in distinct_values:
        if entity_type == "USER_NAME" and lexicon.is_common_word(value.lower()):
            continue  # an account called "test" must not mask every test
        phrases = _split_long_value(value)
        if entity_type == "PERSON":
            phrases += extract_name_parts(value)
        for phrase in phrases:
            rule = _choose_repeat_rule(phrase, lexicon)
            if rule is not None:
                index.add(phrase, entity_type, rule)
    return index


def _split_long_value(value: str) -> list[str]:
    """Return the value, or pieces of equally many words that overlap and together cover it."""
    words = [word.span() for word in WORD.finditer(value)]
    last_index = len(words) - _MAX_PHRASE_WORDS  # of a word that starts a piece
    if last_index <= 0:
        return [value]
    pieces = []
    for index in [*range(0, last_index, _MAX_PHRASE_WORDS - 1), last_index]:
        start, _ = words[index]
        _, end = words[index + _MAX_PHRASE_WORDS - 1]
        pieces.append(value[start:end])
    return list(dict.fromkeys(pieces))


def _choose_repeat_rule(phrase: str, lexicon: Lexicon) -> MatchRule | None:
    """Return when a repeat of the phrase counts, or None if it is too ordinary to search for."""
    words = split_and_fold(phrase)
    letters = "".join(words)
    min_length = 3 if letters.isdigit() else 2
    if len(letters) < min_length:
        return None
    if letters in FUNCTION_WORDS and letters not in lexicon.frequent_given_names:
        return None
    # One Mr Baker must not turn every baker into a name.
    is_ordinary_word = len(words) == 1 and (len(letters) == 2 or lexicon.is_common_word(letters))
    if is_ordinary_word and (letters in FUNCTION_WORDS or not phrase.islower()):
        return MatchRule.CAPITALISED
    return MatchRule.ANYWHERE
