"""Reading the exports of chat programs. The layouts are modelled on the programs that name them."""

import json

import pytest

from tests.data.readers.samples import as_jsonl, document_texts, read_file, texts_to_scrub

TIME = "2023-11-14 22:13:20 UTC"
TEXT = "Ring José on +14155550132 after lunch"
MESSAGES = [("Zoë Berg", TEXT), ("Bo Li", "Will do")]
EXPECTED = [f"From: {sender}\nDate: {TIME}\n\n{text}" for sender, text in MESSAGES]


def garble(text):
    return text.encode().decode("latin-1")


def in_pieces(text):
    start, phone, end = text.partition("+14155550132")
    return [start, {"type": "phone", "text": phone}, end] if phone else text


def each(make_message):
    return [make_message(*message) for message in MESSAGES]


TELEGRAM = each(lambda who, text: {"id": 1, "date": TIME, "from": who, "text": in_pieces(text)})
EXPORTS = {
    "messenger": {
        "participants": [{"name": name} for name in ("Ann Lee", "Bo Li", "Cy Wu")],
        "messages": each(
            lambda who, text: {
                "sender_name": garble(who),
                "timestamp_ms": 1700000000000,
                "content": garble(text),
                "reactions": [{"actor": "Cy Wu"}],
            }
        ),
    },
    "telegram": {"name": "Zoë", "messages": TELEGRAM},
    "telegram account": {
        "about": "Your data",
        "contacts": {"list": [{"first_name": "Bo", "phone_number": "555-0101"}] * 3},
        "chats": {"list": [{"name": "Zoë", "messages": [message]} for message in TELEGRAM]},
    },
    "slack": each(
        lambda who, text: {
            "user": "U01",
            "ts": "1700000000.000100",
            "text": text,
            "user_profile": {"name": "handle", "real_name": who},
            "blocks": [{"elements": [{"text": text}]}],
        }
    ),
    "discord": {
        "guild": {"name": "Home"},
        "messages": each(
            lambda who, text: {"timestamp": TIME, "content": text, "author": {"id": 7, "name": who}}
        ),
    },
    "teams": {
        "value": each(
            lambda who, text: {
                "createdDateTime": TIME,
                "subject": None,
                "from": {"application": None, "user": {"id": "7", "displayName": who}},
                "body": {"contentType": "html", "content": f"<p>{text}</p>"},
            }
        )
    },
    "google chat": {
        "messages": each(
            lambda who, text: {
                "creator": {"name": who, "email": "a@example.com"},
                "created_date": TIME,
                "text": text,
            }
        )
    },
    "matrix": each(
        lambda who, text: {
            "sender": who,
            "origin_server_ts": 1700000000000,
            "content": {"msgtype": "m.text", "body": text},
        }
    ),
    "name beside an id": each(
        lambda who, text: {"sender_id": 7, "name": who, "created_at": 1700000000, "text": text}
    ),
    "wrapped": [
        {
            "conversation": {
                "messages": each(
                    lambda who, text: {"new": {"senderId": who, "text": text, "createdAt": TIME}}
                )
            }
        }
    ],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_message_keeps_its_sender_and_all_its_text(name):
    content = json.dumps(EXPORTS[name])
    assert document_texts(read_file("chat.json", content)) == EXPECTED
    assert texts_to_scrub("chat.json", content, as_given=False) == EXPECTED


def test_a_chat_in_a_table_keeps_its_senders():
    rows = "".join(f"7,{sender},{TIME},{text}\n" for sender, text in MESSAGES)
    assert document_texts(read_file("a.csv", f"AuthorID,Author,Date,Content\n{rows}")) == EXPECTED


@pytest.mark.parametrize("stamp", ["12/03/24, 10:00 - ", "[12.03.24, 9:00:05\u202fPM] "])
def test_a_chat_in_plain_text_keeps_a_message_of_several_lines_whole(stamp):
    messages = [f"{stamp}Ann Lee: Visit {number}.\nAt noon." for number in range(20)]
    assert document_texts(read_file("chat.txt", "\r\n".join(messages))) == messages


def test_a_person_who_is_called_like_a_role_does_not_make_a_conversation():
    chat = {"messages": [{"from": "Ai", "text": "Hi"}, {"from": "Bo Li", "text": "Hello"}]}
    assert document_texts(read_file("a.json", json.dumps(chat))) == [
        "From: Ai\n\nHi",
        "From: Bo Li\n\nHello",
    ]


def test_reviews_and_people_are_not_chats():
    review = {"user_id": "u1", "date": "2024-01-31", "text": "Good soup"}
    assert document_texts(read_file("a.jsonl", as_jsonl(review, review))) == ["Good soup"]
    person = {"name": "Ann Lee", "phone": "555-0101", "messages": TELEGRAM}
    assert read_file("a.json", json.dumps([person])).kind == "records"


@pytest.mark.parametrize("header", ["patient_name", "name"])
def test_signed_notes_about_people_stay_records(header):
    note = {header: "Ann Lee", "author": "Bo Li", "date": "2024-01-31", "text": "Slept well"}
    assert [record.name for record in read_file("a.jsonl", as_jsonl(note, note)).records][:1] == [
        "Ann Lee"
    ]


def test_the_flags_correct_a_chat():
    content = json.dumps(EXPORTS["messenger"])
    skipped = read_file("a.json", content, skip=("sender_name",))
    assert document_texts(skipped) == [text for _, text in MESSAGES]
    assert document_texts(read_file("a.json", content, text_field="Content")) == EXPECTED
    assert read_file("a.json", content, kind="records").kind == "records"


def test_offsets_fit_a_message_as_it_was_given():
    messages = [*EXPORTS["messenger"]["messages"], {"sender_name": "Bo Li", "photos": [{}]}]
    assert texts_to_scrub("a.json", json.dumps(messages)) == [garble(TEXT), "Will do", ""]
    assert texts_to_scrub("a.json", json.dumps(TELEGRAM)) == [TEXT, "Will do"]
