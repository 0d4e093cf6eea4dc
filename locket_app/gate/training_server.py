"""Lets `locket keys` have its gate trained by a running server, which has the model loaded.

They talk over a Unix socket or a named pipe, in JSON. A file in the home holds its address, and a
secret with which each side proves itself. The server is sent digests and never keys, and it stores
nothing: the command holds the lock, shows the key, and writes the change.
"""

import base64
import hashlib
import json
import os
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import Any

from locket_app.core.errors import LocketError, UnavailableError
from locket_app.core.files import write_json
from locket_app.core.progress import GateMetrics, ProgressCallback, StepMetrics
from locket_app.gate.key_changes import KeyChanges
from locket_app.store.gate_versions import NewGate
from locket_app.store.home import Home

FORMAT_VERSION = 1  # of the file and of the messages. It is part of the file's name
_SECRET_BYTES = 32
_RETRY_SECONDS = 0.1
_CONNECTION_ERRORS = (OSError, EOFError, AuthenticationError)


def start_training_server(home: Home, key_changes: KeyChanges) -> None:
    """Listen until the process ends. If that is not possible, commands load the model instead."""
    secret = secrets.token_hex(_SECRET_BYTES)
    with suppress(OSError):
        listener = Listener(authkey=secret.encode())
        write_json(_get_address_file(home), {"address": listener.address, "secret": secret})
        threading.Thread(target=_accept_forever, args=(listener, key_changes), daemon=True).start()


def connect_to_training_server(home: Home) -> KeyChanges | None:
    """Return an object for one key change, or None if no server runs on this home."""
    try:
        server = json.loads(_get_address_file(home).read_bytes())
        connection = Client(str(server["address"]), authkey=str(server["secret"]).encode())
    except (*_CONNECTION_ERRORS, ValueError, KeyError, TypeError):
        return None
    return _RemoteKeyChanges(home, connection)


def _get_address_file(home: Home) -> Path:
    """Name the file after the home's path, so that a copy of the home does not find this server."""
    digest = hashlib.sha256(os.fsencode(home.root.resolve())).hexdigest()
    return home.cache / f"server-{FORMAT_VERSION}-{digest[:16]}.json"


class _RemoteKeyChanges(KeyChanges):
    def __init__(self, home: Home, connection: Connection) -> None:
        super().__init__(home.database, home.get_owner_key_rules)
        self._connection = connection

    def train_gate_for(
        self, new_routes: dict[bytes, str], retiring_name: str | None, progress: ProgressCallback
    ) -> NewGate:
        routes = {digest.hex(): adapter for digest, adapter in new_routes.items()}
        try:
            with self._connection as connection:
                _send(connection, routes=routes, retiring_name=retiring_name)
                while "stage" in (message := _receive(connection)):
                    metrics = message["metrics"] and GateMetrics(**message["metrics"])
                    progress(message["stage"], message["fraction"], metrics)
        except _CONNECTION_ERRORS:
            raise UnavailableError(
                "The server on this home failed or stopped while it trained the gate, so no key "
                "has changed. Run the command again."
            ) from None
        if "error" in message:
            raise UnavailableError(message["error"])
        return NewGate(base64.b64decode(message["content"]), message["key_count"], message["swept"])


def _accept_forever(listener: Listener, key_changes: KeyChanges) -> None:
    while True:
        try:
            arguments = (listener.accept(), key_changes)
        except _CONNECTION_ERRORS:
            time.sleep(_RETRY_SECONDS)  # or a lasting error would keep a core busy
        else:
            threading.Thread(target=_train_gate, args=arguments, daemon=True).start()


def _train_gate(connection: Connection, key_changes: KeyChanges) -> None:
    """Answer one command. If that is stopped, the next report of progress ends the training."""

    def report(stage: str, fraction: float | None, metrics: StepMetrics | None = None) -> None:
        _send(connection, stage=stage, fraction=fraction, metrics=metrics and asdict(metrics))

    with connection, suppress(*_CONNECTION_ERRORS):
        request = _receive(connection)
        routes = {bytes.fromhex(digest): adapter for digest, adapter in request["routes"].items()}
        try:
            gate = key_changes.train_gate_for(routes, request["retiring_name"], report)
        except LocketError as error:
            _send(connection, error=str(error))
        else:
            content = base64.b64encode(gate.content).decode()
            _send(connection, content=content, key_count=gate.key_count, swept=gate.swept)


def _send(connection: Connection, **message: object) -> None:
    connection.send_bytes(json.dumps(message).encode())


def _receive(connection: Connection) -> Any:
    return json.loads(connection.recv_bytes())
