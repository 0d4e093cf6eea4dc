"""Tables as CRMs, surveys, shops, address books and clinics export them. Everyone is invented."""

import json
from pathlib import Path

import pytest

from tests.data.readers.samples import as_jsonl, full_names, read_file, read_table

EXPORTS = Path(__file__).parent / "exports"
FIVE = ["Irena Valdt", "Tobias Okwu", "Marisol Denholm", "Anselm Pruitt", "Keiko Brandvold"]


def read_export(name, **options):
    return read_file(name, (EXPORTS / name).read_bytes(), **options)


def labelled_values(dataset):
    values = dataset.records[0].values
    return {column.label: values.get(column.name) for column in dataset.columns}


@pytest.mark.parametrize(
    "name",
    ["qualtrics_survey.csv", "shopify_orders.csv", "fhir_patients.ndjson", "google_contacts.csv"],
)
def test_an_export_gives_its_five_people(name):
    dataset = read_export(name)
    assert full_names(dataset) == FIVE
    assert not dataset.header_is_doubtful


def test_an_empty_birthday_joins_nobody():
    dataset = read_export("outlook_zero_birthday.csv")
    assert dataset.count == 3
    assert "Birthday" not in [column.name for column in dataset.columns]


@pytest.mark.parametrize("subject", [(), ("Billing Name",), ("Email",)])
def test_every_line_of_an_order_is_kept(subject):
    dataset = read_export("shopify_orders.csv", subject=subject)
    assert dataset.count == 5
    assert dataset.records[1].values["Lineitem name"] == "Blue mug; Tea towel"


def test_subscribers_without_a_name_are_known_by_their_address():
    assert full_names(read_export("mailchimp_nameless.csv")) == [
        "Irena Valdt", "Tobias", "marisol.d@example.net", "apruitt@example.org",
        "keiko.b@example.com",
    ]  # fmt: skip


def test_answers_that_look_like_headers_are_answers():
    dataset = read_export("survey_answers_like_headers.csv")
    assert (dataset.count, dataset.subject, dataset.notes) == (12, ["name"], [])
    assert [column.name for column in dataset.columns] == ["Q1", "Q2", "Q3", "Q4"]


def test_a_cell_with_several_values_has_them_apart():
    values = read_export("google_contacts.csv").records[0].values
    assert values["Phone 1 - Value"] == "+1 415 555 0132; +1 415 555 0199"


@pytest.mark.parametrize("separator", [" ::: ", " || ", ";#", "\n", "|"])
def test_any_separator_of_values_becomes_a_semicolon(separator):
    dataset = read_table(f'name,email\nAnn Lee,"a@x.org{separator}b@x.org"\nAnn Lee,b@x.org\n')
    (record,) = dataset.records
    assert record.values["email"].startswith("a@x.org; b@x.org")


def test_labelled_json_values_get_a_column_each():
    values = labelled_values(read_export("fhir_patients.ndjson"))
    assert values["phone number"] == "+1 415 555 0132"
    assert values["email address"] == "irena.valdt@example.org"


def test_only_a_usual_label_becomes_a_header():
    fields = [
        {"name": "first_name", "value": "Ann"},
        {"name": "last_name", "value": "Lee"},
        {"name": "Telefon", "value": "030 555 0101"},
        {"name": "HIV test", "value": "negative"},
    ]
    dataset = read_table(as_jsonl({"id": 1, "fields": fields}, {"id": 2}), "a.jsonl")
    assert full_names(dataset) == ["Ann Lee", "2"]
    assert labelled_values(dataset) == {
        "ID": "1", "phone number": "030 555 0101", "fields label": "HIV test",
        "fields value": "negative",
    }  # fmt: skip


