import os

import pytest
import yaml

from support import ROOT, unavailable, until
from support.gateway_api import GROUP, HTTP, Listener, Site, apply, await_conditions, gateway, remove
from support.helm import Release
from support.home import Home
from support.manifests import variables
from support.nodes import CONTROL_PLANE_ADDRESS
from support.seaweed import KEYS
from support.servers import Server
from support.stand_ins import StandIns


@pytest.fixture(scope="package")
def bucket(nodes):
    with Server(host=CONTROL_PLANE_ADDRESS) as server:
        yield server


@pytest.fixture(scope="package")
def release(nodes, bucket):
    """The CRDs come after the chart, which must notice them, and go again so that other tests meet none."""
    crds = os.environ.get("GATEWAY_API_CRDS") or unavailable("needs the Gateway API's CRDs; scripts/test fetches them")
    amazon = variables(AWS_ENDPOINT_URL=bucket.url, AWS_EC2_METADATA_DISABLED="true", **KEYS)
    flags = ["--max-connections=100", "--heartbeat-interval=50ms"]
    values = {
        "grants": {"*": {"buckets": ["granted"]}},
        "operator": {"env": amazon},
        "gateway": {"drainDelaySeconds": 0, "env": amazon, "args": flags},
    }
    with Release(nodes, values) as installed:
        own = {each["metadata"]["name"] for each in installed.home.list("services")}
        nodes.kubectl("apply", "--server-side", "-f", crds)
        await_conditions(nodes, "gatewayclasses", "davit", Accepted="True")
        yield installed
        for each in nodes.api.get(f"/apis/{GROUP}/v1/gateways").json()["items"]:
            remove(Home(nodes.kubeconfig, nodes.env, each["metadata"]["namespace"]), "gateways")
        until(lambda: all(each["metadata"]["name"] in own for each in installed.home.list("services")))
        nodes.kubectl("delete", "--wait=false", "-f", crds)


@pytest.fixture(scope="package")
def shared_listener(nodes, release):
    home = nodes.in_new_namespace()
    apply(home, gateway(listeners=[HTTP | {"port": 8080, "allowedRoutes": {"namespaces": {"from": "All"}}}]))
    return Listener(release, home, port=8080)


@pytest.fixture(scope="package")
def example(nodes, release):
    """The namespace of the manual's example, whose pool has two simulated engines."""
    home = nodes.in_new_namespace()
    engines, *others = yaml.safe_load_all((ROOT / "examples/pool.yaml").read_text())
    engines["spec"]["template"]["spec"]["containers"][0]["image"] = "localhost/davit:test"
    apply(home, engines, *others)
    home.kubectl("apply", "-f", ROOT / "examples/gateway.yaml")
    home.kubectl("wait", "--for", "condition=Programmed", "gateway/inference", "--timeout=60s")
    home.kubectl("wait", "--for", "jsonpath={.status.readyReplicas}=2", "deployment/engines", "--timeout=120s")
    yield home
    home.kubectl("delete", "deployments,inferencepools.inference.networking.k8s.io", "--all", "--wait=false")


@pytest.fixture
def tenant(nodes, release):
    home = nodes.in_new_namespace()
    yield home
    for plural in ("httproutes", "gateways"):
        remove(home, plural)
    for plural in ("inferencepools", "llmserverpools", "inferenceendpointconfigs"):
        home.api.delete(home.path(plural)).raise_for_status()


@pytest.fixture
def site(shared_listener, tenant):
    return Site(shared_listener, tenant)


@pytest.fixture
def stand_ins(tenant, keep):
    return keep(StandIns(tenant))


@pytest.fixture
def key(release):
    return {"Authorization": f"Bearer {release.token}"}
