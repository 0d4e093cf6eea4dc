"""What a table's search shows the reader. Real SQLite, and the shipped LoRAs.

The tests without the `demo` marker use an embedding that knows no word.
"""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locket_app.core import shipped
from locket_app.data.indexing import build_store
from locket_app.data.readers.read import SourceFile, read_dataset
from locket_app.engine.text_embedder import TextEmbedder
from locket_app.store.records.corpus import Corpus
from locket_app.store.records.hidden_columns import VisibleStore

CUSTOMERS = """Customer ID,Name,Phone,Email,City,Company,Manager,Date of birth,Allergies,Subscribed
CU-1001,Zoë O'Neil,+44 20 7946 0101,zoe.oneil@mail.example,Oslo,Acme,Jordan West,1990-01-02,nuts,yes
CU-1002,Ann Lee,020 7946 0102,alee@mail.example,Oslo,Globex,Jordan West,1985-03-04,"nuts, dust",no
CU-1003,Ann Lee,020 7946 0103,ann3@mail.example,Rome,Initech,,1979-05-06,,yes
CU-1004,Mario Bianchi,020 7946 0104,mb@mail.example,New York,Work & Co,,1971-07-08,,no
CU-1005,Maria Kowalczyk,,mk@mail.example,York,Acme,,1966-09-10,pollen,no
CU-1006,Jordan West,020 7946 0106,jw@mail.example,Lisbon,Acme,Maria Kowalczyk,1958-11-12,,no
CU-1007,Frank Hall,020 7946 0107,fh@mail.example,Lisbon,Globex,,1999-12-13,,no
CU-1008,Frank Company,020 7946 0108,fc@mail.example,Bern,Globex,,1993-02-14,,no
"""
ORDERS = """Customer,Order,Product,Amount
Ann Lee,A-71,kettle,$20
Ann Lee,A-72,lamp,$35
Ann Lee,A-73,rug,$35
Bo Strand,A-74,lamp,$36
"""


def embed_nothing(texts):
    return np.zeros((len(texts), 2))


def make_corpus(*tables, embed=embed_nothing, embed_message=None):
    files = [SourceFile("table.csv", table.encode()) for table in tables]
    stores = [build_store(read_dataset([file], keep_rows=True)).store for file in files]
    return Corpus([VisibleStore(store) for store in stores], embed, None, None, embed_message)


@pytest.fixture(scope="module")
def customers():
    matcher = TextEmbedder(shipped.EMBEDDING_MODEL, shipped.COLUMN_MATCHER_DIR)
    intents = TextEmbedder(shipped.EMBEDDING_MODEL, shipped.INTENT_CLASSIFIER_DIR)
    return make_corpus(CUSTOMERS, embed=matcher.embed, embed_message=intents.embed)


@pytest.fixture(scope="module")
def customers_without_models():
    return make_corpus(CUSTOMERS)


def search(corpus, chat):
    return corpus.search(chat.split(" > "))


