"""The web console, in Chromium."""

import gzip
import json
import re

import pytest
from playwright.sync_api import expect

from support import ROOT, http_client, until
from support.browser import chromium
from support.caches import cache, node_group
from support.instances import instance
from support.load import SteadyStreams
from support.manifests import endpoint
from support.programs import Gateway, run
from support.scripted import serve_scripted

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def plane(own_plane):
    """The console counts the endpoints of every namespace."""
    return own_plane


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    opened, faults = browser.new_page(), []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("request", lambda call: call.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(call.url))
    yield opened
    opened.close()
    assert faults == []


def link_to(home, *flags):
    return run("console", *flags, env=home.env).strip()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def test_it_shows_live_traffic_replicas_weights_variants_keys_and_events(up, hub, page):
    machine = up("-f", ROOT / "examples/variants.yaml")
    machine.apply(node_group(), cache())
    machine.serve(endpoint(autoScalingSpec={"minReplicaCount": 2}))
    token = run("keys", "create", "--team", "search", env=machine.env).strip()
    until(lambda: machine.chat().status_code == 401)
    page.goto(link_to(machine))
    expect(row(page, "default/chat")).to_contain_text("2/2")
    assert "pass" not in page.url
    with SteadyStreams(machine.url, token):
        for title in ("Requests a second", "Time to first token", "Queue", "Replicas"):
            expect(page.locator("figure", has_text=title).locator(".u-value").nth(1)).to_have_text(re.compile("[1-9]"))
    page.get_by_role("link", name="default/chat").click()
    for pod in machine.pods():
        expect(row(page, pod["metadata"]["name"]).first).to_contain_text("Ready")
    expect(row(page, "from 1 to 2")).to_be_visible()

    for tab, name, text in [
        ("Weights", "hf://acme/tiny", "Downloaded"),
        ("Variants", "default/cheap", "1.20"),
        ("Keys", "search", re.compile("search[1-9]")),
        ("Events", "ReplicaStarted", "default/"),
    ]:
        page.get_by_role("link", name=tab).click()
        expect(row(page, name).first).to_contain_text(text)
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name="Endpoints").click()
    expect(row(page, "default/chat")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_it_shows_each_role_of_a_split_model(machine, page):
    machine.serve(endpoint(pdSpec={"prefillSpec": {"replicas": 2}, "decodingSpec": {}, "routingThreshold": 0}))
    page.goto(link_to(machine))
    expect(row(page, "default/chat")).to_contain_text("prefill 2/2 ready, decode 1/1 ready")
    page.get_by_role("link", name="default/chat").click()
    for pod in machine.pods():
        role = row(page, pod["metadata"]["name"]).first.get_by_role("cell").first
        expect(role).to_have_text(pod["metadata"]["labels"]["llm-d.ai/role"])
    with SteadyStreams(machine.url, tokens=5):
        prefill = page.get_by_role("table").filter(has_text="Serving").get_by_role("row").nth(1).get_by_role("cell")
        expect(prefill).to_have_text(["prefill", "2", re.compile("[1-9]"), re.compile("."), re.compile(".")])


def test_the_playground_names_the_replica_and_all_text_stays_text(machine, keep, page):
    def echo(call):
        call.begin_stream()
        call.token(json.loads(call.body)["messages"][-1]["content"])
        call.end_stream()

    serve_scripted(machine, keep, echo)
    machine.apply(endpoint("odd", modelName=f"z{MARKUP}", replicas=0))
    page.goto(link_to(machine))
    expect(row(page, "default/odd")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Playground").click()
    page.get_by_label("Message").fill(MARKUP)
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".assistant p")).to_have_text(MARKUP)
    expect(page.locator(".assistant small")).to_have_text(
        re.compile(f"{machine.pods()[0]['metadata']['name']} .*chosen: \\w")
    )
    assert page.locator("img, b").count() == 0
    assert "X-Davit-Replica" not in machine.chat().headers

    page.get_by_label("Model").select_option(f"z{MARKUP}")
    page.get_by_label("Message").fill("hello")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("scaled to zero")


def test_it_needs_an_admin_token_changes_nothing_and_says_when_the_server_has_gone(machine, page):
    token = run("keys", "create", env=machine.env).strip()
    link = link_to(machine)
    good = link.partition("=")[2]

    def status(method, name, credential):
        headers = {"Authorization": f"Bearer {credential}"}
        return http_client.request(method, f"{machine.admin_url}/console/api/{name}", headers=headers).status_code

    until(lambda: status("GET", "endpoints", good) == 200)
    prolonged = good.replace("dvp-", "dvp-1")
    for name in (
        "endpoints",
        "replicas",
        "caches",
        "nodes",
        "variants",
        "instances",
        "events",
        "traffic",
        "models",
        "chat",
    ):
        assert {status("GET", name, each) for each in ("none", token, prolonged)} == {401}
    assert (status("DELETE", "endpoints", good), status("GET", "secrets", good)) == (405, 404)
    assert machine.chat(headers={"Authorization": f"Bearer {prolonged}"}).status_code == 401

    for address, saying in [
        (machine.admin_url, "`davit console` prints"),
        (link_to(machine, "--for", "1ms"), "has expired"),
    ]:
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text(saying)
    page.goto(link)
    expect(page.get_by_text("There is no endpoint yet")).to_be_visible()
    files = [
        http_client.get(f"{machine.admin_url}/console/{name}").content for name in ("", "console.js", "console.css")
    ]
    assert 10_000 < sum(len(gzip.compress(each)) for each in files) < 150_000
    machine.stop()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_on_a_cluster_it_adds_up_the_gateways_and_copes_with_a_thousand_endpoints(tenant, keep, page):
    for number in range(1000):
        tenant.api.post(tenant.path("inferenceendpointconfigs"), json=endpoint(f"model-{number}")).raise_for_status()
    tenant.apply(instance(sshPublicKey={"name": "me"}))
    gateways = [
        keep(Gateway("gateway", "-n", tenant.namespace, "--hold-timeout", "1ms", env=tenant.env)) for _ in range(2)
    ]
    assert [gateway.chat("model-7").status_code for gateway in gateways] == [503, 503]
    link = link_to(tenant, "-n", tenant.namespace)
    headers = {"Authorization": f"Bearer {link.partition('=')[2]}"}

    def errors():
        traffic = http_client.get(f"{gateways[0].admin_url}/console/api/traffic", headers=headers).json()
        return traffic.get("endpoints", {}).get(f"{tenant.namespace}/model-7", {}).get("errors")

    until(lambda: errors() == 2)
    page.goto(link)
    rows = row(page, "model-")
    expect(rows).to_have_count(100)
    page.get_by_placeholder("Search 1000 rows").fill("model-999")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="Instances").click()
    expect(page.get_by_text(f"davit ssh -n {tenant.namespace} lab")).to_be_visible()
