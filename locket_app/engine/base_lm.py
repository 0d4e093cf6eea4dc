"""Loads the frozen base model and its tokenizer, in the weight format that suits this device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, cast

import torch
import transformers
from jinja2 import TemplateError
from transformers.utils import logging as transformers_logging

from locket_app.core.errors import LocketError, UnavailableError
from locket_app.core.hub import ModelRef, fetch_model
from locket_app.core.messages import Message
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.engine.device import DeviceProfile, get_cpu_profile, start_on_best_device
from locket_app.engine.hardware import (
    explain_out_of_memory,
    require_memory,
    return_freed_memory,
)
from locket_app.engine.memory import ModelShape
from locket_app.engine.model_runner import TorchModelRunner
from locket_app.engine.packed_model import PackedModel
from locket_app.engine.pretrained import find_damaged_file, load_pretrained
from locket_app.engine.quantization import (
    CpuStorage,
    convert_for_cpu,
    fastest_training_storage,
    round_linears_to_nf4,
)
from locket_app.engine.tokenizer_cache import load_tokenizer_and_config
from locket_app.engine.weight_cache import load_packed_model

# Every format holds weights that are rounded to NF4. On a CPU, they are stored like this:
#   auto       packed for Locket's own kernel, which is the fastest for serving
#   nf4        in bitsandbytes' own 4-bit layers
#   trainable  in the type that this CPU trains fastest with
#   float32    in float32
#   plain      in float32
# `float32` and `plain` always load on the CPU. On an accelerator, the others are all the same:
# bitsandbytes' layers with CUDA, and 16-bit weights with MPS.
WeightFormat = Literal["auto", "nf4", "trainable", "float32", "plain"]

# The peak memory of loading on a CPU, as a multiple of the size of the 16-bit weight files.
MEMORY_FACTOR = {"auto": 1.5, "nf4": 1.5, "trainable": 4.0, "float32": 4.0, "plain": 4.0}

_CPU_KERNEL_PRECISION = "NF4 weights, int16 activations"

_ANSWER_MARKER = "ANSWER"
# oneDNN compiles a kernel for each new batch shape, which takes longer than a tiny model's matmuls.
_MIN_WIDTH_FOR_NARROW_TYPES = 256


@dataclass(frozen=True)
class BaseLM:
    """The frozen base model that all adapters share, with its tokenizer."""

    ref: ModelRef
    serving_model: Any  # what a `ModelRunner` runs: a `PackedModel`, or a transformers model
    tokenizer: Any
    # Describes the weight format. It is hashed into cache names, so its wording must not change.
    precision: str
    profile: DeviceProfile
    device_notice: str | None = None  # why it runs on the CPU, if the user would expect a GPU

    @cached_property
    def model(self) -> Any:
        """The transformers model. For a `PackedModel`, the first use takes seconds of imports."""
        model = self.serving_model
        return model.to_transformers() if isinstance(model, PackedModel) else model

    @property
    def config(self) -> Any:
        return self.serving_model.config

    @property
    def device(self) -> torch.device:
        return torch.device(self.serving_model.device)

    @property
    def stored_precision(self) -> str:
        """`precision` as it is hashed into the names of cached gate features and audit progress.

        The CPU keeps the text of its earlier int8 kernel, so that those files are still found.
        That kernel's features differ from this one's by only a few percent.
        """
        return self.precision.replace(_CPU_KERNEL_PRECISION, "NF4-rounded weights, packed as int8")

    @cached_property
    def shape(self) -> ModelShape:
        return ModelShape.from_config(self.config)

    @cached_property
    def end_of_turn_token(self) -> int:
        """The token that the chat template puts after an answer. Gemma's is not its EOS token."""
        turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": _ANSWER_MARKER}]
        rendered = self.tokenizer.apply_chat_template(turns, tokenize=False)
        after_answer = rendered.rpartition(_ANSWER_MARKER)[2]
        added_tokens = self.tokenizer.added_tokens_decoder
        for token in self.tokenizer.encode(after_answer, add_special_tokens=False):
            if token in added_tokens and added_tokens[token].content.strip():
                return int(token)
        return int(self.tokenizer.eos_token_id)

    @cached_property
    def stop_tokens(self) -> frozenset[int]:
        """Every token that ends an answer."""
        configured = self.serving_model.generation_config.eos_token_id
        eos_tokens = configured if isinstance(configured, list) else [configured]
        return frozenset(
            {*eos_tokens, self.tokenizer.eos_token_id, self.end_of_turn_token} - {None}
        )

    @cached_property
    def _activation_dtype(self) -> torch.dtype:
        token = torch.zeros(1, dtype=torch.long, device=self.device)
        return cast(torch.dtype, self.serving_model.get_input_embeddings()(token).dtype)

    def encode_prompt(self, messages: Sequence[Message]) -> list[int]:
        """Tokenise a conversation with the chat template, up to the start of the next answer.

        Control tokens inside the messages stay plain text, so that no one can forge a turn.
        """
        try:
            return self._apply_chat_template(messages)
        except TemplateError:  # Gemma has no system role, and rejects two user turns in a row
            return self._apply_chat_template(_merge_into_alternating_turns(messages))

    def _apply_chat_template(self, messages: Sequence[Message]) -> list[int]:
        tokens: list[int] = self.tokenizer.apply_chat_template(
            list(messages),
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            enable_thinking=False,
            return_dict=False,
        )
        return tokens

    def attention_mask(self, visible: torch.Tensor) -> torch.Tensor:
        """Turn a boolean mask into an additive one, because not every kernel takes booleans.

        [num_tokens, num_tokens] -> [1, 1, num_tokens, num_tokens]
        """
        dtype = self._activation_dtype
        masked_score = torch.full((), torch.finfo(dtype).min, dtype=dtype, device=visible.device)
        return torch.where(visible, 0, masked_score).view(1, 1, *visible.shape[-2:])

    def compute_hidden_states(
        self, inputs_embeds: torch.Tensor, position_ids: torch.Tensor, visible: torch.Tensor
    ) -> torch.Tensor:
        """Return one sequence's last hidden states, under the boolean attention mask `visible`."""
        if isinstance(self.serving_model, PackedModel):
            runner = TorchModelRunner(self.serving_model)
            return runner.compute_hidden_states(inputs_embeds, position_ids, visible)
        output = self.model.base_model(
            inputs_embeds=inputs_embeds[None],
            position_ids=position_ids[None],
            attention_mask=self.attention_mask(visible),
            use_cache=False,
        )
        return cast(torch.Tensor, output.last_hidden_state[0])

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def decode_partial(self, tokens: Sequence[int]) -> str:
        """Decode an unfinished output, leaving out a last character that still lacks bytes."""
        return self.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")


