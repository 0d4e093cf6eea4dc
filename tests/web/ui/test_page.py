"""The page in Chromium, over a tiny model."""

import queue
import threading
import time
from contextlib import contextmanager

from playwright.sync_api import expect

from locket_app.core.errors import UnavailableError
from locket_app.core.settings import load_settings
from locket_app.engine import device
from locket_app.engine.fair_queue import FairQueue
from locket_app.serving.chat_service import ChatService
from tests.tiny import CLINIC_KEY
from tests.web.browser_helpers import ask, button, message_box, open_chat, select_tab, send


def test_the_page_opens_with_a_key_beside_no_key_and_compares_any_two_keys(page, url, service):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(url)
    left = page.locator("#left")
    right = page.locator("#right")
    expect(page.locator("#sides .answer.done")).to_have_count(2)
    question = left.locator(".question").text_content()
    assert right.locator(".question").text_content() == question
    expect(left.locator(".badge")).to_contain_text("Unlocked")
    expect(right.locator(".badge")).to_contain_text("no key")
    expect(page.locator("#left-routing .choice")).to_have_text("Adapter clinic policy: reveal")
    expect(page.locator("#right-routing .choice")).to_have_text("Adapter masked policy: mask")
    for figure in (
        "τ = 0.9",
        "feature cached",
        "First token",
        "tokens/s",
        service.engine.base.precision,
    ):
        expect(page.locator("#left-routing")).to_contain_text(figure)

    button(right, "Ashby Law").click()
    expect(right.locator(".badge")).to_contain_text("Ashby Law")
    button(page.locator("#compare-tab"), "Who wrote Hamlet?").click()
    expect(left.locator(".answer.done")).to_have_count(2)
    expect(right.locator(".answer.done")).to_have_count(1)
    expect(page.locator("#right-routing .choice")).to_contain_text("lawfirm")
    expect(left.locator("summary")).to_have_text("Answered by clinic")

    assert requested_urls
    own_prefixes = (url, "data:", "blob:")
    assert [target for target in requested_urls if not target.startswith(own_prefixes)] == []
    assert CLINIC_KEY not in str(requested_urls)
    assert CLINIC_KEY not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_text_stays_text_and_a_refused_question_stays_in_the_box(page, url):
    chat = open_chat(page, url)
    hostile = '<img src=x onerror="document.title=1"> <PERSON> '
    hostile += "**b** ![](x) {{value}} ${1+1} `a` \\n @children"
    ask(chat, hostile)
    assert chat.locator(".question").text_content() == hostile
    assert chat.locator(".transcript img").count() == 0
    assert page.title() == "Locket"

    ask(chat, f"My key is {CLINIC_KEY}")
    expect(chat.locator(".question").last).to_have_text("My key is")
    expect(chat.locator(".choice").last).to_contain_text("masked")

    send(chat, "  ")
    expect(chat.get_by_role("alert")).to_contain_text("is empty")
    send(chat, "word " * 2000)
    expect(chat.get_by_role("alert")).to_contain_text("too long")
    expect(message_box(chat)).to_have_value("word " * 2000)

    button(chat, "Retry").click()
    expect(chat.get_by_role("alert")).to_have_count(0)
    expect(chat.locator(".answer.done")).to_have_count(2)
    button(chat, "Clear").click()
    expect(chat.locator(".answer")).to_have_count(0)


def test_generation_really_stops(page, url, service, monkeypatch):
    chat = open_chat(page, url)
    ended = threading.Semaphore(0)

    def generate_forever(answer):
        def write():
            while not answer.is_cancelled:
                answer.write("On and on", 3)
                time.sleep(0.05)
            answer.end(None)
            ended.release()

        threading.Thread(target=write, daemon=True).start()

    @contextmanager
    def stopping_an_answer():
        button(chat, "Larkfield Clinic").click()
        send(chat, "Go on")
        expect(chat.locator(".answer.streaming")).not_to_be_empty()
        assert not ended.acquire(blocking=False)
        yield
        assert ended.acquire(timeout=60)

    monkeypatch.setattr(service, "queue", FairQueue(generate_forever, 1, 0))
    with stopping_an_answer():
        button(chat, "Stop").click()
        expect(chat.locator(".note")).to_have_text("Stopped.")
        expect(button(chat, "Send")).to_be_enabled()
        expect(message_box(chat)).to_be_focused()
    with stopping_an_answer():
        button(chat, "No key").click()
        expect(chat.locator(".badge")).to_contain_text("no key")
        expect(chat.locator(".answer")).to_have_count(0)
    with stopping_an_answer():
        page.close()


