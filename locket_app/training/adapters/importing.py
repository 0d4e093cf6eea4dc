"""Imports a PEFT LoRA adapter that was trained outside Locket."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from locket_app.core.errors import InputError
from locket_app.core.hub import REPO_ID_PATTERN, ModelRef, explain_access_error
from locket_app.core.temporary_files import temporary_folder
from locket_app.core.text_files import decode_config_text, read_bounded
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.manifest import CONFIG_FILE, Policy, build_adapter_files, write_adapter
from locket_app.store.private_files import WEIGHTS_FILE

if TYPE_CHECKING:
    from locket_app.engine.base_lm import BaseLM

_MAX_WEIGHT_BYTES = 2_000_000_000
_MAX_CONFIG_BYTES = 1_000_000
_MAX_QUOTED_CHARACTERS = 200
# What the name of a model's quantised copy adds to the model's own, as in "-unsloth-bnb-4bit".
_QUANTIZATION_SUFFIXES = r"([-_.](unsloth|bnb|gptq|awq|hqq|quantized|nf4|fp8|int[48]|[48]-?bits?))*"


@dataclass(frozen=True)
class ExternalAdapter:
    """An adapter that has been found, and not yet loaded."""

    config: dict[str, Any]
    weights_file: Path


def find_adapter(location: str, base: ModelRef) -> ExternalAdapter:
    """Find an adapter in a local folder, or else download it from the Hub.

    This makes every check that does not need the base model to be loaded.
    """
    folder = Path(location).expanduser()
    if folder.is_file():
        folder = folder.parent
    elif not folder.is_dir():
        folder = _download(location)

    config_file = folder / CONFIG_FILE
    weights_file = folder / WEIGHTS_FILE
    if not config_file.is_file():
        raise InputError(f"There is no {CONFIG_FILE} there. Name the folder that PEFT saved.")
    if not weights_file.is_file():
        raise InputError(
            f"There is no {WEIGHTS_FILE} there. Locket reads only safetensors, because other "
            "formats can run code. Save the adapter again with `safe_serialization=True`."
        )
    if weights_file.stat().st_size > _MAX_WEIGHT_BYTES:
        raise InputError("The adapter is larger than 2 GB. Check that it is a LoRA, not a model.")
    config = _read_config(config_file)
    _require_same_base_model(config, base)
    return ExternalAdapter(config, weights_file)


def import_adapter(
    store: AdapterStore, base: "BaseLM", adapter: ExternalAdapter, name: str, policy: Policy
) -> None:
    """Check that the adapter loads on the base model, then seal it and install it as `name`."""
    from locket_app.engine.peft_models import load_peft_model

    with (
        store.lock_for_change(),
        temporary_folder(store.home.root, prefix=".import-") as staging,
    ):
        store.require_unused_name(name)
        files = build_adapter_files(
            adapter.config,
            adapter.weights_file.read_bytes(),
            policy,
            base.ref,
            {"imported": True},
            version=store.next_version_number(name),
        )
        load_peft_model(base, name, files)  # raises if the adapter does not fit
        folder = staging / name
        write_adapter(folder, files, store.home.sealing_secret.get_or_create().seal)
        store.install(name, folder, "imported")


def _download(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    if not REPO_ID_PATTERN.fullmatch(repository):
        raise InputError("That is neither a folder nor a Hub repository, written as OWNER/NAME.")
    try:
        return Path(snapshot_download(repository, allow_patterns=[CONFIG_FILE, WEIGHTS_FILE]))
    except Exception as error:
        advice = (
            explain_access_error(repository, error) or "Check the name and the network connection."
        )
        raise InputError(
            f"{repository} is not a folder here, and could not be downloaded. {advice}"
        ) from error


def _read_config(config_file: Path) -> dict[str, Any]:
    try:
        config = json.loads(
            decode_config_text(read_bounded(config_file, _MAX_CONFIG_BYTES, CONFIG_FILE))
        )
    except (ValueError, RecursionError):
        config = None
    if not isinstance(config, dict):
        raise InputError(f"{CONFIG_FILE} is not a JSON object. Save the adapter again.")
    return config


def _require_same_base_model(config: dict[str, Any], base: ModelRef) -> None:
    """Refuse an adapter whose config names another base model.

    Only the model's own name is compared, since its folder or owner may differ between machines.
    A quantised copy counts as the same model.
    """
    trained_on = str(config.get("base_model_name_or_path") or "")
    if not trained_on:
        return
    model_name = re.split(r"[/\\]", base.name.rstrip("/\\"))[-1]
    # The Hub's cache names its folders "models--OWNER--NAME".
    path_parts = re.split(r"[/\\]|--", trained_on.casefold())
    pattern = re.compile(re.escape(model_name.casefold()) + _QUANTIZATION_SUFFIXES)
    if not any(map(pattern.fullmatch, path_parts)):
        raise InputError(
            f"The adapter was trained on {trained_on[:_MAX_QUOTED_CHARACTERS]}, and this home's "
            f"base model is {base.name}. Import it into a home for its own base model. If the two "
            f"are the same model, correct base_model_name_or_path in {CONFIG_FILE}."
        )
