"""What other clusters have and the test nodes lack. No pod runs here, so tests play the scheduler, the kubelet and the
node autoscaler, as their documentation and source describe them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from support import http_client, until
from support.caches import await_copies, cache, node_group, remove
from support.manifests import core, deployment, endpoint, from_hub
from support.programs import Daemon, Gateway, run
from support.seaweed import KEYS

READY = [{"type": "Ready", "status": "True"}]
NO_ROOM = [{"type": "PodScheduled", "status": "False", "message": "0/2 nodes are available: 2 Insufficient gpu."}]
LONGEST_NAME = "3.1-" + "a-long-name." * 20 + "instruct1"


def tell(home, pod, reason, component, later=0):
    when = (datetime.now(UTC) + timedelta(seconds=later)).strftime("%Y-%m-%dT%H:%M:%SZ")
    subject = {"kind": "Pod", **{field: pod["metadata"][field] for field in ("name", "namespace", "uid")}}
    event = core("Event", reason.lower(), involvedObject=subject, reason=reason, message=f"said {component}")
    event |= {"source": {"component": component}, "lastTimestamp": when}
    home.api.post(home.path("events"), json=event).raise_for_status()


@pytest.mark.parametrize(
    ("component", "promise", "refusal"),
    [("cluster-autoscaler", "TriggeredScaleUp", "NotTriggerScaleUp"), ("karpenter", "Nominated", "FailedScheduling")],
)
def test_a_rollout_keeps_the_serving_replica_until_no_node_is_coming(tenant, operator, component, promise, refusal):
    operator("--node-wait", "1s")
    tenant.apply(endpoint(metrics={"enabled": False}))
    (old,) = until(tenant.pods)
    tenant.set_status(old, conditions=READY)
    tenant.await_condition("DeploymentComplete")
    tenant.apply(endpoint(metrics={"enabled": False}, modelVersion="2"))
    (new,) = until(lambda: [pod for pod in tenant.pods() if pod["metadata"]["uid"] != old["metadata"]["uid"]])
    tell(tenant, new, promise, component)
    tenant.set_status(new, conditions=NO_ROOM)
    until(lambda: tenant.seconds_without_room() > 3)
    # Any change to the pod makes the operator decide again.
    tenant.set_status(new, conditions=[NO_ROOM[0] | {"message": "3 Insufficient gpu."}])
    tenant.await_condition("DeploymentInProgress", saying=f"3 Insufficient gpu.; a node is coming: said {component}")
    assert tenant.events("ReplacingInPlace") == []

    tell(tenant, new, refusal, component, later=1)
    until(lambda: tenant.get("pods", old["metadata"]["name"]) is None)


def test_a_pod_with_nvidias_resources_gets_its_runtime_class_and_tolerations(cluster):
    def spec_with(name, resource, **more):
        cluster.apply(endpoint(name, replicas=0, worker={"resources": {"requests": {resource: 1}}}, **more))
        return cluster.pod_spec(name)

    assert "runtimeClassName" not in spec_with("before", "nvidia.com/gpu")
    runtime = core("RuntimeClass", "nvidia", apiVersion="node.k8s.io/v1", handler="nvidia")
    cluster.kubectl("create", "-f", "-", stdin=json.dumps(runtime))
    try:
        mig, tpu = spec_with("mig", "nvidia.com/mig-1g.10gb"), spec_with("tpu", "google.com/tpu")
        chosen = spec_with("chosen", "nvidia.com/gpu", annotations={"davit.dev/runtime-class": "nvidia-cdi"})
    finally:
        cluster.kubectl("delete", "runtimeclass", "nvidia")
    assert [spec.get("runtimeClassName") for spec in (mig, tpu, chosen)] == ["nvidia", None, "nvidia-cdi"]
    assert [each["key"] for each in mig["tolerations"]] == ["nvidia.com/gpu", "nvidia.com/mig-1g.10gb"]
    assert [each["key"] for each in tpu["tolerations"]] == ["google.com/tpu"]
    assert tpu["nodeSelector"] == {"kubernetes.io/os": "linux"}


def test_a_namespace_that_is_hardened_later_gets_pods_that_it_admits(cluster):
    cluster.apply(endpoint())
    until(cluster.pods)
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(f"/api/v1/namespaces/{cluster.namespace}", {"metadata": {"labels": labels}}).raise_for_status()

    def is_replaced():
        cluster.api.delete(cluster.path("pods"), params={"labelSelector": "app=chat"})
        return cluster.pod_spec().get("securityContext", {}).get("runAsNonRoot")

    until(is_replaced)
    until(lambda: any(pod["spec"]["securityContext"].get("runAsNonRoot") for pod in cluster.pods()))


@pytest.mark.parametrize("exits_cleanly", [False, True])
def test_the_status_quotes_an_eviction_while_the_replica_is_missing(cluster, exits_cleanly):
    cluster.apply(endpoint())
    (pod,) = until(cluster.pods)
    tell(cluster, pod, "Evicted", "kubelet")
    words = "was evicted by its node: said kubelet"
    if exits_cleanly:
        cluster.set_status(pod, phase="Succeeded")
    else:
        cluster.set_status(pod, phase="Failed", reason="Evicted", message="said kubelet")
    until(lambda: words in cluster.davit("describe", "iec", "chat").partition("Conditions")[0])
    until(lambda: len(cluster.pods()) == 2)
    own = cluster.list("events", fieldSelector="reason=Evicted,involvedObject.name=chat")
    assert [each["count"] for each in own] == [1]


def test_a_bucket_is_measured_with_the_tenants_credentials_and_never_with_the_operators(tenant, operator, seaweed):
    def from_bucket(name, **annotations):
        source = {"modelSourceType": "s3", "s3Storage": {"bucketName": "models", "region": "us-east-1"}}
        return endpoint(name, annotations, kubernetes=None, modelSourceConfig=source | {"modelLocation": "my model"})

    def disk_of(name):
        return tenant.pod_spec(name)["containers"][0]["resources"].get("requests", {}).get("ephemeral-storage")

    operator(AWS_ENDPOINT_URL=seaweed[0], **KEYS)
    tenant.apply(core("Secret", "own", stringData=KEYS))
    tenant.apply(core("Secret", "elsewhere", stringData=KEYS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}))
    for name in ("own", "elsewhere"):
        tenant.apply(from_bucket(name, **{"davit.dev/source-credentials": name}))
    tenant.apply(from_bucket("none"))
    assert int(disk_of("own").removesuffix("Mi")) - 256 >= sum(map(len, seaweed[1].values())) / 2**20
    tenant.await_condition("DiskRequested", "none", status="False", saying="403")
    tenant.await_condition("DiskRequested", "elsewhere", status="False", saying="names another server")
    assert disk_of("none") is disk_of("elsewhere") is None

    tenant.patch(
        tenant.path("secrets", "elsewhere"), {"stringData": {"AWS_ENDPOINT_URL": seaweed[0]}}
    ).raise_for_status()
    tenant.set_status(until(lambda: tenant.pods("elsewhere"))[0], phase="Failed", reason="Evicted")
    assert until(lambda: disk_of("elsewhere")) == disk_of("own")


def test_windows_and_fargate_nodes_get_no_agent_and_count_for_no_cache(cluster):
    kinds = {
        "linux": {},
        "windows": {"kubernetes.io/os": "windows"},
        "fargate": {"eks.amazonaws.com/compute-type": "fargate"},
    }
    for name, labels in kinds.items():
        node = core("Node", name, metadata={"labels": labels | {"kubernetes.io/hostname": name}})
        cluster.api.post("/api/v1/nodes", json=node).raise_for_status()
    manifests = [node_group("mixed", nodes=kinds), cache("mixed", "hf://acme/mixed", ["mixed"])]

    def with_agents():
        return set(kinds) & set(
            cluster.kubectl("get", "nodes", "-l", "davit.dev/agent", "-o", "jsonpath={..name}").split()
        )

    try:
        cluster.apply(*manifests)
        await_copies(cluster, manifests[1], total=1)
        assert until(with_agents) == {"linux"}
        remove(cluster, *manifests)
        until(lambda: not with_agents())
    finally:
        cluster.kubectl("delete", "nodes", *kinds)


def test_the_longest_name_has_every_child(home):
    assert len(LONGEST_NAME) == 253
    scaling = {"minReplicaCount": 1, "maxReplicaCount": 2}
    home.apply(
        endpoint(
            LONGEST_NAME, modelName="chat", tlsConfig={"tlsCertificateOutputS3Uri": "s3://b"}, autoScalingSpec=scaling
        )
    )
    home.await_condition("CertificateReady", LONGEST_NAME)
    (pod,) = until(lambda: home.list("pods", labelSelector=home.endpoint(LONGEST_NAME)["status"]["selector"]))
    # Kubernetes before 1.34 adds 11 characters for a ReplicaSet, whatever the length.
    assert [len(each["metadata"]["name"]) <= 242 for each in home.list("deployments")] == [True]
    home.await_condition("Autoscaling", LONGEST_NAME)
    assert pod["metadata"]["name"] in home.davit("describe", "iec", LONGEST_NAME)
    until(lambda: [each for each in home.list("configmaps") if each["metadata"]["name"].endswith("-certificate")])
    assert [each["spec"]["selector"]["app"] for each in home.list("services")] == [pod["metadata"]["labels"]["app"]]
    until(lambda: home.events("DeploymentInProgress") + home.events("DeploymentPending"))


def test_long_names_that_begin_alike_serve_apart(hub, machine):
    names = {model: LONGEST_NAME[:-1] + model for model in "ab"}
    for model, name in names.items():
        machine.apply(from_hub(name, modelName=model, replicas=0, autoScalingSpec={"minReplicaCount": 0}))
        machine.await_condition("Autoscaling", name)
    assert len({machine.chat(model).raise_for_status().json()["system_fingerprint"] for model in names}) == 2
    assert "files" in machine.davit("logs", names["a"], "-c", "fetch-model")
    machine.davit("delete", "iec", names["a"])
    assert machine.chat("b").is_success and len(machine.list("pods")) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("runAsUsr: 1000", 'did you mean "runAsUser"'),
        ("runAsUser: root", "runAsUser"),
        ("fsGroup: 1", "fsGroup"),
        ("{runAsUser: 1", "davit.dev/security-context:"),
    ],
)
def test_a_mistake_in_a_security_context_is_named(env, text, words):
    manifest = endpoint(annotations={"davit.dev/security-context": text})
    assert words in run("validate", "-f", "-", env=env, stdin=json.dumps(manifest), code=1)


def test_every_interface_means_both_families(env, keep):
    engine = keep(Daemon("sim-engine", "--listen", "[::1]:0", env=env))
    backend = engine.await_log(r"http://\[::1\]:\d+")[0]
    gateway = keep(
        Gateway("gateway", "--listen", ":0", "--no-auth", "--backend", backend, "--access-log", "-", env=env)
    )
    for host in ("127.0.0.1", "[::1]"):
        answer = http_client.post(f"http://{host}:{gateway.port}/v1/completions", json={"model": "sim", "prompt": "a"})
        assert answer.is_success


def test_the_operator_sets_the_gateways_count_unless_an_autoscaler_has_it(plane, tenant, operator):
    served = plane.in_new_namespace()
    tenant.apply(deployment("gateway"))
    flags = ["--watch-namespace", served.namespace, "--gateways", "gateway"]
    first = operator(*flags, "--min-gateways", "2", whole_cluster=True)
    tenant.await_replicas(2, "gateway")
    first.stop()

    tenant.kubectl("autoscale", "deployment/gateway", "--max", "9")
    operator(*flags, "--min-gateways", "3", whole_cluster=True)
    # This comes at the end of a round.
    served.apply(endpoint(autoScalingSpec={"minReplicaCount": 1}))
    served.await_condition("Autoscaling")
    assert tenant.replicas("gateway") == 2
    tenant.kubectl("delete", "hpa/gateway")
    tenant.await_replicas(3, "gateway")
