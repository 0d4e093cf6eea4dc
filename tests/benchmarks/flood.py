"""Measures what a flood without a key costs a key holder. `soak --hostile N` runs it.

The server is the real app, in a process of its own, with the demo's base model. For each kind of
flood, N connections send requests as fast as they are answered. Meanwhile a key holder asks short
questions, in turn through the API and through the page.
"""

import asyncio
import itertools
import json
import multiprocessing
import random
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from locket_app.evals.bench.workload import find_free_port
from tests.benchmarks.retrieval_home import run_locket

QUESTIONS = 5  # for each flood, through each of the API and the page
ANSWER_TOKENS = 16
WARM_UP_SECONDS = 10  # for a flood to fill the queue and the memory
WORDS = ["red", "green", "house", "river", "table", "seven", "quick", "under", "paper", "light"]
PAGE_PATHS = ["/", "/config", "/theme.css"]
PAGE_ERROR_OUTPUT = 7  # among the outputs of the page's `send` handler
LINE = "{:<38}{:>14}{:>14}{:>9}{:>12}"


def make_post(path, body):
    content = json.dumps(body).encode()
    return make_head(f"POST {path}", f"content-length: {len(content)}") + content


def make_head(request_line, *headers):
    lines = [f"{request_line} HTTP/1.1", "host: 127.0.0.1", "content-type: application/json"]
    return "\r\n".join([*lines, "connection: close", *headers, "", ""]).encode()


def make_chat(text, max_tokens):
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": max_tokens}
    return make_post("/v1/chat/completions", body)


def make_floods(handler_ids):
    """Return, for each flood, a function that makes one request's bytes in pieces."""

    def make_words(count):
        return " ".join(random.choices(WORDS, k=count))

    def make_page_event(handler, data):
        body = {"data": data, "fn_index": handler_ids[handler]}
        return make_post("/gradio_api/queue/join", body | {"session_hash": str(random.random())})

    def make_endless_body():
        head = make_head("POST /gradio_api/queue/join", "transfer-encoding: chunked")
        return itertools.chain([head], itertools.repeat(b"10000\r\n" + b" " * 0x10000 + b"\r\n"))

    long_text = make_words(16_000)
    floods = {
        "Prompts of 100 kB": lambda: [make_chat(long_text, 16)],
        "Text that is slow to check for keys": lambda: [make_chat("a1" * 9000, 16)],
        "Short chats": lambda: [make_chat(make_words(8), 200)],
        "Long prompts and the longest answers": lambda: [make_chat(make_words(980), 1024)],
        "Prompts that fill the context": lambda: [make_chat(make_words(7900), 16)],
        "Chunked bodies without end": make_endless_body,
        "Page chats that nobody reads": lambda: [
            make_page_event("send", [0, long_text[: random.choice([40, -1])], "", ""])
        ],
        "Other events of the page": lambda: [make_page_event("check_keys", [0, "", make_words(1)])],
        "Loading the page": lambda: [
            make_head(f"GET {random.choice(PAGE_PATHS)}", "accept-encoding: br")
        ],
    }
    makers = list(floods.values())
    return floods | {"All of these": lambda: random.choice(makers)()}


def run_flood(port, handler_ids, name, num_connections):
    make_request = make_floods(handler_ids)[name]

    async def send_for_ever():
        while True:
            with suppress(OSError):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                response = asyncio.ensure_future(reader.read())
                response.add_done_callback(lambda done: done.exception())
                try:
                    for piece in make_request():
                        writer.write(piece)
                        await writer.drain()
                        await asyncio.sleep(0)
                        if response.done():
                            break
                    await response
                finally:
                    writer.close()

    async def send_on_all():
        await asyncio.gather(*(send_for_ever() for _ in range(num_connections)))

    asyncio.run(send_on_all())


