"""`davit validate` and `davit render`, and the agreement between the binary's rules and the CRD's."""

import json
import re
import subprocess

import pytest
import yaml

from support import DAVIT, ROOT, shared
from support.manifests import core, deployment, endpoint, from_hub, pool
from support.programs import run

BAD_MANIFESTS = [
    ({"instanceType": "ml.g5.xlarge", "instanceTypes": ["ml.g6.xlarge"]}, "give only one of instanceType"),
    ({"dnsConfig": {"hostedZoneId": "Z1"}}, "dnsConfig needs tlsConfig.customCertificateConfig"),
    ({"kubernetes": None}, "a kubernetesVolume source needs a volume named like"),
    ({"modelSourceConfig": {"modelLocation": "a"}}, "is mounted whole and takes no modelLocation"),
    ({"modelSourceConfig": {"modelSourceType": "huggingface"}}, "a huggingface source needs huggingFaceModel"),
    ({"modelSourceConfig": {"modelSourceType": "s3"}}, "an s3 source needs s3Storage"),
    ({"modelSourceConfig": {"modelSourceType": "fsx"}}, "an fsx source needs fsxStorage"),
    ({"autoScalingSpec": {"minReplicaCount": 6}}, "maxReplicaCount is below minReplicaCount"),
    ({"kvCacheSpec": {"l2CacheSpec": {}}}, "l2CacheSpec needs l2CacheBackend"),
    ({"kvCacheSpec": {"l2CacheSpec": {"l2CacheBackend": "Redis"}}}, "the redis backend needs l2CacheLocalUrl"),
    ({"replicas": -1}, "spec.replicas"),
    ({"replicas": 2**31}, "spec.replicas"),
    ({"modelName": None}, "modelName"),
    ({"worker": {"modelInvocationPort": {"containerPort": "http"}}}, "containerPort"),
]


@pytest.mark.parametrize(("spec", "words"), BAD_MANIFESTS)
def test_the_binary_and_the_crd_refuse_the_same_manifests(env, cluster, spec, words):
    manifest = endpoint(**spec)
    assert words in run("validate", "-f", "-", stdin=json.dumps(manifest), env=env, code=1)
    refused = cluster.api.post(cluster.path("inferenceendpointconfigs"), json=manifest)
    assert refused.status_code == 422
    assert words in refused.json()["message"]


def test_every_mistake_is_reported_with_its_place_and_a_suggestion(env, tmp_path):
    text = (ROOT / "examples/simulated.yaml").read_text()
    path = tmp_path / "chat.yaml"
    path.write_text(text.replace("containerPort", "containerport").replace("replicas: 2", "replicas: two"))
    lines = run("validate", "-f", path, env=env, code=1).splitlines()
    assert lines[0].startswith(f"{path}:8:3: spec.replicas: ")
    assert lines[-1] == (
        f'{path}:19:7: spec.worker.modelInvocationPort: unknown field "containerport"; did you mean "containerPort"?'
    )


def remarks(env, command, *objects):
    """The lines on standard error of a command that succeeds, each without its file's name."""
    text = yaml.safe_dump_all(objects, sort_keys=False)
    done = subprocess.run([DAVIT, *command.split(), "-f", "-"], input=text, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr.replace("<stdin>:", "").splitlines()


def stub(api_version, kind):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "it"}}


FOREIGN = [
    stub("rbac.authorization.k8s.io/v1", "Role"),
    stub("rbac.authorization.k8s.io/v1", "RoleBinding"),
    stub("gateway.networking.k8s.io/v1", "Gateway"),
    stub("serving.knative.dev/v1", "Service"),
    stub("longhorn.io/v1beta2", "Setting"),
    stub("serving.kserve.io/v1beta1", "InferenceService"),
    stub("apps/v1", "StatefulSet"),
    stub("batch/v1", "Job"),
    stub("v1", "PersistentVolume"),
]


@pytest.mark.parametrize("command", ["validate", "render"])
def test_other_projects_kinds_are_skipped_with_a_note(env, command):
    notes = remarks(env, command, *FOREIGN, endpoint())
    assert len(notes) == len(FOREIGN)
    assert notes[1] == (
        '6:1: note: skipped the RoleBinding "it" of rbac.authorization.k8s.io/v1, a kind that Davit does not act on'
    )
    assert len(remarks(env, command, FOREIGN[0])) == 1


