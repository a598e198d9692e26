"""`davit operator` and `davit gateway` against a real API server. No pod runs here, so tests play the kubelet."""

import json
import signal
import ssl
import sys

import pytest
import yaml

from support import ROOT, until
from support.control_plane import control_plane, install_crds, make_certificate, write_kubeconfig
from support.load import connect, post
from support.manifests import core, endpoint, from_hub, variables
from support.programs import Daemon, Gateway, metric, run
from support.servers import Call, Server

FSX = {"modelSourceType": "fsx", "fsxStorage": {"fileSystemId": "fs-1"}, "modelLocation": "llama"}


@pytest.fixture(scope="module")
def plane(own_plane):
    """One of these operators acts in every namespace."""
    return own_plane


def set_pod_status(home, pod, **status):
    home.patch(home.path("pods", pod["metadata"]["name"], "status"), {"status": status}).raise_for_status()


def test_a_standby_takes_over_and_an_upgrade_restarts_no_model(tenant, operator):
    first = operator("--helper-image", "davit:1")
    first.await_log("leading")
    second = operator("--helper-image", "davit:2")
    pinned = {"huggingFaceModel": {"commitSHA": "a" * 40}}
    tenant.serve(from_hub(source=pinned, replicas=0))
    before = tenant.get("deployments", "chat")["spec"]["template"]
    assert "leading" not in second.log()

    assert first.stop() == 0
    tenant.serve(from_hub(source=pinned, replicas=0, maxDeployTimeInSeconds=99))
    assert tenant.get("deployments", "chat")["spec"]["template"] == before
    tenant.serve(from_hub(source=pinned, replicas=0, modelVersion="2"))
    assert tenant.get("deployments", "chat")["spec"]["template"]["spec"]["initContainers"][0]["image"] == "davit:2"


def test_a_leader_that_cannot_renew_stops_writing(tenant, operator, tmp_path):
    def allow(resources):
        rules = [{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}]
        tenant.kubectl(
            "apply",
            "-f",
            "-",
            stdin=json.dumps(core("Role", "operator", apiVersion="rbac.authorization.k8s.io/v1", rules=rules)),
        )

    allow(["*"])
    tenant.kubectl("create", "serviceaccount", "operator")
    tenant.kubectl(
        "create", "rolebinding", "operator", "--role=operator", f"--serviceaccount={tenant.namespace}:operator"
    )
    kubeconfig = kubeconfig_for(tenant, tmp_path, {"token": tenant.kubectl("create", "token", "operator").strip()})
    leader = operator("--admin-listen", "127.0.0.1:0", KUBECONFIG=kubeconfig)
    admin = leader.await_log(r"admin routes on (\S+)")[1]
    tenant.serve(endpoint(replicas=0))

    allow(["inferenceendpointconfigs", "*/status", "*/scale", "deployments", "pods", "services", "events"])
    until(lambda: metric(admin, "davit_operator_leader") == 0)
    tenant.apply(endpoint(replicas=0, maxDeployTimeInSeconds=99))
    leader.await_log("not the leader")
    assert tenant.get("deployments", "chat")["spec"]["progressDeadlineSeconds"] == 3600
    allow(["*"])
    tenant.await_condition("DeploymentComplete")


def kubeconfig_for(home, folder, user):
    return str(
        write_kubeconfig(folder / "kubeconfig", str(home.api.base_url), home.kubeconfig.parent / "api.crt", user)
    )


def test_every_kind_of_kubeconfig_credential(plane, tmp_path):
    token = plane.api.headers["Authorization"].split()[1]
    (tmp_path / "token").write_text(f"{token}\n")
    credential = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": {"token": token},
    }
    plugin = {
        "apiVersion": credential["apiVersion"],
        "command": sys.executable,
        "args": ["-c", "import os; assert os.environ['KUBERNETES_EXEC_INFO']; print(os.environ['ANSWER'])"],
        "env": variables(ANSWER=json.dumps(credential)),
    }
    for user in ({"tokenFile": "token"}, {"exec": plugin}):
        assert "default" in run(
            "get", "namespaces", "--kubeconfig", kubeconfig_for(plane, tmp_path, user), env=plane.env
        )
    certificate = {
        f"client-{part}": str(plane.kubeconfig.parent / f"clients.{suffix}")
        for part, suffix in [("certificate", "crt"), ("key", "key")]
    }
    refusal = run(
        "get", "namespaces", "--kubeconfig", kubeconfig_for(plane, tmp_path, certificate), env=plane.env, code=1
    )
    assert 'User "clients" cannot list' in refusal


