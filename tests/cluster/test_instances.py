"""Instances on real kubelets, with a GPU that is only a number in a node's status."""

import json

import pytest
import yaml

from support import shared, until
from support.caches import node_group, remove
from support.home import Home
from support.instances import A10G, SshUser, await_phase, instance, use_workspace, worker, workspace
from support.manifests import core

IDLE = ["sleep", "600"]


@pytest.fixture(scope="module", autouse=True)
def _card(nodes, release):
    def set_cards(count, product):
        nodes.patch(
            "/api/v1/nodes/node2", {"metadata": {"labels": {"nvidia.com/gpu.product": product}}}
        ).raise_for_status()
        status = {"capacity": {"nvidia.com/gpu": count}, "allocatable": {"nvidia.com/gpu": count}}
        nodes.patch("/api/v1/nodes/node2/status", {"status": status}).raise_for_status()

    set_cards("1", "NVIDIA-A10G")
    yield
    set_cards(None, None)


def free_cards(home):
    return home.kubectl("get", "instancetype", A10G, "-o", "jsonpath={.status.accelerator.remaining}")


def test_a_person_works_on_the_card_while_another_waits_for_it(tenant, tmp_path):
    source = {"hostPath": {"path": "/var/lib/homes", "type": "DirectoryOrCreate"}, "storageClassName": "by-hand"}
    volume = core(
        "PersistentVolume", "home", spec={"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"], **source}
    )
    tenant.kubectl("apply", "-f", "-", stdin=json.dumps(volume))
    me = SshUser(tenant, tmp_path)
    tenant.apply(
        me.manifest, worker("InstancePersistentVolume", "home", type="by-hand"), workspace(type=A10G, command=IDLE)
    )
    use_workspace(me, SshUser(tenant, tmp_path, "stranger"), tmp_path)
    status = await_phase(tenant, "Ready")
    assert (status["nodeName"], status["hostIPs"]) == ("node2", [{"ip": status["accessAddresses"][0]}])
    assert status["allocations"] == [{"id": "a10g", "manufacturer": "nvidia"}]
    until(lambda: free_cards(tenant) == "0")

    tenant.apply(instance("second", type=A10G, command=IDLE, resources={"acceleratorSlicedMemoryPercentage": 20}))
    assert "offers no slices" in await_phase(tenant, "Pending", "second", "Insufficient nvidia.com/gpu")["phaseMessage"]
    tenant.davit("delete", "inst/lab")
    await_phase(tenant, "Ready", "second")
    assert tenant.get("persistentvolumeclaims", "home")["status"]["phase"] == "Bound"
    tenant.davit("delete", "inst/second")


def test_ssh_works_in_an_image_with_no_shell_and_a_model_from_the_hub_is_read_only(
    nodes, tenant, release, hub, tmp_path
):
    hub.repository, hub.token = "acme/private", "hf_secret"
    hub.push({"config.json": b"weights"})
    nodes.add_image("bare", "/usr/bin/sleep", with_shell=False)
    me, group = SshUser(tenant, tmp_path), node_group("artifacts", release.values["cache"]["path"])
    artifact = worker(
        "ModelArtifact", "model", source={"huggingFace": {"repository": hub.repository, "secretRef": {"name": "hub"}}}
    )
    mounts = [{"mountPath": path, "model": {"artifactRef": {"name": "model"}}} for path in ("/model", "/again")]
    lab = instance(image="localhost/bare:test", command=IDLE, sshPublicKey={"name": "me"}, additionalVolumes=mounts)
    tenant.apply(me.manifest, artifact, lab)
    await_phase(tenant, "Starting", saying='there is no Secret "hub"')
    tenant.apply(core("Secret", "hub", stringData={"token": hub.token}))
    await_phase(tenant, "Starting", saying="needs a LocalModelNodeGroup")
    tenant.apply(group)
    me.await_ssh()
    assert me.ssh('read -r line </model/config.json; echo "$line"') == "weights\n"
    assert "Read-only" in me.ssh("echo >/again/new", code=1)

    tenant.davit("delete", "mart/model", "--cascade", "background", "--wait=false")
    assert tenant.get("modelartifacts", "model")["status"]["resolved"]["revision"] == hub.head
    tenant.davit("delete", "inst/lab")
    until(lambda: tenant.kubectl("get", "modelartifacts,localmodelnamespacecaches,pvc", "-o", "name") == "")
    remove(tenant, group)
    hub.repository, hub.token = "acme/tiny", None


def test_every_public_manifest_applies(nodes):
    team = Home(nodes.kubeconfig, nodes.env, "team-a")
    paths = [
        path
        for path in sorted(shared("upstream/manifests/instance").glob("*.yaml"))
        if "apiVersion" in next(yaml.safe_load_all(path.read_text()))
    ]
    assert len(paths) >= 7
    for path in paths:
        team.davit("apply", "--create-namespace", "-f", path)
        team.kubectl("apply", "--dry-run=server", "-f", path)
    until(lambda: {pod["metadata"]["name"] for pod in team.list("pods")} == {"sliced-demo", "sliced-workspace"})
    await_phase(team, "Starting", "model-workspace", "waiting for app-config")
    until(lambda: team.get("secrets", "registry-creds") and team.get("persistentvolumeclaims", "team-a-home"))
    assert team.kubectl("get", "storageclass", "shared-nfs", "-o", "jsonpath={.parameters.server}") == "10.0.0.25"
    team.davit("delete", "instances", "--all")
