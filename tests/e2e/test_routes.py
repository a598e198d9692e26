"""Every route on every listener of `davit up`, asked by a caller that lacks the right credential."""

import re

import httpx
import pytest

from support import ROOT, until
from support.manifests import endpoint
from support.processes import listening_ports
from support.programs import run

OPEN = {"/healthz", "/readyz", "/metrics", "/traffic", "/", "/console/console.js", "/console/console.css"}
# SageMaker's routes say the second.
REFUSED = {401, 403}
METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


def paths_in(*sources):
    """Read from the code, so that a route that is added is tried too."""
    return {path for source in sources for path in re.findall(r'"(/[\w/.]*)"', (ROOT / "src" / source).read_text())}


@pytest.fixture
def guarded(machine):
    """The machine, and headers that each hold a credential for some other listener, or for none."""
    machine.serve(endpoint(endpointName="named"))
    key = run("keys", "create", "--team", "a", env=machine.env).strip()
    until(lambda: machine.chat().status_code == 401)
    tokens = {"api": machine.api.headers["Authorization"][7:], "key": key, "forged": key[:-1] + "x", "empty": ""}
    return machine, {name: {"Authorization": f"Bearer {token}".strip()} for name, token in tokens.items()}


def admitted(client, paths, credentials):
    return {
        path
        for path in paths
        for method in METHODS
        for headers in credentials
        if client.request(method, path, headers=headers, content=b'{"model":"chat"}').status_code not in REFUSED
    }


def test_the_inference_port_admits_only_keys(guarded):
    machine, held = guarded
    paths = (
        paths_in("gateway/dispatch/route_match.cpp")
        | OPEN
        | {"/endpoints/named/invocations-response-stream", "/v1/models/chat"}
    )
    paths |= {"/endpoints/named/invocations", "/namespaces/default/endpoints/chat/v1/completions"}
    assert len(paths) > 30
    assert admitted(machine.http, paths, [{}, held["api"], held["forged"], held["empty"]]) == set()
    assert machine.chat(headers=held["key"]).status_code == 200


def test_the_admin_port_is_open_only_where_the_manual_says(guarded):
    machine, held = guarded
    lists = re.findall(r'\{"(\w+)",\s+\{\{', (ROOT / "src/console/rows.cpp").read_text())
    assert "endpoints" in lists
    sources = [
        "gateway/server/admin_handler.cpp",
        "gateway/peers/handshake.hpp",
        "console/console.cpp",
        "api/traffic.hpp",
    ]
    paths = paths_in(*sources) - {"/console/"}
    paths -= paths_in("gateway/dispatch/route_match.cpp")
    paths |= {f"/console/api/{name}" for name in [*lists, "traffic", "chat", "models"]}
    with httpx.Client(base_url=machine.admin_url, timeout=60, trust_env=False) as admin:
        assert admitted(admin, paths, [{}, *held.values()]) == OPEN


def test_the_api_admits_only_its_token_and_there_is_no_other_port(guarded):
    machine, held = guarded
    paths = {"/", "/version", "/api", "/apis", "/openapi/v3", "/healthz", machine.path("pods", "any", "log")}
    for group in machine.api.get("/apis").json()["groups"]:
        for root in ("/api/v1", f"/apis/{group['preferredVersion']['groupVersion']}"):
            paths |= {f"{root}/{resource['name']}" for resource in machine.api.get(root).json()["resources"]}
    assert "/api/v1/secrets" in paths
    assert admitted(machine.api, paths, [held["key"], held["empty"]]) == set()
    ports = {machine.port, httpx.URL(machine.admin_url).port, machine.api.base_url.port}
    assert listening_ports(machine.process.pid) == ports
