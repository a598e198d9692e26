"""What the operator makes as it starts, and what `davit doctor` says of a cluster, on an API server of their own."""

import base64
import json

import pytest
import yaml

from support import until
from support.control_plane import OUR_CRDS, control_plane
from support.manifests import core, merged
from support.programs import Daemon, Gateway, run

VARIANTS = "variantautoscalings.llmd.ai"
CACHES = "localmodelcaches.serving.kserve.io"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """It has no CRD at first, and the tests below add them in turn."""
    with control_plane(tmp_path_factory.mktemp("control-plane"), controllers=None, crds=False) as home:
        yield home


def diagnose(home, *flags, code=0):
    findings = json.JSONDecoder().raw_decode(run("doctor", "-o", "json", *flags, env=home.env, code=code))[0]
    assert all(each.get("nextStep") for each in findings if each["result"] != "ok")
    return "\n".join(f"{each['result']} {each['check']}: {each['message']}" for each in findings)


def definition(plural, **schema):
    crd = yaml.safe_load((OUR_CRDS / f"{plural}.yaml").read_text())
    for version in crd["spec"]["versions"]:
        version["schema"]["openAPIV3Schema"] |= schema
    return crd


def put_crd(home, crd, manager):
    home.kubectl(
        "apply", "--server-side", "--force-conflicts", "--field-manager", manager, "-f", "-", stdin=json.dumps(crd)
    )


def spec_of(home, name):
    return home.api.get(f"{CRDS}/{name}").raise_for_status().json()["spec"]


def test_the_doctor_passes_an_empty_cluster(plane):
    report = diagnose(plane)
    assert "ok permissions: you may install the chart" in report
    assert "ok crds: the operator will install 20 CRDs" in report
    assert "warning nodes: no Linux node is ready" in report


def test_crds_are_installed_and_upgraded_but_never_anothers(plane):
    def install(namespace="default"):
        run("operator", "--prepare", "--install-crds", "-n", namespace, env=plane.env)

    theirs = definition("localmodelcaches", description="Theirs.")
    put_crd(plane, theirs, "kserve")
    put_crd(plane, definition("alternative/inferencepools"), "helm")
    put_crd(plane, definition("variantautoscalings", required=["status"]), "argocd")
    before = spec_of(plane, CACHES)
    install("kube-public")
    names = plane.kubectl("get", "crds", "-o", "name")
    assert len(names.split()) == 20 and "llmserverpools" not in names
    assert spec_of(plane, CACHES) == before
    assert '"required": ["status"]' not in json.dumps(spec_of(plane, VARIANTS))

    # Only the install that has a CRD upgrades it, and only until another project replaces it.
    for description, namespace in [({}, "default"), ({"description": "Theirs."}, "kube-public")]:
        put_crd(plane, definition("variantautoscalings", required=["status"], **description), "llm-d")
        before = spec_of(plane, VARIANTS)
        install(namespace)
        assert spec_of(plane, VARIANTS) == before


def test_tokens_and_the_first_key_are_made_once(plane, keep):
    home, agents = plane.in_new_namespace(), plane.in_new_namespace()
    flags = ["-n", home.namespace, "--release", "r", "--first-key", "--agent-namespace", agents.namespace]

    def tokens_after_starting(count):
        operators = [Daemon("operator", *flags, env=plane.env) for _ in range(count)]
        for operator in operators:
            keep(operator).await_log("waiting for the lease")
        for operator in operators:
            operator.stop()
        secrets = [
            (space, each)
            for space in (home, agents)
            for each in space.list("secrets")
            if each["metadata"]["name"].startswith("r-")
        ]
        return {(space is home, each["metadata"]["name"]): each["data"]["token"] for space, each in secrets}

    tokens = tokens_after_starting(3)
    assert (
        len(tokens) == 4 and len(set(tokens.values())) == 3 and tokens[True, "r-metrics"] == tokens[False, "r-metrics"]
    )
    assert tokens_after_starting(1) == tokens
    first = base64.b64decode(tokens.pop((True, "r-first-token"))).decode()
    gateway = keep(Gateway("gateway", "-n", home.namespace, env=plane.env))
    until(lambda: gateway.http.get("/v1/models").status_code == 401)
    assert gateway.http.get("/v1/models", headers={"X-Api-Key": first}).is_success

    (key,) = home.list("secrets", labelSelector="davit.dev/key=true")
    run("keys", "revoke", first.split("-")[1], "-n", home.namespace, env=plane.env)
    home.kubectl("delete", "secret", "r-first-token")
    assert tokens_after_starting(1) == tokens
    assert [each["metadata"]["uid"] for each in home.list("secrets", labelSelector="davit.dev/key=true")] == [
        key["metadata"]["uid"]
    ]


