"""The operator's side of Instances, on a real API server whose nodes are only objects."""

import base64
import json

import pytest

from support import until
from support.home import Home
from support.instances import A10G, await_phase, edit, instance, setting, stop, worker
from support.manifests import core
from support.programs import Daemon, run

HOST = {"mountPath": "/host", "hostPath": {"path": "/srv"}, "subPath": "a", "readOnly": True}
CARD = {"nvidia.com/gpu.product": "NVIDIA-A10G", "nvidia.com/gpu.memory": "24000"}


@pytest.fixture(scope="module")
def plane(own_plane):
    """The operator acts in every namespace, and the nodes are counted."""
    return own_plane


def add_node(home, name, resources, labels, annotations=None):
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": f"host-{name}",
        **labels,
    }
    status = {"allocatable": {"cpu": "32", **resources}, "conditions": [{"type": "Ready", "status": "True"}]}
    metadata = {"labels": labels, "annotations": annotations}
    home.api.post("/api/v1/nodes", json=core("Node", name, metadata=metadata, status=status)).raise_for_status()


@pytest.fixture(scope="module")
def admin(plane):
    """Davit's own namespace."""
    home = plane.in_new_namespace()
    add_node(plane, "plain", {"nvidia.com/gpu": "2"}, CARD)
    with Daemon("operator", "-n", home.namespace, env=plane.env):
        yield home


@pytest.fixture
def team(admin, tenant):
    until(lambda: tenant.get("serviceaccounts", "default"))
    return tenant


def pod_of(home, name="lab"):
    return until(lambda: home.get("pods", name))["spec"]


def test_what_is_left_out_comes_from_the_type_and_what_is_given_is_kept(team):
    ports = [{"port": 53, "protocol": "UDP", "name": "dns"}, {"port": 53}]
    team.apply(
        instance(type=A10G, command=["sleep", "9"], nodeName="plain", ports=ports, resources={"accelerator": "2"}),
        instance(
            "given", type=A10G, resources={"cpu": "1500m", "ram": "100Gi", "acceleratorPartitionedProfile": "1g.5gb"}
        ),
        instance("cores", resources={"cpu": 3}),
    )
    pod = pod_of(team)
    (main,) = pod["containers"]
    limits = {"cpu": "16", "memory": str(128 << 30), "ephemeral-storage": str(15 << 30), "nvidia.com/gpu": "2"}
    assert (main["resources"]["limits"], main["resources"]["requests"]["cpu"]) == (limits, "1600m")
    assert (main["args"], "command" in main, "nodeName" in pod) == (["sleep", "9"], False, False)
    assert (pod["nodeSelector"], pod["automountServiceAccountToken"]) == (
        {"kubernetes.io/hostname": "host-plain"},
        False,
    )
    assert [port["name"] for port in team.get("services", "lab")["spec"]["ports"]] == ["udp-53", "tcp-53"]
    given = pod_of(team, "given")["containers"][0]["resources"]["limits"]
    assert (given["cpu"], given["memory"], given["nvidia.com/gpu"]) == ("1500m", str(100 << 30), "1")
    await_phase(team, "Scheduling", "given", "offers no partitions")
    assert pod_of(team, "cores")["containers"][0]["resources"]["limits"]["memory"] == str(6 << 30)


SLICE, PARTITION = {"acceleratorSlicedCoresPercentage": 25}, {"acceleratorPartitionedProfile": "3g.40gb"}
GPUSTACK = {"gpu": "1", "gpu.sliced": "128", "gpu.partitioned": "7", "gpu.partitioned.mig-3g.40gb": "2"}


