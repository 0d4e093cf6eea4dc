"""Keeps a set of keys and its gate in step: it trains, checks, sweeps and restores the gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.core.shipped import read_shipped_gate
from locket_app.gate.features import GateInput
from locket_app.gate.key_changes import KeyChanges
from locket_app.gate.network import GateNetwork, deserialize_gate, serialize_gate
from locket_app.gate.sweep import SweepResult
from locket_app.gate.trainer import GateTrainer, Routes
from locket_app.store.gate_versions import GateVersions, NewGate
from locket_app.store.keys.enrolment import KeyRules

_MAX_KEY_NAMES_IN_MESSAGE = 5


@dataclass(frozen=True)
class SweepReport:
    """The outcome of a vocabulary sweep, and of any retraining that it caused."""

    live: SweepResult  # for the gate that is live afterwards
    before_retraining: SweepResult | None = None  # for the gate that failed and was replaced

    def summary(self) -> str:
        result = (
            f"{self.live.opened:,} of {self.live.tokens:,} tokens open an adapter. The lowest "
            f"probability for the fallback is {self.live.min_fallback_probability:.4f}."
        )
        if self.before_retraining is None:
            return result
        num_opened = self.before_retraining.opened
        return f"The gate let {num_opened:,} through, so it was retrained on them. Now {result}"


class KeyManager(KeyChanges):
    """The keys and gate versions in one database: the home's, or a visitor's own."""

    def __init__(self, database: Path, trainer: GateTrainer, rules: Callable[[], KeyRules]) -> None:
        super().__init__(database, rules)
        self.versions = GateVersions(database)
        self._trainer = trainer
        # One tuple, so that no thread can see one version's number with another's network.
        self._cached_gate: tuple[int | None, GateNetwork | None] = (None, None)

    def live_gate(self) -> GateNetwork | None:
        """Return the live gate, whichever process trained it, or None if none is usable."""
        live_version = self.versions.get_live_version()
        cached_version, network = self._cached_gate
        if cached_version != live_version:
            network = self._deserialize(self.versions.read_content(live_version))
            self._cached_gate = (live_version, network)
        return network

    def ensure_gate(self, progress: ProgressCallback) -> None:
        """Retrain unless the stored gate works on the base model as this device runs it."""
        progress("Checking the gate", None)
        if self._live_gate_works(progress):
            return
        with self._change_lock(progress):
            if self._live_gate_works(progress):  # another process may have retrained it meanwhile
                return
            if self.versions.get_live_version():
                progress("The gate failed its check here, so it is being retrained", None)
            else:
                progress("Making the first gate", None)
            new_gate, _ = self._train_gate(progress)
            self.versions.add(new_gate, "refitted after failing its check")

    def train_gate_for(
        self, new_routes: dict[bytes, str], retiring_name: str | None, progress: ProgressCallback
    ) -> NewGate:
        return self._train_gate(progress, new_routes, retiring_name)[0]

    def train(self, progress: ProgressCallback = no_progress) -> None:
        """Train a new gate for the live keys, and make it live."""
        with self._change_lock(progress):
            new_gate, _ = self._train_gate(progress)
            self.versions.add(new_gate, "trained")

    def restore(
        self, version: int, progress: ProgressCallback = no_progress, *, seen: str | None = None
    ) -> None:
        """Make an earlier gate live again, if it passes the checks with the current keys.

        The keys stay as they are, so a revoked key stays revoked. If `seen` is given, the live
        gate must still have that fingerprint.
        """
        with self._change_lock(progress):
            if seen is not None:
                self.versions.require_unchanged(seen)
            self.versions.require_version(version)
            content = self.versions.read_content(version)
            routes = self._live_routes()
            network = self._deserialize(content)
            if network is None:
                raise InputError(
                    f"Version {version} is damaged. Choose another, or train a new gate."
                )
            if misrouted := self._trainer.find_misrouted(network, routes, progress):
                raise InputError(
                    f"Version {version} cannot go live, because it misroutes "
                    f"{self._describe_inputs(misrouted)}. "
                    "Revoke the keys that are newer than it first, or train a new gate."
                )
            can_sweep = self._trainer.feature_cache.has_vocabulary()
            if can_sweep and self._trainer.sweep(network, progress).opened:
                raise InputError(
                    f"Version {version} cannot go live, because it fails the vocabulary sweep. "
                    "Choose another, or train a new gate."
                )
            progress("Switching to the restored gate", None)
            restored_gate = NewGate(content, len(routes), swept=can_sweep)
            self.versions.add(restored_gate, f"restored version {version}")

    def sweep_only(self, progress: ProgressCallback = no_progress) -> SweepReport:
        """Sweep the vocabulary with the live gate, and change nothing."""
        network = self.live_gate()
        if network is None:
            raise UnavailableError("There is no usable gate to sweep. Train one first.")
        return SweepReport(self._trainer.sweep(network, progress))

    def sweep(self, progress: ProgressCallback = no_progress) -> SweepReport:
        """Sweep the vocabulary, and retrain the gate on any tokens that open an adapter."""
        if not self._trainer.feature_cache.has_vocabulary():
            # Fill the cache before taking the lock, so that keys can change during the slow part.
            self.sweep_only(progress)
        with self._change_lock(progress):
            first_sweep = self.sweep_only(progress).live
            live_version = self.versions.get_live_version() or 0
            self.versions.record_sweep(live_version, first_sweep.tokens, first_sweep.opened)
            if first_sweep.opened == 0:
                return SweepReport(first_sweep)

            new_gate, second_sweep = self._train_gate(
                progress, extra_hard_negatives=first_sweep.hardest_tokens
            )
            self.versions.add(new_gate, "refitted after failing the sweep")
            if second_sweep is None:
                second_sweep = (
                    self.sweep_only().live
                )  # the gate is live, so it is too late to cancel
            return SweepReport(second_sweep, before_retraining=first_sweep)

    def _train_gate(
        self,
        progress: ProgressCallback,
        new_routes: Routes | None = None,
        retiring_name: str | None = None,
        extra_hard_negatives: Sequence[int] = (),
    ) -> tuple[NewGate, SweepResult | None]:
        """Train a gate for the keys as they will be after a change, and store nothing."""
        stored_keys = self.store.list_all()
        kept_keys = [
            key for key in stored_keys if key.status == "live" and key.name != retiring_name
        ]
        routes = {key.digest: key.adapter for key in kept_keys} | dict(new_routes or {})
        retired_digests = [key.digest for key in stored_keys if key.digest not in routes]
        hard_negatives = list(dict.fromkeys([*extra_hard_negatives, *self._known_hard_negatives()]))
        warm_start = self.live_gate() if new_routes else None

        network, sweep = self._trainer.train(
            routes, retired_digests, hard_negatives, progress, warm_start
        )
        progress("Switching to the new gate", None)  # the last chance to cancel
        content = serialize_gate(network, self._trainer.base_ref)
        return NewGate(content, len(routes), swept=sweep is not None), sweep

    def _known_hard_negatives(self) -> list[int]:
        """Return the live gate's hard negatives, or the demo gate's if that fits the base model."""
        network = self.live_gate() or self._deserialize(read_shipped_gate())
        return network.hard_negatives if network else []

    def _live_gate_works(self, progress: ProgressCallback) -> bool:
        routes = self._live_routes()
        network = self.live_gate()
        return network is not None and not self._trainer.find_misrouted(network, routes, progress)

    def _describe_inputs(self, inputs: Sequence[GateInput]) -> str:
        """Name the first few keys among the gate inputs, for an error message."""
        input_set = set(inputs)
        names = sorted({key.name for key in self.store.list_all() if key.digest in input_set})
        if not names:
            return "plain prompts"
        if len(names) > _MAX_KEY_NAMES_IN_MESSAGE:
            names = [*names[:_MAX_KEY_NAMES_IN_MESSAGE], "..."]
        return ", ".join(names)

    def _deserialize(self, content: bytes) -> GateNetwork | None:
        return deserialize_gate(content, self._trainer.base_ref, self._trainer.hidden_size)