def test_a_persons_several_names_do_not_run_together():
    names = [
        {"use": "maiden", "family": "Berg", "given": ["Ann"]},
        {"use": "official", "family": "Lee", "given": ["Ann", "Marie"]},
    ]
    entry = {"resource": {"resourceType": "Patient", "name": names, "birthDate": "1980-01-02"}}
    dataset = read_table(json.dumps({"resourceType": "Bundle", "entry": [entry]}), "a.json")
    assert full_names(dataset) == ["Ann Marie Lee"]
    assert "Berg" in dataset.records[0].values.values()


PLACEHOLDERS = [
    *(("Birthday", text) for text in ["/  /", "__.__.____", "00.00.0000", "0000-00-00 00:00:00"]),
    *(("Geburtsdatum", text) for text in ["TT.MM.JJJJ", "01.01.1900", "unbekannt", "30.12.1899"]),
    *(("DOB", text) for text in ["1/1/4501", "0001-01-01T00:00:00", "99/99/9999", "00000000"]),
    *(("Phone", text) for text in ["(   )    -", "000-000-0000", "999-999-9999", "0", "no phone"]),
    *(("Email", text) for text in ["none@none.com", "noemail@shop.example", "Not provided"]),
    *(("SSN", text) for text in ["XXX-XX-XXXX", "000-00-0000", "pending"]),
]


@pytest.mark.parametrize(("header", "placeholder"), PLACEHOLDERS)
def test_a_placeholder_is_an_empty_cell(header, placeholder):
    dataset = read_table(f"Name,{header},City\nAnn Lee,{placeholder},A\nAnn Lee,{placeholder},B\n")
    assert [record.values for record in dataset.records] == [{"City": "A"}, {"City": "B"}]


@pytest.mark.parametrize("value", ["0", "0.00", "0:00:00", "+", "***", ":)", "unknown", "x"])
def test_a_value_that_only_resembles_a_placeholder_stays(value):
    assert read_table(f"name,result\nAnn Lee,{value}\n").records[0].values == {"result": value}


@pytest.mark.parametrize(
    ("header", "value", "others"),
    [
        ("Birthday", "--03-01", "--04-02"),
        ("Birthday", "1970-01-01", "1981-02-03"),
        ("Birthday", "ask her", "1981-02-03"),
        ("Email", "by post", "b@x.org"),
        ("Email", "desk@clinic.example", "desk@clinic.example"),
        ("Phone", "212-555-0100", "212-555-0100"),
    ],
)
def test_a_vague_value_or_a_default_is_no_evidence(header, value, others):
    text = f"Name,{header},City\nAnn Lee,{value},A\nAnn Lee,{value},B\nBo Li,{others},C\n"
    assert full_names(read_table(text)) == ["Ann Lee (A)", "Ann Lee (B)", "Bo Li"]


