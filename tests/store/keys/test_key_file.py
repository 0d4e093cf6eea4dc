"""Key files are read in every usual form, and a refusal never quotes a key."""

import io
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from locket_app.core.errors import InputError
from locket_app.store.keys.key_file import (
    MAX_FILE_BYTES,
    TEMPLATE_ENTRIES,
    clean_name,
    format_key_csv,
    parse_key_file,
)
from tests.benchmarks.hostile_files import MARKS
from tests.tiny import CLINIC_KEY, PAPER_KEY, make_paper_keys

HEX_KEY = "9f86d081884c7d659a2feaa0c55ad015"
EXPECTED_ROWS = [("zoë", "clinic", PAPER_KEY), ("desk, front", "lawfirm", CLINIC_KEY)]
OBJECTS = [dict(zip(("name", "adapter", "secret"), row, strict=True)) for row in EXPECTED_ROWS]
TOML = "".join(
    f'[[key]]\nname = "{name}"\nadapter = "{adapter}"\nsecret = "{secret}"\n\n'
    for name, adapter, secret in EXPECTED_ROWS
)
CSV = f'name,adapter,secret\nzoë,clinic,{PAPER_KEY}\n"desk, front",lawfirm,{CLINIC_KEY}\n'


def parse_rows(content, name="keys"):
    return [(entry.name, entry.adapter, entry.secret) for entry in parse_key_file(content, name)]


def as_workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        TOML,
        TOML.replace("[[key]]", "[[Keys]]").replace("secret", "Secret"),
        TOML.replace(" = ", "\u00a0= "),
        f"```toml\n{TOML}```\n",
        CSV,
        f"```\n{CSV}```\n",
        f"Staff keys, 2031;;\n;;\nName;ADAPTER; Secret \nzoë;clinic; {PAPER_KEY} \n\n"
        f"desk, front;lawfirm;{CLINIC_KEY}\n;;\n",
        f"sep=;\nKey;Notes;Key name;Adapter\n{PAPER_KEY};;zoe\u0308;clinic\n"
        f"{CLINIC_KEY};new;desk, front;lawfirm",
        f"Key\n\n\tname\tadapter\tsecret\n\tzoë\tclinic\t{PAPER_KEY}\n"
        f"\tdesk, front\tlawfirm\t{CLINIC_KEY}\n",
        CSV.replace(f"{PAPER_KEY}\n", f"{PAPER_KEY},\n# a note\nname,adapter,secret\n"),
        f"Name,Key\nname;adapter;secret\nzoë;clinic;{PAPER_KEY}\ndesk, front;lawfirm;{CLINIC_KEY}",
        json.dumps(OBJECTS, indent=2),
        json.dumps({"keys": OBJECTS}),
        "\n".join(map(json.dumps, OBJECTS)),
    ],
)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")],
)
def test_each_format_and_encoding_gives_the_same_keys(text, encoding, newline):
    if encoding == "cp1252":
        text = text.replace("e\u0308", "ë")
    assert parse_rows(text.replace("\n", newline).encode(encoding)) == EXPECTED_ROWS


def test_a_name_can_be_in_any_script():
    name = "\u0645\u06cc\u200c\u0631\u0648\u062f \U0001f469\u200d\U0001f4bb"
    assert parse_rows(CSV.replace("zoë", name).encode())[0][0] == name


def test_a_workbook_may_have_a_title_and_a_sheet_of_notes():
    keys = [
        ["Staff keys"],
        [],
        ["Name", "Adapter", "Secret"],
        EXPECTED_ROWS[0],
        [],
        EXPECTED_ROWS[1],
    ]
    content = as_workbook([["Ask IT for a key"]], keys)
    assert parse_rows(content) == EXPECTED_ROWS
    assert [entry.position for entry in parse_key_file(content, "keys.xlsx")] == [4, 6]


