"""The gateway as callers reach it: through the real nginx with its default settings, and from a browser's page."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support import unavailable
from support.browser import chromium
from support.load import official_client, open_stream, text_of
from support.ports import free_port
from support.programs import Daemon

# The first is nginx as it comes. The second is what ingress controllers add.
SET_UPS = {"bare": "", "ingress": "proxy_http_version 1.1; proxy_set_header X-Forwarded-For $remote_addr;"}
CHAT = {"model": "chat", "messages": []}


@pytest.fixture
def nginx(keep, env, tmp_path):
    def start(front, settings):
        program = shutil.which("nginx") or unavailable("needs nginx on PATH; scripts/test installs it")
        port = free_port()
        folders = "".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        server = f"listen 127.0.0.1:{port}; location / {{ proxy_pass {front.url}; {settings} }}"
        config = tmp_path / f"{port}.conf"
        config.write_text(
            f"daemon off; master_process off; pid {port}.pid; events {{}}"
            f"http {{ access_log off; {folders} server {{ {server} }} }}"
        )
        proxy = keep(Daemon("-p", tmp_path, "-e", "stderr", "-c", config, program=program, env=env))
        proxy.until((tmp_path / f"{port}.pid").exists)
        return official_client(f"http://127.0.0.1:{port}")

    return start


@pytest.mark.parametrize("settings", SET_UPS.values(), ids=SET_UPS)
def test_each_token_passes_nginx_at_once(engine, gateway, nginx, settings):
    was_seen = threading.Event()

    def behave(call):
        call.begin_stream()
        call.token("a")
        call.token("b" if was_seen.wait(30) else "the first was held back")
        call.end_stream()

    stream = open_stream(nginx(gateway([engine(behave)]), settings))
    next(stream)
    was_seen.set()
    assert text_of(stream) == "b"


def test_answers_that_are_silent_for_longer_than_nginx_waits_arrive(engine, gateway, nginx):
    def behave(call):
        is_stream = b'"stream":true' in call.body
        if b"pause" in call.body:
            call.begin_stream()
            call.token("a")
        # The test is of this very length of time: nginx gives up after 60 seconds.
        time.sleep(63)
        if not is_stream:
            return call.answer({"id": "whole"})
        if b"pause" not in call.body:
            call.begin_stream()
        call.token("b")
        return call.end_stream()

    front = gateway([engine(behave)])
    clients = [nginx(front, settings) for settings in SET_UPS.values()]
    calls = [
        lambda client: client.chat.completions.create(**CHAT).id,
        lambda client: text_of(open_stream(client)),
        lambda client: text_of(open_stream(client, content="pause")),
    ]
    with ThreadPoolExecutor(6) as threads:
        answers = [threads.submit(call, client) for client in clients for call in calls]
    assert [each.result() for each in answers] == ["whole", "b", "ab"] * 2


@pytest.mark.parametrize("settings", SET_UPS.values(), ids=SET_UPS)
def test_a_failure_after_a_heartbeat_is_never_taken_for_an_answer(engine, gateway, nginx, settings):
    has_begun = threading.Semaphore(0)

    def refuse_late(call):
        has_begun.acquire(timeout=60)
        call.answer({"error": {"message": "the prompt is too long"}}, status=400)

    front = gateway([engine(refuse_late)], "--heartbeat-interval", "50ms")
    client = nginx(front, settings)
    stream = open_stream(client)
    has_begun.release()
    with pytest.raises(openai.APIError, match="the prompt is too long"):
        text_of(stream)
    with client.chat.completions.with_streaming_response.create(**CHAT) as plain:
        has_begun.release()
        with pytest.raises(Exception, match="without sending complete message body"):
            plain.read()


def test_a_queued_request_has_heartbeats_only_through_a_proxy(engine, gateway, nginx):
    gate = threading.Event()
    mock = engine(lambda call: (gate.wait(60), call.answer({"id": "whole"})))
    limits = ["--max-concurrent", "1", "--max-queue", "2", "--queue-timeout", "1s"]
    front = gateway([mock], "--heartbeat-interval", "50ms", *limits)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(front.chat)
        mock.await_calls(1)
        assert front.chat(stream=True).status_code == 429
        stream = open_stream(nginx(front, ""))
        with pytest.raises(openai.APIError, match="no replica was free"):
            text_of(stream)
        gate.set()
    assert first.result().text == '{"id": "whole"}'


FETCH = """async ([url, key]) => {
  const headers = {"Content-Type": "application/json", ...key};
  const answer = await fetch(url + "/v1/chat/completions", {method: "POST", headers, body: '{"model": "chat"}'});
  return [answer.status, answer.headers.has("x-request-id")];
}"""


def test_only_pages_of_the_named_origins_can_call_from_a_browser(engine, gateway, keys_file, new_key):
    allowed, other = (engine(lambda call: call.answer(b"<p>", headers={"Content-Type": "text/html"})) for _ in range(2))
    mock, key = engine(lambda call: call.answer(headers={"Access-Control-Allow-Origin": "*"})), new_key()
    closed = gateway([mock], "--keys", keys_file)
    front = gateway([mock], "--keys", keys_file, "--cors-origin", allowed.url + "/")
    assert "Access-Control-Allow-Origin" not in closed.chat(headers=key).headers
    with chromium() as browser:
        page = browser.new_page()

        def call(site, url, headers):
            page.goto(site.url)
            return page.evaluate(f"""given => ({FETCH})(given).catch(() => "blocked")""", [url, headers])

        assert [call(allowed, front.url, headers) for headers in (key, {})] == [[200, True], [401, True]]
        assert [call(other, front.url, key), call(allowed, closed.url, key)] == ["blocked", "blocked"]
