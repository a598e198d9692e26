"""Model caches on two real nodes. One is killed, so this file comes last."""

import os
import threading

import pytest

from support import until
from support.caches import await_copies, await_progress, cache, key_of, node_group, remove, stored
from support.manifests import core, from_hub
from support.programs import run


@pytest.fixture(scope="module", autouse=True)
def _group(nodes, release):
    nodes.apply(node_group(path=release.values["cache"]["path"]))


def shell(tenant, pod, script):
    return tenant.kubectl("exec", pod, "--", "sh", "-c", script)


def agents_nodes(nodes):
    agents = nodes.api.get("/api/v1/namespaces/davit-system-agents/pods").json()["items"]
    return [pod["spec"].get("nodeName") for pod in agents]


def test_an_agent_runs_only_while_its_node_has_a_copy(nodes, release, hub):
    until(lambda: agents_nodes(nodes) == [])
    hub.repository = "acme/tiny"
    lone = cache("lone", groups=["second"])
    nodes.apply(node_group("second", release.values["cache"]["path"], nodes=["node2"]), lone)
    await_copies(nodes, lone, available=1, total=1)
    assert agents_nodes(nodes) == ["node2"]
    remove(nodes, lone)
    until(lambda: agents_nodes(nodes) == [])
    assert nodes.on_node("node2", "find", release.values["cache"]["path"], "-name", "config.json") == ""


def test_an_endpoint_mounts_the_cache_and_its_claim_shows_nothing_else(tenant, hub):
    hub.repository = "acme/tiny"
    hub.push({"model.bin": os.urandom(20 << 20), "config.json": b"{}"})
    other = cache("other", f"hf://acme/tiny:{hub.head}")
    tenant.apply(cache(), other)
    tenant.serve(from_hub(replicas=2))
    await_copies(tenant, other, available=2, total=2)
    pods = tenant.pods()
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["node1", "node2"]
    assert shell(tenant, pods[0]["metadata"]["name"], "cat $MODEL_PATH/config.json") == "{}"

    container = {"name": "main", "image": "localhost/busybox:latest", "imagePullPolicy": "Never"}
    container |= {"command": ["sleep", "600"], "volumeMounts": [{"name": "all", "mountPath": "/all"}]}
    volume = {"name": "all", "persistentVolumeClaim": {"claimName": "tiny-workers"}}
    tenant.apply(core("Pod", "curious", spec={"containers": [container], "volumes": [volume]}))
    tenant.kubectl("wait", "pod/curious", "--for=condition=Ready", "--timeout=90s")
    assert shell(tenant, "curious", "ls -A /all /all/models").split() == ["/all:", "models", "/all/models:", key_of()]
    assert "Read-only" in shell(tenant, "curious", f"touch /all/models/{key_of()}/config.json 2>&1 || true")
    remove(tenant, other)


def test_uninstalling_leaves_no_cache_that_cannot_be_deleted(tenant, release):
    tenant.apply(from_hub(replicas=0))
    until(lambda: stored(tenant, cache())["metadata"].get("finalizers"))
    release.helm("uninstall", "davit")
    remove(tenant, cache())
    until(lambda: stored(tenant, cache()) is None)
    release.install()


def test_a_node_that_dies_in_a_download_holds_up_no_other(nodes, release, hub):
    hub.repository = "acme/large"
    hub.push({"model.bin": os.urandom(200 << 20)})
    released, calls = threading.Event(), len(hub.storage.calls)

    def send(call):
        if len(hub.storage.calls) > calls + 6:
            released.wait(120)
        hub.send_file(call)

    hub.storage.behaviour = send
    large = cache("large", "hf://acme/large")
    nodes.apply(large)
    await_progress(nodes, large, "downloading to 2 nodes")
    # Without the operator, nothing would report on the survivor.
    survivor = release.pods("operator")[0]["spec"]["nodeName"]
    victim = {"node1": "node2", "node2": "node1"}[survivor]
    nodes.kill(victim)
    released.set()
    wanted = {survivor: "NodeDownloaded", victim: "NodeNotReady"}
    until(lambda: stored(nodes, large)["status"]["nodeStatus"] == wanted, timeout=120)
    await_copies(nodes, large, available=1, total=2)
    nodes.kubectl("delete", "node", victim)
    await_copies(nodes, large, available=1, total=1)
    run("delete", "pods", "-A", f"--field-selector=spec.nodeName={victim}", "--force", program="kubectl", env=nodes.env)
