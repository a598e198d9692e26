"""InferencePools in both homes. On the real API server no pod runs, so tests play the kubelet for stand-in engines."""

import collections
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from support import ROOT, shared, until
from support.control_plane import OUR_CRDS, control_plane
from support.engines import Publisher, Vllm, load_page, tokens_of
from support.ext_proc import Exchange, open_channel
from support.load import SteadyStreams
from support.manifests import OLD_GROUP, SIM, core, deployment, endpoint, pool, pool_policy
from support.ports import free_port
from support.programs import Daemon, Gateway, run

FORMS = ["llmserverpool", "v1alpha1", "v1alpha2", "v1"]
OTHER_CRD = OUR_CRDS / "alternative/inferencepools.yaml"


def conditions(home, name="pool", kind="inferencepool"):
    """Davit's, by type, wherever the version keeps them."""
    status = json.loads(home.davit("get", kind, name, "-o", "json")).get("status", {})
    parents = [
        each
        for each in status.get("parents", status.get("parent", []))
        if each["parentRef"].get("group") == "davit.dev"
    ]
    return {each["type"]: each for each in (parents[0] if parents else status).get("conditions", [])}


def await_reason(home, kind, reason, name="pool", of="inferencepool"):
    until(lambda: conditions(home, name, of).get(kind, {}).get("reason") == reason)
    return conditions(home, name, of)[kind]["message"]


def set_ready(home, name, host, ready=True):
    status = {"podIP": host, "podIPs": [{"ip": host}], "conditions": [{"type": "Ready", "status": str(ready)}]}
    home.patch(home.path("pods", name, "status"), {"status": status}).raise_for_status()


def add_pod(home, name, host, app="chat"):
    spec = {"containers": [{"name": "engine", "image": "none"}]}
    home.apply(core("Pod", name, metadata={"labels": {"app": app}}, spec=spec))
    set_ready(home, name, host)


def models(front, prefix=""):
    return [each["id"] for each in front.http.get(f"{prefix}/v1/models").json().get("data", [])]


@pytest.fixture
def front(cluster, keep):
    flags = ["-n", cluster.namespace, "--watch-namespace", cluster.namespace, "--picker-listen", "127.0.0.1:0"]
    return keep(Gateway("gateway", *flags, env=cluster.env))


@pytest.fixture
def served(cluster, keep, front):
    """A pool of two stand-in engines."""
    first = keep(Vllm(adapters=["sql"], host="127.0.1.1", port=free_port()))
    engines = [first, keep(Vllm(host="127.0.1.2", port=first.server_port))]
    for number in (1, 2):
        add_pod(cluster, f"engine-{number}", f"127.0.1.{number}")
    cluster.apply(pool(ports=[first.server_port], endpointPickerRef={"name": "epp", "port": {"number": 9002}}))
    until(lambda: front.metric("davit_replicas") == 2)
    return engines


@pytest.mark.parametrize("form", FORMS)
def test_each_form_serves_on_one_machine_and_loses_nothing_to_a_rollout(machine, form):
    def engines(model):
        probe = {"httpGet": {"path": "/health", "port": 8000}, "periodSeconds": 1}
        address = [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
        return deployment(
            replicas=2, command=[*SIM, "--model", "tiny", "--output-tokens", model], readinessProbe=probe, env=address
        )

    machine.apply(pool(form), engines("1"))
    until(lambda: conditions(machine).get("Ready", {}).get("message") == "2 of 2 pods ready")
    assert "2 of 2 pods ready" in machine.davit("get", "inferencepools")
    until(lambda: models(machine) == ["tiny"])
    before = {each["metadata"]["name"] for each in machine.pods()}
    with SteadyStreams(machine.url, model="tiny"):
        machine.apply(engines("2"))
        until(lambda: not before & {each["metadata"]["name"] for each in machine.pods()})
    machine.davit("delete", "inferencepool", "pool")
    until(lambda: machine.chat("tiny").status_code == 404)


def test_the_first_form_has_a_service_unless_it_selects_nothing(home):
    home.apply(pool("llmserverpool", ports=[9000]), pool("v1", "released"))
    spec = until(lambda: home.get("services", "pool"))["spec"]
    assert (spec["selector"], spec["ports"][0]["targetPort"]) == ({"app": "chat"}, 9000)
    assert set(conditions(home)) <= {"Ready", "PodsExclusive", "ServiceReady"}

    home.apply(pool("llmserverpool", labels={}))
    assert "selects no pods" in await_reason(home, "Ready", "EmptySelector")
    assert home.list("services") == []
    home.apply(pool("llmserverpool", labels={"app": "a,b"}), pool("llmserverpool", "far", ports=[70000]))
    await_reason(home, "Ready", "InvalidSelector")
    await_reason(home, "Ready", "InvalidPort", "far")

    home.apply(
        core("Service", "taken", spec={"ports": [{"port": 1}]}),
        pool("llmserverpool", "taken"),
        pool("llmserverpool", "3.dots"),
    )
    assert "is not Davit's" in await_reason(home, "ServiceReady", "NotCreated", "taken")
    await_reason(home, "ServiceReady", "Created", "3.dots")


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (pool(ports=[1, 1]), "a port is given twice"),
        (pool(labels={}), "matchLabels"),
        (pool(endpointPickerRef={"name": "epp"}), "a Service needs a port"),
        (pool("llmserverpool", targetPortNumber=1), "no mix of them"),
        (pool("v1alpha2", targetPortNumber=None), "go together"),
    ],
)
def test_davit_and_the_api_server_refuse_the_same_pools(cluster, manifest, complaint):
    assert complaint in cluster.apply(manifest, code=1)
    assert complaint in cluster.kubectl("apply", "-f", "-", stdin=json.dumps(manifest), code=1)