def _merge_into_alternating_turns(messages: Sequence[Message]) -> list[Message]:
    """Treat system messages as the user's, and join neighbouring messages of the same role."""
    turns: list[Message] = [{"role": "user", "content": ""}]
    for message in messages:
        role: Any = "assistant" if message["role"] == "assistant" else "user"
        earlier_text = turns.pop()["content"] if turns[-1]["role"] == role else ""
        turns.append({"role": role, "content": f"{earlier_text}\n\n{message['content']}".strip()})
    return turns


def load_base(
    ref: ModelRef,
    weight_format: WeightFormat = "auto",
    progress: ProgressCallback = no_progress,
    cache_folder: Path | None = None,
) -> BaseLM:
    """Download the base model if necessary, and load it frozen, on the best device that works.

    If a cache folder is given, the `auto` format keeps its converted weights there.
    """
    fetch_model(ref, progress)  # first, so that a failed download is not blamed on the GPU
    load = partial(load_base_on, ref, weight_format, progress, cache_folder)
    if weight_format in ("float32", "plain"):
        return load(get_cpu_profile())
    base, notice = start_on_best_device(load)
    if notice:
        progress(notice, None)
    return replace(base, device_notice=notice)


def load_base_on(
    ref: ModelRef,
    weight_format: WeightFormat,
    progress: ProgressCallback,
    cache_folder: Path | None,
    profile: DeviceProfile,
) -> BaseLM:
    """Load the base model on this device. An accelerator is checked with one forward pass."""
    folder = fetch_model(ref, progress)
    progress("Loading the base model in 4 bits", None)
    transformers_logging.disable_progress_bar()
    if not profile.has_nf4_kernels:  # the weights are then converted in RAM
        weight_bytes = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        memory_factor = MEMORY_FACTOR["auto" if profile.is_accelerator else weight_format]
        require_memory(weight_bytes * memory_factor)
    try:
        with explain_out_of_memory():
            if weight_format == "auto" and not profile.is_accelerator:
                tokenizer, config = load_tokenizer_and_config(folder, cache_folder)
                model = load_packed_model(ref, folder, config, cache_folder)
                precision = _CPU_KERNEL_PRECISION
            else:
                tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
                model, precision = _load_model(folder, weight_format, profile)
        return_freed_memory()
    except LocketError:
        raise
    except Exception as error:
        raise UnavailableError(_explain_load_error(ref, folder, error)) from error
    if not tokenizer.chat_template:
        raise UnavailableError(
            f"{ref.name} has no chat template. Choose an instruction-tuned model."
        )
    base = BaseLM(ref, model.eval().requires_grad_(False), tokenizer, precision, profile)
    if profile.is_accelerator:
        check_forward_pass(base)
    return base


