"""A key is charged what each engine itself counts, and its team has a cache and responses of its own."""

import json

import openai
import pytest

from support import until
from support.load import official_client, open_stream
from support.programs import Gateway, run
from support.real_requests import FRANCE, WEATHER, ask, cached_tokens, data_of, fresh_text, send


@pytest.fixture
def keyed(keep, env, tmp_path):
    """Starts a gateway over an engine. It has a token for each of two teams, and gives the lines of its access log."""

    def start(engine, *flags):
        keys = ["--keys", tmp_path / "keys"]
        tokens = [run("keys", "create", "--team", team, *keys, env=env).strip() for team in "ab"]
        front = keep(
            Gateway("gateway", "--backend", engine.url, *keys, "--access-log", tmp_path / "log", *flags, env=env)
        )
        front.tokens, front.keys = tokens, [{"Authorization": f"Bearer {token}"} for token in tokens]

        def record_of(answer):
            lines = map(json.loads, (tmp_path / "log").read_text().split("\n")[:-1])
            return next((line for line in lines if line["request_id"] == answer.headers["x-request-id"]), None)

        front.record_of = lambda answer: until(lambda: record_of(answer))
        return front

    return start


def counts_in(record):
    assert "tokens_estimated" not in record
    return record["prompt_tokens"], record["output_tokens"]


def shape_of(stream):
    """The fields of each event. vLLM moves its fingerprint to the event with the usage."""
    return [each if each == "[DONE]" else set(each) - {"system_fingerprint"} for each in data_of(stream)]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
def test_a_stream_that_asks_for_no_usage_is_counted_and_looks_the_same(keyed, engine, path):
    front = keyed(engine)
    prompt = {"messages": FRANCE} if "chat" in path else {"prompt": "one, two,"}
    request = {"max_tokens": 3, "temperature": 0, **prompt}
    usage = send(engine.url, path, **request).json()["usage"]
    relayed = send(front.url, path, front.keys[0], stream=True, **request)
    assert shape_of(relayed) == shape_of(send(engine.url, path, stream=True, **request))
    assert counts_in(front.record_of(relayed)) == (usage["prompt_tokens"], usage["completion_tokens"])


@pytest.mark.parametrize("name", ["vllm", "llama"])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
def test_anthropics_messages_are_counted_with_their_cached_part(keyed, request, name, stream):
    engine = request.getfixturevalue(name)
    front = keyed(engine)
    body = {"messages": [{"role": "user", "content": fresh_text(130)}], "max_tokens": 2, "temperature": 0}
    usage = send(front.url, headers=front.keys[0], **body).json()["usage"]
    record = front.record_of(send(front.url, "/v1/messages", front.keys[0], stream=stream, **body))
    assert counts_in(record) == (usage["prompt_tokens"], usage["completion_tokens"]) and record["cached_tokens"] >= 128


def test_a_caller_that_leaves_vllm_pays_its_count_for_the_prompt(keyed, vllm):
    front = keyed(vllm)
    request = {"tools": [{"type": "function", "function": WEATHER}], "tool_choice": "none"}
    usage = ask(vllm.url, "hello", **request).json()["usage"]
    with open_stream(
        official_client(front.url, front.tokens[0]), max_tokens=3000, extra_body={"ignore_eos": True}, **request
    ) as stream:
        assert [next(stream).usage for _ in range(4)] == [None] * 4
    prompt, output = counts_in(front.record_of(stream.response))
    assert (prompt, output >= 3) == (usage["prompt_tokens"], True)


def test_teams_share_no_prefix_on_vllm_and_kvaware_knows_each_ones(keyed, vllm):
    front = keyed(vllm, "--strategy", "kvaware")

    # On a busy machine /tokenize may take too long, and then the gateway guesses for a while.
    def is_reported():
        text = fresh_text(130)
        answers = [ask(front.url, text, headers=front.keys[team], max_tokens=3) for team in (0, 1, 0)]
        assert [cached_tokens(answer) for answer in answers] == [0, 0, 128]
        return [front.record_of(answer)["reason"] == "reported_prefix" for answer in answers] == [False, False, True]

    until(is_reported, 120)


def test_vllms_stored_responses_are_their_teams(keyed, vllm):
    front = keyed(vllm)
    own, other = (official_client(front.url, token).responses for token in front.tokens)
    short = {"model": "chat", "max_output_tokens": 3}
    first = own.create(input=FRANCE, **short)
    second = list(own.create(input="And Italy?", previous_response_id=first.id, stream=True, **short))[-1].response
    assert second.usage.input_tokens > first.usage.input_tokens
    assert own.retrieve(first.id).output_text == first.output_text
    with pytest.raises(openai.NotFoundError):
        other.create(input="And Italy?", previous_response_id=first.id, **short)

    later = own.create(input=FRANCE, background=True, **short)
    usage = until(lambda: own.retrieve(later.id).usage)
    spent = sum(each.output_tokens for each in (first.usage, second.usage, usage))
    until(lambda: front.metric("davit_output_tokens_total") == spent)
    endless = own.create(model="chat", input=FRANCE, background=True, extra_body={"ignore_eos": True})
    assert own.cancel(endless.id).status == "cancelled"


def test_the_list_of_models_has_vllms_own_limit(machine):
    (listed,) = machine.http.get("/v1/models").json()["data"]
    assert listed["max_model_len"] == 4096
