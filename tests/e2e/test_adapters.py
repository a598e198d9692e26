"""LoRA adapters that an endpoint declares, on one machine with the simulated engine."""

import json
import os
import signal
import threading
from pathlib import Path

import pytest

from support import http_client, until
from support.load import SteadyStreams, counting_to, official_client, open_stream, text_of
from support.manifests import core, endpoint, from_hub, pool
from support.processes import family_of
from support.programs import run, usage_rows

ANNOTATION = "davit.dev/adapters"
ASLEEP = {"minReplicaCount": 0, "maxReplicaCount": 1}


def files(rank=8, mark="first"):
    return {
        "adapter_config.json": json.dumps({"r": rank, "mark": mark}).encode(),
        "adapter_model.safetensors": os.urandom(4096),
    }


@pytest.fixture
def publish(hub):
    """Makes a commit that is an adapter, and gives its URI."""

    def publish(**options):
        hub.push(files(**options))
        return f"hf://{hub.repository}:{hub.head}"

    return publish


@pytest.fixture
def machine(hub, up):
    return up()


def with_adapters(adapters, name="chat", flags=("--enable-lora",), annotations=None, **spec):
    listed = ",".join(f"{each}={uri}" for each, uri in adapters.items())
    return endpoint(name, {ANNOTATION: listed, **(annotations or {})}, worker={"args": list(flags)}, **spec)


def mark_of(answer):
    """Which adapter gave the answer, by the folder that the engine loaded it from. None for the base model."""
    folder = answer.raise_for_status().json()["system_fingerprint"].partition(" ")[2]
    return json.loads(Path(folder, "adapter_config.json").read_text())["mark"] if folder else None


def models(machine, headers=None):
    return {each["id"]: each for each in machine.http.get("/v1/models", headers=headers).json()["data"]}


def engine_url(pod):
    return f"http://{pod['status']['podIP']}:8000"


def in_engine(pod):
    return [each["id"] for each in http_client.get(f"{engine_url(pod)}/v1/models").json()["data"][1:]]


def await_loaded(machine, names, replicas="1 replica"):
    machine.await_condition("AdaptersLoaded", saying=f"loaded in {replicas}: {names}")
    until(lambda: set(names.split(", ")) <= set(models(machine)))


