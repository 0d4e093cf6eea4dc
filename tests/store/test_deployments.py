import shutil
from datetime import timedelta

from locket_app.core.key_format import hash_key
from locket_app.store.access_log import LogFilter, read_entries
from locket_app.store.deployments import (
    UNNAMED_SPACE,
    count_key_endings,
    format_redeploy_reminder,
    list_spaces,
    log_sent_to_space,
)
from locket_app.store.keys.key_store import StoredKey
from locket_app.store.times import now
from tests.compatibility.release import STORED
from tests.tiny import log_route

HOUR = timedelta(hours=1)


def test_a_released_log_has_the_count_that_the_release_gave_it(tmp_path):
    """With a lower count, a Space that the release deployed would refuse to start."""
    database = tmp_path / "locket.db"
    shutil.copy(STORED / "v1" / "home" / "locket.db", database)
    assert count_key_endings(database) == 3


def test_only_changes_that_can_end_a_key_are_counted(database, key_store, gate):
    key_store.set_expiry("reception", None)
    log_sent_to_space(database, "someone/revoked")
    log_route(database, "reception", "masked", 1.0, "revoked key")
    assert count_key_endings(database) == 0

    key_store.set_expiry("reception", now(HOUR))
    assert count_key_endings(database) == 1
    key_store.rotate(StoredKey("reception", "clinic", hash_key("second")), HOUR, gate)
    assert count_key_endings(database) == 2
    key_store.revoke_all_for("clinic")
    assert count_key_endings(database) == 3


def test_each_space_is_listed_once_with_the_most_recent_first(database, key_store):
    assert list_spaces(database) == []
    assert format_redeploy_reminder(database) == ""
    for space in ("someone/first", "someone/second", "someone/first"):
        log_sent_to_space(database, space)
    assert list_spaces(database) == ["someone/first", "someone/second"]


def test_an_export_is_logged_as_the_release_logged_it(database):
    log_sent_to_space(database, UNNAMED_SPACE)
    (entry,) = read_entries(database, LogFilter())
    assert entry.reason == "sent to the Space that you exported"
    assert "export it again" in format_redeploy_reminder(database)
