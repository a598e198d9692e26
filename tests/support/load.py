"""Clients of the gateway: the official one, raw sockets, and a steady load whose every answer is checked."""

import operator
import socket
import ssl
import threading
import time
import uuid

import httpx
import openai

from support import until


def official_client(url, key="none"):
    client = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=120, http_client=client)


def open_stream(client, model="chat", content="hello", **fields):
    messages = [{"role": "user", "content": content}]
    return client.chat.completions.create(model=model, messages=messages, stream=True, **fields)


def text_of(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)


def counting_to(tokens):
    """The simulated engine's whole answer."""
    return " ".join(str(number) for number in range(1, tokens + 1))


def post(body=b'{"model":"chat"}', headers=b"", path=b"/v1/chat/completions"):
    return b"POST %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s" % (path, headers, len(body), body)


def connect(url, first_bytes=b""):
    connection = socket.create_connection((httpx.URL(url).host, httpx.URL(url).port), timeout=60)
    connection.sendall(first_bytes)
    return connection


def read_until(connection, marker=None):
    """Without a marker, until the other side closes."""
    received = b""
    while (marker is None or marker not in received) and (piece := connection.recv(65536)):
        received += piece
    return received


def named_client(url, key, domain, trusted):
    """It asks for `domain` over TLS, with a new handshake for each request."""
    client = openai.DefaultHttpxClient(
        verify=ssl.create_default_context(cadata=trusted),
        trust_env=False,
        headers={"Host": domain, "Connection": "close"},
        event_hooks={"request": [lambda request: request.extensions.update(sni_hostname=domain)]},
    )
    return official_client(url, key).with_options(http_client=client)


class SteadyStreams:
    """Streams from the simulated engine, without retries, for as long as the block lasts. Each answer must be its
    caller's own, and whole. Only one begun by an engine in `may_fail` may break, with the gateway's error."""

    def __init__(self, url, key="none", model="chat", clients=4, tokens=40, make_client=official_client, words=0):
        """With `words`, each prompt is that long, and shares no prefix with another."""
        self.words = words
        self.answered = 0
        # The output that each client has had.
        self.tokens = [0] * clients
        self.last_id = None
        self.broken = 0
        self.failures = []
        self.may_fail = set()
        self.stopping = threading.Event()
        self.counts = [0] * clients
        self.threads = [
            threading.Thread(target=self.keep_asking, args=(place, make_client(url, key), model, tokens), daemon=True)
            for place in range(clients)
        ]

    def keep_asking(self, place, client, model, tokens):
        while not self.stopping.is_set() and len(self.failures) < 20:
            try:
                self.tokens[place] += self.ask(client, model, tokens + place)
            except Exception as error:
                self.failures.append(f"{time.strftime('%X')} {client.base_url} {error!r} from {error.__cause__!r}")
            self.counts[place] += 1

    def ask(self, client, model, tokens):
        request_id, chunks = str(uuid.uuid4()), []
        prompt = request_id + " word" * self.words if self.words else "hello"
        headers = {"X-Request-Id": request_id}
        try:
            chunks.extend(open_stream(client, model, prompt, max_tokens=tokens, extra_headers=headers))
        except openai.APIError as error:
            engine = chunks[0].system_fingerprint.partition(":")[0] if chunks else None
            if engine not in self.may_fail or error.code != "engine_failed":
                raise
            self.broken += 1
            return len(text_of(chunks).split())
        assert {chunk.id for chunk in chunks} == {f"chatcmpl-{request_id}"}
        assert text_of(chunks) == counting_to(tokens)
        self.answered += 1
        self.last_id = request_id
        return tokens

    def await_more(self, rounds=1):
        """Until every client has ended this many more requests."""
        wanted = [count + rounds for count in self.counts]
        until(lambda: self.failures or all(map(operator.ge, self.counts, wanted)), timeout=60 + 5 * rounds)
        assert self.failures == []

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        try:
            self.await_more()
        except AssertionError:
            self.stopping.set()
            raise
        return self

    def __exit__(self, error_type, *_):
        try:
            if error_type is None:
                self.await_more()
        finally:
            self.stopping.set()
            for thread in self.threads:
                thread.join(150)
        assert self.failures == []