# Each export holds Irena Valdt and Tobias Okwu, in this order, and nobody else.
TWO_PEOPLE = {
    "deals": "Name,Stage,Contact Name,Owner\nWebsite Redesign,Won,Irena Valdt,Bob Ray\n"
    "Annual Support,Lost,Tobias Okwu,Bob Ray",
    "products": "Name,Price,Customer\nBlue Mug,4,Irena Valdt\nTea Towel,5,Tobias Okwu",
    "German products": "Name;Preis;Kunde\nBlaue Tasse;4;Irena Valdt\nRotes Tuch;5;Tobias Okwu",
    "pets": "Name,Species,Owner\nBella,cat,Irena Valdt\nMax,dog,Tobias Okwu",
    "tasks": "Name,Due,Assignee\nFix bug,2024-01-02,Irena Valdt\nCall us,2024-01-03,Tobias Okwu",
    "sales orders": "name,partner_id,total\nS00012,Irena Valdt,5\nS00013,Tobias Okwu,6",
    "policies": "Name,Insured Name,Sum\nPolicy 7,Irena Valdt,5\nPolicy 8,Tobias Okwu,6",
    "staff": "Name,Manager,Mentor\nIrena Valdt,Mary Smith,John Doe\nTobias Okwu,Mary Smith,Jo Ray",
    "role last": "Order Number,First Name (Billing),Last Name (Billing),Item Name\n"
    "7,Irena,Valdt,Mug\n8,Tobias,Okwu,Pen",
    "French": "N° de commande;Nom du client;Prénom du client;Article\n"
    "7;Valdt;Irena;Tasse\n7;;;Bol\n8;Okwu;Tobias;Stylo",
    "Spanish": "Nombre;ID cliente;Nombre del cliente\nPED-1;7;Irena Valdt\nPED-2;8;Tobias Okwu\n"
    "PED-3;7;",
    "form": "Timestamp,What is your name?,Best way to reach you\n"
    "2024-01-02 10:00,Irena Valdt,Email\n2024-01-03 10:00,Tobias Okwu,Phone",
    "repeated visits": "record_id,event,first_name,last_name,weight\n1,baseline,Irena,Valdt,60\n"
    "1,month 1,,,61\n2,baseline,Tobias,Okwu,80\n2,month 1,,,79",
    "lines without a number": "Order ID,Customer,Product,Qty\nS1,Irena Valdt,Mug,1\n,,Pen,2\n"
    "S2,Tobias Okwu,Ink,1",
    "two languages": "Name,Email,Phone\nNom,Courriel,Téléphone\nIrena Valdt,a@x.org,212-555-0142\n"
    "Tobias Okwu,b@x.org,212-555-0143",
    "Japanese labels": "last_name,first_name,email\n姓,名,メール\nValdt,Irena,a@x.org\n"
    "Okwu,Tobias,b@x.org",
    "types": "name,born,visits\nstring,date,integer\nIrena Valdt,1980-01-02,3\n"
    "Tobias Okwu,1981-01-02,4",
    "hints": "Name,Email,Salary\nRequired,Required,Optional\nIrena Valdt,a@x.org,3\n"
    "Tobias Okwu,b@x.org,4",
    "tags": "Name,Email\n#name,#email\nIrena Valdt,a@x.org\nTobias Okwu,b@x.org",
    "units": "Name,Weight,Height\n,kg,cm\nIrena Valdt,60,170\nTobias Okwu,80,180",
    "codes above labels": "Q1,Q2,Q3\nFull name,Email,How was it?\nIrena Valdt,a@x.org,Fine\n"
    "Tobias Okwu,b@x.org,Good",
    "spanning headers": "Respondent ID,Start Date,Your details,,Rate us\n,,Name,Email,Response\n"
    "11,2024-01-02,Irena Valdt,a@x.org,Fine\n12,2024-01-03,Tobias Okwu,b@x.org,Good",
    "a wide title": "Report,Customers,Branch\nName,Email,City\nIrena Valdt,a@x.org,Oslo\n"
    "Tobias Okwu,b@x.org,Rome",
    "a title with a name": "Name,Customer list\nCreated,2024-01-02\n\nName,Email\n"
    "Irena Valdt,a@x.org\nTobias Okwu,b@x.org",
    "shy first person": "First name,Last name,Email,Age\nIrena,Valdt,ask her,secret\n"
    "Tobias,Okwu,b@x.org,40",
    "answers like headers": "Wer,F1,F2\nIrena Valdt,Telefon,Stadt\nTobias Okwu,Post,Dorf",
    "answers past the header": "name,Q1\nIrena Valdt,Email,Mobile,City\nTobias Okwu,Post,Fax,Town",
    "no header, split names": "Irena,Valdt,Email,asthma\nTobias,Okwu,Post,gout",
    "questions": "name,q1\nYour name,Where do you live?\nIrena Valdt,Oslo\nTobias Okwu,Rome",
    "Japanese orders": "注文番号,氏名,商品\n1001,Irena Valdt,茶\n1001,,皿\n1002,Tobias Okwu,茶",
    "no header": "Irena Valdt,Email,Mobile,asthma\nTobias Okwu,Post,Landline,gout",
}


