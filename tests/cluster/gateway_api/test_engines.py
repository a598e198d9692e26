"""Routes to pools and endpoints, which keep their keys, their closed paths, waking, usage and capture."""

import threading

import pytest
import yaml

from support import shared, until
from support.gateway_api import (
    Listener,
    Site,
    apply,
    await_conditions,
    outcome,
    replacing_path,
    replacing_prefix,
    rule,
    to_pool,
    to_service,
)
from support.home import Home
from support.load import SteadyStreams, connect
from support.manifests import OLD_GROUP, core, endpoint, pool
from support.programs import run, usage_rows
from support.scripted_picker import PICKER_PORT, ScriptedPicker, choosing
from support.servers import Call
from support.stand_ins import StandIns, endpoint_slice, service_of
from support.websocket import assert_echoes, echo_messages, handshake_status, open_websocket

CHAT = "/v1/chat/completions"


def chat(model="chat"):
    return {"model": model, "messages": [{"role": "user", "content": "hello"}], "max_tokens": 3}


def test_the_manuals_example_serves(release, example, key):
    site = Site(Listener(release, example, "inference"), example)
    await_conditions(example, "httproutes", "engines", Accepted="True", ResolvedRefs="True")
    site.await_outcome(200, "/v1/models", text='"sim"', headers=key)
    assert site.http.get("/v1/models").status_code == site.http.post(CHAT, json=chat()).status_code == 401
    with SteadyStreams(site.url, release.token, "chat", clients=2, tokens=5):
        pass
    parents = until(lambda: example.get("inferencepools", "engines")["status"]["parents"])
    assert "inference" in [each["parentRef"]["name"] for each in parents]


def test_no_route_leads_round_a_pools_key_or_to_its_admin_paths(release, site, tenant, stand_ins, key):
    engine = stand_ins.server("engine", echo_messages, {"app": "chat"}, listing=[{"id": "guarded"}])
    web = stand_ins.server("web")
    tenant.apply(pool("v1alpha2", "alpha", extensionRef={"name": "none", "failureMode": "FailOpen"}))
    backends = {
        "pool": to_pool(),
        "alpha": to_pool("alpha") | {"group": OLD_GROUP},
        "service": to_service("direct"),
        "mixed": to_service("mixed"),
    }
    apply(tenant, pool(), *service_of("direct", engine.host), *service_of("mixed", web.host, engine.host))
    # Once a gateway lists the model, it knows that the pod is in a pool.
    for pod in release.pods("gateway"):
        url = f"http://{pod['status']['podIP']}:8080/v1/models/guarded"
        until(lambda url=url: site.http.get(url, headers=key).is_success)
    for name, backend in backends.items():
        rules = [
            rule(f"/{name}", backend, filters=[replacing_prefix()]),
            rule(f"/{name}/v1/embeddings", backend, filters=[replacing_path("/sleep")]),
            rule(f"/{name}/v1/rerank", backend | {"filters": [replacing_path("/sleep")]}),
            rule(f"/{name}/ask", backend, filters=[replacing_path(CHAT)]),
        ]
        apply(tenant, site.route(*rules, name=name))

    for name in backends:
        site.await_outcome(200, f"/{name}{CHAT}", "POST", json=chat("guarded"), headers=key)
        assert site.http.post(f"/{name}/ask", json=chat("guarded"), headers=key).is_success
        for path in (CHAT, "/ask"):
            assert site.http.post(f"/{name}{path}", json=chat("guarded")).status_code == 401
        for path in ("/sleep", "/v1/load_lora_adapter", "/v1/embeddings", "/v1/rerank"):
            assert site.http.post(f"/{name}{path}", json=chat("guarded"), headers=key).status_code == 404, (name, path)
        assert site.http.get(f"/{name}/metrics", headers=key).status_code == 404
        base = f"http://{site.host}/{name}"
        assert handshake_status(f"{base}/sleep", key, sock=connect(site.url)) == 404
        assert handshake_status(f"{base}/v1/realtime", sock=connect(site.url)) == 401
        with open_websocket(f"{base}/v1/realtime", key, sock=connect(site.url)) as session:
            assert_echoes(session)
    assert {(call.path, call.headers["Authorization"]) for call in engine.calls} == {
        (CHAT, None),
        ("/v1/realtime", None),
    }

    token = run("keys", "create", "--grant-namespace", "elsewhere", env=release.home.env).strip()
    for name in backends:
        path, headers = f"/{name}{CHAT}", {"X-Api-Key": token}
        site.await_outcome("404 endpoint_not_found", path, "POST", json=chat("guarded"), headers=headers)


def test_a_service_over_two_pools_reaches_both(site, tenant, stand_ins, key):
    colours = ("blue", "green")
    engines = [stand_ins.server(name, labels={"app": name}, listing=[{"id": "chat"}]) for name in colours]
    apply(tenant, *(pool(name=name, labels={"app": name}) for name in colours))
    apply(tenant, *service_of("both", *(each.host for each in engines)), site.route(rule("/", to_service("both"))))
    site.await_outcome("401 missing_api_key", CHAT, "POST", json=chat())
    for name in colours:
        site.await_outcome(200, CHAT, "POST", text=name, json=chat(), headers=key)


