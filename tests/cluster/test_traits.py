"""The test cluster with the traits of real ones: hardened namespaces, quotas, drains and kubelets that evict."""

import json
import os
import subprocess

import pytest

from support import until
from support.groups import await_groups, spread
from support.load import SteadyStreams, official_client, open_stream, text_of
from support.manifests import core, endpoint, from_hub
from support.programs import run

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
BOUNDED = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "500m", "memory": "256Mi"}}


def create(home, *objects):
    home.kubectl("apply", "-f", "-", stdin="\n---\n".join(map(json.dumps, objects)))


def set_quota(home, **hard):
    create(home, core("ResourceQuota", "quota", spec={"hard": hard}))
    until(lambda: home.get("resourcequotas", "quota").get("status", {}).get("used"))


def evict(home, pod):
    name = pod["metadata"]["name"]
    eviction = core("Eviction", name, apiVersion="policy/v1")
    home.api.post(home.path("pods", name, "eviction"), json=eviction).raise_for_status()


@pytest.fixture
def restricted(tenant):
    tenant.patch(f"/api/v1/namespaces/{tenant.namespace}", {"metadata": {"labels": RESTRICTED}}).raise_for_status()
    return tenant


def test_a_non_root_image_runs_under_pod_security_a_quota_and_a_limit_range(restricted, release, hub):
    set_quota(restricted, **{"requests.cpu": "200m", "limits.cpu": "1", "limits.memory": "512Mi"})
    limits = {"type": "Container", "min": {"memory": "100Mi"}, "max": {"memory": "300Mi"}}
    create(restricted, core("LimitRange", "limits", spec={"limits": [limits]}))
    worker = {"image": "localhost/shipped:test", "resources": BOUNDED}
    name = "3.1-" + "a-long-name." * 20 + "instruct"
    restricted.serve(from_hub(name, hub.repository, modelName="chat", worker=worker))
    assert text_of(open_stream(official_client(release.url, release.token), max_tokens=2)) == "1 2"

    context = {"davit.dev/security-context": "runAsUser: 1234", "davit.dev/pod-security-context": '{"fsGroup": 99}'}
    source = {"prefetchEnabled": True}
    restricted.serve(from_hub("root", hub.repository, source, annotations=context, worker={"resources": BOUNDED}))
    script = 'id -u; id -G; stat -c %u "$MODEL_PATH/config.json"'
    assert restricted.kubectl("exec", "deployment/root", "--", "sh", "-c", script).split() == [
        "1234",
        "0",
        "99",
        "1234",
    ]


def test_the_status_quotes_each_refusal(restricted):
    restricted.apply(endpoint("root"), endpoint("special", {"davit.dev/runtime-class": "absent"}))
    restricted.apply(endpoint("host", kubernetes={"volumes": [{"name": "weights", "hostPath": {"path": "/tmp"}}]}))
    restricted.await_condition("DeploymentFailed", "root", saying="has runAsNonRoot and image will run as root")
    restricted.await_condition("DeploymentFailed", "special", saying='RuntimeClass "absent" not found')
    restricted.await_condition("DeploymentFailed", "host", saying='violates PodSecurity "restricted:latest"')
    set_quota(restricted, **{"limits.memory": "1Mi"})
    restricted.apply(endpoint("large", worker={"resources": BOUNDED}))
    restricted.await_condition("DeploymentFailed", "large", saying="exceeded quota: quota, requested: limits.memory")


def test_a_quota_fills_with_whole_groups_and_not_with_their_leaders(tenant):
    set_quota(tenant, pods="4")
    tenant.apply(spread(replicas=5))
    await_groups(tenant, 2)
    assert not tenant.events("GroupGaveWay")


def test_a_quota_is_charged_once_for_each_part_of_a_group_that_takes_several_tries(tenant):
    set_quota(tenant, pods="3", services="2")
    tenant.apply(spread(nodes=3, replicas=2))
    # Only a group that has all its workers goes to the scheduler, and the cluster has two nodes.
    reasons = until(lambda: tenant.events("GroupGaveWay"), timeout=120)
    assert any("a replica needs 3 nodes" in reason for reason in reasons), reasons


def test_a_quota_with_no_room_for_an_extra_replica_holds_up_no_rollout(tenant, release):
    set_quota(tenant, pods="1")
    tenant.serve(endpoint())
    with SteadyStreams(release.url, release.token, clients=2):
        tenant.serve(endpoint(modelVersion="2"))
    assert len(tenant.events("ReplacingInPlace")) == 1


