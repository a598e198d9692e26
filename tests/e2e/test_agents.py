"""The operator and several agents on a real API server. The nodes are objects only, so no pod runs."""

import contextlib
import json
import os
import signal
import ssl
import threading
import uuid

import httpx
import pytest
import yaml

from support import SHARED, shared, until
from support.caches import KSERVE, URI, Node, await_copies, await_progress, cache, files_in, key_of, remove, stored
from support.control_plane import control_plane
from support.home import Home
from support.manifests import core, from_hub, merged
from support.programs import Daemon, run

JOBS = "kserve-localmodel-jobs"
WEIGHTS = os.urandom(96 << 20)
SERVICE_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "spec": {"group": "serving.kserve.io", "scope": "Namespaced"},
}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control-plane")
    with control_plane(folder, controllers="garbagecollector,namespace,pvc-protection,pv-protection") as home:
        # Upstream's own where they are at hand, since they have no room for anything of Davit's.
        for path in SHARED.glob("upstream/crds/serving.*"):
            home.kubectl("apply", "--server-side", "--force-conflicts", "-f", path)
        for kind, version in (("InferenceService", "v1beta1"), ("LLMInferenceService", "v1alpha1")):
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            spec = {
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            }
            crd = merged(SERVICE_CRD, {"metadata": {"name": f"{kind.lower()}s.serving.kserve.io"}, "spec": spec})
            home.kubectl("apply", "-f", "-", stdin=json.dumps(crd))
        home.apply(core("Namespace", JOBS))
        grants = {"trusted": {"sourceUrls": ["http://127.0.0.1:*/public/*"], "cacheCredentials": ["lent"]}}
        (folder / "grants.json").write_text(json.dumps(grants))
        with Daemon("operator", "--grants", folder / "grants.json", env=home.env):
            yield home


@pytest.fixture
def home(plane):
    yield plane.in_new_namespace()
    users = "iec,inferenceservices,llminferenceservices,deployments,pods"
    for kinds in (f"{users},localmodelnamespacecaches", "localmodelcaches"):
        run("delete", kinds, "--all", "-A", "--force", program="kubectl", env=plane.env)
    plane.kubectl("delete", "clusterstoragecontainers", "--all")
    until(lambda: plane.list("configmaps", labelSelector="davit.dev/copy") == [])


@pytest.fixture
def nodes(home, hub, keep, tmp_path):
    def start(count, *flags, **variables):
        names = [f"node-{uuid.uuid4().hex[:6]}" for _ in range(count)]
        return [keep(Node(home, name, tmp_path, *flags, HF_ENDPOINT=hub.url, **variables)) for name in names]

    return start


def on(nodes, **options):
    return cache(groups=[node.name for node in nodes], **options)


def in_jobs(manifest):
    return merged(manifest, {"metadata": {"namespace": JOBS}})


def create(home, *manifests):
    for manifest in manifests:
        namespace = manifest["metadata"].get("namespace", home.namespace)
        home.kubectl("apply", "-n", namespace, "-f", "-", stdin=json.dumps(manifest))


def account(name, **data):
    return [core("Secret", name, stringData=data), core("ServiceAccount", name, secrets=[{"name": name}])]


def test_status_follows_nodes_as_they_fail_return_and_leave(home, nodes):
    a, b = nodes(2)
    b.set_ready(False)
    home.apply(on([a, b]))
    status = await_copies(home, cache(), available=1, total=2)
    assert status["nodeStatus"] == {a.name: "NodeDownloaded", b.name: "NodeNotReady"}
    assert a.local()["spec"]["localModels"] == [{"modelName": "tiny", "sourceModelUri": URI, "nodeGroup": a.name}]
    b.set_ready(True)
    await_copies(home, cache(), available=2, total=2)
    a.set_ready(False)
    assert await_copies(home, cache(), available=1, total=2)["nodeStatus"][a.name] == "NodeNotReady"
    assert "not ready" in home.kubectl("get", "localmodelcaches", "-o", "yaml")

    home.api.delete(f"/api/v1/nodes/{a.name}")
    assert await_copies(home, cache(), available=1, total=1)["nodeStatus"] == {b.name: "NodeDownloaded"}
    until(lambda: a.local() is None)

    def labels():
        return home.api.get(f"/api/v1/nodes/{b.name}").json()["metadata"]["labels"]

    assert labels()[f"cache.davit.dev/{key_of()}"] == "true"
    home.patch(f"/api/v1/nodes/{b.name}", {"metadata": {"labels": {"kubernetes.io/hostname": "other"}}})
    await_copies(home, cache())
    until(lambda: not b.folder().exists() and len(labels()) == 1)