@torch.no_grad()
def check_forward_pass(base: BaseLM) -> None:
    """Run a short prompt through the model, and raise unless its logits are finite and vary."""
    prompt = base.encode_prompt([{"role": "user", "content": "Hello"}])
    logits = base.model(torch.tensor([prompt], device=base.device), use_cache=False).logits
    if not (logits.isfinite().all() and logits.max() > logits.min()):
        raise UnavailableError(
            f"The base model's logits are infinite, NaN or constant ({base.precision})."
        )


def _explain_load_error(ref: ModelRef, folder: Path, error: Exception) -> str:
    """Blame the model's files only if one of them really cannot be parsed."""
    damaged_file = find_damaged_file(folder)
    if damaged_file is not None:
        # In the Hub's cache, the file is a link to the content, which is what must be deleted.
        return (
            f"The base model's {damaged_file.name} is damaged. Delete {damaged_file.resolve()} and "
            f"download {ref.name} again."
        )
    cause = str(error).strip().partition("\n")[0]
    return (
        f"The base model {ref.name} did not load ({type(error).__name__}: {cause}). Check that "
        "transformers supports it, and that the versions in requirements.txt are installed."
    )


def _load_model(
    folder: Path, weight_format: WeightFormat, profile: DeviceProfile
) -> tuple[Any, str]:
    """Return a transformers model, and the text for `BaseLM.precision`."""
    if profile.has_nf4_kernels:
        return _load_with_bitsandbytes(folder, profile.device, profile.dtype)
    if profile.is_accelerator:
        model = load_pretrained(transformers.AutoModelForCausalLM, folder, dtype=profile.dtype)
        round_linears_to_nf4(model, model.get_output_embeddings())
        return model.to(profile.device), f"NF4-rounded weights, in {_dtype_name(profile.dtype)}"
    if weight_format == "nf4":
        return _load_with_bitsandbytes(folder, profile.device, torch.bfloat16)
    model = load_pretrained(transformers.AutoModelForCausalLM, folder, dtype="auto")
    storage: CpuStorage = "float32"
    if weight_format == "trainable" and model.config.hidden_size >= _MIN_WIDTH_FOR_NARROW_TYPES:
        storage = fastest_training_storage()
    convert_for_cpu(model, model.get_output_embeddings(), storage)
    return model, f"NF4-rounded weights, in {storage}"


def _load_with_bitsandbytes(
    folder: Path, device: torch.device, compute_dtype: torch.dtype
) -> tuple[Any, str]:
    quantization_config = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=compute_dtype,
    )
    model = load_pretrained(
        transformers.AutoModelForCausalLM,
        folder,
        quantization_config=quantization_config,
        dtype=compute_dtype,
        device_map={"": device if device.type != "cpu" else "cpu"},
    )
    return model, f"bitsandbytes NF4, {_dtype_name(compute_dtype)} compute"


def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
