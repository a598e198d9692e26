"""Default installs on clusters that differ from the usual test cluster."""

import json
import os

import yaml

from support import as_host, until
from support.caches import await_copies, await_progress, cache, node_group
from support.control_plane import OUR_CRDS
from support.helm import CHART, Release
from support.load import SteadyStreams, official_client, open_stream, text_of
from support.manifests import core, endpoint, from_hub
from support.nodes import CONTROL_PLANE_ADDRESS, two_nodes
from support.programs import run
from support.servers import Hub

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


def test_a_cluster_without_ipv4_serves_caches_scales_and_drains(tmp_path, keep):
    nodes = keep(two_nodes(tmp_path, "IPv6"))
    hub = keep(Hub({"config.json": b"{}", "model.bin": os.urandom(20 << 20)}, "fd00:200::1"))
    release = Release(nodes, {"weights": {"env": {"HF_ENDPOINT": hub.url}}})
    release.install()
    tenant = nodes.in_new_namespace()
    path = release.values["cache"]["path"]
    nodes.apply(node_group(path=path, nodes=["node1"]), cache())
    await_copies(nodes, cache(), available=1, total=1)
    fetches = len(hub.storage.calls)
    nodes.apply(node_group(path=path))
    await_copies(nodes, cache(), available=2, total=2)
    assert len(hub.storage.calls) == fetches

    tenant.apply(from_hub(autoScalingSpec={"minReplicaCount": 0}, replicas=0))
    tenant.await_condition("Autoscaling")
    with SteadyStreams(release.url, release.token):
        until(lambda: json.loads(run("top", "-o", "json", env=nodes.env))[0]["requestsPerSecond"] > 0)
        (pod,) = tenant.pods()
        assert [each["ip"].startswith("fd00:244:") for each in pod["status"]["podIPs"]] == [True]
        tenant.kubectl(
            "drain", pod["spec"]["nodeName"], "--delete-emptydir-data", "--ignore-daemonsets", "--timeout=170s"
        )
    assert (
        tenant.await_condition("DeploymentComplete")
        and tenant.endpoint()["status"]["metricsStatus"]["state"] == "Enabled"
    )


def test_a_dual_stack_cluster_serves_callers_of_both_families(tmp_path, keep):
    nodes = keep(two_nodes(tmp_path, "IPv4,IPv6"))
    release = Release(nodes, {})
    release.install()
    nodes.in_new_namespace().serve(endpoint())
    addresses = release.home.get("services", "davit-gateway")["spec"]["clusterIPs"]
    assert [":" in address for address in addresses] == [False, True]
    for address in addresses:
        client = official_client(f"http://{as_host(address)}", release.token)
        assert text_of(open_stream(client, max_tokens=2)) == "1 2"