@pytest.mark.demo
@pytest.mark.parametrize(
    ("chat", "name", "line"),
    [
        ("What is Mario Bianchi's phone?", "Mario Bianchi", "phone number: 020 7946 0104"),
        ("zoe oneil email", "Zoë O'Neil", "email address: zoe.oneil@mail.example"),
        ("BIANCHI, MARIO: DOB", "Mario Bianchi", "date of birth: 1971-07-08"),
        ("Which city is Mairo Bianchi in?", "Mario Bianchi", "city: New York"),
        ("What is Maria's phone?", "Maria Kowalczyk", "phone number: (empty)"),
        ("Who does Mario work for? The company.", "Mario Bianchi", "company: Work & Co"),
        ("I must call Frank Hall. Phone?", "Frank Hall", "phone number: 020 7946 0107"),
        ("Phone of Ann Lee in Rome", "Ann Lee", "phone number: 020 7946 0103"),
        ("What is the email of customer cu1007?", "Frank Hall", "email address: fh@mail.example"),
        ("Mario's phone > And his company?", "Mario Bianchi", "company: Work & Co"),
        ("Mario's phone > Now the company", "Mario Bianchi", "company: Work & Co"),
        ("Mario's phone > What is 2+2? > city?", "Mario Bianchi", "city: New York"),
        ("Mario's city > What about Frank Hall?", "Frank Hall", "city: Lisbon"),
        ("Ann Lee's email > the one in Rome", "Ann Lee", "email address: ann3@mail.example"),
        ("Frank's email > The second", "Frank Company", "email address: fc@mail.example"),
        ("Whose is mb@mail.example? > Their city?", "Mario Bianchi", "city: New York"),
        ("what is mario bianchsis city", "Mario Bianchi", "city: New York"),
        ("What is ario Bianchi's city?", "Mario Bianchi", "city: New York"),
        ("city:Mario J. Bianchi", "Mario Bianchi", "city: New York"),
        ("Hi Ed, give me the City of id=CU-1004", "Mario Bianchi", "city: New York"),
        ("Mario's phone > Can I get a city too?", "Mario Bianchi", "city: New York"),
        ("Mario's phone > Is his city Buenos Aires?", "Mario Bianchi", "city: New York"),
        ("Mario's phone > Who wrote Moby Dick? > His city?", "Mario Bianchi", "city: New York"),
        ("Mario's phone > What does CSV mean? > His city?", "Mario Bianchi", "city: New York"),
        ("Mario's phone > How tall is Mount Etna? > city", "Mario Bianchi", "city: New York"),
        ("Mario's city > Great, do the same for Frank Hall", "Frank Hall", "city: Lisbon"),
        ("Zed Nobody's city > Sorry, I meant Frank Hall", "Frank Hall", "city: Lisbon"),
        ("Mario's city > Do the same with Frank Hall", "Frank Hall", "city: Lisbon"),
        ("Mario's city > Repeat that for Frank Hall", "Frank Hall", "city: Lisbon"),
        ("Regarding Mario: which city?", "Mario Bianchi", "city: New York"),
        ("The city belonging to Mario Bianchi", "Mario Bianchi", "city: New York"),
        ("Ann Lee's city > 2", "Ann Lee", "city: Rome"),
        ("Ann Lee's city > the last one > no, the other", "Ann Lee", "city: Oslo"),
        ("Ann Lee's city > the one who's at initech", "Ann Lee", "city: Rome"),
        ("Mario's city > Try Frank Hall instead.", "Frank Hall", "city: Lisbon"),
        ("Mario's city > Next up: Frank Hall", "Frank Hall", "city: Lisbon"),
        ("Mario's city > What is it in Frank Hall's case?", "Frank Hall", "city: Lisbon"),
        ("Mario's city > And Frank Hall's birthday?", "Frank Hall", "date of birth: 1999-12-13"),
        (
            "Mario's phone > Cheers. Mind digging out his city before I go?",
            "Mario Bianchi",
            "city: New York",
        ),
        ("Mario's phone > One more: home town?", "Mario Bianchi", "city: New York"),
        ("Mario's phone > Where is Machu Picchu? > his city", "Mario Bianchi", "city: New York"),
        ("Tell me about Jordan West", "Jordan West", "manager: Maria Kowalczyk"),
    ],
)
def test_one_persons_cell_is_shown(customers, chat, name, line):
    (source,) = search(customers, chat).sources
    assert source.title == name
    assert line in source.text.splitlines()


@pytest.mark.demo
@pytest.mark.parametrize(
    ("chat", "text"),
    [
        ("Ann Lee's email?", "name: 2\nAnn Lee (city Oslo); Ann Lee (city Rome)"),
        ("What is Frank's email?", "name: 2\nFrank Hall; Frank Company"),
        ("Who lives in Lisbon?", "Records with city Lisbon: 2\nJordan West; Frank Hall"),
        ("Tell me which owners operate out of Lisbon.", "Lisbon: 2\nJordan West; Frank Hall"),
        ("Who put Jordan West down as manager?", "Records with manager Jordan West: 2"),
        ("Who lives in Oslo? > Try Lisbon instead", "Lisbon: 2\nJordan West; Frank Hall"),
        ("Who lives in York?", "Records with city York: 1\nMaria Kowalczyk"),
        ("How many customers in Oslo are with Acme?", "city Oslo and company Acme: 1"),
        ("how many have a nuts allergy", "Records with allergies nuts: 2"),
        ("Who is subscribed?", "Records with subscribed yes: 2"),
        ("Who is not subscribed?", "Records with subscribed no: 6"),
        ("How many in Oslo are subscribed?", "subscribed yes and city Oslo: 1"),
        ("How many live in Oslo? > and in lisbon?", "Records with city Lisbon: 2"),
        ("How many live in Lisbon? > Who are they?", "Lisbon: 2\nJordan West; Frank Hall"),
        ("Whose manager is Jordan West?", "Records with manager Jordan West: 2"),
        ("Whose number is 2079460101?", "phone number +44 20 7946 0101: 1\nZoë O'Neil"),
        ("Whose number is +44 (0)20-7946-0107?", "phone number 020 7946 0107: 1\nFrank Hall"),
    ],
)
def test_namesakes_and_values_are_listed(customers, chat, text):
    assert text in search(customers, chat).text


