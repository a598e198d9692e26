"""A pdSpec as Deployments: what each role runs, how both roll out together, and what status says of them."""

import json
import sqlite3

import pytest

from support import DAVIT, ROOT, until
from support.gpus import add_gpus
from support.load import SteadyStreams
from support.manifests import SIM, endpoint, merged
from support.programs import run
from support.transfer import pods_of

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
READY = [{"type": "Ready", "status": "True"}]
ENGINES = {"vllm": SIM, "sglang": [*SIM, "--imitate", "sglang"]}


def with_roles(engine="vllm", prefill=None, decode=None, pd=None, **spec):
    roles = {"prefillSpec": prefill or {}, "decodingSpec": decode or {}, "routingThreshold": 0} | (pd or {})
    return merged(endpoint(**spec), {"spec": {"pdSpec": roles, "worker": {"command": ENGINES[engine]}}})


def revisions_of(pods):
    return {pod["metadata"]["labels"]["davit.dev/revision"] for pod in pods}


def await_ready(home, deployment, count):
    """The Deployment's controller has then seen them, and acted."""
    until(lambda: home.get("deployments", deployment)["status"].get("readyReplicas") == count)


def test_each_role_has_its_own_arguments_and_count(machine):
    manifest = with_roles(prefill={"args": ["--load-time=1ms"]}, decode={"replicas": 2})
    manifest["spec"]["worker"]["args"] = ["--load-time", "2ms"]
    machine.serve(manifest)
    assert machine.await_condition("Roles")["message"] == "prefill 1/1 ready, decode 2/2 ready"
    assert machine.endpoint()["status"]["replicas"] == 3
    machine.await_condition("KvTransferConfigured", saying="NIXL")
    machine.await_condition("FieldsInEffect")
    *own, transfer = machine.pod_spec("chat-prefill")["containers"][0]["args"]
    assert (own, json.loads(transfer.partition("=")[2])["kv_role"]) == (["--load-time=1ms"], "kv_producer")
    assert machine.chat().status_code == 200

    before = {pod["metadata"]["name"] for pod in machine.pods()}
    scaled = {"prefillSpec": {"replicas": 2}, "routingThreshold": 100}
    machine.serve(merged(manifest, {"spec": {"pdSpec": scaled, "replicas": 7}}))
    machine.await_condition("Roles", saying="prefill 2/2 ready, decode 2/2 ready")
    machine.await_condition("FieldsInEffect", status="False", saying="spec.replicas: each role of pdSpec has its own")
    assert before < {pod["metadata"]["name"] for pod in machine.pods()}

    machine.serve(merged(manifest, {"spec": {"replicas": 0}}))
    until(lambda: machine.pods() == [])
    machine.davit("delete", "iec/chat")
    assert machine.list("deployments") == []


@pytest.mark.parametrize("engine", ENGINES)
def test_roles_come_roll_out_and_go_without_losing_a_request(machine, engine):
    plain = endpoint(worker={"command": ENGINES[engine]})
    machine.serve(plain)
    with SteadyStreams(machine.url, clients=2, tokens=8) as streams:
        machine.serve(with_roles(engine))
        streams.await_more()
        old = revisions_of(pods_of(machine, "prefill"))

        # The new prefill replica is ready long before a decoder is, and must not push the old one out.
        machine.apply(with_roles(engine, decode={"args": ["--load-time", "1h"]}))
        await_ready(machine, "chat-prefill", 2)
        machine.await_condition("DeploymentInProgress", saying="decode: 0 of 1 replica ready")
        streams.await_more(3)
        assert old < revisions_of(pods_of(machine, "prefill"))

        machine.serve(with_roles(engine, modelVersion="2"))
        new = revisions_of(pods_of(machine, "prefill") + pods_of(machine, "decode"))
        assert len(new) == 1 and new != old
        streams.await_more()

        machine.serve(plain)
        until(lambda: machine.get("deployments", "chat-prefill") is None)
    assert "Roles" not in {each["type"] for each in machine.endpoint()["status"]["conditions"]}


def test_without_a_spare_gpu_both_roles_are_replaced_in_place_and_rolled_back_together(up, env):
    add_gpus(env, 3, 24576)
    machine = up()

    def edit(prefill=(), **spec):
        return with_roles("sglang", GPU | {"args": [*prefill]}, GPU | {"replicas": 2}, **spec)

    machine.serve(edit())
    with SteadyStreams(machine.url, clients=2, tokens=8):
        machine.serve(edit(modelVersion="2"))
        working = revisions_of(pods_of(machine, "decode"))
        machine.apply(edit(["--no-such-flag"]))
        machine.await_condition("DeploymentFailed", saying="the edit was rolled back")
        until(lambda: revisions_of(machine.pods()) == working)
        machine.await_condition("Roles", saying="prefill 1/1 ready, decode 2/2 ready")


