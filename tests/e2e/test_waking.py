"""How large a wake is, and that nothing about another model delays it. On a real API server, whose pods never run."""

import hashlib
import json

import pytest

from support import until
from support.api_proxy import ApiProxy
from support.load import connect, post
from support.manifests import endpoint, variant
from support.programs import Gateway
from support.servers import Server

ASLEEP = {"minReplicaCount": 0, "maxReplicaCount": 8}
FIVE_AT_ONCE = {"requestLimits": {"maxConcurrentRequests": 5}}


@pytest.fixture
def start(tenant, operator, keep):
    """Starts an operator, and gives two gateways that it hears."""

    def start(**variables):
        operator("--grant-all", **variables)
        scope = ["-n", tenant.namespace, "--watch-namespace", tenant.namespace]
        return [keep(Gateway("gateway", *scope, env=tenant.env)) for _ in range(2)]

    return start


@pytest.fixture
def hold(keep):
    def hold(gateway, model, count=1):
        until(lambda: model in [each["id"] for each in gateway.http.get("/v1/models").json()["data"]])
        for _ in range(count):
            keep(connect(gateway.url, post(json.dumps({"model": model}).encode())))

    return hold


@pytest.mark.parametrize("owner", ["autoScalingSpec", "trigger", "variant"])
def test_requests_held_in_two_gateways_size_a_wake_that_has_begun(tenant, start, hold, keep, owner):
    # A wake that grew only with the measured load would have to wait for this.
    scaling = ASLEEP | {"scaleUpStabilizationTime": 3600}
    if owner == "trigger":
        zero = {"status": "success", "data": {"resultType": "scalar", "result": [0, "0"]}}
        prometheus = keep(Server(lambda call: call.answer(zero)))
        scaling["prometheusTrigger"] = {"serverAddress": prometheus.url, "query": "0", "targetValue": 1}
    tenant.apply(endpoint(autoScalingSpec=scaling, worker=FIVE_AT_ONCE, replicas=0))
    if owner == "variant":
        tenant.apply(variant(minReplicas=0, maxReplicas=8))
    first, second = start()
    tenant.await_condition("Autoscaling")

    hold(first, "chat")
    tenant.await_replicas(1)
    hold(first, "chat", 12)
    hold(second, "chat", 12)
    tenant.await_replicas(5)
    hold(second, "chat", 50)
    tenant.await_replicas(8)


SLOW_CALLS = {
    "scale read": r"^GET \S*/deployments/slow/scale",
    "scale write": r"^PATCH \S*/deployments/slow/scale.*replicas\W+1",
    "event": r"^POST \S*/events (?=.*slow)(?=.*Woken)",
    "status write": r"^PUT \S*/variantautoscalings/slow/status",
    "learned parameters": rf"^GET \S*/davit-scaling-{hashlib.sha256(b'slow').hexdigest()[:12]}",
}


@pytest.mark.parametrize("call", SLOW_CALLS)
def test_a_model_wakes_while_a_call_about_another_hangs(tenant, start, hold, keep, call):
    proxy = keep(ApiProxy(tenant))
    tenant.apply(endpoint(autoScalingSpec=ASLEEP, replicas=0))
    gateway, _ = start(KUBECONFIG=str(proxy.kubeconfig))
    tenant.await_condition("Autoscaling")

    proxy.hold(SLOW_CALLS[call])
    tenant.apply(endpoint("slow", replicas=0), variant("slow", modelID="slow", minReplicas=0))
    hold(gateway, "slow")
    until(lambda: proxy.held)
    hold(gateway, "chat")
    tenant.await_replicas(1)
    assert proxy.is_awaited()

    proxy.release()
    tenant.await_replicas(1, "slow")