def test_status_reports_shared_pods_and_the_picker_and_keeps_other_controllers_entries(cluster):
    cluster.apply(pool(endpointPickerRef={"name": "epp", "port": {"number": 9002}}))
    await_reason(cluster, "ResolvedRefs", "InvalidExtensionRef")
    theirs = {"controllerName": "istio.io/gateway", "parentRef": {"group": "g", "kind": "Gateway", "name": "edge"}}
    cluster.patch(
        cluster.path("inferencepools", "pool", "status"), {"status": {"parents": [theirs]}}
    ).raise_for_status()
    add_pod(cluster, "engine", "127.0.1.1")
    cluster.apply(pool("v1alpha2", "rival"), core("Service", "epp", spec={"ports": [{"port": 9002}]}))
    cluster.apply(core("Service", "picker", spec={"type": "ExternalName", "externalName": "localhost"}))
    assert "engine is also in the pool rival" in await_reason(cluster, "PodsExclusive", "ClaimedTwice")
    await_reason(cluster, "ResolvedRefs", "ResolvedRefs")
    until(lambda: "ExternalName" in conditions(cluster, "rival")["ResolvedRefs"]["message"])
    cluster.davit("delete", "inferencepool", "rival")
    await_reason(cluster, "PodsExclusive", "Exclusive")
    assert cluster.get("inferencepools", "pool")["status"]["parents"][0] == theirs
    assert "1 of 1 pod ready" in cluster.kubectl("get", "infpool")


def test_a_pool_follows_its_pods_and_learns_their_models(cluster, front, served):
    prefix = f"/namespaces/{cluster.namespace}/pools/pool"
    assert models(front) == models(front, prefix) == ["chat", "sql"]
    assert {front.chat().json()["engine"] for _ in range(4)} == {each.url for each in served}
    assert {front.chat("sql").json()["engine"] for _ in range(4)} == {served[0].url}
    served[1].adapters.append("late")
    until(lambda: front.chat("late").json().get("engine") == served[1].url)
    assert front.http.post(f"{prefix}/v1/completions", json={"model": "any", "prompt": ""}).json()["model"] == "any"
    assert front.http.post(f"{prefix}/v1/load_lora_adapter").status_code == 404

    set_ready(cluster, "engine-1", "127.0.1.1", False)
    until(lambda: models(front) == ["chat", "late"])
    assert {front.chat().json()["engine"] for _ in range(4)} == {served[1].url}
    cluster.kubectl("delete", "pods", "--all")
    until(lambda: "selects no pods" in front.chat().text)


def test_each_port_is_a_replica_with_cache_events_of_its_own(cluster, front, keep):
    ranks = [keep(Vllm(host="127.0.1.3")) for _ in range(2)]
    publishers = [keep(Publisher(host="127.0.1.3", ports=(port, "*"))) for port in (25557, 25558)]
    annotations = {
        "davit.dev/routing-strategy": "kvaware",
        "davit.dev/kv-events-port": "25557",
        "davit.dev/kv-replay-port": "0",
    }
    add_pod(cluster, "engine", "127.0.1.3")
    cluster.apply(pool(ports=[each.server_port for each in ranks], annotations=annotations))
    for number, (rank, publisher) in enumerate(zip(ranks, publishers, strict=True), 1):
        publisher.await_subscriber()
        publisher.store(tokens_of({"prompt": "<user>" + str(number) * 3194}))
        until(lambda number=number: front.metric("davit_replica_held_tokens") == 3200 * number)
        assert front.chat(content=str(number) * 4000).json()["engine"] == rank.url


