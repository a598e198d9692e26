"""The contract's triggers, against a real Prometheus, moto's CloudWatch and the gateway's own counts."""

import datetime
import json
import shutil

import yaml

from support import shared, unavailable, until
from support.control_plane import control_plane
from support.load import SteadyStreams
from support.manifests import deployment, endpoint
from support.ports import free_port
from support.programs import Daemon
from support.servers import Server

BRISK = {"pollingInterval": 1, "scaleDownStabilizationTime": 0, "cooldownPeriod": 1, "initialCooldownPeriod": 0}
DUMMY = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_REGION": "us-east-1"}


def vector(value):
    return {"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1, value]}]}}


def test_a_real_prometheus_sizes_an_endpoint_and_no_failure_shrinks_it(machine, engine, keep, env, tmp_path):
    if not shutil.which("prometheus"):
        unavailable("needs prometheus on PATH")
    source, address = engine(), f"127.0.0.1:{free_port()}"
    source.metrics = "queue 25\n"
    job = {
        "job_name": "a",
        "static_configs": [{"targets": [source.url.removeprefix("http://")]}],
        "scrape_interval": "200ms",
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    flags = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/tsdb",
        f"--web.listen-address={address}",
    ]
    prometheus = keep(Daemon(*flags, program="prometheus", env=env))
    trigger = {
        "serverAddress": f"http://{address}",
        "query": 'queue{job="a"}',
        "targetValue": 10,
        "activationTargetValue": 2,
    }
    machine.apply(endpoint(autoScalingSpec={**BRISK, "minReplicaCount": 0, "prometheusTrigger": trigger}))
    machine.await_replicas(3)
    assert "is 25 against 10 for each replica" in until(lambda: machine.events("ScaledUp"))[0]

    for page, complaint in (
        ("queue NaN\n", "not a finite number"),
        ("other 1\n", "no series"),
        ('queue{a="1"} 0\nqueue{a="2"} 0\n', "several series"),
    ):
        source.metrics = page
        machine.await_condition("Autoscaling", status="False", saying=complaint)
    assert machine.replicas() == 3
    source.metrics = "queue 2\n"
    machine.await_replicas(0)
    prometheus.stop()
    machine.await_condition("Autoscaling", status="False", saying="cannot connect")
    assert machine.chat().is_success


def test_headers_signatures_lists_and_values(up, env, engine):
    env.update(DUMMY)
    machine = up()
    plain, amazon = (engine(lambda call, value=value: call.answer(vector(value))) for value in ("1", "12"))
    triggers = [
        {
            "serverAddress": plain.url,
            "query": 'a{b="&"}',
            "targetValue": 1,
            "customHeaders": "X-Org=a=b, X-Two=2",
            "namespace": "n",
        },
        {"serverAddress": f"{amazon.url}/workspaces/ws-1/", "query": "b", "targetValue": 8, "metricType": "Value"},
        {"name": "incomplete", "query": "c"},
    ]
    ignored = triggers[0] | {"targetValue": 0.01}
    machine.apply(
        endpoint(
            autoScalingSpec={"maxReplicaCount": 4, "prometheusTrigger": ignored, "prometheusTriggerList": triggers}
        )
    )
    machine.await_replicas(2)
    machine.await_condition(
        "Autoscaling", status="False", saying="the trigger incomplete is not used: it needs serverAddress"
    )
    call = plain.calls[0]
    assert (call.path, call.headers["X-Org"], call.headers["X-Two"]) == (
        "/api/v1/query?query=a%7Bb%3D%22%26%22%7D&namespace=n",
        "a=b",
        "2",
    )
    assert "Authorization" not in call.headers
    assert "/us-east-1/aps/aws4_request" in amazon.calls[0].headers["Authorization"]


def test_cloudwatch_sizes_an_endpoint_and_no_data_is_min_value(up, amazon):
    machine = up()
    trigger = {
        "namespace": "Shop",
        "metricName": "Orders",
        "metricStat": "Sum",
        "metricCollectionPeriod": 60,
        "targetValue": 10,
        "minValue": 20,
        "dimensions": [{"name": "Till", "value": "a b"}],
    }
    machine.apply(endpoint(autoScalingSpec={**BRISK, "cloudWatchTrigger": trigger}))
    machine.await_replicas(2)

    minute = datetime.datetime.now(datetime.UTC).replace(second=30, microsecond=0)
    data = [
        {
            "MetricName": "Orders",
            "Dimensions": [{"Name": "Till", "Value": till}],
            "Value": value,
            "Timestamp": minute - datetime.timedelta(minutes=ago),
        }
        for till, value, ago in (("a b", 15, 1), ("a b", 25, 1), ("a b", 1, 3), ("other", 99, 1))
    ]
    client = amazon.client("cloudwatch")
    client.put_metric_data(Namespace="Shop", MetricData=data)
    machine.await_replicas(4)


def test_the_public_sagemaker_trigger_is_answered_from_the_gateways_counts(machine):
    public = yaml.safe_load(
        shared("upstream/manifests/endpoint/07-s3-autoscaling-cloudwatch-v1alpha1.yaml").read_text()
    )["spec"]
    machine.serve(
        endpoint(
            endpointName=public["endpointName"], autoScalingSpec=public["autoScalingSpec"] | {"pollingInterval": 1}
        )
    )
    machine.await_condition("Autoscaling", saying="DeepSeek-Invocations")
    with SteadyStreams(machine.url):
        machine.await_replicas(4)


def test_triggers_need_grants_and_the_gateways_get_the_most_that_any_spec_asks(tmp_path, keep):
    home = keep(control_plane(tmp_path, controllers=""))
    granted, other = (keep(Server(lambda call: call.answer(vector("5")))) for _ in range(2))
    (tmp_path / "grants").write_text(json.dumps({"default": {"triggerAddresses": [granted.url]}}))
    keep(
        Daemon("operator", "--grants", tmp_path / "grants", "--gateways", "gateways", "--max-gateways", 4, env=home.env)
    )

    def spec(server, **more):
        return {**BRISK, "prometheusTrigger": {"serverAddress": server.url, "query": "q", "targetValue": 1}, **more}

    def sizing_gateways(name, scaling):
        return endpoint(name, intelligentRoutingSpec={"enabled": True, "autoScalingSpec": scaling})

    home.apply(
        deployment("gateways", 2), endpoint(autoScalingSpec=spec(other)), sizing_gateways("a", {"minReplicaCount": 3})
    )
    home.await_condition("Autoscaling", status="False", saying="grants.default.triggerAddresses")
    home.await_replicas(3, "gateways")
    home.apply(sizing_gateways("b", spec(granted, maxReplicaCount=9)))
    home.await_replicas(4, "gateways")
    home.davit("delete", "iec", "a", "b", "--cascade", "background")
    home.await_replicas(2, "gateways")
    assert other.calls == []