@pytest.mark.parametrize("kind", TWO_PEOPLE)
def test_nobody_is_lost_added_or_misnamed(kind):
    dataset = read_table(TWO_PEOPLE[kind])
    assert full_names(dataset) == FIVE[:2]
    assert not any("Left out, with nothing" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        ("Name,Email,Total\nOrder 1,a@x.org,4\nOrder 2,b@x.org,5", "Email"),
        ("Name,Email,Total\nBlue mug,a@x.org,4\nBlue mug,b@x.org,5", "Email"),
        ("Name,Email,Total\nAcme Ltd,a@x.org,4\nFinch Ltd,b@x.org,5", "Name"),
        ("Status,ResponseId,Q1\nIP Address,R_1,yes\nIP Address,R_2,no", "ResponseId"),
        ("Name,Kontakt,Ort\nAutohaus Nord,Jürgen Böhm,A\nBlumen Rosenrot,Ute Weiß,B", "Kontakt"),
        ("Name,Customer,Total\nTea Towel,Bsrdll Osbasl,4\nLinen Apron,Rdut Muid,5", "Customer"),
    ],
)
def test_the_subject_is_the_column_of_people(text, subject):
    assert read_table(text).subject == [subject]


def test_unusual_names_do_not_lose_to_a_managers_common_one():
    text = "Name,Owner,Mentor\nTunde Okwu,Mary Smith,John Doe\nXiuying Zhao,Ann Lee,Jane Ray\n"
    assert read_table(text).subject == ["Name"]


def test_a_row_without_a_name_is_known_by_its_best_identifier():
    dataset = read_table(
        "Name,Customer ID,Email,Phone,Manager email\n"
        "Ann Lee,C-1,a@x.org,,\n"
        ",C-2,b@x.org,212-555-0142,\n"
        "Anonymous,C-3,n/a,212-555-0143,a@x.org\n"
        "Anonymous,,,212-555-0144,\n"
        ",,A@x.org,212-555-0145,\n"
    )
    assert full_names(dataset) == ["Ann Lee", "b@x.org", "C-3", "212-555-0144"]
    assert dataset.records[0].values["Phone"] == "212-555-0145"


def test_a_row_without_a_name_is_not_given_to_someone_else():
    dataset = read_table(
        "Order ID,Name,Email\n1,Ann Lee,home@x.org\n2,Tom Lee,home@x.org\n3,,home@x.org\n"
        "4,Bo Li,b@x.org\n4,,c@x.org\n"
    )
    assert full_names(dataset) == ["Ann Lee", "Tom Lee", "home@x.org", "Bo Li", "c@x.org"]


def test_two_customers_without_names_may_share_an_address():
    text = "Name,Customer ID,Email\nBo Li,C-1,b@x.org\n,C-2,home@x.org\n,C-3,home@x.org\n"
    assert full_names(read_table(text)) == ["Bo Li", "home@x.org (C-2)", "home@x.org (C-3)"]


def test_a_skipped_or_private_identifier_is_not_published_as_a_name():
    text = "Name,Email,ID,City\nAnn Lee,a@x.org,C-1,Oslo\n,b@x.org,C-2,Rome\n"
    assert full_names(read_table(text, skip=("Email",))) == ["Ann Lee", "C-2"]
    assert read_table(text, public=("Name",)).subject_private
    assert not read_table(text, public=("Name", "Email")).subject_private


@pytest.mark.parametrize(
    "text",
    [
        "Bsrdll Osbasl,Email,Village,asthma\nRdutaa Muidia,Post,Town,gout\n",
        "bosbasl,Email,Mobile,asthma\nrmuidia,Email,Landline,gout\n",
        "Osbasl,Client,asthma\nMuidia,Staff,gout\n",
    ],
)
def test_a_first_row_that_may_be_a_person_is_in_doubt(text):
    dataset = read_table(text)
    assert dataset.header_is_doubtful
    assert "--header-row 0" in dataset.notes[0]
    assert not read_table(text, header_row=1).header_is_doubtful
    assert "asthma" not in "".join(d.text for d in read_table(text, kind="documents").documents)