@pytest.mark.parametrize(
    ("api_version", "kind", "words"),
    [
        ("inference.networking.k8s.io/v1", "InferencePol", 'did you mean "InferencePool"?'),
        ("inference.networking.k8s.io/v1", "Whatever", 'unknown kind "Whatever"'),
        ("inference.networking.k8.io/v1", "InferencePol", 'did you mean "InferencePool"?'),
        ("example.com/v1", "InferencePool", "use inference.networking"),
        ("worker.gpustak.ai/v1", "Instance", "use worker.gpustack.ai/v1"),
        ("v1", "Secrets", 'did you mean "Secret"?'),
        ("extensions/v1beta1", "Deployment", "use apps/v1"),
        ("", "StatefulSet", "unknown kind"),
        ("rbac.authorization.k8s.io/v1", "", 'missing field "kind"'),
    ],
)
def test_a_slip_in_one_of_davits_kinds_is_not_skipped(env, api_version, kind, words):
    assert words in run("validate", "-f", "-", stdin=json.dumps(stub(api_version, kind)), env=env, code=1)


def test_a_mixed_file_is_served_applied_and_deleted_without_its_foreign_objects(up, tmp_path):
    path = tmp_path / "mixed.yaml"
    path.write_text(yaml.safe_dump_all([FOREIGN[0], core("ConfigMap", "mine"), endpoint(replicas=0, instanceType="a")]))
    machine = up("-f", path)
    assert "note: skipped the Role" in machine.log()
    assert "warning: spec.instanceType has no effect: one machine has no nodes" in machine.log()
    assert machine.davit("apply", "-f", path).count("unchanged") == 2
    for command in ("apply", "delete"):
        assert "use kubectl" in machine.davit(command, "-f", "-", stdin=json.dumps(FOREIGN[0]), code=1)
    assert machine.endpoint()
    machine.davit("delete", "-f", path)
    assert machine.get("configmaps", "mine") is None


@pytest.mark.parametrize("command", ["validate", "render"])
def test_every_public_pool_file_passes_as_it_is(env, command):
    files = sorted(shared("upstream/manifests/pool").iterdir())
    printed = "".join(run(command, "-f", path, env=env) for path in files)
    assert len(files) == 7
    assert printed.count("inferencepool.") == (10 if command == "validate" else 0)


def test_each_field_without_effect_gets_a_warning_at_its_line(env):
    manifest = endpoint(
        annotations={"davit.dev/gpu-memory": "1Gi"},
        instanceType="ml.g6.xlarge",
        pdSpec={"routingThreshold": 1},
        modelSourceConfig={"s3Storage": {"bucketName": "b", "region": "r"}},
        intelligentRoutingSpec={"routingStrategy": "session"},
        kvCacheSpec={"enableL1Cache": True},
    )
    picker = {"name": "picker", "port": {"number": 9002}, "failureMode": "FailOpen"}
    objects = [manifest, pool(endpointPickerRef=picker), deployment("other", pod={"nodeSelector": {"a": "b"}})]
    lines = yaml.safe_dump_all(objects, sort_keys=False).splitlines()

    def warned(command):
        found = {}
        for remark in remarks(env, command, *objects):
            line, path, where = re.fullmatch(r"(\d+):\d+: warning: (\S+) has no effect([^:]*): .+", remark).groups()
            assert path.endswith(lines[int(line) - 1].split(":")[0].strip())
            found[path] = where.strip()
        return found

    anywhere = {
        "spec.pdSpec",
        "spec.modelSourceConfig.s3Storage",
        "spec.intelligentRoutingSpec.routingStrategy",
        "spec.kvCacheSpec",
    }
    cluster = {"davit.dev/gpu-memory"}
    machine = {"spec.instanceType", "spec.template.spec.nodeSelector", "spec.endpointPickerRef.failureMode"}
    assert warned("validate") == (
        dict.fromkeys(anywhere, "") | dict.fromkeys(cluster, "on a cluster") | dict.fromkeys(machine, "on one machine")
    )
    assert set(warned("render")) == set(warned("validate --for cluster")) == anywhere | cluster
    assert set(warned("validate --for machine")) == anywhere | machine
    assert remarks(env, "validate", endpoint(), pool(), deployment("other")) == []


def test_the_examples_are_valid(env):
    # Only a cluster has the Gateway API's schemas, and the cluster's tests apply that example.
    kinds = [kind for path in ROOT.glob("examples/*.yaml") for kind in re.findall(r"\nkind: (\w+)", path.read_text())]
    own = [kind for kind in kinds if kind not in ("Gateway", "HTTPRoute")]
    assert run("validate", "-f", ROOT / "examples", env=env).count("is valid") == len(own)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["aply"], 2, 'did you mean "apply"?'),
        (["validate"], 2, "--filename is required"),
        (["validate", "-f", "absent.yaml"], 1, "absent.yaml: No such file"),
        (["gateway", "--listen", "8080"], 2, "--listen"),
        (["up", "--api-listen", "0.0.0.0:0"], 2, "must be a loopback address"),
        (["get", "pods"], 1, "start `davit up`"),
        (["pull", "ftp://x", "--to", "x"], 2, "write hf://OWNER/MODEL"),
    ],
)
def test_a_wrong_call_gets_one_line_and_its_exit_code(env, arguments, code, words):
    (line,) = run(*arguments, env=env, code=code).splitlines()
    assert words in line


