"""Loads a folder's LoRA adapters on first use, and again whenever their files are replaced."""

import gc
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from locket_app.core.errors import UnavailableError
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.hardware import return_freed_memory
from locket_app.engine.model_runner import LoRAWeights, extract_lora_weights, is_supported
from locket_app.engine.packed_model import PackedModel
from locket_app.engine.plain_lora import read_plain_lora
from locket_app.store.manifest import AdapterFiles, Manifest, read_adapter, read_manifest

MAX_LOADED_ADAPTERS = 32


@dataclass(frozen=True)
class LoadedAdapter:
    """One version of an adapter. A request that holds it is not affected by a replacement."""

    name: str
    manifest: Manifest
    get_model: Callable[[], Any] = field(repr=False)
    lora: LoRAWeights | None = field(repr=False)  # None if `ModelRunner` cannot batch it
    folder: Path | None = None  # None for the base model without an adapter
    # It is set once these weights have been deleted, or must stop answering for another reason.
    withdrawn: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)

    @property
    def model(self) -> Any:
        """The PEFT model. It may be built on first use, which takes seconds of imports."""
        return self.get_model()

    def require_not_withdrawn(self) -> None:
        if self.withdrawn.is_set():
            raise UnavailableError(
                "The answer was stopped, because the owner has deleted data that its adapter had "
                "learnt. Ask again."
            )


def base_as_adapter(base: BaseLM, name: str = "base") -> LoadedAdapter:
    """Return the base model alone, in the form in which the engine takes an adapter."""
    manifest = Manifest("mask", base.ref, "base", {})  # it has no files, so the digest is a label
    lora = LoRAWeights() if is_supported(base.config) else None
    return LoadedAdapter(name, manifest, lambda: base.model, lora)


class LoRAManager:
    """Keeps the most recently used adapters loaded. It is safe to call from many threads."""

    def __init__(self, base: BaseLM, folder: Path, max_loaded: int = MAX_LOADED_ADAPTERS) -> None:
        self._base = base
        self._folder = folder
        self._adapters: LRUCache[str, LoadedAdapter] = LRUCache(max_loaded)
        # Every version that has been loaded, by name and digest. One that has been evicted or
        # replaced may live on in a running request, and in the prefix cache.
        self._versions: dict[tuple[str, str], tuple[Manifest, threading.Event]] = {}
        self._unused_names: set[str] = set()  # of the adapters that the last user has let go of
        self._lock = threading.Lock()

    def get(self, name: str) -> LoadedAdapter:
        """Return the version of the adapter that is on disk.

        Raise if its folder is gone or damaged, even if an older version is in memory.
        """
        manifest = read_manifest(self._folder / name)
        with self._lock:
            if name not in self._adapters or self._adapters[name].manifest != manifest:
                self._adapters[name] = self._load(name)
                return_freed_memory()
            return self._adapters[name]

    def unload_withdrawn(self, is_withdrawn: Callable[[str, Manifest], bool]) -> bool:
        """Unload and mark each version that `is_withdrawn`. Return whether there was one."""
        with self._lock:
            versions = dict(self._versions)
        withdrawn_keys = [
            (name, digest)
            for (name, digest), (manifest, _) in versions.items()
            if is_withdrawn(name, manifest)
        ]
        with self._lock:
            for name, digest in withdrawn_keys:
                _, withdrawn = self._versions.pop((name, digest), versions[name, digest])
                withdrawn.set()
                if name in self._adapters and self._adapters[name].withdrawn.is_set():
                    del self._adapters[name]
        return bool(withdrawn_keys)

    def free_unused_weights(self) -> None:
        """Free the adapters that nothing uses any longer.

        A PEFT model has reference cycles, and an idle process may never collect them by itself.
        """
        if self._unused_names:
            self._unused_names.clear()
            gc.collect()
            return_freed_memory()

    def _load(self, name: str) -> LoadedAdapter:
        folder = self._folder / name
        files = read_adapter(folder)
        manifest = files.manifest
        get_model, lora = _load_weights(self._base, name, files)
        _, withdrawn = self._versions.setdefault(
            (name, manifest.digest), (manifest, threading.Event())
        )
        adapter = LoadedAdapter(name, manifest, get_model, lora, folder, withdrawn)
        weakref.finalize(adapter, self._unused_names.add, name)
        return adapter


def _load_weights(
    base: BaseLM, name: str, files: AdapterFiles
) -> tuple[Callable[[], Any], LoRAWeights | None]:
    """Return a `LoadedAdapter`'s `get_model` and `lora`. Import PEFT only if that is necessary."""
    is_for_packed_model = (
        isinstance(base.serving_model, PackedModel) and files.manifest.base == base.ref
    )
    if is_for_packed_model and (lora := read_plain_lora(base.serving_model, files)):
        return cache(partial(_wrap_in_peft_model, base, files.config, lora)), lora

    from locket_app.engine.peft_models import load_peft_model

    model = load_peft_model(base, name, files)
    return lambda: model, extract_lora_weights(model)


def _wrap_in_peft_model(base: BaseLM, config: dict[str, Any], lora: LoRAWeights) -> Any:
    from locket_app.engine.peft_models import wrap_lora_weights

    return wrap_lora_weights(base, config, lora)