def test_weights_request_their_disk_and_an_eviction_is_reported(tenant, hub):
    hub.push({"config.json": b"{}", "model.safetensors": os.urandom(4 << 20), "model.onnx": bytes(30 << 20)})
    tenant.serve(from_hub("roomy", hub.repository))
    assert tenant.pod_spec("roomy")["containers"][0]["resources"] == {"requests": {"ephemeral-storage": "261Mi"}}

    volumes = [{"name": "weights", "emptyDir": {"sizeLimit": "1Mi"}}]
    tenant.apply(from_hub("cramped", hub.repository, kubernetes={"volumes": volumes}))
    (first, *_) = until(lambda: tenant.pods("cramped"))
    words = f'{first["metadata"]["name"]} was evicted by its node: Usage of EmptyDir volume "weights" exceeds'
    until(lambda: any(words in message for message in tenant.events("Evicted")), timeout=180)
    hub.push({"config.json": b"{}"})


def test_a_drained_replica_serves_until_its_successor_does(tenant, release):
    def running_besides(*known):
        return [
            pod for pod in tenant.pods() if pod["status"]["phase"] == "Running" and pod["status"]["podIP"] not in known
        ]

    def make_ready(pod):
        tenant.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/tmp/ready")

    def answering():
        return next(
            open_stream(official_client(release.url, release.token), max_tokens=1)
        ).system_fingerprint.partition(":")[0]

    # With no metrics to read and no requests, only the handover keeps a connection to the engine.
    probe = {"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 1, "timeoutSeconds": 30}
    tenant.apply(endpoint(worker={"probes": {"readinessProbe": probe}}, metrics={"enabled": False}))
    (old,) = until(running_besides)
    make_ready(old)
    tenant.await_condition("DeploymentComplete")
    node = old["spec"]["nodeName"]
    command = ["kubectl", "drain", node, "--pod-selector=app=chat", "--delete-emptydir-data", "--timeout=170s"]
    try:
        with subprocess.Popen(command, env=tenant.env, stdout=subprocess.DEVNULL) as drain:
            (new,) = until(lambda: running_besides(old["status"]["podIP"]))
            # Without that connection, the hook would end after two seconds.
            with pytest.raises(subprocess.TimeoutExpired):
                drain.wait(5)
            assert answering() == old["status"]["podIP"]
            make_ready(new)
        assert (drain.returncode, answering()) == (0, new["status"]["podIP"])
    finally:
        tenant.kubectl("uncordon", node)


def test_an_evicted_replica_goes_when_no_successor_can_start(tenant, release):
    tenant.serve(endpoint(instanceType="ml.mapped"))
    (old,) = tenant.pods()
    tenant.kubectl("cordon", "node2")
    try:
        evict(tenant, old)
        until(lambda: tenant.get("pods", old["metadata"]["name"]) is None)
    finally:
        tenant.kubectl("uncordon", "node2")
    assert len(tenant.events("NoSuccessor")) == 1


def test_requests_are_held_when_an_evicted_engine_cannot_be_kept(tenant, release):
    """Its image has no shell for the hook, so it gets SIGTERM at once."""
    tenant.serve(endpoint(worker={"image": "localhost/shipped:test"}))
    (old,) = tenant.pods()
    evict(tenant, old)

    def is_answered_by_another():
        client, messages = official_client(release.url, release.token), [{"role": "user", "content": "hello"}]
        answer = client.chat.completions.create(model="chat", messages=messages, max_tokens=2)
        return not answer.system_fingerprint.startswith(old["status"]["podIP"] + ":")

    until(is_answered_by_another)


def diagnose(home, *flags, code):
    output = run("doctor", "-o", "json", *flags, env=home.env, code=code)
    return json.JSONDecoder().raw_decode(output)[0]


def test_the_doctor_passes_the_install_and_finds_out_whether_policies_are_enforced(nodes, release):
    findings = diagnose(nodes, "--probe", code=1)
    faults = [(each["check"], each["message"]) for each in findings if each["result"] == "fault"]
    assert faults == [("network-policy", "a pod reached a port that a policy closes")]
    assert "davit-gateway has 2 of 2 pods ready" in [each["message"] for each in findings]
    until(lambda: not [pod for pod in release.home.list("pods") if "doctor" in pod["metadata"]["name"]])
