"""Computes the gate's feature: the base model's last hidden state at position 1, with no adapter.

Position 0 holds BOS, and position 1 holds a key's embedding or a token. Attention is causal, so
the feature depends on nothing else: it can be cached, and the rest of the prompt is never run.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from locket_app.engine.base_lm import BaseLM
from locket_app.gate.key_embedding import key_embedding

# What is put at position 1: a token id, or the digest of a live key.
GateInput = int | bytes

# Key embeddings are this many times larger than token embeddings. At the same scale, the layers
# would wash out the differences between keys.
_KEY_EMBEDDING_GAIN = 30.0
_TOKEN_SAMPLE_STRIDE = 16  # for estimating the scale of token embeddings
_FIRST_TOKEN_MAX_CHARACTERS = 64


class FeatureExtractor:
    """Runs the base model on gate inputs. Use it on the engine's worker thread."""

    def __init__(self, base: BaseLM) -> None:
        self._base = base
        self._embed_tokens = base.serving_model.get_input_embeddings()
        self.vocab_size = len(base.tokenizer)
        self._bos_token = base.tokenizer.bos_token_id
        if self._bos_token is None:  # Qwen has none
            self._bos_token = base.tokenizer.eos_token_id

        # Call the module rather than read its table, because Gemma scales the embeddings inside it.
        sample_tokens = torch.arange(0, self.vocab_size, _TOKEN_SAMPLE_STRIDE, device=base.device)
        sample_embeddings = self._embed_tokens(sample_tokens)
        self.hidden_size = int(sample_embeddings.shape[1])
        self._key_scale = _KEY_EMBEDDING_GAIN * sample_embeddings.float().std().item()

    def first_token(self, text: str) -> int:
        """Return the text's first token, or BOS if it has none. Control tokens count as text."""
        tokens = self._base.tokenizer.encode(
            text[:_FIRST_TOKEN_MAX_CHARACTERS], add_special_tokens=False, split_special_tokens=True
        )
        return int(tokens[0] if tokens else self._bos_token)

    @torch.no_grad()
    def extract(self, inputs: Sequence[GateInput]) -> Tensor:
        """Return the features, [num_inputs, hidden_size], in float32 on the CPU.

        This is a single forward pass, so give it a few hundred inputs at most.
        """
        device = self._base.device
        # All inputs are packed into one sequence after a shared BOS. Each has position 1, and
        # attends only to BOS and to itself.
        position_ids = torch.tensor([0] + [1] * len(inputs), device=device)
        visible = torch.eye(1 + len(inputs), dtype=torch.bool, device=device)
        visible[:, 0] = True
        embeddings = self._embed_after_bos(inputs)
        hidden_states = self._base.compute_hidden_states(embeddings, position_ids, visible)
        return hidden_states[1:].float().cpu()

    def _embed_after_bos(self, inputs: Sequence[GateInput]) -> Tensor:
        """Return the embeddings of BOS and of the inputs: [1 + num_inputs, hidden_size]."""
        device = self._base.device
        # Token 0 holds the place of each key, whose row is overwritten below.
        tokens = [gate_input if isinstance(gate_input, int) else 0 for gate_input in inputs]
        input_ids = torch.tensor([self._bos_token, *tokens], device=device)
        embeddings: Tensor = self._embed_tokens(input_ids)
        for row, gate_input in enumerate(inputs, start=1):
            if isinstance(gate_input, bytes):
                embedding = key_embedding(gate_input, self.hidden_size)
                embeddings[row] = embedding.to(device) * self._key_scale
        return embeddings