@pytest.mark.parametrize(
    ("product", "offered", "asked", "expected", "remaining"),
    [
        ("hami", {"gpu": "20"}, SLICE, {"gpu": "1", "gpumem-percentage": "25", "gpucores": "25"}, "1 175 0"),
        ("mig", {"mig-3g.40gb": "2"}, PARTITION, {"mig-3g.40gb": "1"}, "0 0 1"),
        (
            "sliced",
            GPUSTACK,
            SLICE,
            {
                "gpu.sliced": "1",
                "gpu.sliced.memory-percentage": "25",
                "gpu.sliced.cores-percentage": "25",
                "gpu.sliced.units": "400k",
            },
            "0 75 2",
        ),
        (
            "parted",
            GPUSTACK,
            PARTITION,
            {"gpu.partitioned": "1", "gpu.partitioned.mig-3g.40gb": "1", "gpu.partitioned.units": "800k"},
            "1 100 1",
        ),
    ],
)
def test_part_of_a_card_is_asked_for_in_each_stacks_own_words(team, product, offered, asked, expected, remaining):
    def named(amounts):
        return {f"nvidia.com/{name}": amount for name, amount in amounts.items()}

    notes = {"hami.io/node-nvidia-register": "GPU-a,10,81920,100,A100,0,true:GPU-b,10,81920,100,A100,0,true:"}
    add_node(
        team,
        product,
        named(offered),
        named({"gpu.product": product, "gpu.memory": "81920"}),
        notes if product == "hami" else None,
    )
    kind = f"gpustack--nvidia-{product}-linux-amd64"
    team.apply(instance(type=kind, resources=asked))
    limits = pod_of(team)["containers"][0]["resources"]["limits"]
    assert {name: amount for name, amount in limits.items() if "/" in name} == named(expected)

    granted = {"hami.io/vgpu-devices-allocated": "GPU-b,NVIDIA,20480,25:;"} if product == "hami" else {}
    binding = core("Binding", "lab", metadata={"annotations": granted}, target={"name": product})
    team.api.post(team.path("pods", "lab", "binding"), json=binding).raise_for_status()
    fields = " ".join(f"{{.status.accelerator{part}.remaining}}" for part in ("", "Sliced", "Partitioned"))
    until(lambda: team.kubectl("get", "instype", kind, "-o", f"jsonpath={fields}") == remaining)
    cards = await_phase(team, "Initializing")["allocations"][0].get("accelerators")
    assert cards == ([{"id": "GPU-b", "mode": 3, "allocated": 400_000}] if granted else None)


def mounting(**volume):
    return {"additionalVolumes": [{"mountPath": "/a", "secret": {"name": "a"}, **volume}]}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"volume": {"persistent": {"name": "a"}}}, "spec.volume"),
        (mounting(configMap={"name": "a"}), "spec.additionalVolumes[0]"),
        (mounting(subPath="a/../.."), "spec.additionalVolumes[0]"),
        (mounting(mountPath="/workspace"), "spec.additionalVolumes[0].mountPath"),
        (mounting(mountPath="/a/../workspace"), "spec.additionalVolumes[0].mountPath"),
        ({"resources": SLICE | PARTITION}, "spec.resources"),
        ({"resources": {"accelerator": "500m"}}, "spec.resources.accelerator"),
    ],
)
def test_a_bad_manifest_is_refused_by_its_field_however_it_is_sent(team, spec, field):
    assert field in team.apply(instance(**spec), code=1)
    answer = team.api.post(team.path("instances"), json=instance(**spec))
    assert field in (await_phase(team, "Refused")["phaseMessage"] if answer.is_success else answer.text)
    assert team.list("pods") == []


@pytest.mark.parametrize(
    ("spec", "saying"),
    [
        ({"type": A10G[:-1]}, f'spec.type: there is no InstanceType {A10G[:-1]}; did you mean "{A10G}"'),
        ({"nodeName": "absent"}, "spec.nodeName: there is no node"),
        ({"resources": {"accelerator": 1}}, "spec.resources.accelerator: the type has none"),
        ({"type": A10G, "resources": {"accelerator": 3}}, "more than 2"),
        ({"resources": {"localStorage": "101Gi"}}, "at most 100Gi"),
        ({"privileged": True}, "instance-privileged-allowed"),
    ],
)
def test_what_the_cluster_cannot_give_is_refused_and_starts_nothing(team, spec, saying):
    team.apply(instance(ports=[{"port": 80}], **spec))
    await_phase(team, "Refused", saying=saying)
    assert team.list("pods") == team.list("services") == []


def test_only_the_node_and_the_additional_volumes_unlock_with_a_stop(team):
    team.apply(instance(), core("Secret", "a"))
    pod_of(team)
    for change in ({"nodeName": "plain"}, mounting(), {"nodeName": "plain", "stop": True}):
        assert "only while the Instance is stopped" in edit(team, **change).text
    assert edit(team, displayName="Mine").is_success
    stop(team)
    for change in ({"image": "b"}, {"command": ["a"]}, {"type": A10G}, {"resources": {"cpu": 1}}, {"privileged": True}):
        assert f"{next(iter(change))} is immutable" in edit(team, **change).text
    edit(team, nodeName="plain", stop=False, **mounting()).raise_for_status()
    assert pod_of(team)["nodeSelector"] == {"kubernetes.io/hostname": "host-plain"}