def test_four_nodes_read_the_origin_about_once_and_a_later_one_not_at_all(home, hub, nodes):
    hub.push({"model.bin": WEIGHTS, "config.json": b"{}"})
    first, group = hub.head, nodes(4)
    home.apply(on(group))
    await_copies(home, cache(), available=4, total=4)
    assert sum(node.received(**{"from": "origin"}) for node in group) <= 1.2 * len(WEIGHTS)

    hub.push({"model.bin": b"newer"})
    calls, (late,) = len(hub.calls), nodes(1)
    home.apply(on([*group, late]))
    await_copies(home, cache(), available=5, total=5)
    assert files_in(late.folder()) == hub.commits[first]
    assert len(hub.calls) == calls


def test_a_source_without_hashes_is_read_by_one_node_and_checked_by_the_rest(home, nodes, engine):
    server = engine(lambda call: call.send_range(WEIGHTS, {"ETag": '"1"'}))
    group, uri = nodes(3), f"{server.url}/model.bin"
    home.apply(on(group, uri=uri))
    await_copies(home, cache(), available=3, total=3)
    assert sorted(node.received(**{"from": "origin"}) for node in group) == [0, 0, len(WEIGHTS)]
    assert all(files_in(node.folder(uri)) == {"model.bin": WEIGHTS} for node in group)


