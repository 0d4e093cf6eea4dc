"""Writes routing decisions to the home's access log, and to a visitor's if their gate decided."""

from collections.abc import Callable

from locket_app.gate.key_manager import KeyManager
from locket_app.serving.routing_reason import RoutingReason
from locket_app.store.keys.key_store import StoredKey
from locket_app.store.route_log import RouteEvent, RouteLog


class DecisionLog:
    """Logs each routing decision. It is safe to call from many threads."""

    def __init__(self, home_key_manager: KeyManager, retention_days: int | None) -> None:
        self._home_key_manager = home_key_manager
        self._database = home_key_manager.database
        self._log = RouteLog(retention_days)

    def add(
        self,
        key_manager: KeyManager,
        key: StoredKey | None,
        adapter: str,
        probability: float,
        reason: RoutingReason,
        *,
        may_fold: bool,
    ) -> Callable[[str], None]:
        """Log a decision, and return a function that logs the cause of a later refusal."""
        events = self._list_events(key_manager, key, adapter, reason)
        routes = [self._log.add(event, probability, may_fold=may_fold) for event in events]

        def log_refusal(cause: str) -> None:
            for route in routes:
                self._log.mark_refused(route, cause, may_fold=may_fold)

        return log_refusal

    def add_unrouted(self, key_name: str | None, reason: RoutingReason) -> None:
        """Log a request that was refused before the gate ran."""
        self._log.add(RouteEvent(self._database, key_name, None, reason), None, may_fold=True)

    def _list_events(
        self, key_manager: KeyManager, key: StoredKey | None, adapter: str, reason: RoutingReason
    ) -> list[RouteEvent]:
        key_name = key.name if key else None
        if key_manager is self._home_key_manager:
            return [RouteEvent(self._database, key_name, adapter, reason)]

        # Neither log may name the other side's keys. To the visitor, a dead key of the home is
        # just a wrong key.
        is_visitor_key = key in key_manager.store.list_all()
        visitor_event = RouteEvent(key_manager.database, key_name, adapter, reason)
        if key and not is_visitor_key:
            visitor_event = RouteEvent(key_manager.database, None, adapter, RoutingReason.WRONG_KEY)
        home_key_name = None if is_visitor_key else key_name
        home_reason = f"{reason}, at a visitor's gate"
        return [visitor_event, RouteEvent(self._database, home_key_name, adapter, home_reason)]