def test_a_host_path_is_judged_only_when_gained_or_widened(admin, team):
    def allow(home, value):
        home.apply(setting("instance-host-path-volume-allowed", value))
        until(lambda: home.kubectl("get", "settings", "-o", "jsonpath={.items[0].status.description}"))

    def restart_with(**change):
        edit(team, stop=True).raise_for_status()
        await_phase(team, "Stopped")
        edit(team, stop=False, additionalVolumes=[HOST | change]).raise_for_status()

    allow(team, "true")
    team.apply(instance(additionalVolumes=[HOST]))
    await_phase(team, "Refused", saying="spec.additionalVolumes[0].hostPath")
    allow(admin, "true")
    pod_of(team)
    allow(admin, "false")
    until(lambda: admin.kubectl("get", "settings", "-o", "jsonpath={.items[0].status.value}") == "false")

    for wider in ({"readOnly": False}, {"subPath": "ab"}, {"subPath": ""}, {"hostPath": {"path": "/"}}):
        restart_with(**wider)
        await_phase(team, "Refused")
    restart_with(subPath="a/b", mountPath="/moved")
    assert pod_of(team)["containers"][0]["volumeMounts"][1]["subPath"] == "a/b"
    restart_with()
    await_phase(team, "Refused")
    team.davit("delete", "inst", "--all")
    until(lambda: admin.list("configmaps", labelSelector="davit.dev/host-access") == [])

    for closed in (admin, Home(admin.kubeconfig, admin.env, "kube-system")):
        closed.apply(instance())
        await_phase(closed, "Refused", saying="metadata.namespace")


def test_passwords_move_to_secrets_and_leave_no_copy(admin, team):
    bucket = {"endpoint": "https://s3.test", "accessKey": "key", "secretKey": "hunter2"}
    login = worker("InstanceImagePullSecret", "registry", registry="registry.test", username="me", password="hunter2")
    team.kubectl(
        "apply",
        "-f",
        "-",
        stdin=json.dumps(login) + json.dumps(worker("InstancePersistentVolumeType", "bucket", s3=bucket)),
    )
    until(
        lambda: (
            "hunter2" not in team.kubectl("get", "instanceimagepullsecrets,instancepersistentvolumetypes", "-o", "json")
        )
    )
    stored = json.loads(base64.b64decode(team.get("secrets", "registry")["data"][".dockerconfigjson"]))
    assert base64.b64decode(stored["auths"]["registry.test"]["auth"]) == b"me:hunter2"
    parameters = until(lambda: json.loads(team.kubectl("get", "storageclass", "-o", "json"))["items"])[0]["parameters"]
    keys = admin.get("secrets", parameters["csi.storage.k8s.io/provisioner-secret-name"])["data"]
    assert base64.b64decode(keys["secretAccessKey"]) == b"hunter2"
    team.kubectl(
        "patch", "instancepersistentvolumetype/bucket", "--type=merge", "-p", '{"spec":{"s3":{"secretKey":"b"}}}'
    )
    name = parameters["csi.storage.k8s.io/provisioner-secret-name"]
    until(lambda: admin.get("secrets", name)["data"] == keys | {"secretAccessKey": "Yg=="})

    team.apply(core("Secret", "theirs"), worker("InstanceSSHPublicKey", "theirs", data="ssh-ed25519 AAAA"))
    assert "exists already" in until(lambda: team.events("Failed"))[0]
    assert "data" not in team.get("secrets", "theirs")


def test_the_longest_name_gets_a_pod_a_service_and_a_host_key(team):
    name = "2." + "a" * 251
    team.apply(core("Secret", "me"), instance(name, sshPublicKey={"name": "me"}))
    volumes = {each["name"]: each for each in pod_of(team, name)["volumes"]}
    assert team.get("secrets", volumes["ssh-host"]["secret"]["secretName"])
    (service,) = team.list("services")
    assert service["metadata"]["ownerReferences"][0]["name"] == name


def test_a_model_on_a_claim_is_mounted_read_only_at_its_own_path(team):
    source = {"persistentVolumeClaim": {"claimName": "models", "path": "qwen"}}
    mounts = [{"mountPath": "/model", "model": {"artifactRef": {"name": "qwen"}}}]
    team.apply(worker("ModelArtifact", "qwen", source=source), instance(additionalVolumes=mounts))
    await_phase(team, "Starting", saying='"models" not found')
    team.apply(worker("InstancePersistentVolume", "models"))
    mount = pod_of(team)["containers"][0]["volumeMounts"][1]
    assert (mount["mountPath"], mount["subPath"], mount["readOnly"]) == ("/model", "qwen", True)


def test_the_process_runtime_refuses_an_instance_and_says_what_to_do(machine, env, tmp_path):
    assert "--runtime podman" in machine.apply(instance(), code=1)
    absent = run("up", "--runtime", "docker", "--data-dir", tmp_path / "other", env=env | {"PATH": "/nowhere"}, code=1)
    assert '"docker" is not on PATH' in absent
