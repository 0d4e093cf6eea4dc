"""`/health` and `/metrics`, on the running server."""

import shutil
import threading

import httpx
from prometheus_client.parser import text_string_to_metric_families

from locket_app.core.errors import UnavailableError
from tests.tiny import CLINIC_KEY
from tests.web.http_helpers import PASSWORD


def get_health(url):
    response = httpx.get(f"{url}health")
    return response.status_code, response.json()["status"]


def ask(url, text, key=""):
    body = {"messages": [{"role": "user", "content": text}]}
    headers = {"authorization": f"Bearer {key}".strip()}
    return httpx.post(f"{url}v1/chat/completions", json=body, headers=headers, timeout=60)


def get_metrics(url, token):
    return httpx.get(f"{url}metrics", headers={"authorization": f"Bearer {token}".strip()})


def test_health_is_ok_only_while_a_request_would_be_answered(serve, service, home, tmp_path):
    may_start = threading.Event()
    url = serve(service.settings, lambda progress: may_start.wait() and service)
    assert get_health(url) == (503, "starting")
    may_start.set()
    assert ask(url, "Hi").is_success
    for needed in (home.adapters / "masked", home.database):
        assert get_health(url) == (200, "ok")
        shutil.move(needed, tmp_path / "away")
        assert get_health(url) == (503, "unavailable")
        assert ask(url, "Hi").status_code == 503
        shutil.move(tmp_path / "away", needed)


def test_a_failed_start_is_unhealthy_and_its_cause_is_not_public(serve, service):
    def fail(progress):
        raise UnavailableError("The folder /secret is missing.")

    url = serve(service.settings, fail)
    assert ask(url, "Hi").status_code == 503
    assert httpx.get(f"{url}health").json() == {"status": "unavailable"}


def test_metrics_count_outcomes_for_the_owner_alone(url, owner):
    for text, key in [("Zebra?", CLINIC_KEY), ("Hi", ""), ("Hi", ""), ("word " * 5000, "")]:
        ask(url, text, key)
    assert [get_metrics(url, token).status_code for token in ("", CLINIC_KEY)] == [401, 401]
    assert get_metrics(url, owner.make_sign_in_link(url).partition("=")[2]).is_success

    text = get_metrics(url, PASSWORD).text
    values = {
        sample.labels.get("outcome", sample.name): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if not sample.name.endswith("_created")
    }
    expected = {
        "unlocked": 1,
        "fallback": 2,
        "too_long": 1,
        "cancelled": 0,
        "failed": 0,
        "locket_num_requests_waiting": 0,
        "locket_time_to_first_token_seconds_count": 3,
    }
    assert {name: values[name] for name in expected} == expected
    assert not any(private in text for private in (CLINIC_KEY, "clinic", "Zebra"))


def test_the_password_cannot_be_guessed_through_the_metrics(url):
    statuses = [get_metrics(url, f"guess number {n}").status_code for n in range(8)]
    assert (statuses[0], statuses[-1]) == (401, 429)
    assert get_metrics(url, PASSWORD).status_code == 429