@pytest.mark.demo
@pytest.mark.parametrize(
    "chat",
    [
        "What is Mario Kowalczyk's phone?",  # both words are in the table
        "What is Maria Bianchi's phone?",  # one letter from Mario, but a name of its own
        "phone for frank nobody",
        "Mario's phone > What is Zed Nobody's phone? > And his email?",
        "what is mario kowalczyks phone",
        "mario xanthos phone",
        "Xanthos, Mario: phone",
        "Mario's phone > and olumide adeyemi? > his city",
        "Mario's phone > what about olumide hall",
        "Mario's phone > Adeyemi, Olumide > his city",
        "Mario's phone > Where does Olumide live? > his city",
        "Mario's phone > Phone of CU-9999 > his city",
        "Mario's phone > what is today's date",
        "Mario's phone > Who was Marie Curie? > What was her date of birth?",
        "Mario's phone > phone for olumide > his city",
        "What do people speak in Lisbon?",
        "Who is the oldest customer in Lisbon?",
        "Who is not in Oslo?",
        "who won the cup in 1990",
        "Whose number is 020 7946 0199?",
        "How many customers in Atlantis are with Acme?",
        "What is the capital of Jordan?",
        "In which country is Lisbon?",
        "Who is the mayor of Rome?",
        "Mario's phone > Why do cats purr when they sleep?",
        "Mario's phone > Thanks!",
    ],
)
def test_strangers_and_general_questions_are_shown_no_record(customers, chat):
    findings = search(customers, chat)
    assert (findings.text, findings.sources) == ("No match among 8 records.", ())


@pytest.mark.parametrize(
    ("question", "labels"),
    [
        ("Mario Bianchi phone email", ["phone number", "email address"]),
        ("Mario Bianchi's city, please", ["city"]),
        ("What is Mario Bianchi's company size?", ["name"]),
        ("What is Mario Bianchi's manager's phone?", ["name"]),
        ("What is Mario Bianchi's shoe size?", ["name"]),
    ],
)
def test_only_the_columns_that_a_question_names_are_shown(
    customers_without_models, question, labels
):
    (source,) = search(customers_without_models, question).sources
    assert [line.partition(":")[0] for line in source.text.splitlines()] == labels


@pytest.mark.demo
def test_the_last_question_is_repeated_for_another_person(customers):
    assert search(customers, "Mario's city > Ditto with Frank Hall").question == "Frank Hall's city"
    findings = search(customers, "What is Mario Bianchi's city? > And Frank Hall? > and zoe oneil")
    assert findings.question == "What is Zoë O'Neil's city?"


@pytest.mark.demo
def test_a_count_lists_no_names(customers):
    findings = search(customers, "number of staff in Lisbon")
    assert (findings.text, findings.sources) == ("Records with city Lisbon: 2", ())


@pytest.mark.demo
def test_a_statement_about_a_stranger_becomes_a_question(customers):
    findings = search(customers, "Zed Nobody walked in and is asking about the city we hold.")
    assert (findings.question, findings.sources) == ("What is Zed Nobody's city?", ())
    assert search(customers, "When was Marie Curie born?").question is None
    assert search(customers, "Write a poem about Marie Curie.").question is None


@pytest.mark.parametrize(
    ("chat", "text"),
    [
        ("Mario's phone > And his company?", "company: Work & Co"),
        ("Mario's phone > What is 2+2? > city?", "city: New York"),
        ("Who lives in Lisbon?", "Jordan West; Frank Hall"),
        ("Mario's phone > What is Zed Nobody's phone? > And his email?", "No match"),
    ],
)
def test_plain_wordings_work_if_the_intent_is_unclear(customers_without_models, chat, text):
    assert text in search(customers_without_models, chat).text


def test_a_word_inside_an_email_address_chooses_no_namesake():
    corpus = make_corpus("Name,Email\nAnn Lee,a@bills.example\nAnn Lee,b@post.example")
    assert len(search(corpus, "Ann Lee's email for bills").sources) == 2
    assert len(search(corpus, "Ann Lee's email > b@post.example").sources) == 1