def test_rewrites_give_aliases_and_splits_that_a_session_stays_on(cluster, front, served):
    def rule(*targets, match=None):
        weighted = [{"modelRewrite": name, "weight": weight} for name, weight in targets]
        return {"targets": weighted, "matches": [{"model": {"value": match}}] if match else []}

    cluster.apply(
        pool_policy(
            "InferenceModelRewrite", "a", rules=[rule(("rest", 1)), rule(("chat", 3), ("sql", 1), match="best")]
        )
    )
    cluster.apply(pool_policy("InferenceModelRewrite", "b", rules=[rule(("never", 1), match="best")]))
    cluster.apply(pool_policy("InferenceModelRewrite", "astray", rules=[], poolRef={"group": OLD_GROUP}))
    until(lambda: "best" in models(front))
    drawn = collections.Counter(front.chat("best").json()["model"] for _ in range(400))
    assert set(drawn) == {"chat", "sql"}
    assert 60 < drawn["sql"] < 140
    assert all(len({front.chat("best", user=name).json()["model"] for _ in range(5)}) == 1 for name in "abcde")
    assert front.chat("chat").json()["model"] == "rest"
    await_reason(cluster, "Accepted", "Accepted", "a", "inferencemodelrewrite")
    assert "check spec.poolRef" in await_reason(cluster, "Accepted", "Pending", "astray", "inferencemodelrewrite")


def test_objectives_and_criticality_order_the_requests_that_wait(cluster, front, served):
    engine = served[0]
    critical = {"modelName": "vip", "criticality": "Critical", "poolRef": {"group": "inference.networking.k8s.io"}}
    cluster.apply(
        pool_policy("InferenceObjective", "urgent", priority=5), pool_policy("InferenceObjective", "batch", priority=-1)
    )
    cluster.apply(pool_policy("InferenceModel", "vip", **critical, targetModels=[{"name": "chat"}]))
    cluster.kubectl("delete", "pod", "engine-2")
    until(lambda: front.metric("davit_replicas") == 1 and "vip" in models(front))
    engine.gate = threading.Semaphore(0)
    header = "x-llm-d-inference-objective"
    with ThreadPoolExecutor(6) as threads:
        for _ in range(2):
            threads.submit(front.chat)
        until(lambda: len(engine.prompts) == 2)
        for _ in range(2):
            engine.report(load_page(1, 1))
        waiting = [
            ("chat", "4", {header: "batch"}),
            ("chat", "3", {}),
            ("vip", "2", {}),
            ("chat", "1", {"x-gateway-inference-objective": "urgent"}),
        ]
        for request in waiting:
            threads.submit(front.chat, *request)
        until(lambda: front.metric("davit_requests_waiting") == 4)
        for count in range(3, 7):
            engine.gate.release()
            until(lambda count=count: len(engine.prompts) == count)
        engine.gate.release(2)
    assert engine.prompts[2:] == ["1", "2", "3", "4"]


def test_the_picker_finds_the_pool_by_name_service_subset_or_model(cluster, front, served, keep):
    other = keep(Vllm(["other"], host="127.0.1.4"))
    add_pod(cluster, "other", "127.0.1.4", app="other")
    cluster.apply(
        pool(name="other", labels={"app": "other"}, ports=[other.server_port]), pool(name="empty", labels={"a": "b"})
    )
    until(lambda: "other" in models(front))

    def hosts(authority=None, named=None, **request):
        outcome = keep(Exchange(keep(open_channel(front, authority)), named)).submit(**request).outcome()
        return outcome if isinstance(outcome, int) else sorted(each.partition(":")[0] for each in outcome)

    both, namespace = ["127.0.1.1", "127.0.1.2"], cluster.namespace
    assert hosts(named=f"{namespace}/other") == hosts(model="other") == hosts(subset=["127.0.1.4"]) == ["127.0.1.4"]
    assert (
        hosts(f"outbound|9002||epp.{namespace}.svc.cluster.local", model="x") == hosts(f"epp.{namespace}:9002") == both
    )
    assert hosts("epp.elsewhere.svc:9002") == 503
    assert (hosts(model="x"), hosts(named=f"{namespace}/gone"), hosts(named=f"{namespace}/empty")) == (404, 503, 503)