class KeyHolder:
    def __init__(self, client, key):
        self.client = client
        self.key = key
        self.tabs = itertools.count()
        handlers = client.get("config").json()["dependencies"]
        self.handler_ids = {handler["api_name"]: handler["id"] for handler in handlers}

    def ask_api(self, question):
        """Return whether the question was answered."""
        body = {"messages": [{"role": "user", "content": question}], "max_tokens": ANSWER_TOKENS}
        headers = {"authorization": f"Bearer {self.key}"}
        return self.client.post("v1/chat/completions", json=body, headers=headers).is_success

    def ask_page(self, question):
        """Ask on the Side by side tab, with the key in one pane. Return whether both answered."""
        tab = f"tab{next(self.tabs)}"
        data = [0, question, self.key, ""]
        body = {"data": data, "fn_index": self.handler_ids["send"], "session_hash": tab}
        if not self.client.post("gradio_api/queue/join", json=body).is_success:
            return False
        events = self.client.get(f"gradio_api/queue/data?session_hash={tab}").text.split("\n")
        (last,) = [json.loads(line[5:]) for line in events if '"process_completed"' in line]
        return last["success"] and not last["output"]["data"][PAGE_ERROR_OUTPUT]

    def measure(self):
        """Return the seconds that the API's answers and the page's took, and the refusals."""
        seconds = {self.ask_api: [], self.ask_page: []}
        refusals = 0
        for _ in range(QUESTIONS):
            for ask, times in seconds.items():
                time.sleep(random.random() / 2)  # so that the flood has the server to itself
                start_time = time.monotonic()
                refusals += not ask("What is Odile Verhaegen's phone number?")
                times.append(time.monotonic() - start_time)
        return *seconds.values(), refusals


@contextmanager
def start_server(home, port):
    command = [sys.executable, "-m", "locket_app", "serve", "--home", home, "--port", str(port)]
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    try:
        assert "Ready\n" in server.stderr, "the server did not start"
        threading.Thread(target=server.stderr.read, daemon=True).start()
        yield server
    finally:
        server.kill()
        server.wait()


@contextmanager
def watch_memory(process):
    """Yield a list that gets the process's resident bytes twenty times a second."""
    samples = []
    is_done = threading.Event()

    def sample():
        while not is_done.wait(0.05):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample).start()
    try:
        yield samples
    finally:
        is_done.set()


def print_row(name, api_seconds, page_seconds, refusals, extra_bytes):
    times = [f"{statistics.median(s):.2f}, {max(s):.2f}" for s in (api_seconds, page_seconds)]
    print(LINE.format(name, *times, refusals, f"{extra_bytes / 1e6:.0f}"), flush=True)


def measure_floods(home, num_connections, only=""):
    """Print a row for each flood whose name contains `only`. One server takes them all in turn."""
    name = f"holder-{time.time_ns()}"
    added = run_locket(home, "keys", "add", name, "--adapter", "clinic", "--json")
    port = find_free_port()
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
    with start_server(home, port) as server, client:
        holder = KeyHolder(client, json.loads(added.output)["secret"])
        holder.ask_page("Hi")
        holder.ask_api("Hi")
        idle_bytes = server.memory_info().rss
        print(f"Idle: {idle_bytes / 1e6:.0f} MB. Times are the median and the longest, in seconds.")
        print(LINE.format("Flood", "API", "Page", "Refused", "MB over idle"))
        print_row("None", *holder.measure(), server.memory_info().rss - idle_bytes)
        for flood_name in make_floods(holder.handler_ids):
            if only not in flood_name:
                continue
            arguments = (port, holder.handler_ids, flood_name, num_connections)
            flood = multiprocessing.Process(target=run_flood, args=arguments, daemon=True)
            with watch_memory(server) as samples:
                flood.start()
                time.sleep(WARM_UP_SECONDS)
                figures = holder.measure()
                assert flood.is_alive(), "the flood has failed"
                flood.kill()
            print_row(flood_name, *figures, max(samples) - idle_bytes)
