"""The official client's calls to two replicas of vLLM, through `davit up` and through `--backend`."""

import itertools
import json
import os
import signal
import uuid
from pathlib import Path

import openai
import pytest

from support import until
from support.load import official_client, open_stream, read_until, text_of
from support.processes import family_of
from support.programs import Gateway, metric
from support.real_requests import FRANCE, WEATHER, ask, cached_tokens, fresh_text, hold, send
from support.vllm import BLOCK_TOKENS, ENDLESS, VllmMachine, vllm_endpoint

EXACT = {"model": "chat", "temperature": 0}
TOOLS = {
    "tools": [{"type": "function", "function": WEATHER}],
    "tool_choice": {"type": "function", "function": {"name": "weather"}},
    "max_tokens": 80,
}


@pytest.fixture(params=["up", "backend"])
def front(request, pair, gateway):
    return pair if request.param == "up" else gateway()


@pytest.fixture
def client(front):
    return official_client(front.url)


def running_on(pair):
    return [metric(url, "vllm:num_requests_running") for url in pair.engine_urls()]


def test_a_chat_is_the_same_whole_and_streamed(client):
    assert [model.id for model in client.models.list()] == ["chat"]
    (choice,) = client.chat.completions.create(messages=FRANCE, **EXACT).choices
    assert (choice.message.content, choice.finish_reason) == ("The capital of France is Paris.", "stop")
    assert text_of(client.chat.completions.create(messages=FRANCE, stream=True, **EXACT)) == choice.message.content


def test_a_completion_has_a_choice_for_each_prompt(front):
    prompts = ["The capital of France is", "one, two, three,"]
    france, counting = send(front.url, "/v1/completions", prompt=prompts, max_tokens=1, **EXACT).json()["choices"]
    assert (france["text"], counting["text"]) == (" Paris", " four")


def test_a_tool_is_called_whole_and_streamed_and_its_result_is_read(client):
    message = client.chat.completions.create(messages=FRANCE, **TOOLS, **EXACT).choices[0].message
    (call,) = message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})

    stream = client.chat.completions.create(messages=FRANCE, stream=True, **TOOLS, **EXACT)
    pieces = [each.function for chunk in stream for each in chunk.choices[0].delta.tool_calls or []]
    assert pieces[0].name == "weather"
    assert json.loads("".join(piece.arguments or "" for piece in pieces)) == {"city": "Paris"}

    result = {"role": "tool", "tool_call_id": call.id, "content": "rain " * 50}
    messages = [*FRANCE, message.model_dump(exclude_none=True), result]
    assert client.chat.completions.create(messages=messages, max_tokens=1, **EXACT).usage.prompt_tokens > 50 + 37


def test_a_response_is_the_same_whole_and_streamed(front, client):
    before = front.metric("davit_output_tokens_total")
    whole = client.responses.create(input=FRANCE, **EXACT)
    assert (whole.status, whole.output_text) == ("completed", "The capital of France is Paris.")
    with client.responses.stream(input=FRANCE, **EXACT) as stream:
        assert stream.get_final_response().output_text == whole.output_text
    until(lambda: front.metric("davit_output_tokens_total") - before == 2 * whole.usage.output_tokens)


def test_usage_and_cached_tokens_are_counted_as_the_engines_count_them(pair, front, client):
    names = {
        "davit_prompt_tokens_total": "vllm:prompt_tokens_total",
        "davit_output_tokens_total": "vllm:generation_tokens_total",
        "davit_cached_tokens_total": "vllm:prefix_cache_hits_total",
    }

    def differences():
        urls = pair.engine_urls()
        return {own: front.metric(own) - sum(metric(url, theirs) for url in urls) for own, theirs in names.items()}

    before, text = differences(), fresh_text(2 * BLOCK_TOKENS)
    assert cached_tokens(ask(front.url, text, max_tokens=3)) == 0
    # Of three requests to two engines, one is cached however they are routed.
    *_, last = open_stream(client, content=text, max_tokens=3, stream_options={"include_usage": True})
    assert 2 * BLOCK_TOKENS in (last.usage.prompt_tokens_details.cached_tokens, cached_tokens(ask(front.url, text)))
    until(lambda: differences() == before)


def test_a_prompt_too_long_gets_the_engines_own_error_and_ejects_nothing(front, client):
    for _ in range(8):
        with pytest.raises(openai.BadRequestError, match="maximum context length is 4096"):
            open_stream(client, content="river " * 5000)
    assert front.metric("davit_replicas_ejected") == 0


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_a_caller_that_leaves_frees_its_engine(pair, front, stream):
    before = front.metric("davit_request_errors_total", reason="caller_left")
    with hold(front.url, stream=stream) as caller:
        until(lambda: sum(running_on(pair)) == 1)
        if stream:
            read_until(caller, b"data: ")
    until(lambda: sum(running_on(pair)) == 0)
    until(lambda: front.metric("davit_request_errors_total", reason="caller_left") == before + 1)
    assert front.metric("davit_requests_in_flight") == 0


def test_embeddings_are_the_engines_own(keep, env):
    machine = keep(VllmMachine(env=env))
    machine.apply(vllm_endpoint("vectors", flags=["--runner", "pooling", "--convert", "embed"]))
    machine.await_engines(1, "vectors")
    (url,) = machine.engine_urls("vectors")

    def embed(through, model):
        answer = official_client(through).embeddings.create(model=model, input=["a cat", "a dog"])
        assert answer.usage.prompt_tokens == 4
        return [each.embedding for each in answer.data]

    cat, dog = embed(url, "chat")
    assert len(cat) == len(dog) == 576 and cat != pytest.approx(dog, abs=1e-3)
    for front, model in ((machine, "vectors"), (keep(Gateway("gateway", "--backend", url, env=env)), "chat")):
        assert embed(front.url, model) == [pytest.approx(cat, abs=1e-4), pytest.approx(dog, abs=1e-4)]
        until(lambda front=front: front.metric("davit_prompt_tokens_total") == 4)
        assert front.metric("davit_output_tokens_total") == 0


def test_an_engine_killed_in_mid_answer_gives_an_error_and_is_replaced(pair, gateway):
    fixed, request_id = gateway("--strategy", "roundrobin"), str(uuid.uuid4())
    own = open_stream(official_client(pair.url), extra_headers={"X-Request-Id": request_id}, **ENDLESS)
    next(own)
    victim = until(lambda: 1 in (running := running_on(pair)) and pair.ready_addresses()[running.index(1)])
    one_on_each = [open_stream(official_client(fixed.url), **ENDLESS) for _ in range(2)]
    for stream in one_on_each:
        next(stream)
    pid = pair.engine_pid(victim)
    family = set(family_of(pid))
    doomed = one_on_each.pop(pair.ready_addresses().index(victim))
    os.kill(pid, signal.SIGKILL)

    for stream in (own, doomed):
        with pytest.raises(openai.APIError) as raised:
            text_of(stream)
        assert raised.value.code == "engine_failed"
    assert pair.record_of(request_id)["error"] == "engine_failed"
    with one_on_each[0] as spared:
        assert len(list(itertools.islice(spared, 20))) == 20
    assert {ask(front.url, "hello").status_code for front in (pair, fixed) for _ in range(4)} == {200}

    # Its EngineCore and worker hold the memory that the next needs.
    until(lambda: not any(Path("/proc", str(member)).exists() for member in family))
    pair.await_engines(2)
    assert {ask(url, "hello").status_code for url in pair.engine_urls()} == {200}
