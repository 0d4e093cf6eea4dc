"""Compares the GPU memory that `locket doctor` estimates with the simulated device's peak.

    python -m tests.benchmarks.gpu_memory --model HuggingFaceTB/SmolLM2-1.7B-Instruct

It needs no GPU, and downloads only the model's config. The real trainer and the real scheduler run
on a model with those widths and NF4 weights, with two layers and with four. The peak is then
extrapolated to the full depth. Matmuls return arbitrary numbers, since only sizes matter.
"""

import argparse
import gc
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from locket_app.core.hub import ModelRef
from locket_app.core.progress import no_progress
from locket_app.core.settings import Settings
from locket_app.core.shipped import DEMO_BASE
from locket_app.data.sft.sft_dataset import ExampleKind, ExampleTemplate, SFTDataset, Turn
from locket_app.engine.base_lm import load_base_on
from locket_app.engine.generation import GenerationRequest, OutputStream
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.memory import ModelShape
from locket_app.engine.scheduler import Scheduler
from locket_app.evals import memory_fit
from locket_app.store.manifest import build_adapter_files, write_adapter
from locket_app.training import optimizers, sft_trainer
from locket_app.training.checkpoint import Checkpoint
from locket_app.training.config import TrainingConfig, paper_config
from locket_app.training.sft_trainer import SFTTrainer
from locket_app.training.trainable_adapter import TrainableAdapter
from tests import tiny
from tests.accelerator.simulated_device import SimulatedDevice

DEPTHS = (2, 4)
PRESETS = {"default": TrainingConfig(hold_steps=1), "paper": paper_config()}


def fill(shape, dtype):
    return (0.1 * torch.rand(shape[-1])).to(dtype).expand(shape).contiguous()


def skip_matmul(left, right):
    return fill((*left.shape[:-1], right.shape[-1]), left.dtype)


def skip_quantization(weight, block_size, quant_type, storage_dtype):
    packed = torch.zeros(weight.numel() // 2, 1, dtype=storage_dtype)
    return packed, torch.rand(weight.numel() // block_size)


def skip_arithmetic(device):
    # Whitened Muon's decompositions run on the CPU, and would fail on arbitrary numbers.
    torch.linalg.cholesky = torch.cholesky_inverse = lambda matrix: matrix
    torch.linalg.solve = lambda matrix, right_side, left=True: right_side
    optimizers._inverse_sqrt = torch.zeros_like
    sft_trainer._CALIBRATION_BATCHES = 2  # the peak comes in the second
    device.replaced_kernels = {
        "mm": skip_matmul,
        "bmm": skip_matmul,
        "gemm_4bit": lambda x, _, shape, *rest: fill((*x.shape[:-1], shape[0]), x.dtype),
        "quantize_4bit": skip_quantization,
        "dequantize_4bit": lambda *arguments: fill(*arguments[-2:]),
        "_scaled_dot_product_flash_attention_for_cpu": lambda query, *rest, **options: (
            query.clone(),
            torch.zeros(query.shape[:-1]),
        ),
        "_scaled_dot_product_flash_attention_for_cpu_backward": lambda *tensors, **options: tuple(
            torch.full_like(tensor, 1e-3) for tensor in tensors[1:4]
        ),
    }


def save_model(config, num_layers, folder):
    config = AutoConfig.for_model(**config.to_dict() | {"num_hidden_layers": num_layers})
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.to_empty(device="cpu").tie_weights()
    for weight in model.parameters():
        weight.data.copy_(fill(weight.shape[-1:], weight.dtype))
    model.save_pretrained(folder)
    tiny.save_tokenizer(folder, "llama")
    return ModelRef(str(folder))


def train(base, folder, config):
    """Take two steps on one example of the length that `doctor` assumes, and save the adapter."""
    answer_tokens = memory_fit.LONG_ANSWER_TOKENS
    question_tokens = memory_fit.LONG_EXAMPLE_TOKENS - answer_tokens
    turn = Turn("~" * question_tokens, "~" * answer_tokens)  # the tokenizer has no merge for it
    template = ExampleTemplate(ExampleKind.TEXT, 1, lambda number: (turn,))
    config = replace(config, cooldown=1, batch_size=1)
    adapter = TrainableAdapter(base, config)
    checkpoint = Checkpoint(folder / config.optimizer, "")
    trainer = SFTTrainer(adapter, SFTDataset([template]), config, checkpoint)
    trainer.train("benchmark", no_progress)
    files = build_adapter_files(*adapter.export(), "reveal", base.ref, {})
    write_adapter(folder / "adapters" / f"rank-{config.rank}", files, None)


def serve(base, folder, settings):
    """Run a full batch of the longest requests."""
    adapter = LoRAManager(base, folder / "adapters").get(f"rank-{PRESETS['default'].rank}")
    scheduler = Scheduler(base, prefix_cache_bytes=0)
    prompt = [5] * (settings.min_context_tokens + settings.max_tokens - 16)
    streams = []
    for _ in range(settings.batch_size):
        streams.append(OutputStream(GenerationRequest(adapter, prompt, 16), lambda stream: None))
        scheduler.add_request(streams[-1])
    while scheduler.has_unfinished_requests:
        scheduler.step()
    assert all(tiny.final_reply(stream.iter_outputs()).finish_reason for stream in streams)


def measure(device, config, num_layers, settings):
    """Return the size of the weights, and how much more each task needs at its peak."""
    tasks = {name: partial(train, config=preset) for name, preset in PRESETS.items()}
    tasks["serving"] = partial(serve, settings=settings)
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        model_ref = save_model(config, num_layers, folder)
        profile = device.make_profile(torch.bfloat16, has_nf4_kernels=True)
        gc.collect()
        base = load_base_on(model_ref, "trainable", no_progress, None, profile)
        gc.collect()
        sizes = {"weights": device.allocated_bytes}
        for name, task in tasks.items():
            gc.collect()
            device.peak_bytes = 0
            task(base, folder)
            sizes[name] = device.peak_bytes - sizes["weights"]
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default=DEMO_BASE.name)
    model_name = parser.parse_args().model
    revision = DEMO_BASE.revision if model_name == DEMO_BASE.name else None
    config = AutoConfig.from_pretrained(model_name, revision=revision)
    shape = ModelShape.from_config(config)
    settings = Settings(home=Path())

    device = SimulatedDevice()
    skip_arithmetic(device)
    shallow, deep = (measure(device, config, depth, settings) for depth in DEPTHS)

    estimates = {
        "weights": shape.weight_bytes(in_nf4=True),
        **{name: memory_fit.estimate_training_bytes(shape, PRESETS[name]) for name in PRESETS},
        "serving": memory_fit.estimate_serving_bytes(shape, settings),
    }
    for name, estimate in estimates.items():
        # Layers below the first LoRA layer keep nothing for the backward pass.
        top_layers = PRESETS[name].top_layers if name in PRESETS else None
        bytes_per_layer = (deep[name] - shallow[name]) / (DEPTHS[1] - DEPTHS[0])
        peak = deep[name] + bytes_per_layer * ((top_layers or shape.num_layers) - DEPTHS[1])
        print(
            f"{name}: {shallow[name] / 1e9:.2f} and {deep[name] / 1e9:.2f} GB measured, "
            f"{peak / 1e9:.2f} GB at full depth, {estimate / 1e9:.2f} GB estimated"
        )


if __name__ == "__main__":
    main()
