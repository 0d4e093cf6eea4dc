"""Exports a home's base model and adapters for llama-server or vLLM, with a command to start it."""

import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import torch

from locket_app.core.errors import InputError
from locket_app.core.files import write_atomically, write_json
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.core.settings import MAX_ANSWER_TOKENS, Settings
from locket_app.core.shell import format_command
from locket_app.deploy.export_folder import require_empty_or_exported
from locket_app.engine.base_lm import BaseLM, load_base
from locket_app.engine.lora_manager import LoadedAdapter, LoRAManager
from locket_app.serving.inference_servers import served_name
from locket_app.store.access_log import log_adapter_event
from locket_app.store.home import Home
from locket_app.store.manifest import CONFIG_FILE, Manifest, read_adapter, read_manifest
from locket_app.store.private_files import WEIGHTS_FILE

ServerKind = Literal["llama-server", "vllm"]

INDEX_FORMAT = 1
INDEX_FILE = "locket-export.json"
TOKEN_FILE = "token"  # holds the bearer token that the server requires
_TOKEN_BYTES = 24
_DEFAULT_PORT = 8080
_SEARCH_TOKENS = 1024  # room for search results, which come on top of `context_tokens`
_VLLM_MAX_RANK_CHOICES = (8, 16, 32, 64, 128, 256, 320, 512)  # values of its --max-lora-rank


@dataclass(frozen=True)
class ServerExport:
    """The result of an export."""

    folder: Path
    command: list[str]  # starts the server, when it is run in the folder

    @property
    def shell_command(self) -> str:
        """A shell command that starts the server from any directory."""
        # The token is not an argument, because every user of the machine can read those.
        variables = {"VLLM_API_KEY": Path(TOKEN_FILE)} if self.command[0] == "vllm" else {}
        return format_command(self.command, variables, self.folder)


def export_for_server(
    kind: ServerKind,
    home: Home,
    settings: Settings,
    folder: Path,
    progress: ProgressCallback = no_progress,
) -> ServerExport:
    """Write the base model and the adapters, unencrypted, in the server's format.

    Of retrieval adapters and views, only the reader is written. Locket searches their stores.
    Exporting into an earlier export keeps its token, and deletes the adapters that are gone.
    """
    folder = folder.resolve()
    require_empty_or_exported(folder, INDEX_FILE, INDEX_FORMAT)
    base = load_base(home.base, "plain", progress)
    manifests = home.read_usable_manifests()
    if not manifests:
        raise InputError("This home has no adapters yet. Lock a file first.")
    adapters = _load_distinct_adapters(base, home, manifests)
    if kind == "llama-server":
        from locket_app.deploy.gguf_export import require_supported

        require_supported(base, adapters)

    for name, manifest in manifests.items():
        action = "exported without its records" if manifest.retrieval else "exported in the clear"
        log_adapter_event(home.database, name, f"{action}, for {kind}")
    progress(
        f"Warning: the adapters in {folder} will be unencrypted. Whoever reads them, or has the "
        "server's token, can run any of them with no key. Keep both private.",
        None,
    )
    max_length = settings.min_context_tokens + MAX_ANSWER_TOKENS
    if _has_retrieval(manifests):
        max_length += _SEARCH_TOKENS
        progress(
            "Warning: the server is sent the records that each question finds, in its prompt. The "
            "folder has none of them: retrieval adapters and views are exported only as their "
            "reader, which holds nothing private.",
            None,
        )
    _prepare_folder(folder, kind, manifests)
    progress("Writing the base model and the adapters", None)
    if kind == "llama-server":
        command = _export_for_llama_server(base, adapters, folder, settings, max_length)
    else:
        command = _export_for_vllm(base, adapters, folder, settings, max_length)
    port = urlsplit(settings.server_url).port or _DEFAULT_PORT
    command += ["--host", "127.0.0.1", "--port", str(port)]
    return ServerExport(folder, command)


