"""Imports bitsandbytes without its downloads, and without torch's compiler."""

import logging
import sys
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, cast
from unittest import mock

import torch

_import_lock = threading.Lock()


def import_bitsandbytes() -> None:
    """Call this before anything else imports the package, as PEFT and transformers do."""
    with _import_lock:
        _import_once()


@cache
def _import_once() -> None:
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # it warns that `kernels` is missing
    modules = cast(dict[str, Any], sys.modules)
    real_kernels = modules.get("kernels")
    # On a CPU with AVX-512, the import would use `kernels` to download compiled code and run it.
    modules["kernels"] = None
    try:
        with mock.patch.object(torch, "compile", partial(_compile_lazily, torch.compile)):
            import bitsandbytes  # noqa: F401
    finally:
        del modules["kernels"]
        if real_kernels:
            modules["kernels"] = real_kernels


def _compile_lazily(compile: Callable[..., Any], function: Any, **options: Any) -> Any:
    """Put off `torch.compile` until the first call. Its own imports take 2 s and 90 MB."""
    get_compiled = cache(partial(compile, function, **options))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return get_compiled()(*args, **kwargs)

    return call