def test_a_key_reaches_only_the_models_and_namespaces_of_a_pool_that_it_is_granted(cluster, front, served):
    def status(model, *grants):
        key = run("keys", "create", "-n", cluster.namespace, "--team", "a", *grants, env=cluster.env).strip()
        headers = {"Authorization": f"Bearer {key}"}
        until(
            lambda: (
                front.http.get("/v1/models").status_code == 401
                and front.http.get("/v1/models", headers=headers).is_success
            )
        )
        paths = ("", f"/namespaces/{cluster.namespace}/pools/pool")
        return {
            front.http.post(f"{path}/v1/completions", json={"model": model, "prompt": ""}, headers=headers).status_code
            for path in paths
        }

    assert status("sql", "--grant-model", "sql") == {200}
    assert status("chat", "--grant-model", "sql") == status("chat", "--grant-namespace", "elsewhere") == {404}


def test_an_older_pool_cannot_take_over_a_name_that_an_endpoint_has(cluster, front, served):
    time.sleep(1.1)  # Objects' ages are whole seconds.
    cluster.serve(endpoint("payroll", replicas=0))
    until(lambda: "scaled to zero" in front.chat("payroll").text)
    served[0].models.append("payroll")
    front.await_log("the model payroll was claimed earlier by .*/payroll")
    rule = {
        "matches": [{"model": {"value": name}} for name in ("payroll", "alias")],
        "targets": [{"modelRewrite": "chat"}],
    }
    cluster.apply(pool_policy("InferenceModelRewrite", "grab", rules=[rule]))
    until(lambda: "alias" in models(front))
    assert "scaled to zero" in front.chat("payroll").text


def test_kvaware_has_vllm_publish_its_events_or_says_that_it_cannot(cluster):
    routing = {"enabled": True, "routingStrategy": "kvaware"}
    cluster.apply(
        endpoint(intelligentRoutingSpec=routing, worker={"command": ["vllm", "serve"]}),
        endpoint("sim", intelligentRoutingSpec=routing),
    )
    cluster.await_condition("FieldsInEffect")
    assert "tcp://*:5557" in cluster.get("deployments", "chat")["spec"]["template"]["spec"]["containers"][0]["args"][-1]
    cluster.await_condition("FieldsInEffect", "sim", "False", "kvaware works as prefixaware")


def test_the_two_experimental_crds_differ_only_in_their_plural():
    first, second = (yaml.safe_load(path.read_text()) for path in (OUR_CRDS / "llmserverpools.yaml", OTHER_CRD))
    assert json.dumps(first).replace("llmserverpool", "inferencepool") == json.dumps(second)


def public_pools(*files):
    documents = [each for file in files for each in yaml.safe_load_all(file.read_text())]
    return [each for each in documents if each and each["kind"].startswith("Inference")]


def test_every_public_pool_is_accepted(home):
    manifests = public_pools(*sorted(shared("upstream/manifests/pool").iterdir()))
    assert sum(each["kind"] == "InferencePool" for each in manifests) == 10
    for manifest in manifests:
        manifest["metadata"].pop("namespace", None)
        home.apply(manifest)
        if manifest["kind"] == "InferencePool":
            await_reason(home, "Ready", "Pending", manifest["metadata"]["name"])
            home.davit("delete", "-f", "-", stdin=json.dumps(manifest))


def test_each_crd_of_the_experimental_group_is_found_while_davit_runs(tmp_path, keep):
    crds = shared("upstream/crds")
    home = keep(control_plane(tmp_path, controllers="", crds=False))
    keep(Daemon("operator", env=home.env))
    front = keep(Gateway("gateway", env=home.env))
    engine = keep(Vllm(host="127.0.1.5"))
    add_pod(home, "engine", "127.0.1.5")
    for crd, form in [
        (crds / "llmserverpools_v1alpha1.yaml", "llmserverpool"),
        (crds / "inferencepool_v1alpha1_as_of_0.1.0.yaml", "v1alpha1"),
        (crds / "inferencepool_v1alpha2.yaml", "v1alpha2"),
        (OTHER_CRD, "llmserverpool"),
        (crds / "inferencepool_v1.yaml", "v1"),
    ]:
        home.kubectl("create", "-f", crd)
        until(lambda form=form: home.apply(pool(form, f"pool-{form}", ports=[engine.server_port])))
        await_reason(home, "Ready", "Ready", f"pool-{form}")
        until(lambda: front.chat().is_success)
        home.kubectl("delete", "-f", crd)
        home.kubectl("delete", "services", "-l", "davit.dev/pool-service")
        until(lambda: front.chat().status_code == 404)


def test_the_example_serves(up):
    machine = up("-f", ROOT / "examples/pool.yaml")
    until(lambda: models(machine) == ["chat", "sim"])
    assert machine.chat(headers={"x-llm-d-inference-objective": "interactive"}).json()["model"] == "sim"