def test_an_absent_crd_is_waited_for(tmp_path, keep):
    home = keep(control_plane(tmp_path, controllers=None, crds=False))
    keep(Daemon("operator", env=home.env)).await_log("CRD is not installed")
    front = keep(Gateway("gateway", env=home.env))
    install_crds(home)
    home.apply(endpoint())
    until(lambda: home.get("deployments", "chat"))
    until(lambda: front.http.get("/v1/models/chat").is_success)


def test_fsx_needs_a_grant_and_its_volume_goes_with_the_endpoint(tenant, operator, engine, tmp_path):
    system = {"FileSystemId": "fs-1", "DNSName": "fs-1.fsx.test", "LustreConfiguration": {"MountName": "abc"}}
    aws = engine(lambda call: call.answer({"FileSystems": [system]}))
    grants = tmp_path / "grants.yaml"
    grants.write_text(yaml.safe_dump({tenant.namespace: {"fileSystems": ["fs-1"]}, "other": {"fileSystems": ["*"]}}))
    operator(
        "--grants",
        grants,
        whole_cluster=True,
        AWS_ENDPOINT_URL=aws.url,
        AWS_ACCESS_KEY_ID="a",
        AWS_SECRET_ACCESS_KEY="b",
    )

    for storage in ({"fileSystemId": "fs-2"}, {"fileSystemId": "fs-1", "dnsName": "fs-2.fsx.us-east-1.amazonaws.com"}):
        tenant.apply(endpoint(replicas=0, kubernetes=None, modelSourceConfig=FSX | {"fsxStorage": storage}))
        tenant.await_condition("DeploymentFailed", saying=f"add it to grants.{tenant.namespace}.fileSystems")
    assert (aws.calls, tenant.get("deployments", "chat")) == ([], None)

    tenant.serve(endpoint(replicas=0, kubernetes=None, modelSourceConfig=FSX))
    assert "/fsx/aws4_request" in aws.calls[0].headers["Authorization"]
    (claim,) = tenant.list("persistentvolumeclaims")
    volume = f"/api/v1/persistentvolumes/{claim['spec']['volumeName']}"
    assert tenant.api.get(volume).json()["spec"]["csi"] == {
        "driver": "fsx.csi.aws.com",
        "volumeHandle": "fs-1",
        "volumeAttributes": {"dnsname": "fs-1.fsx.test", "mountname": "abc"},
    }
    mount = tenant.get("deployments", "chat")["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]
    assert mount["subPath"] == "llama"
    tenant.davit("delete", "iec/chat", "--cascade", "background")
    until(lambda: "deletionTimestamp" in tenant.api.get(volume).json()["metadata"])


def test_a_service_account_must_opt_in(cluster, tenant, operator):
    manifest = endpoint(replicas=0, kubernetes={"serviceAccountName": "reader"})
    operator()
    tenant.apply(manifest)
    tenant.await_condition("DeploymentFailed", saying="custom service accounts are turned off")

    cluster.kubectl("create", "serviceaccount", "reader")
    cluster.apply(manifest)
    cluster.await_condition("DeploymentFailed", saying="has not opted in")
    cluster.kubectl("label", "serviceaccount", "reader", "sagemaker.amazonaws.com/user-assignable=true")
    cluster.await_condition("DeploymentComplete")
    assert cluster.get("deployments", "chat")["spec"]["template"]["spec"]["serviceAccountName"] == "reader"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (
            {"worker": {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}},
            "spec.worker.resources.requests.cpu",
        ),
        ({"worker": {"probes": {"livenessProbe": {"successThreshold": 2}}}}, "livenessProbe.successThreshold"),
    ],
)
def test_an_object_that_cannot_work_fails_alone(cluster, spec, words):
    cluster.api.post(cluster.path("inferenceendpointconfigs"), json=endpoint(**spec)).raise_for_status()
    cluster.await_condition("DeploymentFailed", saying=words)
    cluster.serve(endpoint("other", replicas=0))
    cluster.patch(
        cluster.path("inferenceendpointconfigs", "chat"),
        {"spec": {"replicas": 0, "worker": {"probes": None, "resources": {"limits": None}}}},
    )
    cluster.await_condition("DeploymentComplete")