def add_node(home, name, labels=None, conditions=(), **status):
    ready = [{"type": kind, "status": "True"} for kind in ["Ready", *conditions]]
    node = core("Node", name, metadata={"labels": labels or {}}, status=status | {"conditions": ready})
    home.api.post("/api/v1/nodes", json=node).raise_for_status()


def test_the_doctor_names_each_fault_of_a_cluster(plane):
    gpus = {"nvidia.com/mig-1g.10gb": "7", "ephemeral-storage": "10Gi"}
    add_node(plane, "k3s", capacity=gpus, nodeInfo={"kubeletVersion": "v1.34.1+k3s1"})
    add_node(
        plane,
        "gke",
        {"cloud.google.com/gke-accelerator": "nvidia-l4"},
        nodeInfo={"osImage": "Container-Optimized OS from Google"},
    )
    add_node(plane, "claims", {"nvidia.com/gpu.present": "true"})
    pool = {"name": "claims", "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": "gpu.nvidia.com", "nodeName": "claims", "pool": pool, "devices": [{"name": "gpu-0"}]}
    plane.kubectl(
        "create",
        "-f",
        "-",
        stdin=json.dumps(core("ResourceSlice", "gpus", apiVersion="resource.k8s.io/v1", spec=devices)),
    )
    add_node(plane, "full", conditions=["DiskPressure"])
    add_node(plane, "windows", {"kubernetes.io/os": "windows"})
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    plane.api.post("/api/v1/namespaces", json={"metadata": {"name": "davit-system-agents", "labels": labels}})
    webhook = {
        "clientConfig": {"service": {"namespace": "gone", "name": "convert"}},
        "conversionReviewVersions": ["v1"],
    }
    converted = {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
    put_crd(plane, merged(definition("localmodelcaches", description="Theirs."), converted), "kserve")

    report = diagnose(plane, code=1)
    for line in [
        "ok nodes: 4 Linux nodes ready",
        "ok gpus: the nodes offer 1 gpu.nvidia.com, 7 nvidia.com/mig-1g.10gb",
        "fault gpus: there are cards, but none is offered, on gke",
        "fault gpus: pods need a RuntimeClass to see the GPUs of k3s",
        "warning disk: the largest node has 10 GiB",
        "fault disk: pods are evicted for want of disk on full",
        "warning disk: /mnt is read-only on gke",
        "fault pod-security: the namespace davit-system-agents enforces baseline",
        f"warning crds: kserve installed {CACHES}",
        "converts through the Service gone/convert, which does not exist",
        "warning network-policy: the cluster runs no network plugin",
        "warning hub: http://127.0.0.1:9 cannot be reached",
    ]:
        assert line in report


def test_the_doctor_says_what_its_user_may_not_do(plane, tmp_path):
    plane.kubectl("create", "serviceaccount", "newcomer")
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": plane.kubectl("create", "token", "newcomer").strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    report = diagnose(plane, "--kubeconfig", tmp_path / "kubeconfig", code=1)
    assert "fault permissions: you may not create namespaces, create customresourcedefinitions" in report
    assert "warning nodes: not checked: nodes is forbidden" in report
