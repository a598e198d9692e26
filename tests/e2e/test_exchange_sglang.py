"""SGLang's exchange between a prefill replica and a decoder, in which both halves run at once."""

import threading

from support import until
from support.manifests import pool
from support.programs import Gateway
from support.servers import using
from support.split_pool import LONG, bodies, decodes, fails, hangs, prefills, sglang


def test_sglang_gets_one_room_on_both_sides_at_once(split_pool):
    meeting = threading.Barrier(2, timeout=60)

    def meets(behaviour):
        return lambda call: (meeting.wait(), behaviour(call))

    prefill = split_pool.add("prefill", meets(prefills), sglang)
    decode = split_pool.add("decode", meets(decodes), sglang)
    front = split_pool.start()
    assert front.chat(max_tokens=7, stream=True).text.endswith("[DONE]\n\n")
    assert front.http.post("/v1/completions", json={"model": "sql", "prompt": ["a", "b"]}).status_code == 200
    rooms = [
        [(each["bootstrap_host"], each["bootstrap_port"], each["bootstrap_room"]) for each in bodies(engine)]
        for engine in (prefill, decode)
    ]
    assert rooms[0] == rooms[1] and len(set(rooms[0])) == 2
    assert rooms[0][0][:2] == (split_pool.hosts["prefill"], 9000) and 0 <= rooms[0][0][2] < 2**63
    assert (bodies(prefill)[0]["stream"], bodies(prefill)[0]["max_tokens"]) == (False, 7)
    assert front.chat(n=2).json()["error"]["code"] == "cannot_split"
    assert split_pool.reasons(2)[:2] == ["required"] * 2

    prefill.behaviour = decode.behaviour = hangs
    caller = split_pool.open_request()
    prefill.await_calls(3)
    decode.await_calls(3)
    peer = split_pool.keep(Gateway("gateway", *split_pool.scope, env=split_pool.home.env))
    until(lambda: peer.metric("davit_peer_requests_in_flight") == 2)
    caller.close()
    until(lambda: prefill.hang_ups and decode.hang_ups)
    split_pool.await_role("requests_in_flight", prefill=0, decode=0)


def test_sglang_ends_the_other_half_when_one_fails_and_tries_a_new_room(split_pool):
    def fails_once_decoding(call):
        until(lambda: decode.calls)
        fails(call)

    prefill = split_pool.add(
        "prefill", lambda call: (prefills if prefill.calls[1:] else fails_once_decoding)(call), sglang
    )
    decode = split_pool.add("decode", lambda call: (decodes if decode.calls[1:] else hangs)(call), sglang)
    front = split_pool.start()
    assert front.chat().status_code == 200
    until(lambda: decode.hang_ups)
    assert len({each["bootstrap_room"] for each in bodies(prefill, decode)}) == 2
    assert front.metric("davit_role_replicas_ejected", role="decode") == 0

    refusal = {"object": "error", "message": "the prompt is too long"}
    prefill.behaviour, decode.behaviour = (lambda call: call.answer(refusal, 400)), hangs
    answer = front.chat()
    assert (answer.status_code, answer.json()) == (400, refusal)

    prefill.behaviour, decode.behaviour = hangs, (lambda call: call.answer(refusal, 400))
    assert front.chat().json() == refusal
    until(lambda: prefill.hang_ups)


def test_sglang_uses_only_a_revision_with_both_roles_and_otherwise_waits(split_pool, threads):
    old, new = ({"davit.dev/revision": name} for name in ("old", "new"))
    split_pool.add("prefill-old", engine=sglang, labels=old)
    split_pool.add("decode-old", engine=sglang, labels=old)
    prefill = split_pool.add("prefill-new", engine=sglang, labels=new, ready=False)
    # SGLang's decoder cannot answer before the prefill replica has its half.
    decode = split_pool.add("decode-new", lambda call: (prefill.await_calls(1), decodes(call)), sglang, new)
    front = split_pool.start(routing_strategy="roundrobin")
    assert [front.chat().status_code for _ in range(3)] == [200] * 3
    assert decode.calls == []

    split_pool.set_ready("prefill-old", False)
    split_pool.await_role("replicas", prefill=0, decode=0)
    held = threads.submit(front.chat)
    split_pool.await_role("requests_waiting", decode=1)
    split_pool.set_ready("prefill-new")
    assert held.result().status_code == 200
    assert bodies(prefill)[0]["bootstrap_room"] == bodies(decode)[0]["bootstrap_room"]


def test_a_fallback_answers_for_sglang_without_prefill_but_not_for_a_failed_transfer(split_pool):
    spare = split_pool.add("decode-spare", labels={"app": "spare"}, model="spare", behaviour=using(1, 1))
    split_pool.home.apply(pool(name="spare", labels={"app": "spare"}, ports=[split_pool.port]))
    split_pool.add("decode-sglang", engine=sglang)
    front = split_pool.start(fallback_models="spare")
    until(lambda: front.http.get("/v1/models/spare").is_success)
    assert front.chat().headers["x-davit-model"] == "spare"

    split_pool.add("prefill")
    split_pool.add("decode", lambda call: (fails if b"remote_host" in call.body else decodes)(call))
    split_pool.await_role("replicas", prefill=1, decode=1)
    assert front.chat(content=LONG).headers["x-davit-model"] == "chat"
    assert (split_pool.logged(2)[1]["split_reason"], len(spare.calls)) == ("decode_failed", 1)
