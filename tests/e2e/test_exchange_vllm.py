"""vLLM's exchange between a prefill replica and a decoder, in which one half follows the other."""

import json
import threading

from support import until
from support.engines import load_page
from support.programs import run, usage_rows
from support.servers import using
from support.split_pool import LONG, PARAMS, bodies, decodes, fails, hangs, prefills, usage


def test_vllm_reads_the_prompt_first_and_the_caller_sees_one_ordinary_answer(split_pool):
    prefill, decode = split_pool.add("prefill"), split_pool.add("decode")
    front = split_pool.start()
    key = run("keys", "create", "-n", split_pool.home.namespace, "--team", "a", env=split_pool.home.env).strip()
    front.http.headers["Authorization"] = f"Bearer {key}"
    until(lambda: front.http.get("/v1/models", headers={"Authorization": "Bearer no"}).status_code == 401)
    assert [each["id"] for each in front.http.get("/v1/models").json()["data"]] == ["chat", "sql"]

    whole = front.chat("sql", LONG, max_completion_tokens=9, min_tokens=3)
    assert whole.json() == {"choices": [], "usage": usage(128, 2), "kv_transfer_params": None}
    (read,), (decoded,) = bodies(prefill), bodies(decode)
    assert (read["max_tokens"], read["max_completion_tokens"], read["min_tokens"]) == (1, 1, 1)
    assert read["kv_transfer_params"]["do_remote_decode"] is True
    assert (decoded["kv_transfer_params"], decoded["max_completion_tokens"]) == (PARAMS, 9)
    assert (read["model"], read["cache_salt"]) == ("sql", decoded["cache_salt"])
    assert prefill.calls[0].headers["X-Request-Id"] == decode.calls[0].headers["X-Request-Id"]

    streamed = front.chat(content=LONG, stream=True, stream_options={"include_usage": True})
    assert json.loads(streamed.text.split("data: ")[-2])["usage"] == usage(128, 2)
    assert (bodies(prefill)[1]["stream"], bodies(prefill)[1]["stream_options"]) == (False, None)
    assert "usage" not in front.chat(content=LONG, stream=True).text

    for line in split_pool.logged(3):
        assert (line["split"], line["split_reason"], line["prefill_replica"]) == (True, "threshold", "prefill")
        assert (line["replica"], line["cached_tokens"], line["output_tokens"]) == ("decode", 128, 2)
        assert 0 < line["prefill_ms"] < line["first_byte_ms"]
    assert front.metric("davit_split_decisions_total", split="true", reason="threshold") == 3
    assert front.metric("davit_cached_tokens_total") == 3 * 128
    split_pool.await_role("replicas", prefill=1, decode=1)
    counts = front.http.get(f"{front.admin_url}/traffic").json()["endpoints"][f"{split_pool.home.namespace}/pool"]
    assert [counts[name] for name in ("replicas", "prefillReplicas", "prefillRequests")] == [1, 1, 3]


def test_a_refusal_by_prefill_is_the_callers_and_a_failure_is_not(split_pool):
    refusal = {"error": {"message": "the prompt is too long", "code": 400}}
    first = split_pool.add("prefill-a", lambda call: call.answer(refusal, 400))
    decode = split_pool.add("decode")
    front = split_pool.start(routing_strategy="roundrobin")
    answer = front.chat(content=LONG)
    assert (answer.status_code, answer.json(), decode.calls) == (400, refusal, [])

    for behaviour in (using(500, 1), fails):
        first.behaviour = behaviour
        assert front.chat(content=LONG).json()["usage"] == usage(0, 2)
    split_pool.add("prefill-b")
    split_pool.await_role("replicas", prefill=2)
    first.behaviour = lambda call: call.hang_up()
    for _ in range(2):
        assert front.chat(content=LONG).json()["usage"] == usage(128, 2)
    assert sorted(line["prefill_attempts"] for line in split_pool.logged(5)[3:]) == [1, 2]

    for name in ("prefill-a", "prefill-b"):
        split_pool.set_ready(name, False)
    split_pool.await_role("replicas", prefill=0)
    assert front.chat(content=LONG).status_code == 200
    assert split_pool.reasons(6)[1:] == ["no_transfer", "prefill_failed", "threshold", "threshold", "no_prefill"]


def test_a_stalled_prefill_is_left_while_heartbeats_keep_the_caller(split_pool):
    prefill = split_pool.add("prefill", hangs)
    prefill.metrics = load_page()
    split_pool.add("decode")
    front = split_pool.start("--heartbeat-interval", "50ms", threshold=0)
    until(lambda: prefill.scrapes > 1)
    answer = front.chat(stream=True, headers={"X-Forwarded-For": "127.0.0.1"})
    assert answer.text.startswith(":\n\n:\n\n") and answer.text.endswith("[DONE]\n\n")
    assert split_pool.reasons(1) == ["prefill_failed"]
    until(lambda: prefill.hang_ups)


