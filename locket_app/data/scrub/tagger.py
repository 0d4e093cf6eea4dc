"""Runs a BERT model for named entity recognition (NER) over a text of any length."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import regex
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer
from transformers.utils import logging

from locket_app.core.hub import ModelRef, fetch_model
from locket_app.engine.cpu.packed_linear import convert_linears_to_int8
from locket_app.engine.device import DeviceProfile, start_on_best_device
from locket_app.engine.memory import MemoryBudget
from locket_app.engine.pretrained import load_pretrained

CASED_MODEL = ModelRef("dslim/bert-base-NER", "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc")
UNCASED_MODEL = ModelRef("dslim/bert-base-NER-uncased", "301540b48433e31000058882c971ddd7bc726547")

_ENTITY_CLASSES = ("PER", "ORG", "LOC", "MISC")  # in the order of the fields of `Tag`
_PAD_TOKEN_ID = 0
_GPU_BATCH_SIZE = 32
_WINDOW_BYTES = 8_000_000  # the activations of one full window in BERT-base, with a margin

# The models were trained on sentences, so a window is short and ends where a sentence does.
_MAX_WINDOW_TOKENS = 128
_MIN_WINDOW_TOKENS = 48
_OVERLAP_TOKENS = 24  # between two windows, where no sentence ends in time
# A line break, or the space after a sentence. The dot of a short word ("Mr.") does not count.
_SENTENCE_END = regex.compile(r"(?<=(?:\w{4}|[\d)\"”])[.!?])\s|\s{0,8}\n")
_LETTER = regex.compile(r"\p{L}")
# Half of a UTF-16 pair, which the tokenizer cannot encode.
_UNENCODABLE = regex.compile(r"\p{Cs}")


class Tag(NamedTuple):
    """A word's offsets in the text, and its probability for each class of entity."""

    start: int
    end: int
    person: float
    organisation: float
    place: float
    misc: float  # a nationality, an event, a product

    @property
    def name_probability(self) -> float:
        """The probability that the word names a person, an organisation or a place."""
        return self.person + self.organisation + self.place


class _WindowWord(NamedTuple):
    token_index: int  # of the word's first token, in the window
    start: int  # in the text
    end: int


class _Window(NamedTuple):
    token_ids: tuple[int, ...]  # with [CLS] and [SEP]
    words: list[_WindowWord]


