"""What a request is charged, and what its caller sees of that."""

import json

from support import until
from support.load import connect, post, read_until
from support.manifests import endpoint
from support.programs import metrics_page
from support.servers import Call


def log_lines(path, count):
    until(lambda: path.read_text().count("\n") >= count)
    return [json.loads(line) for line in path.read_text().splitlines()]


def usage_in(stream):
    return [json.loads(line[6:]).get("usage") for line in stream.text.splitlines() if line.startswith("data: {")]


def test_a_stream_is_charged_the_engines_count_and_shows_only_the_usage_that_was_asked_for(up, tmp_path):
    machine = up("--access-log", tmp_path / "log")
    machine.serve(endpoint())
    key = machine.new_key()
    request = {"content": "a long prompt " * 200, "max_tokens": 3, "headers": key, "input": ""}
    plain = machine.chat(**request).json()["usage"]
    assert usage_in(machine.chat(stream=True, **request)) == [None] * 4
    *chunks, last = usage_in(machine.chat(stream=True, stream_options={"include_usage": True}, **request))
    cached = last["prompt_tokens_details"]["cached_tokens"]
    assert (chunks, cached > 0) == ([None] * 4, True)
    both = {"include_usage": True, "continuous_usage_stats": True}
    assert None not in usage_in(machine.chat(stream=True, stream_options=both, **request))

    until(lambda: machine.metric("davit_requests_total", code=200, endpoint="chat") == 4)
    counts = [machine.metric(f"davit_{kind}_tokens_total") for kind in ("prompt", "cache_queried", "cached", "output")]
    assert counts == [4 * plain["prompt_tokens"], 4 * plain["prompt_tokens"], 3 * cached, 12]
    assert "tokens_estimated" not in (tmp_path / "log").read_text()


def test_a_caller_that_leaves_pays_for_the_work_done(engine, gateway, keys_file, new_key, tmp_path):
    def behave(call):
        if json.loads(call.body).get("stream"):
            call.begin_stream()
            call.chunk(b'data: {"choices":[{"text":"a"}],"usage":{"prompt_tokens":900,"completion_tokens":40}}\n\n')
        call.await_hang_up()

    mock, key = engine(behave, listing=[{"id": "chat", "owned_by": "vllm"}]), new_key("--tokens-per-minute", "1000")
    front = gateway([mock], "--keys", keys_file, "--access-log", tmp_path / "log")
    header = b"Authorization: %s\r\n" % key["Authorization"].encode()
    with connect(front.url, post(b'{"model":"chat","stream":1}', header)) as caller:
        assert b'data: {"choices":[{"text":"a"}]}\n\n' in read_until(caller, b"}\n\n")
    assert json.loads(mock.calls[0].body)["stream_options"] == {"include_usage": True, "continuous_usage_stats": True}
    log_lines(tmp_path / "log", 1)
    body = {"model": "chat", "messages": "x" * 3998, "tools": "x" * 398, "input": "", "max_tokens": 2}
    with connect(front.url, post(json.dumps(body).encode(), header)):
        mock.await_calls(2)
    counts = [(line["prompt_tokens"], line["output_tokens"]) for line in log_lines(tmp_path / "log", 2)]
    assert counts[0] == (900, 40) and counts[1][0] == 1100 and counts[1][1] <= 2
    assert front.chat(headers=key).status_code == 429


def test_a_count_that_is_not_known_is_not_shown_as_zero(engine, gateway, tmp_path):
    front = gateway([engine(Call.answer)], "--access-log", tmp_path / "log")
    front.chat()
    (line,) = log_lines(tmp_path / "log", 1)
    assert (line["tokens_estimated"], "cached_tokens" in line, "output_tokens" in line) == (True, False, False)
    assert "davit_cached_tokens_total{" not in metrics_page(front.admin_url)


def test_a_model_that_an_engine_lists_has_metrics_however_many_came_before(engine, gateway):
    mock = engine(listing=[{"id": f"adapter-{number}"} for number in range(150)])
    front = gateway([mock])
    for model in [*(f"unlisted-{number}" for number in range(101)), "adapter-149"]:
        front.chat(model)
    until(lambda: front.metric("davit_requests_total", model="adapter-149") == 1)
    assert front.metric("davit_requests_total", model="other") == 1