def test_blocks_go_to_another_decoder_only_if_the_first_was_never_told_of_them(split_pool):
    prefill = split_pool.add("prefill")
    decode = split_pool.add("decode-a", lambda call: (fails if b"remote_host" in call.body else decodes)(call))
    front = split_pool.start(routing_strategy="roundrobin")
    assert front.chat(content=LONG).json()["usage"] == usage(0, 2)
    assert [each.get("kv_transfer_params") for each in bodies(decode)] == [PARAMS, None]

    decode.behaviour = decodes
    gone = split_pool.add("decode-b")
    split_pool.await_role("replicas", decode=2)
    gone.__exit__()
    for _ in range(2):
        assert front.chat(content=LONG).json()["usage"] == usage(128, 2)
    assert split_pool.reasons(3) == ["decode_failed", "threshold", "threshold"]
    assert (len(prefill.calls), max(line["attempts"] for line in split_pool.logged(3)[1:])) == (3, 2)


def test_a_caller_that_leaves_frees_prefill_at_each_stage(split_pool):
    prefill, decode = split_pool.add("prefill", hangs), split_pool.add("decode")
    split_pool.start()
    caller = split_pool.open_request()
    prefill.await_calls(1)
    split_pool.await_role("requests_in_flight", prefill=1, decode=0)
    caller.close()
    until(lambda: prefill.hang_ups)

    prefill.behaviour = prefills
    split_pool.fill(decode)
    caller = split_pool.open_request()
    split_pool.await_role("requests_waiting", decode=1)
    caller.close()
    decode.await_calls(1)
    (release,) = bodies(decode)
    assert (release["kv_transfer_params"], release["stream"], release["use_beam_search"]) == (PARAMS, True, True)
    first, second = split_pool.logged(2)
    assert (first["status"], first["tokens_estimated"]) == (499, True)
    assert (second["status"], second["prompt_tokens"], second["cached_tokens"]) == (499, 500, 128)
    split_pool.await_role("requests_in_flight", prefill=0, decode=1)


def test_a_finished_prefill_does_not_wait_past_its_lease(split_pool):
    split_pool.add("prefill", lease=2)
    decode = split_pool.add("decode")
    front = split_pool.start("--queue-timeout", "5m")
    split_pool.fill(decode)
    assert front.chat(content=LONG).status_code == 200
    (line,) = split_pool.logged(1)
    assert 500 < line["queue_ms"] < 30_000
    # On a slow machine the lease may have run out by the time that the gateway woke.
    assert bodies(decode)[0].get("kv_transfer_params") == (PARAMS if line["split"] else None)


def test_a_request_goes_on_alone_when_its_decoders_revision_leaves(split_pool, threads):
    may_answer = threading.Event()
    old, new = ({"disaggregatedset.x-k8s.io/revision": name} for name in ("old", "new"))
    prefill = split_pool.add("prefill", lambda call: may_answer.wait(120) and prefills(call), labels=old)
    split_pool.add("decode-old", labels=old)
    successor = split_pool.add("decode-new", labels=new, ready=False)
    front = split_pool.start()
    answer = threads.submit(front.chat, content=LONG)
    prefill.await_calls(1)
    split_pool.set_ready("decode-old", False)
    split_pool.await_role("replicas", decode=0)
    split_pool.set_ready("decode-new")
    split_pool.await_role("replicas", decode=1)
    may_answer.set()
    assert answer.result().status_code == front.chat(content=LONG).status_code == 200
    assert split_pool.reasons(2) == ["decoder_left", "no_prefill"]
    line = split_pool.logged(2)[0]
    assert (line["split"], line["prefill_replica"], line["replica"]) == (False, "prefill", "decode-new")
    assert [each.get("kv_transfer_params") for each in bodies(successor)] == [None, None]


def test_a_revision_with_both_roles_takes_the_prompts_that_must_be_split(split_pool):
    old, new = ({"davit.dev/revision": name} for name in ("old", "new"))
    for name, labels in (("prefill", old), ("decode-old", old), ("decode-new", new)):
        split_pool.add(name, labels=labels)
    front = split_pool.start(routing_strategy="roundrobin")
    assert [front.chat(content=LONG).status_code for _ in range(3)] == [200] * 3
    assert {(line["split"], line["replica"]) for line in split_pool.logged(3)} == {(True, "decode-old")}


def test_both_halves_gpu_time_is_charged(split_pool):
    split_pool.add("prefill", lambda call: threading.Event().wait(0.5) or prefills(call))
    split_pool.add("decode")
    front = split_pool.start()
    assert front.chat(content=LONG).status_code == 200
    (line,) = split_pool.logged(1)
    assert front.stop() == 0
    rows = usage_rows(split_pool.home.env, "-n", split_pool.home.namespace, "--by", "model,team")
    (row,) = (each for each in rows if each["requests"])
    assert 0.5 <= row["gpu_seconds"] <= line["total_ms"] / 1000