def render(env, manifest, *flags):
    items = json.loads(run("render", "-f", "-", "-o", "json", *flags, stdin=json.dumps(manifest), env=env))["items"]
    return {item["kind"]: item for item in items}


def test_render_carries_the_pod_side_of_the_contract(env):
    probe = {"tcpSocket": {"port": 8000}, "periodSeconds": 7}
    manifest = from_hub(
        annotations={"davit.dev/image-pull-secrets": "registry", "davit.dev/worker-mounts": "extra:/extra:ro"},
        labels={"kueue.x-k8s.io/queue-name": "team"},
        replicas=3,
        InitialReplicaCount=2,
        maxDeployTimeInSeconds=99,
        modelVersion="7",
        tags=[{"name": "owner", "value": "search"}],
        instanceTypes=["ml.g6.xlarge", "ml.mapped"],
        loadBalancer={"healthCheckPath": "/health"},
        kubernetes={
            "schedulerName": "volcano",
            "initContainers": [{"name": "warm", "image": "busybox"}],
            "volumes": [{"name": "extra", "emptyDir": {}}],
            "tolerations": [{"key": "spot", "operator": "Exists"}],
        },
        worker={
            "workingDir": "/srv",
            "probes": {"livenessProbe": probe},
            "resources": {"requests": {"nvidia.com/gpu": 2}, "claims": [{"name": "link"}]},
        },
    )
    children = render(env, manifest, "--instance-type", "ml.mapped:pool=gpu")
    assert list(children) == ["Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy"]
    assert children["Service"]["metadata"]["name"] == "chat-routing-service"
    spec = children["Deployment"]["spec"]
    assert (spec["replicas"], spec["progressDeadlineSeconds"]) == (2, 99)
    assert spec["selector"]["matchLabels"] == {"app": "chat", "deploying-service": "hyperpod-inference"}
    metadata, pod = spec["template"]["metadata"], spec["template"]["spec"]
    assert metadata["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    assert {"tags.davit.dev/owner": "search", "davit.dev/model-version": "7"}.items() <= metadata["annotations"].items()
    assert [container["name"] for container in pod["initContainers"]] == ["fetch-model", "warm"]
    assert (pod["schedulerName"], pod["imagePullSecrets"]) == ("volcano", [{"name": "registry"}])
    assert pod["resourceClaims"] == [{"name": "link", "resourceClaimTemplateName": "link"}]
    assert [toleration["key"] for toleration in pod["tolerations"]] == ["spot", "nvidia.com/gpu"]

    affinity = pod["affinity"]["nodeAffinity"]
    terms = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert [term["matchExpressions"][0]["values"] for term in terms] == [["ml.g6.xlarge", "g6.xlarge"], ["gpu"]]
    assert affinity["preferredDuringSchedulingIgnoredDuringExecution"] == [{"weight": 100, "preference": terms[0]}]

    (worker,) = pod["containers"]
    assert (worker["name"], worker["workingDir"], worker["livenessProbe"]) == ("chat", "/srv", probe)
    assert worker["readinessProbe"]["httpGet"] == {"path": "/health", "port": 8000}
    assert worker["resources"]["limits"] == {"nvidia.com/gpu": 2}
    assert [mount["mountPath"] for mount in worker["volumeMounts"]] == ["/opt/ml/model", "/extra", "/dev/shm"]


FSX = {"modelSourceType": "fsx", "fsxStorage": {"fileSystemId": "fs-1"}, "modelLocation": "/llama/"}
S3 = {"modelSourceType": "s3", "s3Storage": {"bucketName": "b", "region": "eu-west-1"}, "modelLocation": "llama"}
PREFETCH = {"prefetchEnabled": True}


@pytest.mark.parametrize(
    ("manifest", "pulls", "volume"),
    [
        (from_hub(), ["hf://acme/tiny"], {"emptyDir": {}}),
        (from_hub(source=PREFETCH), ["hf://acme/tiny"], {"emptyDir": {"medium": "Memory"}}),
        (from_hub(worker={"args": ["--model", "acme/tiny"]}), [], {"emptyDir": {}}),
        (from_hub(worker={"args": ["$(MODEL_PATH)", "--alias", "acme/tiny"]}), ["hf://acme/tiny"], {"emptyDir": {}}),
        (endpoint(modelSourceConfig=S3, kubernetes=None), ["s3://b/llama"], {"emptyDir": {}}),
        (endpoint(modelSourceConfig=PREFETCH), ["file:///davit/source"], {"emptyDir": {"medium": "Memory"}}),
        (
            endpoint(modelSourceConfig=FSX | PREFETCH, kubernetes=None),
            ["file:///davit/source"],
            {"emptyDir": {"medium": "Memory"}},
        ),
    ],
)
def test_how_weights_reach_the_worker(env, manifest, pulls, volume):
    pod = render(env, manifest)["Deployment"]["spec"]["template"]["spec"]
    assert [container["args"][0] for container in pod.get("initContainers", [])] == pulls
    mounted = pod["containers"][0]["volumeMounts"][0]["name"]
    assert {"name": mounted, **volume} in pod["volumes"]


def contract_classes():
    """The contract is Python source that lost its indentation and gained line numbers. Gives each class's fields."""
    lines = shared("contract/inference-endpoint-config.txt").read_text().splitlines()
    text = "\n".join(re.sub(r"^\d+", "", line) for line in lines)
    classes = {}
    for name, body in re.findall(r"^class (\w+)\(BaseModel\):\n(.*?)(?=^class |\Z)", text, re.MULTILINE | re.DOTALL):
        fields = re.findall(r"^ (\w+): (.*?)(?=^ \w+: |\Z)", body, re.MULTILINE | re.DOTALL)
        classes[name] = {field: " ".join(rest.split()) for field, rest in fields}
    return classes


def compare(classes, annotation, schema, path):
    """Yields the path of each field that it has checked."""
    annotation = re.sub(r"^Optional\[(.*)\]$", r"\1", annotation)
    plain = {"str": "string", "int": "integer", "float": "number", "bool": "boolean", "Dict": "object", "List": "array"}
    head, _, inner = annotation.removesuffix("]").partition("[") if annotation.endswith("]") else (annotation, "", "")
    if head == "Literal":
        assert sorted(schema["enum"]) == sorted(re.findall(r'"(\w+)"', inner)), path
    elif head == "Union":
        assert schema["x-kubernetes-int-or-string"], path
    else:
        assert schema["type"] == plain.get(head, "object"), path
    if head == "List":
        yield from compare(classes, inner, schema["items"], path)
    for field, declaration in classes.get(head, {}).items():
        assert field in schema["properties"], f"{path}.{field}"
        own = schema["properties"][field]
        given = re.search(r'default=("[^"]*"|[\w.]+)', declaration)
        default = yaml.safe_load(given[1]) if given and given[1] != "None" else None
        assert own.get("default") == default, f"{path}.{field}"
        yield f"{path}.{field}"
        yield from compare(
            classes, declaration.split(" = ")[0].removesuffix(" [docs]").replace(" ", ""), own, f"{path}.{field}"
        )


def test_the_crd_has_every_field_of_the_contract_with_its_type_and_default():
    classes = contract_classes()
    crd = yaml.safe_load((ROOT / "deploy/crds/inferenceendpointconfigs.yaml").read_text())
    for version in crd["spec"]["versions"]:
        parts = version["schema"]["openAPIV3Schema"]["properties"]
        checked = [
            *compare(classes, "_HPEndpoint", parts["spec"], "spec"),
            *compare(classes, "InferenceEndpointConfigStatus", parts["status"], "status"),
        ]
        assert {"spec.autoScalingSpec.cloudWatchTrigger.dimensions.value", "status.dnsStatus.dnsHealth"} <= set(checked)


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        (
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: &all {v: 1.10, w: 010}}\n"
            "data:\n  <<: *all\n  x: 1e3\n",
            ['3:35: data.v: .* as "1.10"', '3:44: data.w: .* as "010"', '6:3: data.x: .* as "1e3"'],
        ),
        (
            '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"},\n'
            ' "data": {"a": "\\ud83d\\ude00", "b": 1.50}}',
            ['2:32: data.b: .* as "1.50"'],
        ),
        ("kind: ConfigMap\ndata: {é: \x01}", ["2:11: control characters"]),
    ],
    ids=["numbers and aliases", "JSON's surrogates", "bytes"],
)
def test_a_message_quotes_input_as_it_was_typed_and_where(env, text, messages):
    output = run("validate", "-f", "-", stdin=text, env=env, code=1)
    assert [each for each in messages if not re.search(f"<stdin>:{each}", output)] == [], output