def runs_of(machine):
    return {pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"] for pod in machine.pods()}


def error_of(answer):
    return answer.status_code, answer.json()["error"]["code"]


def hold_downloads(hub):
    released = threading.Event()
    hub.storage.behaviour = lambda call: released.wait(120) and hub.send_file(call)
    return released


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_an_adapter_is_a_model_to_callers_keys_and_usage(machine, publish, owner):
    flags = ["--enable-lora", "--imitate", owner]
    machine.serve(with_adapters({"sql": publish(), "law": publish(mark="law")}, flags=flags, endpointName="chat"))
    await_loaded(machine, "sql, law")
    assert [mark_of(machine.chat(name)) for name in ("chat", "sql", "law")] == [None, "first", "law"]
    assert machine.chat("sql").json()["model"] == "sql"
    assert {chunk.model for chunk in open_stream(official_client(machine.url), "sql")} == {"sql"}
    assert machine.http.post("/v1/responses", json={"model": "sql", "input": "a"}).json()["model"] == "sql"
    listed = models(machine)
    assert sorted(listed) == ["chat", "law", "sql"] and "@davit" not in json.dumps(listed)
    assert (listed["sql"]["parent"], listed["sql"]["max_model_len"]) == ("chat", listed["chat"]["max_model_len"])

    base, own = (machine.new_key("--team", name, "--grant-model", name) for name in ("chat", "sql"))
    assert list(models(machine, own)) == ["sql"]
    assert mark_of(machine.chat("sql", headers=own)) == "first"
    for name, key in (("sql", base), ("chat", own), ("law", own)):
        assert error_of(machine.chat(name, headers=key)) == (404, "model_not_found")

    def invoke(headers, **fields):
        return machine.http.post("/endpoints/chat/invocations", json={"prompt": "a", **fields}, headers=headers)

    by_header = {"X-Amzn-SageMaker-Adapter-Identifier": "sql"}
    assert mark_of(invoke(own | by_header)) == mark_of(invoke(own, model="sql")) == "first"
    assert mark_of(invoke(own | by_header, model="law")) == "first"
    (pod,) = machine.pods()
    for refused in (invoke(base | by_header), invoke(own), *(invoke(base, model=each) for each in in_engine(pod))):
        assert refused.status_code == 400
    until(
        lambda: ("sql", "sql") in [(row["team"], row["model"]) for row in usage_rows(machine.env, "--by", "team,model")]
    )


def test_the_engines_routes_for_loading_cannot_be_reached(machine, publish):
    machine.serve(with_adapters({"sql": publish()}))
    await_loaded(machine, "sql")
    (loaded,) = in_engine(machine.pods()[0])
    for prefix in ("", "/namespaces/default/endpoints/chat"):
        for path in ("/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/unload_lora_adapter", "/adapters"):
            answer = machine.http.post(prefix + path, json={"model": "chat", "lora_name": loaded})
            assert error_of(answer) == (404, "unknown_route")
    assert in_engine(machine.pods()[0]) == [loaded]


def test_editing_the_list_replaces_no_pod_and_fails_no_request(machine, publish):
    first, second, law = publish(), publish(mark="second"), publish(mark="law")
    machine.serve(with_adapters({}, replicas=2))
    machine.await_condition("AdaptersLoaded", saying="no adapter is listed")
    before = runs_of(machine)
    with SteadyStreams(machine.url, clients=1):
        machine.apply(with_adapters({"sql": first, "law": law}, replicas=2))
        until(lambda: "sql" in models(machine))
        with SteadyStreams(machine.url, model="sql", clients=2):
            await_loaded(machine, "sql, law", "2 replicas")
            leaving = open_stream(official_client(machine.url), "law", max_tokens=2000)
            machine.apply(with_adapters({"sql": second}, replicas=2))
            until(lambda: "law" not in models(machine))
            assert error_of(machine.chat("law")) == (404, "model_not_found")
            until(lambda: [len(in_engine(pod)) for pod in machine.pods()] == [1, 1])
            assert text_of(leaving) == counting_to(2000)
        assert {mark_of(machine.chat("sql", content=str(each))) for each in range(6)} == {"second"}
    assert runs_of(machine) == before


def test_a_request_waits_for_a_replica_that_has_its_adapter(machine, hub, publish, threads):
    released = hold_downloads(hub)
    machine.serve(with_adapters({"sql": publish()}))
    machine.await_condition("AdaptersLoaded", status="False", saying="sql is loaded in 0 of 1 replica")
    held = threads.submit(machine.chat, "sql")
    until(lambda: machine.metric("davit_requests_waiting") == 1)
    assert mark_of(machine.chat()) is None and not held.done()
    released.set()
    assert mark_of(held.result()) == "first"


def test_a_new_replica_takes_only_the_base_models_traffic_until_it_has_the_adapter(machine, hub, publish):
    manifest = with_adapters({"sql": publish()}, intelligentRoutingSpec={"routingStrategy": "roundrobin"})
    machine.serve(manifest)
    await_loaded(machine, "sql")
    address = machine.pods()[0]["status"]["podIP"]
    for blob in (machine.data / "models").rglob("sha256-*"):
        blob.unlink()
    released = hold_downloads(hub)
    machine.davit("scale", "iec", "chat", "--replicas", 2)
    until(lambda: machine.metric("davit_replicas") == 2)
    machine.await_condition("AdaptersLoaded", status="False", saying="sql is loaded in 1 of 2 replicas")

    def answering(model):
        answers = [machine.chat(model, content=str(each), max_tokens=1) for each in range(8)]
        return {answer.raise_for_status().json()["system_fingerprint"].partition(":")[0] for answer in answers}

    assert answering("sql") == {address} and machine.metric("davit_retries_total") == 0
    until(lambda: len(answering("chat")) == 2)
    released.set()
    until(lambda: len(answering("sql")) == 2)


def test_a_request_for_an_adapter_wakes_its_own_endpoint(machine, publish):
    machine.serve(endpoint("plain", modelName="chat"))
    machine.apply(with_adapters({"sql": publish()}, replicas=0, autoScalingSpec=ASLEEP))
    machine.await_condition("AdaptersLoaded", status="False", saying="when a replica serves")
    until(lambda: "sql" in models(machine))
    assert machine.pods() == []
    assert mark_of(machine.chat("sql")) == "first"
    elsewhere = machine.http.post("/namespaces/default/endpoints/plain/v1/completions", json={"model": "sql"})
    assert error_of(elsewhere) == (404, "model_not_found")


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_an_engine_that_forgets_is_given_its_adapters_again(machine, hub, publish, owner):
    machine.serve(with_adapters({"sql": publish()}, flags=["--enable-lora", "--imitate", owner]))
    assert until(lambda: machine.chat("sql").is_success)
    (pod,) = machine.pods()
    route = "/v1/unload_lora_adapter" if owner == "vllm" else "/unload_lora_adapter"
    http_client.post(engine_url(pod) + route, json={"lora_name": in_engine(pod)[0]}).raise_for_status()
    assert mark_of(machine.chat("sql")) == "first"

    (engine,) = [pid for pid, words in family_of(machine.process.pid).items() if words[1:2] == ["sim-engine"]]
    os.kill(engine, signal.SIGKILL)
    until(lambda: list(runs_of(machine).values()) == [1])
    assert mark_of(machine.chat("sql")) == "first"
    assert len(machine.pods()[0]["spec"]["ephemeralContainers"]) == 1


def test_an_adapter_outlasts_its_source_a_prune_and_a_restart_of_davit(up, hub, publish):
    machine = up()
    machine.serve(with_adapters({"sql": publish()}))
    await_loaded(machine, "sql")
    machine.davit("scale", "iec", "chat", "--replicas", 0)
    until(lambda: machine.pods() == [])
    run("models", "prune", "--data-dir", machine.data, env=machine.env)
    hub.behaviour = lambda call: call.answer(status=503)
    machine.davit("scale", "iec", "chat", "--replicas", 1)
    await_loaded(machine, "sql")
    machine.stop()
    machine = up()
    until(lambda: "sql" in models(machine))
    assert mark_of(machine.chat("sql")) == "first"


def test_one_that_cannot_load_is_named_and_harms_no_other(machine, hub, publish):
    good, corrupt = publish(), publish()
    spoilt = hub.head
    hub.storage.behaviour = lambda call: call.send_range(bytes(4096)) if spoilt in call.path else hub.send_file(call)
    listed = {"absent": "hf://acme/absent", "wide": publish(rank=64), "corrupt": corrupt, "sql": good}
    machine.serve(with_adapters(listed))
    for saying in ("absent cannot be fetched", "wide cannot be loaded: LoRA rank 64", "corrupt cannot be fetched"):
        assert machine.await_condition("AdaptersLoaded", status="False", saying=saying)["reason"] == "AdapterFailed"
    for name in ("absent", "wide", "corrupt"):
        answer = machine.chat(name)
        assert error_of(answer) == (503, "adapter_failed") and "davit describe iec chat" in answer.text
    assert (mark_of(machine.chat("sql")), mark_of(machine.chat())) == ("first", None)
    assert any("wide cannot be loaded" in each for each in machine.events("AdapterFailed"))

    machine.apply(with_adapters({"wide": publish(mark="mended"), "sql": "hf://acme/absent"}))
    machine.await_condition("AdaptersLoaded", status="False", saying="sql cannot be fetched")
    until(lambda: machine.chat("wide").is_success)
    assert (mark_of(machine.chat("wide")), mark_of(machine.chat("sql"))) == ("mended", "first")


def test_an_engine_is_called_with_its_own_key(machine, publish):
    manifest = with_adapters({"sql": publish()})
    key = {"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "engine", "key": "key"}}}
    manifest["spec"]["worker"]["environmentVariables"] = [key]
    machine.serve(manifest, core("Secret", "engine", stringData={"key": "right"}))
    await_loaded(machine, "sql")
    assert mark_of(machine.chat("sql")) == "first"


def test_an_adapter_can_be_another_models_fallback(machine, publish):
    machine.serve(with_adapters({"sql": publish()}))
    await_loaded(machine, "sql")
    machine.apply(endpoint("large", {"davit.dev/fallback-models": "sql"}, replicas=0))
    until(lambda: "large" in models(machine))
    answer = machine.chat("large")
    assert (mark_of(answer), answer.json()["model"]) == ("first", "sql")


def test_an_engine_without_lora_says_so(machine, publish):
    machine.serve(with_adapters({"sql": publish()}, flags=[]))
    machine.await_condition("AdaptersLoaded", status="False", saying="--enable-lora")


def test_the_first_annotation_rolls_the_pods_and_requests_wait_for_that(machine, publish):
    machine.serve(endpoint(worker={"args": ["--enable-lora"]}))
    assert "davit-adapters" not in json.dumps(machine.pod_spec())
    with SteadyStreams(machine.url, clients=1):
        machine.apply(with_adapters({"sql": publish()}))
        until(lambda: "sql" in models(machine))
        assert mark_of(machine.chat("sql")) == "first"


def test_an_adapter_is_fetched_with_its_own_endpoints_credentials(machine, hub, publish):
    hub.token = "secret"
    uri, other = publish(), machine.in_new_namespace()
    machine.apply(core("Secret", "hub", stringData={"HF_TOKEN": "secret"}))
    credentials = {"davit.dev/source-credentials": "hub"}
    other.serve(with_adapters({"theirs": uri}, modelName="other", annotations=credentials))
    other.await_condition("AdaptersLoaded", status="False", saying="theirs cannot be fetched")
    assert hub.downloads("adapter_model.safetensors") == []
    machine.serve(with_adapters({"sql": uri}, annotations=credentials))
    await_loaded(machine, "sql")


def test_a_path_means_what_it_does_to_the_worker(machine, hub, tmp_path):
    (tmp_path / "own").mkdir()
    for name, content in files(mark="own").items():
        (tmp_path / "own" / name).write_bytes(content)
    hub.push({"config.json": b"{}"} | {f"sql/{name}": content for name, content in files().items()})
    listed = f"sql=file:///opt/ml/model/sql\nown=file://{tmp_path}/own\n"
    machine.serve(from_hub(annotations={ANNOTATION: listed}, worker={"args": ["--enable-lora"]}))
    await_loaded(machine, "sql, own")
    assert (mark_of(machine.chat("sql")), mark_of(machine.chat("own"))) == ("first", "own")


def test_a_pool_over_the_same_pods_knows_the_adapter_by_its_name(machine, publish):
    machine.serve(with_adapters({"sql": publish()}), pool())
    path, body = "/namespaces/default/pools/pool/v1/completions", {"model": "sql", "prompt": "a"}
    until(lambda: machine.http.post(path, json=body).is_success)
    assert mark_of(machine.http.post(path, json=body)) == "first"


def test_a_bad_list_is_refused_with_its_fault(env):
    for listed, saying in {
        "hf://acme/sql": "an entry is not NAME=URI",
        "a:b=hf://acme/sql": '"a:b" cannot be an adapter\'s name',
        "chat=hf://acme/sql": "chat is the endpoint's modelName",
        "a=hf://acme/a,a=hf://acme/b": "a is named twice",
        "a=acme/sql": "a: it has no URI that Davit can fetch",
        "a=file:///opt/../etc": 'a: its URI holds ".."',
        ",".join(f"a{each}=hf://acme/a" for each in range(65)): "it lists more than 64 adapters",
    }.items():
        manifest = json.dumps(endpoint(annotations={ANNOTATION: listed}))
        assert f"{ANNOTATION}: {saying}" in run("validate", "-f", "-", stdin=manifest, env=env, code=1)


def test_ephemeral_containers_are_only_added_and_only_by_their_subresource(machine):
    main = {"name": "main", "image": "none", "command": ["sleep", "600"]}
    extra = {"name": "extra", "image": "none", "command": ["sh", "-c", "echo hello; exit 3"]}
    machine.apply(core("Pod", "plain", spec={"containers": [main]}))

    def add(containers, *subresource):
        return machine.patch(machine.path("pods", "plain", *subresource), {"spec": {"ephemeralContainers": containers}})

    assert "ephemeralContainers" not in add([extra]).json()["spec"]
    assert add([main], "ephemeralcontainers").status_code == 422
    add([extra], "ephemeralcontainers").raise_for_status()
    assert add([], "ephemeralcontainers").status_code == 422
    until(lambda: "terminated" in json.dumps(machine.get("pods", "plain")["status"]))
    (status,) = machine.get("pods", "plain")["status"]["ephemeralContainerStatuses"]
    assert status["state"]["terminated"]["exitCode"] == 3
    assert machine.api.get(machine.path("pods", "plain", "log"), params={"container": "extra"}).text == "hello\n"


def test_a_bad_entry_that_a_cluster_has_stored_stops_nothing_else(cluster):
    manifest = with_adapters({"sql": "hf://acme/sql", "bad name": "hf://acme/law"})
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))
    cluster.await_condition("AdaptersLoaded", status="False", saying="cannot be an adapter's name")
    until(cluster.pods)
    assert cluster.endpoint()["status"]["state"] != "DeploymentFailed"