class Tagger:
    """One token classification model, which is run over a text in windows."""

    def __init__(self, model_ref: ModelRef) -> None:
        folder = fetch_model(model_ref)
        with _silence_transformers():
            tokenizer: Any = AutoTokenizer.from_pretrained(folder)
            (model, profile), notice = start_on_best_device(partial(_load_model, folder))
        self.device_notice = notice
        self._model = model
        self._profile = profile
        self._memory = MemoryBudget(profile)
        self._cls_token_id = tokenizer.cls_token_id
        self._sep_token_id = tokenizer.sep_token_id
        self._tokenizer = tokenizer.backend_tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

        # [num_labels, num_classes]. It sums the BIO labels of one class, such as B-PER and I-PER.
        self._label_to_class = torch.zeros(model.config.num_labels, len(_ENTITY_CLASSES))
        for label_id, label in model.config.id2label.items():
            entity_class = label.partition("-")[2]
            if entity_class in _ENTITY_CLASSES:
                self._label_to_class[label_id, _ENTITY_CLASSES.index(entity_class)] = 1

    @property
    def vocabulary(self) -> list[str]:
        return list(self._tokenizer.get_vocab())

    def tag(self, text: str, ranges: Sequence[tuple[int, int]]) -> list[Tag]:
        """Return tags for the words and punctuation marks in those ranges of the text, in order."""
        windows: list[_Window] = []
        for start, end in ranges:
            windows += self._iter_windows(text, start, end)
        windows.sort(key=lambda window: len(window.token_ids))  # so that batches need less padding
        predictions = self._predict_distinct([window.token_ids for window in windows])

        tags_by_start: dict[int, Tag] = {}
        for window in windows:
            probabilities = predictions[window.token_ids]
            for word in window.words:
                tag = Tag(word.start, word.end, *probabilities[word.token_index])
                # A word that is in two windows keeps the tag that is more likely a name.
                earlier = tags_by_start.get(word.start)
                if earlier is None or tag.name_probability >= earlier.name_probability:
                    tags_by_start[word.start] = tag
        return sorted(tags_by_start.values())

    def _predict_distinct(
        self, windows: Sequence[tuple[int, ...]]
    ) -> dict[tuple[int, ...], list[list[float]]]:
        """Return the probabilities by window. A text that repeats itself has few distinct ones."""
        distinct = list(dict.fromkeys(windows))
        # A CPU gains nothing from a batch, and would spend time on its padding.
        batch_size = _GPU_BATCH_SIZE if self._profile.is_accelerator else 1
        predictions = []
        for start in range(0, len(distinct), batch_size):
            batch = distinct[start : start + batch_size]
            predictions += self._memory.map_in_batches(self._predict, batch, _WINDOW_BYTES)
        return dict(zip(distinct, predictions, strict=True))

    def _iter_windows(self, text: str, start: int, end: int) -> Iterator[_Window]:
        """Tokenize `text[start:end]`, and yield it in windows that the model can take."""
        encodable = _UNENCODABLE.sub("?", text[start:end])
        encoding = self._tokenizer.encode(encodable, add_special_tokens=False)
        token_ids = encoding.ids
        word_ids = encoding.word_ids
        token_starts = [start + token_start for token_start, _ in encoding.offsets]
        token_ends = [start + token_end for _, token_end in encoding.offsets]
        word_ends = dict(zip(word_ids, token_ends, strict=True))  # a word's last token wins

        window_start = 0
        while window_start < len(token_ids):
            window_end, next_start = _choose_window_end(text, token_ends, window_start)
            words = []
            for index in range(window_start, window_end):
                # Only the first token of a word was labelled in training.
                if index == 0 or word_ids[index] != word_ids[index - 1]:
                    token_index = index - window_start + 1  # after [CLS]
                    word_end = word_ends[word_ids[index]]
                    words.append(_WindowWord(token_index, token_starts[index], word_end))
            window_ids = token_ids[window_start:window_end]
            window_text = text[token_starts[window_start] : token_ends[window_end - 1]]
            # A long run of figures and punctuation holds no name. The patterns still read it.
            if len(window_ids) < _MIN_WINDOW_TOKENS or _LETTER.search(window_text):
                yield _Window((self._cls_token_id, *window_ids, self._sep_token_id), words)
            window_start = next_start

    @torch.inference_mode()
    def _predict(self, batch: Sequence[tuple[int, ...]]) -> list[list[list[float]]]:
        """Return the probabilities of the entity classes: [batch, tokens, num_classes]."""
        rows = [torch.tensor(token_ids) for token_ids in batch]
        input_ids = torch.nn.utils.rnn.pad_sequence(
            rows, batch_first=True, padding_value=_PAD_TOKEN_ID
        ).to(self._profile.device)
        logits = self._model(input_ids=input_ids, attention_mask=input_ids != _PAD_TOKEN_ID).logits
        if not logits.isfinite().all():  # every comparison with NaN would say "no name here"
            raise FloatingPointError
        label_probabilities = logits.softmax(-1).cpu()  # [batch, tokens, num_labels]
        result: list[list[list[float]]] = (label_probabilities @ self._label_to_class).tolist()
        return result


def _choose_window_end(text: str, token_ends: Sequence[int], window_start: int) -> tuple[int, int]:
    """Return the token indices at which this window ends and the next one starts."""
    num_tokens = len(token_ends)
    latest_end = window_start + _MAX_WINDOW_TOKENS
    if num_tokens <= latest_end:
        return num_tokens, num_tokens
    for window_end in range(latest_end, window_start + _MIN_WINDOW_TOKENS, -1):
        if _SENTENCE_END.match(text, token_ends[window_end - 1]):
            return window_end, window_end
    return latest_end, latest_end - _OVERLAP_TOKENS


@torch.no_grad()
def _load_model(folder: Path, profile: DeviceProfile) -> tuple[Any, DeviceProfile]:
    """Load a model on this device. An accelerator is checked with one forward pass."""
    model = load_pretrained(AutoModelForTokenClassification, folder, dtype=torch.float32)
    model.eval().to(profile.device)
    if profile.is_accelerator:
        logits = model(input_ids=torch.arange(1, 9, device=profile.device)[None]).logits
        if not (logits.isfinite().all() and logits.max() > logits.min()):
            raise FloatingPointError("the NER model's logits are infinite, NaN or constant")
    else:
        convert_linears_to_int8(model.base_model)
    return model, profile


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Turn off transformers' log and progress bars, and Python's warnings, within the block."""
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