@pytest.mark.parametrize(
    "content",
    [
        f"{PAPER_KEY}\n{CLINIC_KEY}".encode(),
        f"Keys for 2031\n\n# new\n  {PAPER_KEY} \n\n{CLINIC_KEY}\n".encode(),
        f"# desk\n{PAPER_KEY}\n# API key\n{CLINIC_KEY}".encode(),
        f"secret\n{PAPER_KEY}\n{CLINIC_KEY}\n".encode(),
        json.dumps([PAPER_KEY, CLINIC_KEY]).encode(),
        as_workbook([[PAPER_KEY], [CLINIC_KEY]]),
    ],
)
def test_a_file_may_hold_one_key_a_line(content):
    assert parse_rows(content) == [("", "", PAPER_KEY), ("", "", CLINIC_KEY)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "has no keys"),
        ("name,adapter,secret\n", "has no keys"),
        (format_key_csv(TEMPLATE_ENTRIES), "Line 2: the secret is weak"),
        (CSV.replace(CLINIC_KEY, "hunter2"), "Line 3: the secret is weak"),
        (CSV.replace(CLINIC_KEY, CLINIC_KEY[:-1]), "Line 3: .* checksum"),
        (CSV.replace(CLINIC_KEY, PAPER_KEY), "Line 3: the secret is a duplicate of line 2"),
        (CSV.replace('"desk, front"', "zoë"), "Line 3: the name is a duplicate"),
        (CSV.replace('"', ""), "Line 3: it has more cells"),
        (CSV.replace(f",{PAPER_KEY}", ""), "Line 2: the secret is missing"),
        (CSV.replace("zoë", PAPER_KEY), "Line 2: the name holds a secret"),
        (CSV.replace("zoë", "a\x1b[2J"), "Line 2: the name must be"),
        (
            CSV.replace("zoë", f"zoë-{HEX_KEY}").replace(PAPER_KEY, HEX_KEY),
            "Line 2: the name holds a secret",
        ),
        (CSV.replace("zoë", "# zoë"), "Line 2: it begins with #"),
        (f"{PAPER_KEY}\nsecret\n{CLINIC_KEY}", "Line 1: .* above the header"),
        (f'secret,note\n{PAPER_KEY},"ward 3\n{CLINIC_KEY},', "line 2. Look for a quote"),
        (TOML.replace("[[key]]", "[[Key]]", 1), "several lists"),
        (CSV.replace(CLINIC_KEY, "Password1234Password"), "Line 3: .* made of words"),
        ("\n" * 900_000, "has no keys"),
        ("x\n" * 400_000, "more than 20,000 rows"),
        ("[" + "{}," * 20_000 + "{}]", "more than 20,000 entries"),
        (CSV.partition("\n")[2], "Line 1 .* no header"),
        (f"password\n{PAPER_KEY}\n", "Line 1: the secret is weak"),
        (f"{PAPER_KEY[:10]} {PAPER_KEY[10:]}\n{CLINIC_KEY}\n", "Line 1: the secret has characters"),
        (TOML.replace(CLINIC_KEY, "hunter2"), "Entry 2: the secret is weak"),
        (TOML.replace(f'"{PAPER_KEY}"', PAPER_KEY), "not valid TOML at line 4"),
        (TOML.replace(f'"{PAPER_KEY}"', "12345678901234567890"), "Entry 1: the secret is not text"),
        (json.dumps(OBJECTS, indent=2).replace(CLINIC_KEY, "x"), "Entry 2: the secret is weak"),
        (json.dumps([PAPER_KEY, "x"], indent=2), "Entry 2: the secret is weak"),
        (json.dumps([PAPER_KEY, PAPER_KEY]), "Entry 2: the secret is a duplicate of entry 1"),
        (
            CSV.replace("desk, front", "desk").replace("zoë", "zoë, ward"),
            "Line 2: it has more cells",
        ),
        (f'[\n{{"secret": {PAPER_KEY}}}]', "not valid JSON at line 2"),
        ('{"a":' * 50_000, "not valid JSON"),
        ("\n".join(make_paper_keys(2001)), "2,001 keys, and the limit is 2,000"),
        (" " * (MAX_FILE_BYTES + 1), "larger than"),
        ("PK\x03\x04" + PAPER_KEY, "workbook cannot be read"),
        ("\x89PNG\0\0\0x", "not text"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_by_position_without_echoing_a_key(content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse_key_file(content.encode(), "keys")
    assert not any(
        secret in str(refusal.value) for secret in (PAPER_KEY[:10], CLINIC_KEY[4:14], "hunter2")
    )


def test_an_ambiguous_or_oversized_workbook_is_refused():
    with pytest.raises(InputError, match="Several sheets"):
        parse_rows(as_workbook([["secret"], [PAPER_KEY]], [["secret"], [CLINIC_KEY]]))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(21_000_000))
    with pytest.raises(InputError, match="too large"):
        parse_rows(file.getvalue())


@given(st.sampled_from([CSV, TOML, json.dumps(OBJECTS)]), st.integers(0, 200), st.text(max_size=3))
def test_any_damage_is_read_or_refused_and_never_echoed(text, index, junk):
    try:
        shown = repr(parse_key_file((text[:index] + junk + text[index + 1 :]).encode(), "keys"))
    except InputError as refusal:
        shown = str(refusal)
    assert PAPER_KEY not in shown
    assert CLINIC_KEY not in shown


def test_a_name_is_normalised_in_pieces_because_a_run_of_marks_takes_quadratic_time():
    assert clean_name(MARKS * 320) == clean_name(MARKS * 32) * 10