def rot(path):
    """Changes a byte as a disk would, leaving the size and the time."""
    before = path.stat()
    with path.open("r+b") as file:
        first = file.read(1)[0]
        file.seek(0)
        file.write(bytes([first ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("fault", ["dead", "silent", "lying"])
@pytest.mark.parametrize("has_hashes", [True, False])
def test_a_bad_peer_costs_only_time(home, hub, nodes, engine, fault, has_hashes):
    content = hub.commits[hub.head]["model.bin"]
    uri = URI if has_hashes else engine(lambda call: call.send_range(content, {"ETag": '"1"'})).url + "/model.bin"
    bad, good = nodes(2, "--peer-timeout", "1s")
    home.apply(on([bad], uri=uri))
    await_copies(home, cache(), available=1, total=1)
    if fault == "lying":
        rot(bad.folder(uri) / "model.bin")
    else:
        bad.agent.process.send_signal(signal.SIGKILL if fault == "dead" else signal.SIGSTOP)
    home.apply(on([bad, good], uri=uri))
    await_copies(home, cache(), available=2, total=2)
    assert (good.folder(uri) / "model.bin").read_bytes() == content
    assert bad.name in good.agent.log()


def test_peers_answer_only_to_the_token(home, hub, nodes):
    (node,) = nodes(1)
    home.apply(on([node]))
    await_copies(home, cache(), available=1, total=1)
    report = node.report()
    peer = httpx.Client(
        base_url=report["url"],
        verify=ssl.create_default_context(cadata=report["certificate"]),
        timeout=60,
        trust_env=False,
    )
    record = json.loads((node.folder() / ".davit-model.json").read_text())
    path = f"/copies/{key_of()}/{record['files'][0]['id']}?offset=0&length=2"
    assert peer.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    peer.headers["Authorization"] = "Bearer shared by agents"
    assert peer.get(path).content == hub.commits[hub.head]["config.json"]
    assert peer.get(f"/copies/{key_of()}/..%2Fcopy.json?offset=0&length=2").status_code == 404


@pytest.mark.parametrize("damage", [rot, lambda path: path.write_bytes(b"short"), lambda path: path.unlink()])
def test_a_damaged_file_alone_is_repaired_and_meanwhile_the_copy_does_not_count(home, hub, nodes, damage):
    (node,) = nodes(1, "--check-interval", "100ms", "--scrub-interval", "1s")
    home.apply(on([node]))
    await_copies(home, cache(), available=1, total=1)
    released = threading.Event()
    hub.storage.behaviour = lambda call: (released.wait(120), hub.send_file(call))
    damage(node.folder() / "model.bin")
    node.agent.await_log("model.bin is damaged or missing")
    if damage is rot:
        await_copies(home, cache(), total=1)
        assert not (node.folder() / ".davit-model.json").exists()
    released.set()

    def is_repaired():
        # The repair's own files may go while they are read.
        with contextlib.suppress(FileNotFoundError):
            return (node.folder() / ".davit-model.json").exists() and files_in(node.folder()) == hub.commits[hub.head]

    until(is_repaired)
    assert len(hub.downloads("config.json")) == 1


def test_files_that_kserve_left_are_adopted_and_never_removed(home, hub, nodes):
    (node,) = nodes(1)
    node.folder().mkdir(parents=True)
    (node.folder() / "model.bin").write_bytes(hub.commits[hub.head]["model.bin"])
    home.apply(on([node]))
    await_copies(home, cache(), available=1, total=1)
    assert hub.downloads("model.bin") == []
    remove(home, cache())
    until(lambda: list((node.root / "davit").iterdir()) == [])
    assert list(files_in(node.folder())) == ["model.bin"]


def test_a_group_with_another_path_is_named(home, nodes):
    (node,) = nodes(1)
    home.apply(merged(node.group, {"spec": {"persistentVolumeSpec": {"local": {"path": "/models"}}}}), on([node]))
    await_progress(home, cache(), f'has its volume at "/models", and the agent keeps models in {node.root}')


def test_knowing_a_uri_gives_a_tenant_neither_anothers_weights_nor_the_agents_token(home, hub, nodes):
    hub.token = "secret"
    (node,) = nodes(1, HF_TOKEN="secret")
    other = home.in_new_namespace()
    create(home, *account("reader", HF_TOKEN="secret"), *map(in_jobs, account("lent", HF_TOKEN="secret")))
    own = on([node], namespaced=True, serviceAccountName="reader")
    home.apply(own)
    await_copies(home, own, available=1, total=1)
    assert not node.folder().exists()

    for spec, saying in [
        ({}, "no public model"),
        ({"serviceAccountName": "reader"}, 'no ServiceAccount "reader"'),
        ({"serviceAccountName": "lent"}, f"grants.{other.namespace}.cacheCredentials"),
    ]:
        other.apply(on([node], namespaced=True, **spec))
        await_progress(other, own, saying)
        await_copies(other, own, failed=1, total=1)
    local = on([node], name="local", namespaced=True, uri=f"file://{node.root}")
    other.apply(local)
    await_progress(other, local, "cannot read the node's files")

    home.apply(on([node]))
    await_copies(home, cache(), available=1, total=1)


def test_a_tenant_reaches_only_the_addresses_and_accounts_that_it_is_granted(plane, hub, nodes, engine):
    server = engine(lambda call: call.send_range(b"weights", {"ETag": '"1"'}))
    hub.token = "secret"
    (node,) = nodes(1)
    plane.apply(core("Namespace", "trusted"))
    trusted = Home(plane.kubeconfig, plane.env, "trusted")
    create(plane, *map(in_jobs, account("lent", HF_TOKEN="secret")))
    refused = [
        {"uri": f"{server.url}/private/model.bin"},
        {"uri": f"{server.url}/public/%2e%2e/private/model.bin"},
        {"uri": "s3://models/a", "storage": {"parameters": {"endpoint_url": server.url}}},
    ]
    for index, options in enumerate(refused):
        trusted.apply(manifest := on([node], name=f"refused-{index}", namespaced=True, **options))
        await_progress(trusted, manifest, "grants.trusted.sourceUrls")
        await_copies(trusted, manifest, failed=1, total=1)
    federated = {"type": "external_account", "credential_source": {"url": server.url}, "token_url": server.url}
    create(trusted, *account("federated", **{"gcloud-application-credentials.json": json.dumps(federated)}))
    trusted.apply(
        manifest := on([node], name="federated", uri="gs://models/a", namespaced=True, serviceAccountName="federated")
    )
    await_progress(trusted, manifest, "would read the agent's own token")
    assert server.calls == []
    for index, options in enumerate([{"uri": f"{server.url}/public/model.bin"}, {"serviceAccountName": "lent"}]):
        trusted.apply(manifest := on([node], name=f"granted-{index}", namespaced=True, **options))
        await_copies(trusted, manifest, available=1, total=1)


def test_credentials_are_taken_in_each_of_kserves_forms(home, hub, nodes, engine, seaweed):
    url, files = seaweed
    hub.token = "xxxx"
    web = engine(lambda call: call.send_range(call.headers["X-Token"].encode(), {"ETag": '"1"'}))
    (node,) = nodes(1)
    secret, s3_account = account("s3", AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy-secret")
    options = {"endpoint": url.removeprefix("http://"), "usehttps": "0"}
    secret["metadata"]["annotations"] = {f"serving.kserve.io/s3-{name}": value for name, value in options.items()}
    entry = {"type": "s3", "access_key_id": "dummy", "secret_access_key": "dummy-secret", "endpoint_url": "wrong"}
    headers = account("web", **{"https-host": "127.0.0.1", "headers": '{"X-Token": "letmein"}'})
    config = core("Secret", "storage-config", stringData={"mine": json.dumps(entry)})
    create(home, *map(in_jobs, [secret, s3_account, config, *headers]))
    for name in ("hf-secret-and-sa", "cluster-storage-container"):
        home.kubectl("apply", "-n", JOBS, "-f", shared(f"upstream/manifests/cache/{name}.yaml"))

    cases = {
        URI: ({}, hub.commits[hub.head]),
        "s3://models/my model": ({"serviceAccountName": "s3"}, files),
        "s3://models/my model/": ({"storage": {"key": "mine", "parameters": {"endpoint_url": url}}}, files),
        f"{web.url}/model.bin": ({"serviceAccountName": "web"}, {"model.bin": b"letmein"}),
    }
    for index, (uri, (spec, content)) in enumerate(cases.items()):
        home.apply(manifest := on([node], name=f"case-{index}", uri=uri, **spec))
        await_copies(home, manifest, available=1, total=1)
        assert files_in(node.folder(uri)) == content


def test_a_service_that_loads_what_the_cache_left_out_is_not_bound_to_it(home, hub, nodes):
    (node,) = nodes(1)
    hub.push({"config.json": b"{}", "model.safetensors": b"s", "consolidated.safetensors": b"c", "params.json": b"{}"})
    plain = {"apiVersion": KSERVE, "kind": "LLMInferenceService", "metadata": {"name": "plain"}}
    plain["spec"] = {"model": {"uri": URI}}
    engine = {"name": "main", "env": [{"name": "VLLM_ADDITIONAL_ARGS", "value": "--load-format mistral"}]}
    create(
        home, merged(plain, {"metadata": {"name": "mistral"}, "spec": {"template": {"containers": [engine]}}}), plain
    )

    def users():
        return {each["name"] for each in stored(home, cache()).get("status", {}).get("llmInferenceServices", [])}

    home.apply(on([node]))
    assert until(users) == {"plain"}
    home.apply(merged(on([node]), {"metadata": {"annotations": {"davit.dev/all-files": "true"}}}))
    until(lambda: users() == {"mistral", "plain"})


def test_kserves_services_get_labels_and_a_claim_and_hold_the_cache(home, hub, nodes):
    (node,) = nodes(1)
    service = yaml.safe_load(shared("upstream/manifests/cache/inferenceservice.yaml").read_text())
    service["spec"]["predictor"]["model"]["storageUri"] = f"{URI}/gguf/"
    llm = {"apiVersion": KSERVE, "kind": "LLMInferenceService", "metadata": {"name": "llm"}}
    unrelated = merged(llm, {"metadata": {"name": "unrelated"}, "spec": {"model": {"uri": f"{URI}-2"}}})
    create(home, service, merged(llm, {"spec": {"model": {"uri": URI}}}), unrelated)
    home.apply(on([node]))
    until(lambda: len(stored(home, cache()).get("status", {})) == 4)
    status = stored(home, cache())["status"]
    assert status["inferenceServices"] == [{"namespace": home.namespace, "name": "huggingface-llama3"}]
    assert status["llmInferenceServices"] == [{"namespace": home.namespace, "name": "llm"}]
    marks = json.loads(home.kubectl("get", "llminferenceservice", "llm", "-o", "json"))["metadata"]
    assert marks["labels"] == {"internal.serving.kserve.io/localmodel": "tiny"}
    claim = home.get("persistentvolumeclaims", marks["annotations"]["internal.serving.kserve.io/localmodel-pvc-name"])
    assert claim["metadata"]["name"] == f"tiny-{node.name}"
    volume = f"/api/v1/persistentvolumes/tiny-{node.name}-{home.namespace}"
    path = node.root / home.api.get(volume).json()["spec"]["local"]["path"]
    assert files_in(path) == {f"models/{key_of()}/{name}": data for name, data in hub.commits[hub.head].items()}

    mounting = {"persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}, "name": "model"}
    spec = {"nodeName": node.name, "containers": [{"name": "main", "image": "none"}], "volumes": [mounting]}
    create(home, core("Pod", "stray", spec=spec))
    remove(home, cache())
    await_progress(home, cache(), "kept while")
    home.kubectl("delete", "inferenceservices,llminferenceservices", "--all")
    until(lambda: stored(home, cache()) is None and node.report().get("models") is None)
    assert files_in(node.folder()) == hub.commits[hub.head]
    home.kubectl("delete", "pod", "stray", "--force")
    until(lambda: not node.folder().exists() and home.api.get(volume).status_code == 404)


def test_an_endpoint_mounts_a_group_that_it_can_run_on_and_its_template_outlasts_the_copies(home, hub, nodes):
    a, b = nodes(2)
    home.apply(on([a, b]))
    await_copies(home, cache(), available=2, total=2)
    required = b.group["spec"]["persistentVolumeSpec"]["nodeAffinity"]["required"]
    home.apply(from_hub(nodeAffinity={"requiredDuringSchedulingIgnoredDuringExecution": required}))
    home.await_condition("ModelCached")
    before = home.get("deployments", "chat")["spec"]["template"]["spec"]
    assert before["volumes"][0]["persistentVolumeClaim"] == {"claimName": f"tiny-{b.name}", "readOnly": True}
    assert before["containers"][0]["volumeMounts"][0]["subPath"] == f"models/{key_of()}"
    (preferred,) = before["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert preferred["preference"]["matchExpressions"][0]["key"] == f"cache.davit.dev/{key_of()}"

    for node in (a, b):
        home.api.delete(f"/api/v1/nodes/{node.name}")
    await_copies(home, cache())
    home.davit("scale", "iec/chat", "--replicas", 2)
    home.await_replicas(2)
    assert home.get("deployments", "chat")["spec"]["template"]["spec"] == before

    pinned = {"huggingFaceModel": {"commitSHA": hub.head}}
    home.apply(from_hub("pinned", source=pinned))
    assert "emptyDir" in until(lambda: home.get("deployments", "pinned"))["spec"]["template"]["spec"]["volumes"][0]
