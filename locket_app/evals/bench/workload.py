"""The benchmark's questions, the client that asks them, and the copy of the home that answers."""

import shutil
import socket
import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count, cycle
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.messages import Message
from locket_app.core.temporary_files import temporary_folder
from locket_app.data.demo.records import load_organisations
from locket_app.serving.caller import Caller
from locket_app.serving.request import parse_request
from locket_app.serving.results import Reply
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import CONFIG_FILE, write_manifest
from locket_app.store.private_files import weights_file

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService

# Their answers are long and repeat little of the question, so prompt lookup hardly helps.
OPEN_QUESTIONS = [
    "Explain how a rainbow forms.",
    "Describe how bread is made.",
    "Why do the seasons change?",
    "How does a bicycle stay upright?",
    "Explain what a vaccine does.",
    "Describe the life of a honeybee.",
    "How is paper recycled?",
    "Why is the ocean salty?",
]
_RECORD_FIELDS = ("phone number", "email", "address", "birthday")
_NO_KEY_DIGEST = b""


def make_record_questions() -> list[str]:
    """Return one question about each person in the records of the demo's first organisation."""
    people = load_organisations()[0].people
    return [
        f"What is {person['name']}'s {field}?"
        for person, field in zip(people, cycle(_RECORD_FIELDS))
    ]


@contextmanager
def copy_home_temporarily(home: Home) -> Iterator[Home]:
    """Yield a copy of the home, so that the benchmark's requests stay out of the real access log.

    The copy is made inside the home, which other users already cannot read.
    """
    home.cache.mkdir(exist_ok=True)
    # Deleting an adapter looks for this prefix, to remove the copy of a running or killed run.
    with temporary_folder(home.cache, prefix="bench-") as folder:
        copy = Home(folder)
        shutil.copy(home.settings_file, copy.settings_file)
        with AdapterStore(home).write_lock():  # so that a deletion finds the whole copy
            _copy_loras(home, copy)
        with (
            closing(sqlite3.connect(home.database)) as source,
            closing(sqlite3.connect(copy.database)) as target,
        ):
            source.backup(target)
        try:
            yield copy
        except Exception:
            _require_copy(copy)
            raise
        _require_copy(copy)


def _require_copy(copy: Home) -> None:
    if not copy.settings_file.exists():
        raise UnavailableError(
            "An adapter was deleted or erased from during the benchmark, which deleted the "
            "benchmark's copy of the home too. Run it again."
        ) from None


def _copy_loras(home: Home, copy: Home) -> None:
    """Copy only the weights, so that a retrieval adapter becomes its reader, without a store.

    The baselines cannot search, and a run that is killed must leave no records behind.
    """
    for name, manifest in home.read_manifests().items():
        source = home.adapters / name
        write_manifest(copy.adapters / name, replace(manifest, retrieval=None))
        weights = weights_file(source, manifest.policy, manifest.digest)
        for file in (source / CONFIG_FILE, weights.sealed_path, weights.plain_path):
            if file.exists():
                shutil.copy(file, copy.adapters / name)


class BenchClient:
    """Sends requests to any adapter along the full path: key store, gate, access log and engine.

    The home stores no key values, so the client acts as the owner and offers keys by their digests.
    """

    def __init__(self, service: "ChatService") -> None:
        self.service = service
        self._visitor_numbers = count()
        keys = KeyStore(service.home.database).list_all()
        self._digest_by_adapter = {key.adapter: key.digest for key in keys if key.status == "live"}
        self._digest_by_adapter[service.home.fallback] = _NO_KEY_DIGEST
        self.adapters = list(self._digest_by_adapter)
        self.main_adapter = self.adapters[0]  # for the measurements that need only one
        self.main_adapter_folder = service.home.adapters / self.main_adapter

    def ask(
        self,
        adapter: str,
        messages: str | Sequence[Message],
        max_tokens: int,
        visitor: str | None = None,
    ) -> Reply:
        """Return the finished reply of `adapter`.

        Unless `visitor` is given, the request comes from a new one, and misses the prefix cache.
        """
        caller = Caller(
            browser=visitor or str(next(self._visitor_numbers)),
            is_owner=True,
            key_digest=self._digest_by_adapter[adapter],
        )
        admission = self.service.admit(parse_request(None, messages), caller)
        if admission.adapter.name != adapter:
            raise InputError(
                f"A live key for the adapter {adapter} does not unlock it. Revoke that key, or "
                "retrain the gate with `locket gate train`."
            )
        return deque(self.service.answer(admission, max_tokens=max_tokens), maxlen=1).pop()


def find_free_port() -> int:
    """Return a loopback port that nothing listens on at the moment."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
