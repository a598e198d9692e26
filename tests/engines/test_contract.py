"""What Davit and its callers count on in any engine. Where the simulator differs from the real ones, it is wrong."""

import pytest

from support import http_client, until
from support.load import official_client
from support.real_requests import FRANCE, ask, cached_tokens, data_of, fresh_text, fresh_tokens, hold, send
from support.vllm import CONTEXT_TOKENS, MAX_BATCH

SHORT = {"max_tokens": 3, "temperature": 0}


def test_it_lists_its_model_which_is_no_adapter(engine):
    (model,) = http_client.get(f"{engine.url}/v1/models").json()["data"]
    assert (model["id"], model["object"], model.get("parent")) == ("chat", "model", None)


def test_a_chat_ends_at_its_limit_and_says_what_it_used(engine):
    answer = send(engine.url, messages=FRANCE, **SHORT).json()
    (choice,), usage = answer["choices"], answer["usage"]
    assert (answer["object"], answer["model"], answer["id"][:9]) == ("chat.completion", "chat", "chatcmpl-")
    assert (choice["index"], choice["message"]["role"], choice["finish_reason"]) == (0, "assistant", "length")
    assert len(choice["message"]["content"].split()) == usage["completion_tokens"] == 3
    assert usage["total_tokens"] - 3 == usage["prompt_tokens"] > 6


def test_a_chat_with_no_limit_ends_by_itself(engine):
    assert send(engine.url, messages=FRANCE, temperature=0).json()["choices"][0]["finish_reason"] == "stop"


def test_a_stop_string_ends_the_answer_and_is_left_out(engine):
    first, second, _ = send(engine.url, messages=FRANCE, **SHORT).json()["choices"][0]["message"]["content"].split()
    answer = send(engine.url, messages=FRANCE, stop=[second], **SHORT).json()
    (choice,) = answer["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (f"{first} ", "stop")
    assert answer["usage"]["completion_tokens"] == 2


def test_a_stream_opens_with_the_role_alone_and_closes_with_a_reason_and_done(engine):
    stream = send(engine.url, messages=FRANCE, stream=True, **SHORT)
    *chunks, done = data_of(stream)
    assert (stream.headers["content-type"].split(";")[0], done) == ("text/event-stream", "[DONE]")
    assert {(chunk["id"], chunk["object"], chunk.get("usage")) for chunk in chunks} == {
        (chunks[0]["id"], "chat.completion.chunk", None)
    }
    choices = [chunk["choices"][0] for chunk in chunks]
    opening, *deltas = (choice["delta"] for choice in choices)
    assert (opening["role"], opening["content"] or None) == ("assistant", None)
    assert not any("role" in delta for delta in deltas)
    assert [choice["finish_reason"] for choice in choices] == [None] * len(deltas) + ["length"]
    whole = send(engine.url, messages=FRANCE, **SHORT).json()["choices"][0]["message"]["content"]
    assert "".join(delta.get("content", "") for delta in deltas) == whole


def test_a_streams_usage_comes_in_a_last_chunk_of_its_own(engine):
    stream = send(engine.url, messages=FRANCE, stream=True, stream_options={"include_usage": True}, **SHORT)
    *chunks, last, _ = data_of(stream)
    assert not any(chunk.get("usage") for chunk in chunks)
    assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 3)


def test_a_completion_takes_text_or_token_ids(engine):
    *chunks, done = data_of(send(engine.url, "/v1/completions", prompt="The capital of France", stream=True, **SHORT))
    assert ({chunk["object"] for chunk in chunks}, done) == ({"text_completion"}, "[DONE]")
    assert chunks[0]["choices"][0]["text"] and chunks[-1]["choices"][0]["finish_reason"] == "length"
    answer = send(engine.url, "/v1/completions", prompt=fresh_tokens(21), max_tokens=1).json()
    assert (answer["object"], answer["usage"]["prompt_tokens"]) == ("text_completion", 21)


def test_a_response_is_the_same_whole_and_streamed(engine):
    client = official_client(engine.url)
    request = {"model": "chat", "input": FRANCE, "max_output_tokens": 3, "temperature": 0}
    whole = client.responses.create(**request)
    assert len(whole.output_text.split()) == whole.usage.output_tokens == 3
    events = list(client.responses.create(**request, stream=True))
    assert list(dict.fromkeys(event.type.removeprefix("response.") for event in events)) == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", "completed"),
    ]
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert text == events[-1].response.output_text == whole.output_text
    assert events[-1].response.usage.total_tokens == whole.usage.input_tokens + 3


def test_a_prompt_that_continues_an_earlier_one_is_cached_that_far(engine):
    text = fresh_text(260)
    first = ask(engine.url, text)
    length = first.json()["usage"]["prompt_tokens"]
    # llama.cpp reuses even the few tokens of the chat template.
    assert cached_tokens(first) < 32
    assert length - 128 < cached_tokens(ask(engine.url, f"{text} {fresh_text(20)}")) <= length


def test_a_prompts_last_token_is_never_cached(engine):
    prompt = fresh_tokens(256)
    answers = [send(engine.url, "/v1/completions", prompt=prompt, max_tokens=1) for _ in range(2)]
    assert 128 <= cached_tokens(answers[1]) < 256


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    "fields",
    [{"prompt": "a"}, {"messages": "a"}, {"messages": [{"role": "user", "content": "river " * CONTEXT_TOKENS}]}],
    ids=["no messages", "wrong type", "too long"],
)
def test_a_bad_request_is_refused_before_any_stream(engine, fields, stream):
    answer = send(engine.url, stream=stream, **fields)
    error = answer.json()["error"]
    assert (answer.status_code, error["code"]) == (400, 400)
    assert error["message"] and error["type"]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_it_shows_progress_and_drops_a_request_whose_caller_leaves(engine, stream):
    with hold(engine.url, stream=stream):
        engine.await_load(1)
        before = engine.metric(engine.progress)
        until(lambda: engine.metric(engine.progress) > before)
    engine.await_idle()
    assert engine.metric(engine.progress) - before < 1000


def test_requests_beyond_its_batch_wait(engine, keep):
    first, *_ = (keep(hold(engine.url, stream=True)) for _ in range(MAX_BATCH))
    engine.await_load(MAX_BATCH)
    keep(hold(engine.url, stream=True))
    engine.await_load(MAX_BATCH, waiting=1)
    first.close()
    engine.await_load(MAX_BATCH)
