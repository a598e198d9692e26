"""davit.dev/fallback-models."""

from support import until
from support.load import counting_to, official_client, open_stream, text_of
from support.manifests import SIM, endpoint
from support.programs import usage_rows
from support.scripted import serve_scripted


def falling_back(models, name="chat", **spec):
    return endpoint(name, {"davit.dev/fallback-models": models}, **spec)


def served_by(answer):
    return answer.raise_for_status().headers["x-davit-model"]


def test_a_model_that_sleeps_is_woken_while_its_fallback_answers(machine):
    machine.serve(endpoint("small"))
    asleep = {"replicas": 0, "autoScalingSpec": {"minReplicaCount": 0}}
    machine.apply(falling_back("absent, drowsy, small", **asleep), endpoint("drowsy", **asleep))
    until(lambda: len(machine.http.get("/v1/models").json()["data"]) == 3)
    machine.await_replicas(0)
    assert served_by(machine.chat()) == "small"
    machine.await_replicas(1)
    until(lambda: served_by(machine.chat()) == "chat")
    assert machine.replicas("drowsy") == 0
    assert machine.metric("davit_fallbacks_total", endpoint="chat", fallback="small", reason="no_replica") >= 1


def test_a_full_model_overflows_to_what_the_key_is_granted_in_its_own_namespace(machine):
    elsewhere = machine.in_new_namespace()
    elsewhere.serve(endpoint("foreign"))
    limits = {"maxConcurrentRequests": 1, "maxQueueSize": 0}
    machine.serve(endpoint("small"))
    machine.serve(falling_back("foreign,small", worker={"command": SIM, "requestLimits": limits}))
    until(lambda: served_by(machine.chat()) == "chat")
    wide, narrow = machine.new_key("--team", "wide"), machine.new_key("--grant-model", "chat")
    client = official_client(machine.url, wide["Authorization"].split()[1])
    with open_stream(client, max_tokens=100_000) as first:
        assert first.response.headers["x-davit-model"] == "chat"
        second = open_stream(client, max_tokens=5)
        assert (second.response.headers["x-davit-model"], text_of(second)) == ("small", counting_to(5))
        assert machine.chat(headers=narrow).json()["error"]["code"] == "queue_full"
        until(
            lambda: (
                ("wide", "small", 5) in [(r["team"], r["model"], r["output_tokens"]) for r in usage_rows(machine.env)]
            )
        )


def test_a_failure_goes_to_the_fallback_and_a_callers_mistake_does_not(machine, keep):
    def behave(call):
        if b"hang up" in call.body:
            return call.hang_up()
        return call.answer(status=400 if b"mistake" in call.body else 500)

    machine.serve(endpoint("small"))
    sick = serve_scripted(machine, keep, behave, annotations={"davit.dev/fallback-models": "small"})
    until(lambda: machine.chat(content="mistake").status_code == 400)
    assert [served_by(machine.chat(content=content)) for content in ("fail", "hang up")] == ["small", "small"]
    assert len([call for call in sick.calls if call.method == "POST"]) == 3


def test_a_failure_is_told_at_once_and_wakes_a_fallback_that_sleeps(machine, keep):
    machine.apply(endpoint("small", replicas=0, autoScalingSpec={"minReplicaCount": 0}))
    serve_scripted(machine, keep, lambda call: call.hang_up(), annotations={"davit.dev/fallback-models": "small"})
    until(lambda: machine.metric("davit_replicas", endpoint="chat") == 1)
    assert machine.chat().json()["error"]["code"] == "engine_failed"
    machine.await_replicas(1, "small")
    until(lambda: machine.metric("davit_replicas", endpoint="small") == 1)
    assert served_by(machine.chat()) == "small"


def test_a_heartbeat_names_no_model_since_another_may_yet_serve(up):
    machine = up("--heartbeat-interval", "20ms", "--queue-timeout", "300ms")
    machine.serve(endpoint("small"))
    machine.serve(falling_back("small", worker={"requestLimits": {"maxConcurrentRequests": 1, "maxQueueSize": 1}}))
    until(lambda: served_by(machine.chat()) == "chat")
    with open_stream(official_client(machine.url), max_tokens=100_000):
        answer = machine.chat(headers={"Via": "proxy"})
    assert answer.json()["choices"] and "x-davit-model" not in answer.headers
    assert machine.metric("davit_fallbacks_total", reason="queue_timeout") == 1
