"""An extractive question-answering model, which picks the span of a passage that answers."""

import math

import torch
from transformers import AutoModelForQuestionAnswering

from locket_app.core.hub import ModelRef
from locket_app.engine.cross_encoder import CrossEncoder

_MAX_SPAN_TOKENS = 30
_PASSAGE_SEQUENCE_ID = 1


class AnswerExtractor:
    """The model must have learnt SQuAD 2.0's convention: the first token means "no answer"."""

    def __init__(self, ref: ModelRef) -> None:
        self._encoder = CrossEncoder(AutoModelForQuestionAnswering, ref)

    def extract(self, question: str, prefix: str, passage: str) -> tuple[str, float]:
        """Return the passage's best span, and its logit less that of "no answer".

        The model reads `prefix` before the passage, but the span is never part of it.
        """
        text = prefix + passage
        inputs, output = self._encoder.read(question, [text])
        offsets = inputs[0].offsets
        tokens = [
            token
            for token, sequence_id in enumerate(inputs.sequence_ids())
            if sequence_id == _PASSAGE_SEQUENCE_ID and offsets[token][1] > len(prefix)
        ]
        if not tokens:
            return "", -math.inf
        starts, ends = output.start_logits[0].float(), output.end_logits[0].float()
        logits = starts[tokens, None] + ends[None, tokens]
        is_span = torch.ones_like(logits, dtype=torch.bool).triu().tril(_MAX_SPAN_TOKENS - 1)
        first, last = divmod(int(logits.where(is_span, -math.inf).argmax()), len(tokens))
        span = text[offsets[tokens[first]][0] : offsets[tokens[last]][1]]
        return span, float(logits[first, last] - starts[0] - ends[0])
