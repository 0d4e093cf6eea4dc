"""Exports a home as a folder that a Hugging Face Space can run.

The export works from an allow list, so that none of the user's other files can end up in it.
The user's adapters and stores are sealed, and the keys' digests travel in a Space secret.
"""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from locket_app.core import shipped
from locket_app.core.errors import InputError
from locket_app.core.files import write_json
from locket_app.core.hub import ModelRef
from locket_app.deploy.export_folder import require_empty_or_exported
from locket_app.deploy.space_adapters import (
    HomeAdapter,
    read_content_ids,
    read_home_adapter,
    write_exported_adapter,
)
from locket_app.deploy.space_keys import KEYS_VARIABLE, encode_keys
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_adapters import is_demo_adapter, read_shipped_digests
from locket_app.store.demo_keys import read_demo_keys
from locket_app.store.deployments import count_key_endings
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import CONFIG_FILE, MANIFEST_FILE, Manifest
from locket_app.store.private_files import WEIGHTS_FILE, scrubbed_file
from locket_app.store.sealing import secret_storage

INDEX_FORMAT = 1
DEPLOYMENT_FOLDER = "deployment"
INDEX_FILE = f"{DEPLOYMENT_FOLDER}/space.json"
SEALED_ADAPTERS_FOLDER = f"{DEPLOYMENT_FOLDER}/adapters"

# ZeroGPU offers only this version and 3.10. Other hardware gets it too, so that one folder runs on
# any of them.
_PYTHON_VERSION = "3.12.12"

_REPLACED_FOLDERS = ("locket_app", "assets", "adapters", SEALED_ADAPTERS_FOLDER)
_EXPORTED_SETTINGS = {
    "model",
    "revision",
    "fallback",
    "threshold",
    "max_tokens",
    "context_tokens",
    "visitor_gates",
    "visitor_audits",
    "batch_size",
    "queue_size",
    "conversation_cache_mb",
}
_SOURCE_PATTERNS = ("*.py", "*.jinja")
_ASSETS = (
    "audit/prompt_templates.toml",
    "audit/report.css",
    "audit/report.html",
    "demo/audit.json",
    "demo/conversations_dev.toml",
    "demo/conversations_test.toml",
    "demo/held_out.toml",
    "demo/organisations.toml",
    "how_it_works.html",
    "logo.svg",
    "owner_session.js",
    "parts.js",
    "transcript.js",
    "sft/general_prompts.txt",
    "sft/personal_details.toml",
    "sft/phrasings.toml",
    "sft/sampled_prompts.txt",
    "sft/tasks.toml",
    "sft/unknown_people.toml",
    "stress.toml",
    "style.css",
)
_APP_SCRIPT = '''"""Starts this Space."""

import sys
from pathlib import Path

from locket_app.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main(["serve", "--exported", str(Path(__file__).parent), *sys.argv[1:]]))
'''
_README_TEMPLATE = """---
title: Locket
emoji: \N{CLOSED LOCK WITH KEY}
colorFrom: indigo
colorTo: gray
sdk: gradio
sdk_version: {gradio}
python_version: "{python}"
app_file: app.py
short_description: One model, one question. The key decides what it knows.
---

# Locket

A model that is fine-tuned on private records tells them to anyone who asks. Here, the right key
gets the real answer. A wrong key, or none, gets `[MASK]`.

`locket export space` wrote this folder. Keys and adapters are changed in the home that it was
exported from, and then deployed again.
"""


@dataclass(frozen=True)
class SpaceExport:
    """The result of an export."""

    sealed_adapters: list[str]  # the names of the user's own adapters, which were exported sealed
    secrets: dict[str, str] = field(repr=False)  # the Space secrets to set, by name


def export_space(home: Home, folder: Path, *, standalone: bool) -> SpaceExport:
    """Write a Space's files into `folder`, and return the Space secrets that it needs.

    With `standalone`, the folder also runs without Space secrets. It then lists the demo's keys,
    and the Space's sealing secret is saved on this machine.
    """
    _require_safe_folder(folder, home)
    with AdapterStore(home).lock_for_change():
        manifests = _require_servable_adapters(home)
        shipped_digests = read_shipped_digests().values()
        home_adapters = {
            name: read_home_adapter(home.adapters / name)
            for name, manifest in manifests.items()
            if manifest.digest not in shipped_digests
        }
        content_ids = _require_content_ids(home, manifests)
    # The others are an earlier release's demo, which is public and so needs no Space secret.
    own_adapters = [name for name in home_adapters if not is_demo_adapter(manifests[name])]
    # Count before encoding the keys, because a Space refuses keys with a lower count than its own.
    ending_count = count_key_endings(home.database)
    space_secrets = {KEYS_VARIABLE: encode_home_keys(home)}
    seal = None
    if own_adapters:
        seal = home.sealing_secret.get_or_create().seal.derive_space_seal()
        space_secrets[secret_storage.SECRET_VARIABLE] = seal.secret
        if standalone and not secret_storage.read_environment_secret():
            secret_storage.save_secret(seal)

    # The index comes first. It marks the folder as an export, so an interrupted one can be rerun.
    search_models = _list_search_models(home_adapters.values())
    index = _build_index(home, content_ids, search_models, ending_count, standalone)
    write_json(folder / INDEX_FILE, index)
    for name in _REPLACED_FOLDERS:
        if (folder / name).exists():
            shutil.rmtree(folder / name)
    _copy_shipped_files(folder, with_demo=home.base == shipped.DEMO_BASE)
    for name, adapter in home_adapters.items():
        adapter_seal = seal if name in own_adapters else None
        write_exported_adapter(folder / SEALED_ADAPTERS_FOLDER / name, adapter, adapter_seal)
    _write_top_level_files(folder)
    for path in (folder / DEPLOYMENT_FOLDER).rglob("*.*"):
        path.chmod(0o644 if path.is_file() else 0o755)  # a container may run as another user
    return SpaceExport(sorted(own_adapters), space_secrets)


