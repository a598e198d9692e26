"""Requests for the tests of real engines, whose caches outlive a test and whose answers cannot be foretold."""

import json
import random
import uuid

import httpx

from support import until
from support.load import connect, post
from support.programs import metric

FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
# To the tests' model each is one token, and to the simulator one or two.
WORDS = ["river", "stone", "market", "winter", "garden", "engine", "letter", "copper", "signal", "window"]
WEATHER = {
    "name": "weather",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Paris", "Rome"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}


def fresh_text(words):
    """It begins as no earlier prompt did."""
    return " ".join([uuid.uuid4().hex[:8], *random.choices(WORDS, k=words)])


def fresh_tokens(count):
    return random.choices(range(1000, 40000), k=count)


def send(url, path="/v1/chat/completions", headers=None, **fields):
    return httpx.post(url + path, json={"model": "chat", **fields}, headers=headers, timeout=300, trust_env=False)


def ask(url, content, **fields):
    """A chat's answer of one token."""
    return send(url, **{"messages": [{"role": "user", "content": content}], "max_tokens": 1, **fields})


def cached_tokens(answer):
    return answer.raise_for_status().json()["usage"]["prompt_tokens_details"]["cached_tokens"]


def answered_by(urls, request):
    """Which of these vLLM engines finishes a request while `request` is called."""
    before = {url: metric(url, "vllm:request_success_total") for url in urls}
    request().raise_for_status()
    (url,) = until(lambda: [url for url in urls if metric(url, "vllm:request_success_total") > before[url]])
    return url


def data_of(stream):
    """Each event's data, parsed unless it is [DONE]."""
    lines = stream.raise_for_status().text.splitlines()
    data = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
    return [each if each == "[DONE]" else json.loads(each) for each in data]


def hold(url, **fields):
    """The socket of a request that goes on until it is closed, for all that a test can tell."""
    body = {"model": "chat", "messages": FRANCE, "max_tokens": 3000, "ignore_eos": True, **fields}
    return connect(url, post(json.dumps(body).encode(), b"Content-Type: application/json\r\n"))
