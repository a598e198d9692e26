"""Engines that are found by DNS, that speak TLS or want a key, and what they list."""

import json
import time
from functools import partial

import pytest

from support import until
from support.control_plane import make_certificate
from support.engines import load_page
from support.manifests import core, endpoint, pool
from support.mounts import PrivateMount
from support.ports import free_port
from support.programs import run
from support.scripted import serve_scripted
from support.servers import Call


def test_every_address_of_a_name_is_a_replica_for_as_long_as_it_has_it(engine, gateway, keep, tmp_path):
    hosts, switch, port = tmp_path / "etc/hosts", tmp_path / "etc/nsswitch.conf", free_port()
    hosts.parent.mkdir()
    # With these as its /etc, the gateway asks no server.
    switch.write_text("hosts: files\n")
    (tmp_path / "etc/host.conf").write_text("multi on\n")
    hosts.write_text("")
    addresses = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
    for address in addresses:
        engine(lambda call: call.answer([call.server.server_address[0], call.headers["Host"]]), host=address, port=port)
    front = gateway([f"engines.test:{port}"], under=keep(PrivateMount("--bind", hosts.parent, "/etc")).under)
    assert "has an address" in front.chat().json()["error"]["message"]
    for present in (addresses[:2], addresses[1:]):
        hosts.write_text("".join(f"{address} engines.test\n" for address in present))
        wanted = [[address, f"engines.test:{port}"] for address in present]
        until(lambda wanted=wanted: sorted(front.chat().text for _ in range(2)) == list(map(json.dumps, wanted)))


def guard(mock, key):
    """From now on it wants the key for everything, as llama.cpp does."""
    mock.key, mock.metrics = key, load_page()
    return mock


def test_a_back_end_is_verified_and_given_its_own_key(engine, gateway, tmp_path, env):
    own, other = make_certificate(tmp_path, "own"), make_certificate(tmp_path, "other", "DNS:other.test")
    large = "x" * 1_000_000
    mock = guard(engine(lambda call: call.answer(call.body), listing=[{"id": "chat"}], tls=own), "first")
    (tmp_path / "key").write_bytes(b"first\r\n")
    with_key = ["--backend-key-file", tmp_path / "key"]
    front = gateway([mock], "--backend-ca", own[0], *with_key)
    assert [front.chat(content=large).json()["messages"][0]["content"] for _ in range(2)] == [large, large]
    assert len({call.peer for call in mock.calls}) == 1
    until(lambda: front.metric("davit_replica_metrics_known") == 1)
    mock.key = "second"
    (tmp_path / "key").write_text("second")
    until(lambda: front.chat().status_code == 200)

    def complaint(engine, *flags):
        return gateway([engine], *flags).chat().json()["error"]["message"]

    assert "--backend-key-file" in complaint(mock, "--backend-ca", own[0])
    assert "self-signed certificate" in complaint(mock, *with_key)
    assert "address mismatch" in complaint(engine(tls=other), "--backend-ca", other[0])
    assert "no certificate" in run(
        "gateway",
        "--backend",
        mock.url,
        "--backend-ca",
        own[1],
        "--listen",
        "127.0.0.1:0",
        "--admin-listen",
        "127.0.0.1:0",
        env=env,
        code=1,
    )


FROM_SECRET = {"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "engine", "key": "key"}}}


@pytest.mark.parametrize("variable", [FROM_SECRET, {"name": "VLLM_API_KEY", "value": "right"}], ids=["Secret", "plain"])
def test_an_endpoint_and_a_pool_call_and_scrape_an_engine_as_its_pod_says(machine, keep, tmp_path, variable):
    own = make_certificate(tmp_path, "own", "DNS:any.test")
    machine.apply(core("Secret", "engine", stringData={"key": "right"}))
    notes = {"davit.dev/engine-tls": "true", "davit.dev/engine-ca": own[0].read_text()}
    mock = serve_scripted(
        machine,
        keep,
        Call.answer,
        tls=own,
        worker={"environmentVariables": [variable]},
        kubernetes={"podTemplateAnnotations": notes},
        metrics={"metricsScrapeIntervalSeconds": 5},
        autoScalingSpec={"minReplicaCount": 1},
    )
    guard(mock, "right")
    machine.apply(pool(), core("Secret", "engine", stringData={"key": "for later pods"}))
    assert machine.chat().status_code == 200
    until(lambda: machine.http.post("/namespaces/default/pools/pool/v1/completions", json={}).status_code == 200)
    until(lambda: machine.metric("davit_replica_metrics_known") == 2)
    until(lambda: machine.endpoint()["status"]["metricsStatus"]["state"] == "Enabled")
    assert mock.unauthorized == 0
    machine.davit("delete", "iec", "chat")
    copies = "/api/v1/namespaces/davit-system/secrets?labelSelector=davit.dev/engine-key"
    until(lambda: machine.api.get(copies).json()["items"] == [])


def test_the_list_of_models_is_all_the_back_ends_have_within_the_keys_grant(engine, gateway, keys_file, new_key):
    def listing(length, *more):
        return [{"id": "chat", "max_model_len": length, "owned_by": "vllm", "created": length, "permission": []}, *more]

    engines = [engine(listing=listing(8192)), engine(listing=listing(4096, {"id": "tuned", "parent": "chat"}))]
    everything, limited = new_key(), new_key("--grant-model", "tuned")
    front = gateway(engines, "--keys", keys_file)
    common = {"object": "model", "created": 0, "max_model_len": 4096}
    chat, tuned = (
        common | {"id": "chat", "owned_by": "vllm"},
        common | {"id": "tuned", "parent": "chat", "owned_by": ""},
    )
    assert [front.http.get("/v1/models", headers=everything).json()["data"] for _ in range(2)] == [[chat, tuned]] * 2
    assert front.http.get("/v1/models", headers=limited).json()["data"] == [tuned]
    assert front.http.get("/v1/models/chat", headers=everything).json() == chat


def list_slowly(call):
    """As an engine on a starved machine does: later than the gateway waits for any other reading."""
    time.sleep(3)
    call.answer({"data": [{"id": "own"}]})


def test_a_pod_gets_no_request_until_it_has_said_what_it_calls_the_model(machine, keep):
    failures = iter([Call.hang_up, *(partial(Call.answer, status=status) for status in (429, 502, 503, 504))])

    def behaviour(call):
        return call.answer(call.body) if call.command == "POST" else next(failures, list_slowly)(call)

    serve_scripted(machine, keep, behaviour, listing=None)
    assert machine.chat().json()["model"] == "own"


def test_a_gateway_is_not_ready_until_a_slow_back_end_has_listed_its_models(engine, gateway):
    front = gateway([engine(list_slowly, listing=None)])
    assert [each["id"] for each in front.http.get("/v1/models").json()["data"]] == ["own"]


def test_an_endpoint_keeps_its_engines_fields_while_it_sleeps(machine):
    machine.serve(endpoint(worker={"args": ["--max-model-len", "777"]}))
    awake = until(lambda: [each for each in machine.http.get("/v1/models").json()["data"] if "max_model_len" in each])
    assert [(each["id"], each["max_model_len"]) for each in awake] == [("chat", 777)]
    machine.davit("scale", "iec/chat", "--replicas", 0)
    until(lambda: machine.pods() == [] and machine.metric("davit_replicas") == 0)
    assert machine.http.get("/v1/models").json()["data"] == awake