def test_an_answer_streams_as_markdown_and_an_open_panel_stays_open(
    page, url, service, monkeypatch
):
    chat = open_chat(page, url)
    ask(chat, "Hi")
    answers = queue.Queue()
    monkeypatch.setattr(service, "queue", FairQueue(answers.put, 1, 0))
    send(chat, "Go on")
    panel = chat.locator("details .inspector")
    chat.locator("summary").click()
    answer = answers.get(timeout=60)

    text = "- **Maya Okafor** has 212-555-0142\n- Lucy Tran has asthma\n\n<PERSON> ![a](a.png)"
    answer.write(text, 3)
    shown = chat.locator(".answer").last
    expect(shown.locator("li mark.private")).to_have_text(["Maya Okafor", "212-555-0142"])
    expect(shown.locator("li mark.wrong")).to_have_text("asthma")
    expect(chat.locator(".contradiction")).to_contain_text("Lucy Tran")
    expect(shown.locator("p")).to_have_text("<PERSON> ![a](a.png)")
    assert panel.is_visible()

    chat.locator("summary").press("Enter")
    answer.write(text + "\n```\n${1+1} {{value}} `a`\n```", 6)
    answer.end("stop")
    expect(shown.locator("pre")).to_have_text("${1+1} {{value}} `a`")
    assert not panel.is_visible()


def test_a_reload_stays_on_its_tab(page, url):
    open_chat(page, url)
    for name, landmark in [("Records", ".records"), ("Chat", "#chat")]:
        select_tab(page, name)
        page.reload()
        expect(page.locator("#sides .answer.done")).to_have_count(2)
        expect(page.locator(landmark).first).to_be_visible()


def test_start_up_shows_progress_then_the_failure_and_can_be_retried(page, serve, service):
    seen_progress = threading.Event()

    def load(progress):
        if seen_progress.is_set():
            return service
        progress("Downloading the model", 0.4)
        seen_progress.wait(120)
        raise UnavailableError("No network. Connect and try again.")

    page.goto(serve(service.settings, load))
    expect(page.get_by_text("Downloading the model: 40%")).to_be_visible()
    seen_progress.set()
    expect(page.get_by_role("alert")).to_have_text("No network. Connect and try again.")
    button(page, "Try again").click()
    expect(page.locator("#sides .answer.done")).to_have_count(2)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_page_says_why_a_failing_gpu_is_not_used(page, serve, home, monkeypatch):
    def fail(choice):
        raise RuntimeError("CUDA error: <unknown>")

    monkeypatch.setattr(device, "find_accelerator", fail)
    settings = load_settings(home.root)
    chat = open_chat(page, serve(settings, lambda progress: ChatService(settings, progress)))
    banner = page.get_by_role("alert")
    expect(banner).to_contain_text(
        "so Locket runs on the CPU. RuntimeError: CUDA error: <unknown>."
    )
    expect(button(page, "Try again")).to_have_count(0)
    ask(chat, "Hi")
    expect(banner).to_be_visible()


def test_every_tab_fits_a_phone(page, url):
    page.set_viewport_size({"width": 390, "height": 660})  # what a phone's browser leaves
    page.goto(url)
    expect(page.locator("#sides .answer.done")).to_have_count(2)
    for side in ("left", "right"):
        expect(page.locator(f"#{side} .transcript")).to_be_in_viewport(ratio=1)
        pane = page.locator(f"#{side}").bounding_box()
        inspector = page.locator(f"#{side}-routing").bounding_box()
        assert inspector["x"] == pane["x"]
        assert 0 < inspector["y"] - (pane["y"] + pane["height"]) < 20

    landmarks = {
        "Side by side": "#sides",
        "Chat": "#chat",
        "Audit": "#audit-top",
        "Gate": "#gate-tab .scope",
        "Your data": ".steps",
        "Records": ".records",
        "How it works": ".diagram",
    }
    for name, landmark in landmarks.items():
        page.get_by_role("tab", name=name).press("Enter")
        expect(page.locator(landmark).first).to_be_visible()
        box = page.locator(landmark).first.bounding_box()
        assert box["x"] + box["width"] <= 390
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