def _load_distinct_adapters(
    base: BaseLM, home: Home, manifests: dict[str, Manifest]
) -> list[LoadedAdapter]:
    """Load the adapters, and return one for each content digest, by which the server names it."""
    folders = {manifest.digest: home.adapters / name for name, manifest in manifests.items()}
    # A refresh takes the home's current reader, which can be newer than the adapter's.
    if _has_retrieval(manifests) and (reader := home.find_reader()):
        folders[read_manifest(reader).digest] = reader
    return [LoRAManager(base, folder.parent).get(folder.name) for folder in folders.values()]


def _has_retrieval(manifests: dict[str, Manifest]) -> bool:
    return any(manifest.retrieval for manifest in manifests.values())


def _prepare_folder(folder: Path, kind: ServerKind, manifests: dict[str, Manifest]) -> None:
    """Make the folder private, and give it an index, a token and an empty `adapters` folder."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    served_names = {name: served_name(manifest) for name, manifest in manifests.items()}
    index = {"format": INDEX_FORMAT, "server": kind, "adapters": served_names}
    write_json(folder / INDEX_FILE, index)
    if not (folder / TOKEN_FILE).exists():
        write_atomically(folder / TOKEN_FILE, secrets.token_hex(_TOKEN_BYTES).encode())
    shutil.rmtree(folder / "adapters", ignore_errors=True)
    (folder / "adapters").mkdir()


def _export_for_llama_server(
    base: BaseLM, adapters: list[LoadedAdapter], folder: Path, settings: Settings, max_length: int
) -> list[str]:
    """Write GGUF files, and return the command that serves them."""
    from locket_app.deploy.gguf_export import write_adapter, write_base_model

    adapter_paths = []
    for adapter in adapters:
        relative_path = f"adapters/{served_name(adapter.manifest)}.gguf"
        write_adapter(base, adapter, folder / relative_path)
        adapter_paths.append(relative_path)
    # Write under another name first, because a running server has the old file memory-mapped.
    temporary_path = folder / ".base.gguf"
    write_base_model(base, temporary_path)
    try:
        temporary_path.replace(folder / "base.gguf")
    except PermissionError:  # Windows does not replace a file that is memory-mapped
        raise InputError(
            f"{folder / 'base.gguf'} is in use. Stop llama-server, and export again."
        ) from None

    total_context = settings.batch_size * max_length  # the slots share it
    command = ["llama-server", "--model", "base.gguf"]
    command += ["--lora", ",".join(adapter_paths), "--lora-init-without-apply"]
    command += ["--no-cache-prompt", "--cache-ram", "0"]  # no request may reuse another's KV cache
    command += ["--parallel", str(settings.batch_size), "--ctx-size", str(total_context)]
    command += ["--no-webui", "--no-slots", "--api-key-file", TOKEN_FILE]
    return command


def _export_for_vllm(
    base: BaseLM, adapters: list[LoadedAdapter], folder: Path, settings: Settings, max_length: int
) -> list[str]:
    """Write PEFT folders and the base model in bfloat16, and return the command to serve them."""
    lora_modules = []
    max_rank = 1
    for adapter in adapters:
        assert adapter.folder is not None
        files = read_adapter(adapter.folder)
        name = served_name(files.manifest)
        relative_path = f"adapters/{name}"
        write_json(folder / relative_path / CONFIG_FILE, files.config)
        write_atomically(folder / relative_path / WEIGHTS_FILE, files.weights)
        lora_modules.append(f"{name}={relative_path}")
        layer_ranks = files.config.get("rank_pattern") or {}
        max_rank = max(max_rank, files.config["r"], *layer_ranks.values())
    for weight in base.model.parameters():
        weight.data = weight.data.to(torch.bfloat16).contiguous()
    base.model.save_pretrained(folder / "base")
    base.tokenizer.save_pretrained(folder / "base")

    max_lora_rank = next((rank for rank in _VLLM_MAX_RANK_CHOICES if rank >= max_rank), max_rank)
    max_model_len = min(max_length, base.model.config.max_position_embeddings)
    command = ["vllm", "serve", "base", "--enable-lora", "--lora-modules", *lora_modules]
    command += ["--max-loras", str(min(len(lora_modules), settings.batch_size))]
    command += ["--max-cpu-loras", str(len(lora_modules))]
    command += ["--max-lora-rank", str(max_lora_rank)]
    command += ["--max-model-len", str(max_model_len)]
    return command