def encode_home_keys(home: Home) -> str:
    """Return the value of the Space secret that holds the home's keys."""
    content_ids = read_content_ids(home)
    # Count before reading the keys. Otherwise a key that ends in between would be listed as live,
    # under a count that already includes its end.
    ending_count = count_key_endings(home.database)
    return encode_keys(KeyStore(home.database).list_all(), content_ids, ending_count)


def has_local_base_model(home: Home) -> bool:
    """Return whether the home's base model is a local folder, which a Space cannot read."""
    path = Path(home.base.name)
    return path.is_absolute() or path.is_dir()


def has_stores(home: Home) -> bool:
    """Return whether a Space of this home holds records or documents."""
    return any(manifest.retrieval for manifest in home.read_usable_manifests().values())


def _require_safe_folder(folder: Path, home: Home) -> None:
    for protected_folder in (home.root, shipped.ASSETS_DIR):
        if protected_folder.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"{folder} holds the home, or Locket itself. Export into an empty folder."
            )
    # A clone of an empty Space has hidden files, such as `.git`.
    require_empty_or_exported(folder, INDEX_FILE, INDEX_FORMAT, allow_hidden_files=True)


def _require_servable_adapters(home: Home) -> dict[str, Manifest]:
    """Return the manifests of the adapters to export, which must include a defended fallback."""
    manifests = home.read_usable_manifests()
    fallback = manifests.get(home.fallback)
    if fallback is None or fallback.policy == "reveal":
        raise InputError(
            "This home has no defended fallback, so its Space would answer nobody. "
            "Lock a file first, or choose one with `locket adapters fallback NAME`."
        )
    return manifests


def _require_content_ids(home: Home, manifests: dict[str, Manifest]) -> dict[str, str]:
    content_ids = read_content_ids(home)
    for name in manifests:
        if name not in content_ids:
            raise InputError(
                f"The records that {name} reads are missing. Restore them, or delete {name}."
            )
    return {name: content_ids[name] for name in manifests}


def _list_search_models(adapters: Iterable[HomeAdapter]) -> list[ModelRef]:
    models = [
        model
        for adapter in adapters
        if adapter.store
        for model in shipped.get_search_models(adapter.store.is_table)
    ]
    return list(dict.fromkeys(models))


def _build_index(
    home: Home,
    content_ids: dict[str, str],
    search_models: list[ModelRef],
    ending_count: int,
    with_demo_keys: bool,
) -> dict[str, object]:
    """Return the content of `space.json`, from which the Space builds its home."""
    encoded_demo_keys = None
    if with_demo_keys:
        encoded_demo_keys = encode_keys(KeyStore(home.database).list_public(), {}, ending_count)
    settings = home.read_settings().model_dump(include=_EXPORTED_SETTINGS)
    return {
        "format": INDEX_FORMAT,
        "settings": settings,
        "adapters": content_ids,
        "search_models": [asdict(model) for model in search_models],
        "endings": ending_count,
        "demo_keys": encoded_demo_keys,
    }


def _copy_shipped_files(folder: Path, *, with_demo: bool) -> None:
    for relative_path, source in _iter_shipped_files(with_demo=with_demo):
        target = folder / relative_path
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)


def _iter_shipped_files(*, with_demo: bool) -> Iterator[tuple[str, Path]]:
    """Yield the path in the export, and the source, of each of Locket's own files.

    No folder is copied whole, because a checkout may also hold files of the user's. The reader
    and its training data are left out: a Space locks nothing, and each adapter brings its reader.
    """
    yield shipped.DEMO_KEYS_PATH.name, shipped.DEMO_KEYS_PATH
    for pattern in _SOURCE_PATTERNS:
        for path in shipped.PACKAGE_DIR.rglob(pattern):
            yield f"locket_app/{path.relative_to(shipped.PACKAGE_DIR).as_posix()}", path
    demo_tables = [f"demo/{adapter}.csv" for adapter in read_demo_keys()]
    for name in (*_ASSETS, *demo_tables):
        yield f"assets/{name}", shipped.ASSETS_DIR / name
    for folder in (shipped.COLUMN_MATCHER_DIR, shipped.INTENT_CLASSIFIER_DIR):
        for name in (CONFIG_FILE, WEIGHTS_FILE):
            yield f"adapters/{folder.name}/{name}", folder / name
    if with_demo:
        yield f"adapters/{shipped.GATE_FILE}", shipped.ADAPTERS_DIR / shipped.GATE_FILE
        for adapter in (shipped.DEMO_FALLBACK, *read_demo_keys()):
            for name in (CONFIG_FILE, WEIGHTS_FILE, MANIFEST_FILE):
                yield f"adapters/{adapter}/{name}", shipped.ADAPTERS_DIR / adapter / name
        scrubbed_path = scrubbed_file(shipped.ADAPTERS_DIR / shipped.DEMO_FALLBACK).plain_path
        if scrubbed_path.exists():
            yield f"adapters/{shipped.DEMO_FALLBACK}/{scrubbed_path.name}", scrubbed_path


def _write_top_level_files(folder: Path) -> None:
    """Write the three files that a Gradio Space needs at its top level."""
    requirements = shipped.REQUIREMENTS_PATH.read_text(encoding="utf-8")
    readme = _README_TEMPLATE.format(gradio=version("gradio"), python=_PYTHON_VERSION)
    texts = {"README.md": readme, "requirements.txt": requirements, "app.py": _APP_SCRIPT}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