def test_only_sglang_is_not_ready_without_prefill(machine):
    never_ready = {"args": ["--load-time", "1h"]}
    machine.apply(with_roles("vllm", never_ready, name="alone"), with_roles("sglang", never_ready))
    for name in ("alone", "chat"):
        machine.await_condition("Roles", name, "False", "prefill 0/1 ready, decode 1/1 ready")
    machine.await_condition("Ready", "alone", saying="1 decoder serving")
    machine.await_condition("Ready", status="False", saying="prefill: 0 of 1 replica ready")


def test_an_engine_of_unknown_protocol_serves_whole_requests_and_says_so(machine):
    manifest = with_roles(prefill={"replicas": 3})
    manifest["spec"]["worker"]["command"] = ["sh", "-c", f"exec '{DAVIT}' sim-engine --host $POD_IP --port 8000"]
    machine.serve(manifest)
    condition = machine.await_condition("KvTransferConfigured", status="False", saying="runs 0 of its 3 replicas")
    assert condition["reason"] == "UnknownProtocol"
    assert machine.get("deployments", "chat-prefill") is None
    assert machine.chat().status_code == 200


def test_an_endpoint_that_is_only_labelled_with_a_role_has_none(machine):
    machine.serve(endpoint(labels={"llm-d.ai/role": "prefill"}))
    machine.await_condition("Ready", saying="1 replica serving")


def test_a_role_takes_no_other_endpoints_deployment(machine):
    machine.serve(endpoint("chat-prefill", replicas=0))
    machine.apply(with_roles())
    machine.await_condition("DeploymentFailed", saying="belongs to the InferenceEndpointConfig chat-prefill")
    machine.davit("delete", "iec/chat-prefill")
    machine.await_condition("DeploymentComplete")


def test_a_pdspec_stored_before_it_had_a_schema_stops_nothing(up):
    machine = up()
    machine.serve(endpoint(pdSpec={"routingThreshold": 1234}))
    machine.stop()
    (file,) = machine.data.glob("*.db")
    with sqlite3.connect(file) as database:
        free_form = '"enabled":true,"routingThreshold":"many"'
        changed = database.execute(
            "update objects set body = replace(body, '\"routingThreshold\":1234', ?) where body like '%:1234%'",
            [free_form],
        )
        assert changed.rowcount == 1
    database.close()

    machine = up()
    machine.patch(machine.path("inferenceendpointconfigs", "chat"), {"spec": {"replicas": 2}}).raise_for_status()
    machine.await_condition("DeploymentComplete", saying="2 of 2")
    machine.await_condition("FieldsInEffect", status="False", saying="it needs both prefillSpec and decodingSpec")


def test_kubernetes_keeps_the_old_pair_until_there_is_a_new_one(tenant, operator):
    """No pod runs here, so the test says when each is ready."""
    operator()
    quiet = {"metrics": {"enabled": False}}
    tenant.apply(with_roles(**quiet))
    old = [until(lambda role=role: pods_of(tenant, role))[0] for role in ("prefill", "decode")]
    for pod in old:
        tenant.set_status(pod, conditions=READY)
    tenant.await_condition("DeploymentComplete", saying="prefill 1/1 ready, decode 1/1 ready")
    assert tenant.get("services", "chat-routing-service")["spec"]["selector"]["llm-d.ai/role"] == "decode"
    assert tenant.kubectl("get", "pdb", "-o", "jsonpath={.items[*].metadata.name}").split() == ["chat", "chat-prefill"]

    def start_new(role):
        (pod,) = until(lambda: [each for each in pods_of(tenant, role) if revisions_of([each]) != revisions_of(old)])
        tenant.set_status(pod, conditions=[READY[0] | {"lastTransitionTime": pod["metadata"]["creationTimestamp"]}])

    tenant.apply(with_roles(modelVersion="2", **quiet))
    start_new("prefill")
    await_ready(tenant, "chat-prefill", 2)
    until(lambda: tenant.get("deployments", "chat-prefill")["spec"]["minReadySeconds"] > 3600)
    assert len(pods_of(tenant, "prefill")) == 2
    start_new("decode")
    tenant.await_condition("DeploymentComplete")
    assert len(tenant.pods()) == 2 and revisions_of(tenant.pods()).isdisjoint(revisions_of(old))

    tenant.apply(endpoint(**quiet))
    until(lambda: tenant.kubectl("get", "deploy,pdb", "-o", "jsonpath={.items[*].metadata.name}") == "chat chat")


def test_the_example_renders_both_roles_and_lets_them_reach_each_other(env):
    rendered = json.loads(run("render", "-f", ROOT / "examples/disaggregated.yaml", "-o", "json", env=env))["items"]
    deployments = {each["metadata"]["name"]: each["spec"] for each in rendered if each["kind"] == "Deployment"}
    assert {name: spec["replicas"] for name, spec in deployments.items()} == {"qwen-split": 2, "qwen-split-prefill": 1}
    (policy,) = [each["spec"] for each in rendered if each["kind"] == "NetworkPolicy"]
    assert {"from": [{"podSelector": policy["podSelector"]}]} in policy["ingress"]
