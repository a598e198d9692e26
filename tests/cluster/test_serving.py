"""Davit, installed by Helm on two nodes."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import httpx
import openai
import pytest
import yaml

from support import ROOT, http_client, unavailable, until
from support.certificates import ask
from support.load import SteadyStreams, official_client, open_stream, text_of
from support.manifests import core, endpoint, from_hub
from support.ports import free_port
from support.processes import family_of
from support.programs import Daemon, run, usage_rows

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


def nodes_of(pods):
    return sorted(pod["spec"].get("nodeName", "") for pod in pods if "deletionTimestamp" not in pod["metadata"])


def test_the_readmes_example_answers_through_the_service(tenant, release, hub, real_model, llama_image):
    manifest = yaml.safe_load((ROOT / "examples/chat.yaml").read_text())
    manifest["spec"]["worker"]["image"] = llama_image
    source = manifest["spec"]["modelSourceConfig"]
    hub.repository = source["huggingFaceModel"]["modelId"]
    hub.push({source["modelLocation"]: real_model.read_bytes()})
    tenant.serve(manifest)
    assert nodes_of(tenant.pods()) == ["node1", "node2"]

    assert http_client.get(f"{release.url}/v1/models").status_code == 401
    client = official_client(release.url, release.token)
    assert "Paris" in text_of(
        open_stream(client, content="What is the capital of France?", max_tokens=12, temperature=0)
    )
    assert "model loaded" in tenant.davit("logs", "chat")


def test_with_no_spare_gpu_a_rollout_replaces_in_place_and_a_bad_one_is_undone(tenant, release):
    tenant.patch("/api/v1/nodes/node1/status", {"status": {"capacity": {"nvidia.com/gpu": "1"}}}).raise_for_status()
    tenant.serve(endpoint("single", worker=GPU))
    with SteadyStreams(release.url, release.token, "single"):
        tenant.serve(endpoint("single", worker={**GPU, "args": ["--load-time", "1s"]}))
        tenant.apply(endpoint("single", worker={**GPU, "args": ["--no-such-flag"]}))
        tenant.await_condition("DeploymentFailed", "single", saying='unexpected "--no-such-flag"')
        tenant.await_condition("Ready", "single")
    assert [pod["spec"]["containers"][0]["args"] for pod in tenant.pods("single")] == [["--load-time", "1s"]]


def test_instance_types_are_mapped_or_reported(tenant):
    tenant.apply(endpoint("typed", instanceType="ml.g5.xlarge"))
    tenant.await_condition("InstanceTypeAvailable", "typed", status="False", saying="the chart's instanceTypes")
    tenant.serve(endpoint("typed", instanceTypes=["ml.g5.xlarge", "ml.mapped"]))
    assert nodes_of(tenant.pods("typed")) == ["node2"]


def test_prefetched_weights_and_shared_memory_are_in_ram(tenant, hub):
    hub.push({"config.json": b"weights"})
    tenant.serve(from_hub("ram", hub.repository, {"prefetchEnabled": True}))
    script = 'cat "$MODEL_PATH/config.json"; stat -f -c " %T" "$MODEL_PATH" /dev/shm'
    assert tenant.kubectl("exec", "deployment/ram", "--", "sh", "-c", script).split() == ["weights", "tmpfs", "tmpfs"]


def test_the_network_policy_admits_exactly_davits_pods(tenant, release):
    """The test nodes have no plugin that enforces policies, so this checks what the policy selects."""
    tenant.serve(endpoint("guarded"))
    policy = json.loads(tenant.kubectl("get", "networkpolicy", "guarded", "-o", "json"))["spec"]
    assert policy["podSelector"]["matchLabels"].items() <= tenant.pods("guarded")[0]["metadata"]["labels"].items()
    (peer,) = policy["ingress"][0]["from"]
    assert peer["namespaceSelector"]["matchLabels"] == {"kubernetes.io/metadata.name": release.home.namespace}
    for pod in release.pods("gateway") + release.pods("operator"):
        assert peer["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("component", "action"),
    [
        ("operator", "list secrets"),
        ("operator", "create pods --subresource=exec"),
        ("operator", "create rolebindings"),
        ("gateway", "create pods"),
        ("gateway", "get secrets"),
        ("gateway", "patch deployments"),
    ],
)
def test_davit_may_do_no_more_than_it_needs(tenant, release, component, action):
    account = f"system:serviceaccount:{release.home.namespace}:davit-{component}"
    assert tenant.kubectl("auth", "can-i", *action.split(), "--as", account, code=1).startswith("no")


def test_no_daemon_is_process_1_which_would_lose_a_sigterm_during_its_start(nodes, release):
    inits = nodes.init_pids()
    daemons = {pid: words[1] for init in inits for pid, words in family_of(init).items() if words[0] == "davit"}
    for role in ("operator", "gateway"):
        pid = next(pid for pid in daemons if daemons[pid] == role)
        assert re.search(r"NSpid:.*\t(\d+)\n", Path(f"/proc/{pid}/status").read_text())[1] != "1"


def test_amazons_client_creates_describes_invokes_reads_logs_and_deletes(tenant, release, hub):
    python = os.environ.get("HYPERPOD_PYTHON") or unavailable("needs sagemaker-hyperpod; scripts/test installs it")
    hub.push({"config.json": b"{}"})
    key = json.loads(run("keys", "aws", release.token, "-o", "json", env=tenant.env))
    env = tenant.env | {
        "AWS_DEFAULT_REGION": "us-east-2",
        "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
        "AWS_ENDPOINT_URL_SAGEMAKER": release.url,
        "AWS_ENDPOINT_URL_SAGEMAKER_RUNTIME": release.url,
    }
    script = Path(__file__).with_name("hyperpod_client.py")
    done = subprocess.run(
        [python, script, tenant.namespace, hub.repository], env=env, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    until(lambda: tenant.list("deployments") == [] and tenant.endpoint("amazon") is None)


def test_an_endpoint_is_served_under_its_own_name_and_its_traffic_reaches_a_bucket(tenant, release, bucket):
    capture = {"s3Uri": "s3://granted", "modelPod": {"enabled": True, "bufferConfig": {"batchSize": 1}}}
    tenant.serve(endpoint(tlsConfig={"tlsCertificateOutputS3Uri": "s3://granted"}, dataCapture=capture))
    tenant.await_condition("CertificatePublished")
    tenant.await_condition("DataCaptured")
    trusted = tenant.get("configmaps", "chat-certificate")["data"]["ca.crt"]
    gateway, headers = httpx.URL(release.url).host, {"X-Api-Key": release.token}
    until(lambda: ask(gateway, f"chat-tls.{tenant.namespace}.svc", trusted, headers) == 200)
    until(lambda: {call.path.rpartition(".")[2] for call in bucket.calls if call.method == "PUT"} == {"pem", "jsonl"})
    tenant.apply(endpoint())
    until(lambda: tenant.get("services", "chat-tls") is None and tenant.get("configmaps", "chat-certificate") is None)


def test_top_and_the_console_see_both_gateways_with_the_charts_permissions(tenant, release):
    tenant.serve(endpoint("seen"))
    with SteadyStreams(release.url, release.token, "seen"):
        until(lambda: json.loads(run("top", "-o", "json", env=tenant.env))[0]["requestsPerSecond"] > 0)
    headers = {"Authorization": f"Bearer {run('console', env=tenant.env).strip().partition('=')[2]}"}
    url = f"http://{release.pods('gateway')[0]['status']['podIP']}:8081/console/api/"
    with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as console:
        until(lambda: console.get("traffic").json().get("gateways", "").count(",") == 1)
        for name in ("endpoints", "replicas", "caches", "nodes", "variants", "instances", "events", "models"):
            assert console.get(name).raise_for_status().text.count("seen") or name not in {
                "endpoints",
                "replicas",
                "events",
            }


def test_an_endpoint_sleeps_and_a_request_wakes_it(tenant, release):
    sleepy = {"minReplicaCount": 0, "cooldownPeriod": 2, "initialCooldownPeriod": 0}
    tenant.apply(endpoint("sleepy", autoScalingSpec=sleepy, replicas=0))
    tenant.await_condition("Autoscaling", "sleepy")
    assert text_of(open_stream(official_client(release.url, release.token), "sleepy", max_tokens=2)) == "1 2"
    tenant.await_replicas(0, "sleepy")
    until(lambda: tenant.list("configmaps", fieldSelector="metadata.name!=kube-root-ca.crt"))


def test_the_manuals_scrape_job_reads_every_pod_and_nothing_does_without_the_token(nodes, release, keep, tmp_path):
    job = yaml.safe_load(re.search(r"```yaml\n(job_name.*?)```", (ROOT / "docs/metrics.md").read_text(), re.DOTALL)[1])
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(nodes.kubeconfig)
    (tmp_path / "davit-token").write_bytes(
        base64.b64decode(release.home.get("secrets", "davit-metrics")["data"]["token"])
    )
    (tmp_path / "config").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={tmp_path}/config",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    prometheus = keep(Daemon(*flags, program=os.environ["PROMETHEUS"], env=nodes.env))
    prometheus.await_log("ready to receive")

    def healthy_targets():
        targets = http_client.get(f"http://{address}/api/v1/targets").json()["data"]["activeTargets"]
        urls = [each["scrapeUrl"] for each in targets if each["health"] == "up"]
        assert len(urls) == 3, targets
        return urls

    assert {http_client.get(url).status_code for url in prometheus.until(healthy_targets)} == {401}


def test_an_engines_key_reaches_the_gateways_with_the_charts_permissions(tenant, release):
    variable = {"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "engine", "key": "key"}}}
    tenant.apply(core("Secret", "engine", stringData={"key": "right"}))
    tenant.serve(endpoint("keyed", worker={"environmentVariables": [variable]}))
    assert http_client.get(f"http://{tenant.pods('keyed')[0]['status']['podIP']}:8000/v1/models").status_code == 401
    assert text_of(open_stream(official_client(release.url, release.token), "keyed", max_tokens=2)) == "1 2"


def test_the_two_gateways_keep_one_limit_of_which_either_can_use_all(tenant, release, keep):
    tenant.serve(endpoint("shared", worker={"args": ["--step-time", "1s"]}))
    token = run("keys", "create", "--max-concurrent", 3, env=release.home.env).strip()
    hosts = [pod["status"]["podIP"] for pod in release.pods("gateway")]
    scraper = {
        "Authorization": b"Bearer " + base64.b64decode(release.home.get("secrets", "davit-metrics")["data"]["token"])
    }

    def get(host, port, path, headers):
        return http_client.get(f"http://{host}:{port}{path}", headers=headers).text

    for host in hosts:
        until(lambda at=host: '"shared"' in get(at, 8080, "/v1/models", {"X-Api-Key": token}))
        until(lambda at=host: "\ndavit_gateways 2\n" in get(at, 8081, "/metrics", scraper))
    first, second = (official_client(f"http://{host}:8080", token) for host in hosts)
    for _ in range(3):
        keep(open_stream(first, "shared", max_tokens=500))
    until(lambda: "\ndavit_peer_requests_in_flight 3\n" in get(hosts[1], 8081, "/metrics", scraper))
    with pytest.raises(openai.RateLimitError, match="3 at once"):
        open_stream(second, "shared", max_tokens=1)


def test_a_service_account_signs_in_and_pays_the_price_of_its_replicas_node(tenant, release):
    tenant.kubectl("label", "nodes", "--all", "node.kubernetes.io/instance-type=priced")
    try:
        tenant.serve(endpoint())
        token = tenant.kubectl("create", "token", "default", "--audience=davit").strip()
        client = official_client(release.url, token)
        path = f"{release.url}/v1/models"
        until(lambda: http_client.get(path, headers={"X-Api-Key": token}).json()["data"])
        assert text_of(open_stream(client, max_tokens=50))
        (row,) = until(lambda: [row for row in usage_rows(tenant.env) if row["team"] == tenant.namespace])
    finally:
        tenant.kubectl("label", "nodes", "--all", "node.kubernetes.io/instance-type-")
    # Fifty tokens take half a second, and a second costs 1.
    assert (row["model"], row["output_tokens"]) == ("chat", 50) and row["cost"] > 0.4
