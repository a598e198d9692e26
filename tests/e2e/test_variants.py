"""VariantAutoscaling on a real API server, where traffic passes no gateway. Tests play the kubelet."""

import json

import pytest
import yaml

from support import shared, until
from support.control_plane import control_plane
from support.engines import Vllm, load_page
from support.load import connect, post
from support.manifests import deployment, endpoint, merged, variant
from support.programs import Daemon, Gateway, metric

QUICK = {"davit.dev/scale-down-delay": "1s"}


def await_reason(home, kind, reason, name="chat"):
    def found():
        conditions = home.get("variantautoscalings", name).get("status", {}).get("conditions", [])
        return next((each["message"] for each in conditions if (each["type"], each["reason"]) == (kind, reason)), None)

    return until(found)


@pytest.fixture
def running(cluster, keep):
    """Three replicas, which are all one stand-in engine."""
    engine = keep(Vllm(host="127.0.2.1"))
    cluster.apply(deployment(replicas=3, ports=[{"containerPort": engine.server_port}]))
    status = {
        "podIP": "127.0.2.1",
        "podIPs": [{"ip": "127.0.2.1"}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    for pod in until(lambda: len(pods := cluster.pods()) == 3 and pods):
        cluster.patch(cluster.path("pods", pod["metadata"]["name"], "status"), {"status": status}).raise_for_status()
    return engine


def test_bad_metrics_hold_the_size_and_good_ones_move_it(cluster, running):
    running.metrics = ""
    cluster.apply(variant(annotations=QUICK, minReplicas=0, maxReplicas=5))
    for page, complaint in (("", "no known count"), (load_page("NaN"), '"NaN"'), (None, "answer 404")):
        running.metrics = page
        until(lambda complaint=complaint: complaint in await_reason(cluster, "MetricsAvailable", "MetricsMissing"))
    assert cluster.replicas() == 3

    running.metrics = load_page(8, 9, "vllm:gpu_cache_usage_perc 0.95")
    cluster.await_replicas(5)
    until(lambda: "from " in await_reason(cluster, "OptimizationReady", "OptimizationSucceeded"))
    status = cluster.get("variantautoscalings", "chat")["status"]
    assert status["actuation"] == {"applied": True}
    assert "does not sleep" in await_reason(cluster, "MetricsAvailable", "MetricsFound")


def test_an_idle_target_shrinks_to_one_and_marks_the_pods_that_go(cluster, running):
    cluster.apply(variant(annotations=QUICK | {"davit.dev/idle-timeout": "1s"}, minReplicas=0, maxReplicas=5))
    cluster.await_replicas(1)
    (kept,) = until(lambda: len(pods := cluster.pods()) == 1 and pods)
    assert "controller.kubernetes.io/pod-deletion-cost" not in kept["metadata"].get("annotations", {})


def test_beside_an_hpa_it_only_publishes_and_says_so(cluster, running):
    hpa = yaml.safe_load(shared("upstream/manifests/variant/hpa.yaml").read_text())
    hpa = merged(hpa, {"metadata": {"namespace": None}, "spec": {"scaleTargetRef": {"name": "chat"}}})
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(hpa))
    cluster.apply(variant(minReplicas=4, maxReplicas=5))
    assert "HorizontalPodAutoscaler sample-deployment-hpa" in await_reason(cluster, "Actuating", "PublishingOnly")
    status = cluster.get("variantautoscalings", "chat")["status"]
    assert (status["desiredOptimizedAlloc"]["numReplicas"], status["actuation"]["applied"], cluster.replicas()) == (
        4,
        False,
        3,
    )
    cluster.kubectl("delete", "hpa", "--all")
    cluster.await_replicas(4)


def test_any_kind_with_a_scale_is_a_target_and_each_has_one_owner(cluster):
    cluster.apply(variant("set", scaleTargetRef={"kind": "StatefulSet"}, modelID="other", minReplicas=2))
    await_reason(cluster, "TargetResolved", "TargetNotFound", "set")
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(deployment("set") | {"kind": "StatefulSet"}))
    until(lambda: cluster.kubectl("get", "statefulset", "set", "-o", "jsonpath={.spec.replicas}") == "2")

    cluster.apply(endpoint(autoScalingSpec={"minReplicaCount": 4}))
    cluster.await_replicas(4)
    target = {"kind": "InferenceEndpointConfig", "name": "chat"}
    cluster.apply(variant("first", scaleTargetRef=target), variant("second", scaleTargetRef={"name": "chat"}))
    cluster.await_replicas(2)
    cluster.await_condition("Autoscaling", saying="the VariantAutoscaling first")
    await_reason(cluster, "TargetResolved", "TargetTaken", "second")
    bad = variant(minReplicas=3)
    assert "above maxReplicas" in cluster.apply(bad, code=1)
    assert "above maxReplicas" in cluster.kubectl("apply", "-f", "-", stdin=json.dumps(bad), code=1)


def test_with_upstreams_crd_and_three_gateways_only_the_leader_scales_and_a_silent_one_is_unknown(tmp_path, keep):
    home = keep(control_plane(tmp_path, controllers=""))
    home.kubectl("replace", "-f", shared("upstream/crds/llmd.ai_variantautoscalings.yaml"))
    operators = [keep(Daemon("operator", "--admin-listen", "127.0.0.1:0", env=home.env)) for _ in range(2)]
    gateways = [keep(Gateway("gateway", env=home.env)) for _ in range(3)]
    until(lambda: len(home.list("secrets", labelSelector="davit.dev/gateway")) == 3)
    public = yaml.safe_load(shared("upstream/manifests/variant/llm-d-guide-va.yaml").read_text())
    home.apply(deployment(public["metadata"]["name"], 0), public)
    urls = [each.await_log(r"admin routes on (\S+)")[1] for each in operators]
    until(lambda: sorted(metric(url, "wva_desired_replicas", accelerator_type="H100") for url in urls) == [0, 1])
    await_reason(home, "TargetResolved", "TargetFound", public["metadata"]["name"])

    home.apply(endpoint(autoScalingSpec={"minReplicaCount": 0}, replicas=0))
    home.await_condition("Autoscaling")
    assert home.replicas() == 0
    assert gateways[0].http.get(f"{gateways[0].admin_url}/demand").status_code == 401
    with connect(gateways[2].url, post()):
        home.await_replicas(1)
    gateways[0].process.kill()
    home.await_condition("Autoscaling", status="False", saying="a gateway is silent")
    assert gateways[1].stop() == 0
    assert len(home.list("secrets", labelSelector="davit.dev/gateway")) == 2
