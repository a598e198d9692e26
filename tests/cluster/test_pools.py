"""InferencePools under the chart's own permissions, through the gateway and through the picker."""

import grpc
import pytest
import yaml

from support import ROOT, until
from support.ext_proc import Exchange
from support.helm import Release
from support.load import SteadyStreams
from support.manifests import pool


@pytest.fixture(scope="module")
def release(nodes):
    picker = {"enabled": True, "tls": False, "peers": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}
    with Release(nodes, {"picker": picker, "gateway": {"drainDelaySeconds": 0}}) as installed:
        yield installed


def test_the_example_pool_serves_and_is_picked_from(tenant, release):
    engines, *others = yaml.safe_load_all((ROOT / "examples/pool.yaml").read_text())
    engines["spec"]["template"]["spec"]["containers"][0]["image"] = "localhost/davit:test"
    tenant.apply(engines, *others, pool("llmserverpool", "first", {"app": "none"}))
    until(lambda: "2 of 2 pods ready" in tenant.davit("get", "inferencepool", "engines"))
    until(lambda: "True" in tenant.kubectl("get", "inferenceobjectives") and tenant.get("services", "first"))
    addresses = {f"{pod['status']['podIP']}:8000" for pod in tenant.pods("engines")}

    picker = release.home.get("services", "davit-picker")["spec"]["clusterIP"]

    def picked():
        with grpc.insecure_channel(f"{picker}:9002") as channel, Exchange(channel) as exchange:
            outcome = exchange.submit().outcome()
            return isinstance(outcome, list) and set(outcome) == addresses and b'"sim"' in exchange.returned

    until(lambda: all(picked() for _ in range(10)))
    with SteadyStreams(release.url, release.token, "chat"):
        pass
    tenant.davit("delete", "deployment,inferencepool", "engines")
