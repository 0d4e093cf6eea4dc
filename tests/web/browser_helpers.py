"""Uses the page in a browser, as a visitor does. An `area` is a Playwright page or locator."""

from playwright.sync_api import expect

from tests.web.http_helpers import PASSWORD


def select_tab(page, name):
    page.get_by_role("tab", name=name).click()


def open_tab(page, url, name):
    """Load the page, wait for the answers to its opening question, and select a tab."""
    page.goto(url)
    expect(page.locator("#sides .answer.done")).to_have_count(2)
    select_tab(page, name)


def open_chat(page, url):
    open_tab(page, url, "Chat")
    return page.locator("#chat")


def confirm(tab):
    """Press the main button of the dialog that is open, or about to open."""
    tab.locator("dialog[open] .primary").click()


def sign_in(tab):
    tab.get_by_text("Owner sign-in").click()
    tab.get_by_label("Password").fill(PASSWORD)
    button(tab, "Sign in").click()


def button(area, name):
    return area.get_by_role("button", name=name, exact=True)


def message_box(area):
    return area.locator(".message-field :is(input, textarea)")


def send(area, question):
    box = message_box(area)
    box.fill(question)
    box.press("Enter")


def ask(chat, question):
    """Send a question, and return its answer once that has finished."""
    num_answers_before = chat.locator(".answer").count()
    send(chat, question)
    expect(chat.locator(".answer.done")).to_have_count(num_answers_before + 1)
    expect(button(chat, "Send")).to_be_enabled()
    return chat.locator(".answer").last
