"""The short case of vLLM under `davit up`. tests/vllm has the rest, with two replicas."""

import json
import socket
import sys

import pytest

from support import until
from support.load import official_client, open_stream, text_of
from support.manifests import SIM, endpoint
from support.processes import family_of
from support.real_requests import FRANCE, WEATHER, ask, cached_tokens, fresh_text
from support.vllm import CACHE_TOKENS


def test_the_official_client_gets_a_streamed_answer(machine):
    stream = open_stream(official_client(machine.url), content=FRANCE[0]["content"], max_tokens=12, temperature=0)
    assert "Paris" in text_of(stream)


def test_a_tool_is_called(machine):
    answer = official_client(machine.url).chat.completions.create(
        model="chat",
        messages=FRANCE,
        tools=[{"type": "function", "function": WEATHER}],
        tool_choice={"type": "function", "function": {"name": "weather"}},
        max_tokens=80,
        temperature=0,
    )
    (call,) = answer.choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})


def test_kvaware_knows_from_events_of_a_prefix_that_the_gateway_never_saw(machine, vllm):
    # On a busy machine /tokenize may take too long, and then the gateway guesses for a while.
    def is_reported():
        text = fresh_text(130)
        ask(vllm.url, text, max_tokens=3).raise_for_status()
        answer = ask(machine.url, text)
        assert machine.record_of(answer.headers["x-request-id"])["reason"] == "reported_prefix"
        return cached_tokens(answer) == 128

    until(is_reported, 120)
    assert machine.metric("davit_replica_events_complete") == 1
    assert 128 <= machine.metric("davit_replica_held_tokens") <= CACHE_TOKENS
    assert machine.metric("davit_replica_faults_total", kind="malformed_events") == 0


def test_vllm_listens_only_on_its_pods_address(machine, vllm):
    for port in (8000, 5557):
        socket.create_connection((machine.ready_addresses()[0], port)).close()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


def test_a_program_that_opens_its_port_to_the_network_is_stopped(machine):
    """It is here because these tests have a network of their own."""
    machine.apply(
        endpoint(
            "open",
            worker={
                "command": [sys.executable, "-m", "http.server", "8001"],
                "modelInvocationPort": {"containerPort": 8001},
            },
        )
    )
    machine.apply(endpoint("asks", worker={"command": [*SIM[:3], "0.0.0.0", *SIM[4:]]}))
    try:
        machine.await_condition("DeploymentComplete", "asks")
        machine.await_condition("DeploymentFailed", "open", saying="where the network could reach it without a key")
        assert not any("http.server" in words for words in family_of(machine.process.pid).values())
    finally:
        machine.davit("delete", "iec", "open", "asks")
