"""A small cross-encoder, which scores how well each of a few passages answers a question."""

from collections.abc import Sequence

from transformers import AutoModelForSequenceClassification

from locket_app.core.hub import ModelRef
from locket_app.engine.cross_encoder import CrossEncoder


class Reranker:
    def __init__(self, ref: ModelRef) -> None:
        self._encoder = CrossEncoder(AutoModelForSequenceClassification, ref)

    def score(self, question: str, passages: Sequence[str]) -> list[float]:
        """Return a logit for each passage. A passage that answers usually gets a positive one."""
        _, output = self._encoder.read(question, passages)
        logits: list[float] = output.logits[:, 0].tolist()
        return logits
