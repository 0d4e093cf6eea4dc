"""Requests can overtake each other. Whatever their order, the page must follow its key field."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.web.browser_helpers import ask, button, message_box, open_chat, select_tab

SETTLING_MS = 1000  # too short a wait could miss a fault, but cannot invent one


@contextmanager
def arriving_last(page, first_step):
    """Hold back the request that `first_step` sends until those of the block have been handled."""
    held_requests = []
    page.route("**/queue/join*", lambda route: held_requests.append(route), times=1)
    with page.expect_request("**/queue/join*"):
        first_step()
    yield
    page.wait_for_timeout(SETTLING_MS)
    held_requests[0].continue_()
    page.wait_for_timeout(SETTLING_MS)


def test_a_key_put_in_as_the_tab_opens_unlocks(page, url):
    chat = open_chat(page, url)
    ask(chat, "Hello")
    select_tab(page, "How it works")
    with arriving_last(page, lambda: select_tab(page, "Chat")):
        button(chat, "Larkfield Clinic").click()
    expect(chat.locator(".badge")).to_contain_text("Unlocked")


def test_a_removed_key_does_not_come_back(page, url):
    chat = open_chat(page, url)
    box = message_box(chat)
    chat_tab = page.get_by_role("tab", name="Chat")
    buttons = [button(chat, name) for name in ("Send", "Retry", "Who wrote Hamlet?")]
    for late_control in (chat_tab, *buttons):
        button(chat, "Larkfield Clinic").click()
        expect(chat.locator(".badge")).to_contain_text("Unlocked")
        ask(chat, "Hello")
        box.fill("And again")
        if late_control is chat_tab:
            select_tab(page, "How it works")
        with arriving_last(page, late_control.click):
            button(chat, "No key").click()
        expect(chat.locator(".badge"), str(late_control)).to_contain_text("no key")
        expect(chat.locator(".answer"), str(late_control)).to_have_count(0)
        expect(box, str(late_control)).to_have_value("And again")
