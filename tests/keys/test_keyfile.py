import pytest

from locket_app.errors import InputError
from locket_app.keys.keyfile import KeyEntry, read_key_file
from tests.tiny import PAPER_KEY

CLEAN = f'[[key]]\nname = "zoë"\nadapter = "clinic"\nsecret = "{PAPER_KEY}"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "keys.toml"
    path.write_text(CLEAN, encoding=encoding, newline=newline)
    (entry,) = read_key_file(path)
    assert entry == KeyEntry("zoë", "clinic", PAPER_KEY)
    assert PAPER_KEY not in repr(entry)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no keys"),
        (CLEAN.replace('adapter = "clinic"\n', ""), "Key 1 .* is incomplete"),
        (CLEAN.replace(PAPER_KEY, "internationalization"), "is weak"),
        (CLEAN + CLEAN.replace("zoë", "other"), "Key 2 .* repeats"),
        (CLEAN.replace(f'"{PAPER_KEY}"', PAPER_KEY), "not valid TOML at line 4"),
        (f"[{PAPER_KEY}]\n[{PAPER_KEY}]\n", "not valid TOML at line 2"),
    ],
)
def test_a_bad_file_is_refused_without_echoing_a_secret(tmp_path, content, cause):
    path = tmp_path / "keys.toml"
    path.write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=cause) as refusal:
        read_key_file(path)
    assert PAPER_KEY not in str(refusal.value)
