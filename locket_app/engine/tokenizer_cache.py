"""Caches the base model's tokenizer and config in a form that transformers' base classes can load.

`AutoTokenizer` and `AutoConfig` import the model's own classes, and with them sympy and accelerate.
Those classes only fill in defaults and assemble the tokenizer, so their results are saved instead.
"""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor
from transformers import PreTrainedConfig, TokenizersBackend

from locket_app.engine.cpu_model_runner import is_kernel_architecture
from locket_app.engine.tensor_cache import load_cached_tensors, save_cached_tensors

FORMAT_VERSION = 1  # part of the cache file's name

_CONFIG_FILE = "config.json"
_SOURCE_SUFFIXES = (".json", ".jinja", ".model", ".txt")
# These add no method to `TokenizersBackend` but their constructor.
_PLAIN_TOKENIZERS = (
    "TokenizersBackend",
    "GPT2Tokenizer",
    "GemmaTokenizer",
    "LlamaTokenizer",
    "Qwen2Tokenizer",
)


def load_tokenizer_and_config(model_folder: Path, cache_folder: Path | None) -> tuple[Any, Any]:
    """Load them from the cache, or if that is missing or damaged, from the model's folder."""
    cache_file = cache_folder / _cache_file_name(model_folder) if cache_folder else None
    with suppress(OSError):  # there may be no room for temporary files
        if cache_file and (files := load_cached_tensors(cache_file)):
            return _deserialize(files)

    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder)
    config = transformers.AutoConfig.from_pretrained(model_folder)
    is_plain = type(tokenizer).__name__ in _PLAIN_TOKENIZERS
    if cache_file and is_plain and is_kernel_architecture(config):
        with suppress(OSError, SafetensorError):  # a full disk only makes the next start slower
            files = _serialize(tokenizer, config)
            if _describe(_deserialize(files)[0]) == _describe(tokenizer):
                for stale_file in cache_file.parent.glob("tokenizer-*"):
                    stale_file.unlink()
                save_cached_tensors(cache_file, files)
    return tokenizer, config


def _cache_file_name(model_folder: Path) -> str:
    """Hash what the result depends on. The files of a local model can change at any time."""
    digest = hashlib.sha256(transformers.__version__.encode())
    for file in sorted(model_folder.iterdir()):
        if file.suffix in _SOURCE_SUFFIXES:
            digest.update(file.name.encode() + file.read_bytes())
    return f"tokenizer-{FORMAT_VERSION}-{digest.hexdigest()[:16]}.safetensors"


def _serialize(tokenizer: Any, config: Any) -> dict[str, Tensor]:
    """Return the bytes of each file that transformers saves."""
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder, save_jinja_files=False)
        config.to_json_file(Path(folder, _CONFIG_FILE), use_diff=False)
        return {
            file.name: torch.frombuffer(bytearray(file.read_bytes()), dtype=torch.uint8)
            for file in Path(folder).iterdir()
        }


def _deserialize(files: dict[str, Tensor]) -> tuple[Any, Any]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, Path(name).name).write_bytes(content.numpy().data)
        config = PreTrainedConfig.from_json_file(Path(folder, _CONFIG_FILE))
        return TokenizersBackend.from_pretrained(folder), config


def _describe(tokenizer: Any) -> tuple[object, ...]:
    pipeline = tokenizer.backend_tokenizer.to_str()
    return pipeline, tokenizer.chat_template, tokenizer.special_tokens_map