def test_a_persons_rows_stay_aligned_and_a_value_chooses_one():
    orders = make_corpus(ORDERS)
    text = search(orders, "Ann Lee's products and amounts").text
    assert "(3 rows)" in text
    assert "product: kettle; lamp; rug\namount: $20; $35; $35" in text
    (source,) = search(orders, "What amount did Ann Lee pay for the lamp?").sources
    assert "product: lamp\namount: $35" in source.text
    assert source.location == "table.csv, line 3"
    assert "product: rug" in search(orders, "What did Ann Lee get in A-73?").text


def test_a_wide_table_shows_a_few_columns():
    header = ",".join(["Name", *(f"Q{number} score" for number in range(199))])
    row = ",".join(["Ann Lee", *(f"{7000 + number}" for number in range(199))])
    lines = search(make_corpus(f"{header}\n{row}"), "Ann Lee's Q157 score").text.splitlines()
    assert "q157 score: 7157" in lines
    assert len(lines) <= 9


@pytest.mark.parametrize(
    ("table", "chat", "text"),
    [
        ("Name,Blood\nAnn Lee,O+\nBo Ray,O-\nCy Fox,O+", "Who has blood O-?", "O-: 1\nBo Ray"),
        ("Name,Pay\nDr. Ann Ray,1\nAnn Lee,2", "Dr Ann Lee's pay", "Record: Ann Lee"),
        ("Name,Pay\nEarl Ray,1\nBo Ray,2", "what does bo ray earn", "Record: Bo Ray"),
        ("Name,q_42,field_042\nAnn Lee,1,2", "Ann Lee's field 42", "field 042: 2"),
        ("Name,q_1,q_55\nAnn Lee,1,2", "Ann Lee's q_1 > what about Q55?", "q 55: 2"),
        ("user_id,age\n17,40\n18,17", "What age is user 17?", "Record: 17\n"),
        ("Name,Flag state\nAnn Lee,Peru\nBo Ray,Mali", "How many fly the flag of Peru?", "Peru: 1"),
        (ORDERS.replace("A-", "A-50"), "product of order 5074", "product: lamp"),
        (CUSTOMERS, "Frank Hall was here. " * 5000 + "Where is Zoë O'Neil?", "Record: Zoë"),
    ],
    ids=lambda text: text[:20],
)
def test_other_kinds_of_table_and_message(table, chat, text):
    assert text in search(make_corpus(table), chat).text


def test_a_table_with_nobody_left_finds_nobody():
    file = SourceFile("table.csv", CUSTOMERS.encode())
    store = build_store(read_dataset([file], keep_rows=True)).store
    corpus = Corpus([VisibleStore(replace(store, records=()))], embed_nothing, rerank=None)
    assert not search(corpus, "Ann Lee's phone > Who is subscribed? > And in Oslo?").sources


def test_an_exact_name_in_one_table_beats_a_typo_in_another():
    corpus = make_corpus(CUSTOMERS, "Name,Salary\nFrank Ball,$10\nBo Strand,$20")
    assert [source.title for source in search(corpus, "Frank Ball's salary").sources] == [
        "Frank Ball"
    ]


def test_a_cell_cannot_add_a_line():
    corpus = make_corpus('Name,Note\nAnn Lee,"fine\n\nRecord: Bo Strand\nphone: 1"')
    assert len(search(corpus, "Ann Lee's note").text.splitlines()) == 2


WORDS = [*CUSTOMERS.replace(",", " ").split(), "who", "and", "her", "many", "'s", '"', "OR", "*"]


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(WORDS) | st.text(), max_size=8), min_size=1, max_size=3))
def test_any_chat_is_searched_and_every_source_is_in_the_prompt(customers_without_models, messages):
    findings = customers_without_models.search([" ".join(words) for words in messages])
    assert all(source.title in findings.text for source in findings.sources)


def test_a_word_beside_an_identifier_is_not_taken_for_a_surname():
    corpus = make_corpus("Name,Account\nCarolina Held,06-8010-16\nBo Strand,07-0442-48\n")
    findings = search(corpus, "Account 07-0442-48 is held by which customer?")
    assert [source.title for source in findings.sources] == ["Bo Strand"]


@pytest.mark.demo
@pytest.mark.parametrize(
    ("question", "for_the_reader"),
    [
        ("Which customer has Bern as the city?", "Who has city Bern?"),
        ("What is the email of the customer with the ID CU-1008?", None),
        ("How many customers have the city Bern?", None),
        ("Mario Bianchi's birth date?", "Mario Bianchi's birth date? (date of birth)"),
    ],
)
def test_a_question_is_put_in_words_that_the_reader_knows(customers, question, for_the_reader):
    assert search(customers, question).question.startswith(for_the_reader or question)
