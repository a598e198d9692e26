"""Clients of the gateway: the official one, raw sockets, and a steady load whose every answer is checked."""

import socket
import threading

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


class SteadyStreams:
    """Streams from the simulated engine, without retries, for as long as the block lasts. None may fail."""

    def __init__(self, url, key="none", model="chat", clients=4, tokens=40):
        self.answered = 0
        self.failures = []
        self.stopping = threading.Event()
        arguments = (url, key, model, tokens)
        self.threads = [threading.Thread(target=self.ask, args=arguments, daemon=True) for _ in range(clients)]

    def ask(self, url, key, model, tokens):
        client = official_client(url, key)
        while not self.stopping.is_set() and len(self.failures) < 20:
            try:
                assert text_of(open_stream(client, model, max_tokens=tokens)) == counting_to(tokens)
                self.answered += 1
            except Exception as error:
                self.failures.append(repr(error))

    def await_more(self):
        wanted = self.answered + len(self.threads)
        until(lambda: self.answered >= wanted or self.failures)

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        self.await_more()
        return self

    def __exit__(self, error_type, *_):
        if error_type is None:
            self.await_more()
        self.stopping.set()
        for thread in self.threads:
            thread.join(150)
        assert self.failures == []
