import pytest

from locket_app.core.errors import UnavailableError
from locket_app.store.gate_versions import GateVersions

DAMAGE = {
    "empty": lambda content: b"",
    "cut in the header": lambda content: content[:50],
    "cut in half": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "zeroed after the first page": lambda content: content[:4096].ljust(len(content), b"\0"),
    "nonsense version": lambda content: content[:60] + b"\x7f\xff\xff\xff" + content[64:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_called_damaged_and_is_left_alone(database, key_store, damage):
    content = DAMAGE[damage](database.read_bytes())
    database.write_bytes(content)
    with pytest.raises(UnavailableError, match=r"empty or damaged.*Restore that file"):
        GateVersions(database).list_all()
    assert database.read_bytes() == content