def test_a_new_pod_of_an_ordinary_pool_gets_nothing_until_it_has_shown_what_it_is(site, tenant, stand_ins):
    loaded = threading.Event()
    placeholder = stand_ins.server("placeholder", labels={"app": "chat"})
    apply(tenant, pool(), site.route(rule("/pool", to_pool()), rule("/", to_service("direct"))))
    site.await_outcome(200, "/pool", text="placeholder")

    listing = {"data": [{"id": "chat"}]}
    engine = stand_ins.server("engine", lambda call: (loaded.wait(120), call.answer(listing)), {"app": "chat"})
    apply(tenant, *service_of("direct", placeholder.host, engine.host))
    site.await_outcome(200, "/sleep", text="placeholder")
    assert {site.http.get("/sleep").text for _ in range(10)} == {"placeholder /sleep"}
    loaded.set()
    site.await_outcome("401 missing_api_key", "/sleep")
    assert {call.path for call in engine.calls} == {"/v1/models"}


def test_a_heartbeat_has_the_routes_headers(site, tenant, stand_ins, key):
    stand_ins.server("engine", Call.await_hang_up, {"app": "chat"}, listing=[{"id": "chat"}])
    marked = {"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [{"name": "X-Mark", "value": "1"}]}}
    apply(tenant, pool(), site.route(rule("/", to_pool(), filters=[marked])))
    site.await_outcome(200, "/v1/models", text='"chat"', headers=key)
    with site.http.stream("POST", CHAT, json=chat(), headers=key | {"X-Forwarded-For": "192.0.2.1"}) as answer:
        assert (answer.status_code, answer.headers["X-Mark"]) == (200, "1")


def test_a_route_to_an_endpoint_needs_a_key_wakes_it_and_is_counted_and_captured(site, tenant, key, bucket):
    capture = {"s3Uri": "s3://granted", "modelPod": {"enabled": True, "bufferConfig": {"batchSize": 1}}}
    sleepy = {"minReplicaCount": 0, "cooldownPeriod": 300, "initialCooldownPeriod": 0}
    apply(
        tenant,
        endpoint("routed", autoScalingSpec=sleepy, replicas=0, dataCapture=capture),
        core("Service", "second", spec={"selector": {"app": "routed"}, "ports": [{"port": 80, "targetPort": 8000}]}),
    )
    port = until(lambda: tenant.get("services", "routed-routing-service"))["spec"]["ports"][0]["port"]
    second = rule("/second", to_service("second"), filters=[replacing_prefix()])
    apply(tenant, site.route(rule("/", to_service("routed-routing-service", port)), second))
    tenant.await_condition("Autoscaling", "routed")
    site.await_outcome("401 missing_api_key", CHAT, "POST", json=chat("routed"))
    assert tenant.replicas("routed") == 0

    answer = site.await_outcome(200, CHAT, "POST", json=chat("routed"), headers=key)
    assert answer.json()["choices"][0]["message"]["content"] == "1 2 3"
    site.await_outcome("401 missing_api_key", f"/second{CHAT}", "POST", json=chat("routed"))
    assert site.http.post(f"/second{CHAT}", json=chat("routed"), headers=key).is_success
    for path in ("/metrics", "/health", "/second/metrics", "/second/health"):
        assert site.http.get(path, headers=key).status_code == 404, path
    # One request for each gateway pod, and two to the Gateway's address.
    until(lambda: sum(row["output_tokens"] for row in usage_rows(tenant.env) if row["model"] == "routed") == 4 * 3)
    until(lambda: any(call.method == "PUT" and call.path.endswith(".jsonl") for call in bucket.calls))


@pytest.fixture
def public_manifests(nodes, release):
    """Applies all but the Deployments, whose images only the conformance suite has. Gives those by name."""
    files = [shared(f"upstream/manifests/pool/v1-{name}.yaml") for name in ("conformance-base", "no-picker")]
    objects = [
        each
        for path in files
        for each in yaml.safe_load_all(path.read_text().replace("{GATEWAY_CLASS_NAME}", "davit"))
        if each
    ]
    applied = yaml.safe_dump_all(each for each in objects if each["kind"] != "Deployment")
    run("apply", "-f", "-", program="kubectl", env=nodes.env, stdin=applied)
    yield {each["metadata"]["name"]: each for each in objects if each["kind"] == "Deployment"}
    nodes.kubectl("delete", "namespaces", "-l", "inference-conformance", "--wait=false")


def test_the_public_pools_serve_with_and_without_their_picker(nodes, release, public_manifests, keep):
    infra, apps = (
        Home(nodes.kubeconfig, nodes.env, f"inference-conformance-{end}") for end in ("infra", "app-backend")
    )
    stand_ins = keep(StandIns(apps))
    labels = public_manifests["primary-inference-model-server-deployment"]["spec"]["template"]["metadata"]["labels"]
    servers = [stand_ins.server(name, labels=labels, port=3000) for name in ("one", "two")]
    host = stand_ins.pod("picker")
    keep(ScriptedPicker(host, choosing(f"{servers[1].host}:3000")))
    site = Site(Listener(release, infra, "conformance-primary"), apps)
    apply(
        apps,
        endpoint_slice("primary-endpoint-picker-svc", host, port=PICKER_PORT),
        site.route(rule("/picked", to_pool("primary-inference-pool"))),
    )
    await_conditions(infra, "gateways", "conformance-secondary", Programmed="True")
    await_conditions(apps, "httproutes", "httproute-for-missing-epp-ref-pool", Accepted="True", ResolvedRefs="True")
    site.await_outcome(200, "/missing-epp-ref-test", text="/missing-epp-ref-test", headers={"Host": "any.test"})
    site.await_outcome(200, "/picked", text="two")
    assert {(outcome(answer), answer.text) for answer in map(site.http.get, ["/picked"] * 10)} == {
        ("200", "two /picked")
    }
