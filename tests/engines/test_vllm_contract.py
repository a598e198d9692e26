"""What vLLM does and llama.cpp does not, or does otherwise. In these the simulator follows vLLM."""

import re

import httpx
import pytest

from support import http_client, until
from support.load import read_until
from support.programs import metrics_page
from support.real_requests import FRANCE, ask, cached_tokens, fresh_text, hold, send
from support.vllm import CACHE_TOKENS, CONTEXT_TOKENS

pytestmark = pytest.mark.parametrize("engine", ["vllm", "simulator"], indirect=True)

COUNTERS = {
    "prompt": "vllm:prompt_tokens_total",
    "generated": "vllm:generation_tokens_total",
    "queries": "vllm:prefix_cache_queries_total",
    "hits": "vllm:prefix_cache_hits_total",
    "first tokens": "vllm:time_to_first_token_seconds_count",
}


def counters_of(engine):
    """From one page, so that they are of one moment."""
    page = metrics_page(engine.url)
    labels = re.escape('{engine="0",model_name="chat"}')
    return {key: float(re.search(rf"^{name}{labels} (\S+)", page, re.MULTILINE)[1]) for key, name in COUNTERS.items()}


def rise_of(engine, before):
    return {key: value - before[key] for key, value in counters_of(engine).items()}


@pytest.mark.parametrize(
    ("path", "fields", "status", "kind"),
    [
        ("/v1/chat/completions", {"messages": FRANCE, "model": "other"}, 404, "NotFoundError"),
        ("/v1/chat/completions", {"messages": []}, 400, "BadRequestError"),
        ("/v1/chat/completions", {"messages": FRANCE, "max_tokens": 0}, 400, "BadRequestError"),
        ("/v1/chat/completions", {"messages": FRANCE, "max_tokens": CONTEXT_TOKENS + 1}, 400, "BadRequestError"),
        ("/v1/completions", {"prompt": "a", "stream_options": {"include_usage": True}}, 400, "BadRequestError"),
        ("/v1/completions", {"prompt": ""}, 400, "BadRequestError"),
        ("/v1/completions", {"messages": FRANCE}, 400, "BadRequestError"),
        ("/invocations", {}, 400, "BadRequestError"),
    ],
)
def test_a_refusal_has_its_status_and_type(engine, path, fields, status, kind):
    answer = send(engine.url, path, **fields)
    error = answer.json()["error"]
    assert (answer.status_code, error["code"], error["type"]) == (status, status, kind)
    assert set(error) == {"message", "type", "param", "code"}


def test_a_limit_that_fits_the_context_only_without_the_prompt_is_accepted(engine):
    with hold(engine.url, max_tokens=CONTEXT_TOKENS, stream=True) as caller:
        assert read_until(caller, b"\r\n").startswith(b"HTTP/1.1 200")


def test_a_wrong_route_or_method_or_a_body_that_is_no_json_is_refused(engine):
    with httpx.Client(
        base_url=engine.url, headers={"Content-Type": "application/json"}, timeout=60, trust_env=False
    ) as client:
        assert client.get("/v1/nothing").json() == {"detail": "Not Found"}
        assert client.get("/v1/completions").status_code == 405
        assert client.post("/v1/completions", content="{").status_code == 400
        assert client.post("/v1/completions", content='{"prompt": "a", "max_tokens": "b"}').status_code == 400


def test_sagemakers_route_takes_either_form_and_an_answer_is_named_after_its_request(engine):
    assert http_client.get(f"{engine.url}/ping").status_code == 200
    for prefix, fields in (("chatcmpl", {"messages": FRANCE}), ("cmpl", {"prompt": "a"})):
        answer = send(engine.url, "/invocations", {"X-Request-Id": "mine"}, model=None, max_tokens=1, **fields)
        assert answer.json()["id"] == f"{prefix}-mine"


def test_sagemakers_route_takes_the_model_from_the_adapter_header_alone(engine):
    request = {"prompt": "a", "max_tokens": 1}
    assert send(engine.url, "/invocations", model="other", **request).status_code == 200
    assert (
        send(engine.url, "/invocations", {"X-Amzn-SageMaker-Adapter-Identifier": "other"}, **request).status_code == 404
    )


def test_tokenize_gives_the_tokens_that_a_chat_is_cached_under(engine):
    messages = [{"role": "user", "content": fresh_text(130)}]
    told = send(engine.url, "/tokenize", messages=messages, max_tokens=1, stream=True).json()
    usage = send(engine.url, messages=messages, max_tokens=1).json()["usage"]
    assert told["count"] == len(told["tokens"]) == usage["prompt_tokens"]
    assert told["max_model_len"] == CONTEXT_TOKENS
    assert cached_tokens(send(engine.url, "/v1/completions", prompt=told["tokens"], max_tokens=1)) >= 128


def test_a_salt_keeps_caches_apart(engine):
    text = fresh_text(130)
    assert [cached_tokens(ask(engine.url, text, cache_salt=salt)) > 0 for salt in "aba"] == [False, False, True]


def test_a_response_that_reaches_its_limit_is_incomplete(engine):
    answer = send(engine.url, "/v1/responses", input=FRANCE, max_output_tokens=2, temperature=0).json()
    assert (answer["status"], answer["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})


def test_the_counters_agree_with_the_answers_usage(engine):
    before, text = counters_of(engine), fresh_text(130)
    ended = engine.metric("vllm:request_success_total", finished_reason="length")
    answers = [ask(engine.url, text, max_tokens=2, ignore_eos=True) for _ in range(2)]
    prompt = sum(answer.json()["usage"]["prompt_tokens"] for answer in answers)
    hits = cached_tokens(answers[1])
    until(lambda: engine.metric("vllm:request_success_total", finished_reason="length") == ended + 2)
    assert hits > 0
    assert rise_of(engine, before) == {
        "prompt": prompt,
        "generated": 4,
        "queries": prompt,
        "hits": hits,
        "first tokens": 2,
    }


def test_a_prompt_is_counted_only_with_its_first_token_which_no_event_precedes(engine):
    before = counters_of(engine)
    with hold(engine.url, messages=[{"role": "user", "content": fresh_text(260)}], stream=True):
        assert until(lambda: (rise := rise_of(engine, before))["prompt"] and rise, 120)["generated"] > 0
    engine.await_idle()

    before = counters_of(engine)
    with hold(engine.url, messages=[{"role": "user", "content": fresh_text(260)}], stream=True) as caller:
        read_until(caller, b"data: ")
        assert rise_of(engine, before)["first tokens"] == 1


def test_the_caches_size_is_in_labels_and_only_running_requests_count_as_using_it(engine):
    (labels,) = re.findall(r"^vllm:cache_config_info(.*)", metrics_page(engine.url), re.MULTILINE)
    config = dict(re.findall(r'(\w+)="([^"]*)"', labels))
    assert int(config["block_size"]) * int(config["num_gpu_blocks"]) == CACHE_TOKENS
    with hold(engine.url, messages=[{"role": "user", "content": fresh_text(130)}]):
        assert 130 / CACHE_TOKENS < until(lambda: engine.metric("vllm:kv_cache_usage_perc"), 120) < 0.2
    until(lambda: engine.metric("vllm:kv_cache_usage_perc") == 0)
