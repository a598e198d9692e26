"""Pools that name a picker. They have the example's two simulated engines, and a scripted one."""

import json
import threading

import pytest

from support import until
from support.gateway_api import Site, apply, outcome, replacing_prefix, rule, to_pool
from support.manifests import pool
from support.scripted_picker import PICKER_PORT, ScriptedPicker, answering, breaking_off, choosing
from support.servers import Call
from support.stand_ins import PORT, StandIns, service_of

CHAT = "/v1/chat/completions"
BODY = {"model": "sim", "messages": [{"role": "user", "content": "hello"}], "max_tokens": 3}
UNAVAILABLE = "503 picker_unavailable"
# By the pool's name, which is also the prefix of its paths: its picker's Service and failureMode.
POOLS = {
    "closed": ("picker", "FailClose"),
    "open": ("picker", "FailOpen"),
    "plain": ("plain", "FailClose"),
    "own": ("davit", "FailClose"),
    **{f"{name}-{mode.lower()}": (name, f"Fail{mode}") for name in ("down", "missing") for mode in ("Open", "Close")},
}


class Pools:
    def __init__(self, release, listener, home, stand_ins):
        self.site = Site(listener, home)
        self.key = {"Authorization": f"Bearer {release.token}"}
        self.engines = [f"{pod['status']['podIP']}:{PORT}" for pod in home.pods("engines")]
        self.scripted = stand_ins.server("scripted", Call.answer, {"app": "engines"}, listing=[{"id": "sim"}])
        self.scripted_address = f"{self.scripted.host}:{PORT}"
        self.outsider = stand_ins.server("outsider")
        hosts = {name: stand_ins.pod(name) for name in ("picker", "plain", "down")}
        self.picker = stand_ins.enter_context(ScriptedPicker(hosts["picker"]))
        self.plain = stand_ins.enter_context(ScriptedPicker(hosts["plain"], choosing(self.engines[0]), tls=False))

        port = {"port": PICKER_PORT, "target": PICKER_PORT}
        objects = [
            *service_of("picker", hosts["picker"], **port),
            *service_of("plain", hosts["plain"], appProtocol="kubernetes.io/h2c", **port),
            *service_of("down", hosts["down"], **port),
            *service_of("davit", *(pod["status"]["podIP"] for pod in release.pods("gateway")), **port),
        ]
        for name, (service, mode) in POOLS.items():
            named = {"name": service, "port": {"number": PICKER_PORT}, "failureMode": mode}
            objects.append(pool(name=name, labels={"app": "engines"}, endpointPickerRef=named))
        rules = [rule(f"/{name}", to_pool(name), filters=[replacing_prefix()]) for name in POOLS]
        hurried = rule("/hurried", to_pool("closed"), filters=[replacing_prefix()], timeouts={"request": "200ms"})
        apply(home, *objects, self.site.route(*rules, hurried, name="picked"))
        for replica in (*self.engines, self.scripted_address):
            self.picker.behaviour = choosing(replica)
            self.await_outcome(200, "closed")

    def await_outcome(self, wanted, name):
        return self.site.await_outcome(wanted, f"/{name}{CHAT}", "POST", json=BODY, headers=self.key)

    def chat(self, name="closed", **fields):
        return self.site.http.post(f"/{name}{CHAT}", json=BODY | fields, headers=self.key)


def replica_of(answer):
    return answer.raise_for_status().json()["system_fingerprint"]


@pytest.fixture(scope="module")
def shared_pools(release, shared_listener, example):
    with StandIns(example) as stand_ins:
        yield Pools(release, shared_listener, example, stand_ins)
    for name in POOLS:
        example.api.delete(example.path("inferencepools", name))


@pytest.fixture
def pools(shared_pools):
    shared_pools.scripted.behaviour = Call.answer
    shared_pools.scripted.calls.clear()
    shared_pools.picker.requests.clear()
    return shared_pools


def test_the_picker_is_obeyed_and_told_who_answered_and_what(pools):
    for engine in pools.engines:
        pools.picker.behaviour = choosing(engine)
        assert {replica_of(pools.chat()) for _ in range(5)} == {engine}
    answer, told = pools.chat(stream=True), pools.picker.requests[-1]
    assert (told.headers[":path"], json.loads(told.body)) == (CHAT, BODY | {"stream": True})
    assert (told.status, told.served, answer.headers["X-Picked"]) == ("200", pools.engines[1], "1")
    assert answer.text.endswith("data: [DONE]\n\n") and "picker" not in answer.text
    until(lambda: told.has_ended and told.answer.endswith(b"data: [DONE]\n\n"))