def test_gateways_follow_pods_and_share_a_limit(tenant, operator, engine, keep):
    mock = engine(lambda call: Call.await_hang_up(call) if b"hold" in call.body else call.answer())
    ready = {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}], "conditions": [{"type": "Ready", "status": "True"}]}
    worker = {"modelInvocationPort": {"containerPort": mock.server_port}, "requestLimits": {"maxConcurrentRequests": 3}}
    running = operator()
    tenant.apply(endpoint(worker=worker, metrics={"enabled": False}))
    (pod,) = until(tenant.pods)
    set_pod_status(tenant, pod, **ready)
    for name in "ab":
        peer = core(
            "Pod", name, metadata={"labels": {"role": "gateway"}}, spec={"containers": [{"name": "a", "image": "a"}]}
        )
        tenant.apply(peer)
        set_pod_status(tenant, peer, **ready)
    tenant.await_condition("DeploymentComplete")
    running.stop(signal.SIGKILL)

    front = keep(
        Gateway(
            "gateway",
            "-n",
            tenant.namespace,
            "--watch-namespace",
            tenant.namespace,
            "--peers",
            "role=gateway",
            env=tenant.env,
        )
    )
    until(lambda: front.metric("davit_gateways") == 2)
    for _ in range(2):
        keep(connect(front.url, post(b'{"model":"chat","prompt":"hold"}')))
    until(lambda: front.metric("davit_requests_in_flight") == 2)
    assert front.chat().status_code == 429
    tenant.davit("delete", "pod", "b")
    until(lambda: front.chat().status_code == 200)
    set_pod_status(tenant, pod, conditions=[{"type": "Ready", "status": "False"}])
    until(lambda: front.metric("davit_replicas") == 0)


class Kubelet(Server):
    """Serves one log, as that of a container's previous run, to the API server."""

    def __init__(self, folder, log):
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(*make_certificate(folder, "kubelet"))
        super().__init__(lambda call: call.answer(log if "previous=true" in call.path else b"loading\n"))

    def server_activate(self):
        self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        super().server_activate()


def test_the_cause_of_a_crash_is_read_from_the_log_once(tenant, operator, keep, tmp_path):
    log = (ROOT / "tests/data/engine-logs/vllm-too-little-memory.log").read_bytes()
    kubelet = keep(Kubelet(tmp_path, log))
    address = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.server_port}},
    }
    operator()
    tenant.apply(endpoint())
    (pod,) = until(tenant.pods)
    tenant.api.post("/api/v1/nodes", json=core("Node", "crashes", status=address)).raise_for_status()
    binding = core("Binding", pod["metadata"]["name"], target={"name": "crashes"})
    tenant.api.post(tenant.path("pods", pod["metadata"]["name"], "binding"), json=binding).raise_for_status()

    ended = {"terminated": {"exitCode": 1, "message": log[-2048:].decode()}}
    container = {"name": "chat", "image": "a", "imageID": "", "ready": False, "restartCount": 2}
    set_pod_status(tenant, pod, containerStatuses=[container | {"state": {"running": {}}, "lastState": ended}])
    failure = tenant.await_condition("DeploymentFailed", saying="exited with code 1: ValueError: Available memory")
    assert "\n" not in failure["message"]
    tenant.apply(endpoint(maxDeployTimeInSeconds=999))
    tenant.await_condition("DeploymentFailed", saying="ValueError: Available memory")
    assert len(kubelet.calls) == len(tenant.events("EngineFailed")) == 1
    tenant.api.delete("/api/v1/nodes/crashes").raise_for_status()


def test_network_policies_go_when_they_are_turned_off(tenant, operator):
    def policies():
        return tenant.kubectl("get", "networkpolicies", "-o", "name").split()

    first = operator()
    tenant.apply(endpoint())
    until(policies)
    first.stop()
    operator("--no-network-policy")
    until(lambda: policies() == [])