def test_a_rendered_chart_is_applied_twice_beside_other_crds_and_nodes(nodes, keep):
    """As by Kustomize, with a Windows node, a Fargate node and a read-only /mnt."""
    for node in ("node1", "node2"):
        nodes.on_node(node, "mount", "-t", "tmpfs", "-o", "ro", "tmpfs", "/mnt")
    for name, labels in {
        "windows": {"kubernetes.io/os": "windows"},
        "fargate": {"eks.amazonaws.com/compute-type": "fargate"},
    }.items():
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name} | labels
        nodes.api.post("/api/v1/nodes", json=core("Node", name, metadata={"labels": labels})).raise_for_status()
    theirs = yaml.safe_load((OUR_CRDS / "localmodelcaches.yaml").read_text())
    theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "Theirs."
    nodes.kubectl("create", "-f", "-", stdin=json.dumps(theirs))
    hub = keep(Hub({"config.json": b"{}"}, CONTROL_PLANE_ADDRESS))
    release = Release(nodes, {"weights": {"env": {"HF_ENDPOINT": hub.url}}, "cache": None})

    def sync():
        rendered = release.helm("template", "davit", CHART, "-f", "-", stdin=json.dumps(release.values))
        said = run("apply", "-f", "-", program="kubectl", env=nodes.env, stdin=rendered)
        for component in ("operator", "gateway"):
            release.home.kubectl("rollout", "status", f"deployment/davit-{component}", "--timeout=170s")
        return said

    sync()
    release.connect()
    release.home.kubectl("wait", "job/davit-cleanup", "--for=condition=Complete")
    assert "keeping the finalizers" in release.home.kubectl("logs", "job/davit-cleanup")
    tenant, token = nodes.in_new_namespace(), release.token
    tenant.serve(endpoint())
    assert "davit-agent has no pods" in run("doctor", env=nodes.env)
    pods = {pod["metadata"]["uid"] for pod in release.pods("gateway")}
    sync()
    release.connect()
    assert (release.token, {pod["metadata"]["uid"] for pod in release.pods("gateway")}) == (token, pods)
    assert text_of(open_stream(official_client(release.url, token), max_tokens=2)) == "1 2"
    assert "Theirs." in nodes.kubectl("get", "crd", theirs["metadata"]["name"], "-o", "json")

    everywhere = ["node1", "node2", "windows", "fargate"]
    nodes.apply(node_group(nodes=everywhere), cache())
    await_progress(nodes, cache(), "`davit doctor` says why")
    until(lambda: "set the chart's cache.path" in run("doctor", env=nodes.env, code=1))
    release.values["cache"] = {"path": "/var/lib/davit"}
    nodes.apply(node_group(path="/var/lib/davit", nodes=everywhere))
    sync()
    await_copies(nodes, cache(), available=2, total=2)


def test_a_rollout_waits_for_the_node_that_an_autoscaler_adds(nodes):
    """The node has been there all along, and gets its GPU after the default wait has passed."""

    def add_gpu(node):
        nodes.patch(
            f"/api/v1/nodes/{node}/status", {"status": {"capacity": {"nvidia.com/gpu": "1"}}}
        ).raise_for_status()

    release = Release(nodes, {})
    release.install()
    add_gpu("node1")
    nodes.kubectl("create", "configmap", "cluster-autoscaler-status", "-n", "kube-system")
    tenant = nodes.in_new_namespace()
    tenant.serve(endpoint(worker=GPU))
    with SteadyStreams(release.url, release.token, clients=1, tokens=200) as load:
        tenant.apply(endpoint(worker=GPU, modelVersion="2"))
        tenant.await_condition("DeploymentInProgress", saying="waiting to hear whether the autoscaler adds a node")
        until(lambda: tenant.seconds_without_room() > 60, timeout=120)
        add_gpu("node2")
        tenant.await_condition("DeploymentComplete")
        load.await_more()
        assert tenant.events("ReplacingInPlace") == []

        nodes.kubectl("delete", "configmap", "cluster-autoscaler-status", "-n", "kube-system")
        tenant.apply(endpoint(worker=GPU, modelVersion="2", replicas=2))
        tenant.await_condition("DeploymentComplete")
        tenant.apply(endpoint(worker=GPU, modelVersion="3", replicas=2))
        tenant.await_condition("DeploymentComplete", timeout=240)
    assert len(tenant.events("ReplacingInPlace")) == 1


def test_the_doctor_sees_that_a_policy_is_enforced(nodes):
    """The nodes drop what a network plugin would: traffic to the probe's closed port."""
    Release(nodes, {"operator": {"nodeSelector": {"kubernetes.io/hostname": "node1"}}}).install()
    nodes.on_node("node1", "sysctl", "-w", "net.bridge.bridge-nf-call-iptables=1")
    rule = ["FORWARD", "-s", "10.244.1.0/24", "-p", "tcp", "--dport", "8081", "-j", "DROP"]
    nodes.on_node("node1", "iptables", "-I", *rule)
    findings = json.JSONDecoder().raw_decode(run("doctor", "--probe", "-o", "json", env=nodes.env))[0]
    assert {
        "check": "network-policy",
        "result": "ok",
        "message": "a policy kept one pod from another's port",
    } in findings