def test_the_picker_sees_no_key_and_no_request_that_lacks_one(pools):
    pools.picker.behaviour = choosing(pools.engines[0])
    assert pools.site.http.post(f"/closed{CHAT}", json=BODY).status_code == 401
    assert pools.chat().is_success
    (told,) = pools.picker.requests
    assert pools.key["Authorization"] not in told.headers.values()


def test_the_picker_changes_headers_and_the_body(pools):
    def lengthen(body):
        return json.dumps(json.loads(body) | {"max_tokens": 5, "user": "the picker"}).encode()

    pools.picker.behaviour = choosing(pools.engines[0], rewrite=lengthen)
    assert pools.chat().json()["choices"][0]["message"]["content"] == "1 2 3 4 5"
    # It can move neither the path nor the end of the body.
    headers = {"x-mark": "picked", ":path": "/sleep", "content-length": "1"}
    pools.picker.behaviour = choosing(pools.scripted_address, headers=headers, rewrite=lengthen)
    messages = [{"role": "user", "content": "word " * 100_000}]
    assert pools.chat(messages=messages).is_success
    (call,) = pools.scripted.calls
    assert (call.path, call.headers["X-Mark"]) == (CHAT, "picked")
    assert (json.loads(call.body)["user"], json.loads(call.body)["messages"] == messages) == ("the picker", True)


@pytest.mark.parametrize("name", ["closed", "open"])
def test_the_pickers_own_answer_is_passed_on(pools, name):
    pools.picker.behaviour = answering(429, b"shed", {"retry-after": "7"})
    answer = pools.site.await_outcome(429, f"/{name}{CHAT}", "POST", json=BODY, headers=pools.key)
    assert (answer.text, answer.headers["Retry-After"]) == ("shed", "7")


def test_the_next_choice_serves_when_the_first_fails_or_is_not_the_pools(pools):
    pools.scripted.behaviour = lambda call: call.answer(status=503)
    for first in (f"{pools.outsider.host}:{PORT}", pools.scripted_address):
        pools.picker.behaviour = choosing(first, pools.engines[1])
        assert replica_of(pools.chat()) == pools.picker.requests[-1].served == pools.engines[1]
    assert (len(pools.scripted.calls), pools.outsider.calls) == (1, [])


@pytest.mark.parametrize("fault", ["breaks off", "names an outsider", "names another port", "names nothing"])
def test_the_failure_mode_decides_when_the_picker_fails(pools, fault):
    pools.picker.behaviour = {
        "breaks off": breaking_off,
        "names an outsider": choosing(f"{pools.outsider.host}:{PORT}"),
        "names another port": choosing(f"{pools.scripted.host}:{PORT + 1}"),
        "names nothing": choosing(),
    }[fault]
    assert (outcome(pools.chat("closed")), pools.scripted.calls) == (UNAVAILABLE, [])
    pools.await_outcome(200, "open")
    assert len(pools.picker.requests) > 1 and pools.outsider.calls == []


@pytest.mark.parametrize("service", ["down", "missing"])
def test_the_failure_mode_decides_when_there_is_no_picker(pools, example, service):
    pools.await_outcome(UNAVAILABLE, f"{service}-close")
    pools.await_outcome(200, f"{service}-open")

    def resolved():
        parents = example.get("inferencepools", f"{service}-close").get("status", {}).get("parents", [])
        conditions = [
            each for entry in parents if entry["parentRef"]["name"] == "front" for each in entry["conditions"]
        ]
        return [each["status"] for each in conditions if each["type"] == "ResolvedRefs"]

    until(lambda: resolved() == [str(service == "down")])


def test_a_rules_timeout_ends_the_call_to_a_silent_picker(pools):
    cancelled = threading.Event()

    def stay_silent(request):
        request.context.add_callback(cancelled.set)
        return []

    pools.picker.behaviour = stay_silent
    until(lambda: outcome(pools.chat("hurried")) == "504 route_timeout" and pools.picker.requests)
    until(cancelled.is_set)


def test_a_picker_is_called_without_tls_if_its_service_says_so(pools):
    assert replica_of(pools.await_outcome(200, "plain")) == pools.plain.requests[-1].served == pools.engines[0]


def test_davits_own_picker_is_not_called_and_its_own_port_asks_none(pools, release, example):
    # Nothing listens on the gateways' port for a picker, so a call would fail the request.
    pools.await_outcome(200, "own")
    pools.picker.behaviour = breaking_off
    url = f"{release.url}/namespaces/{example.namespace}/pools/closed{CHAT}"
    assert pools.site.http.post(url, json=BODY, headers=pools.key).is_success
    assert pools.picker.requests == []
