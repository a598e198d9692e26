"""Pods as processes."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import until
from support.gpus import add_gpus, add_program
from support.load import SteadyStreams
from support.manifests import SIM, core, deployment, endpoint, variables

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


def output_of(machine, script, *others, pod=None, **container):
    """What a container prints before it settles down."""
    machine.apply(
        deployment(pod=pod, command=["sh", "-c", f"{script}; echo; echo done; exec sleep 1000"], **container), *others
    )
    until(lambda: machine.davit("logs", "deployment/chat").endswith("done\n"))
    return machine.davit("logs", "deployment/chat").removesuffix("done\n").strip()


def status_of(machine, name="chat"):
    pods = machine.pods(name)
    assert pods and "containerStatuses" in pods[0]["status"]
    return pods[0]["status"]["containerStatuses"][0]


def test_every_source_of_a_variable(machine):
    def sourced(name, **source):
        return {"name": name, "valueFrom": source}

    scratch = [{"name": "scratch", "mountPath": "/scratch"}]
    writer = {
        "name": "write",
        "image": "none",
        "command": ["sh", "-c", "echo \"K='filed'\" >/scratch/env"],
        "volumeMounts": scratch,
    }
    printed = output_of(
        machine,
        'echo "$A|$B|$C|$D|$E|$F|${G-unset}|$H|$ALL_key|$0"',
        core("Secret", "token", stringData={"key": "s $(B)"}),
        core("ConfigMap", "settings", data={"key": "c"}),
        pod={"volumes": [{"name": "scratch", "emptyDir": {}}], "initContainers": [writer]},
        args=["$(A)"],
        resources={"limits": {"cpu": "300m"}},
        envFrom=[{"prefix": "ALL_", "configMapRef": {"name": "settings"}}],
        env=[
            sourced("B", configMapKeyRef={"name": "settings", "key": "key"}),
            {"name": "A", "value": "a$(B)$$(B)"},
            sourced("C", secretKeyRef={"name": "token", "key": "key"}),
            sourced("D", fieldRef={"fieldPath": "metadata.labels['app']"}),
            sourced("E", resourceFieldRef={"resource": "limits.cpu", "divisor": "1m"}),
            sourced("F", fileKeyRef={"volumeName": "scratch", "path": "env", "key": "K"}),
            sourced("G", secretKeyRef={"name": "absent", "key": "key", "optional": True}),
            sourced("H", fieldRef={"fieldPath": "metadata.namespace"}),
        ],
    )
    assert printed == "ac$(B)|c|s $(B)|chat|300|filed|unset|default|c|ac$(B)"


def test_volumes_become_folders(machine, tmp_path):
    (tmp_path / "host/inner").mkdir(parents=True)
    (tmp_path / "host/inner/file").write_text("host ")
    about = {"downwardAPI": {"items": [{"path": "space", "fieldRef": {"fieldPath": "metadata.namespace"}}]}}
    volumes = {
        "secret": {"secret": {"secretName": "token"}},
        "config": {"configMap": {"name": "settings", "items": [{"key": "key", "path": "deep/file"}]}},
        "host": {"hostPath": {"path": str(tmp_path / "host")}},
        "both": {"projected": {"sources": [{"secret": {"name": "token"}}, about]}},
        "claim": {"persistentVolumeClaim": {"claimName": "data"}},
    }
    printed = output_of(
        machine,
        "cat /secret/key /config/deep/file /host/file /both/key /both/space; echo kept >/claim/file",
        core("Secret", "token", stringData={"key": "secret "}),
        core("ConfigMap", "settings", data={"key": "config "}),
        core("PersistentVolumeClaim", "data"),
        pod={"volumes": [{"name": name, **source} for name, source in volumes.items()]},
        volumeMounts=[
            {"name": name, "mountPath": f"/{name}", "subPath": "inner" if name == "host" else ""} for name in volumes
        ],
    )
    assert printed == "secret config host secret default"
    machine.davit("delete", "deployment/chat")
    assert (machine.data / "claims/default/data/file").read_text() == "kept\n"
    assert list((machine.data / "pods").iterdir()) == []


def test_a_pod_waits_for_its_secret(machine):
    source = {"secretKeyRef": {"name": "token", "key": "key"}}
    machine.apply(endpoint(worker={"environmentVariables": [{"name": "KEY", "valueFrom": source}]}))
    machine.await_condition("DeploymentFailed", saying='there is no Secret "token"')
    machine.apply(core("Secret", "token", stringData={"key": "value"}))
    machine.await_condition("DeploymentComplete")


def test_probes_decide_readiness_and_restarts(machine, tmp_path):
    def probe(name):
        (tmp_path / name).touch()
        return {"exec": {"command": ["test", "-e", str(tmp_path / name)]}, "periodSeconds": 1, "failureThreshold": 1}

    machine.apply(deployment(command=["sleep", "1000"], readinessProbe=probe("ready"), livenessProbe=probe("alive")))
    until(lambda: status_of(machine)["ready"])
    (tmp_path / "ready").unlink()
    until(lambda: not status_of(machine)["ready"])
    assert status_of(machine)["restartCount"] == 0
    (tmp_path / "alive").unlink()
    assert until(lambda: status_of(machine).get("lastState"))["terminated"]["exitCode"] == 128 + 15


def test_a_startup_probe_holds_the_others_back(machine):
    starting = {"httpGet": {"path": "/health", "port": "http"}, "periodSeconds": 1, "failureThreshold": 60}
    living = starting | {"failureThreshold": 1}
    probes = {"startupProbe": starting, "livenessProbe": living, "readinessProbe": {"tcpSocket": {"port": 8000}}}
    machine.serve(endpoint(worker={"command": [*SIM, "--load-time", "2s"], "probes": probes}))
    assert status_of(machine)["restartCount"] == 0


def test_stopping_runs_the_hook_then_term_then_kill(machine, tmp_path):
    notes = tmp_path / "notes"
    script = f"trap 'echo term >>{notes}' TERM; echo $$$$ >{notes}; while true; do sleep 0.05; done"
    hook = {"preStop": {"exec": {"command": ["sh", "-c", f"echo hook >>{notes}"]}}}
    machine.apply(deployment(pod={"terminationGracePeriodSeconds": 3}, command=["sh", "-c", script], lifecycle=hook))
    until(lambda: notes.exists() and notes.read_text())
    machine.davit("delete", "deployment", "chat")
    pid, *steps = notes.read_text().split()
    assert steps == ["hook", "term"]
    assert not Path("/proc", pid).exists()


def test_logs_are_bounded(machine):
    assert output_of(machine, "yes $(seq -s, 200) | head -n 40000; echo newest").endswith("newest")
    assert sum(file.stat().st_size for file in machine.data.glob("pods/*/logs/*")) < 11 << 20


def test_a_rolling_update_and_a_scale_down_lose_no_stream(machine):
    machine.serve(endpoint(replicas=2))
    before = {pod["metadata"]["name"] for pod in machine.pods()}
    with SteadyStreams(machine.url, clients=5, tokens=100):
        machine.serve(endpoint(replicas=2, worker={"args": ["--load-time", "200ms"]}))
        machine.davit("scale", "iec/chat", "--replicas", 1)
        until(lambda: len(machine.pods()) == 1)
    assert machine.pods()[0]["metadata"]["name"] not in before
    assert machine.metric("davit_retries_total") == 0


@pytest.mark.parametrize(
    ("command", "words"),
    [(None, "needs a container runtime"), (["no-such-engine"], '"no-such-engine" is not on PATH; install it')],
)
def test_a_worker_that_cannot_run_is_told_why(machine, command, words):
    machine.apply(endpoint(worker={"command": command}))
    machine.await_condition("DeploymentFailed", saying=words)


def test_an_engine_on_another_address_gets_a_warning(machine):
    # Any address but the pod's own counts, so the test needs none beyond loopback.
    machine.apply(endpoint(worker={"command": ["davit", "sim-engine", "--listen", "127.0.0.77:8000"]}))
    until(lambda: "listens on 127.0.0.77:8000, beyond its own address" in machine.davit("describe", "iec/chat"))


@pytest.fixture
def with_gpus(up, env):
    """A machine whose nvidia-smi lists cards of 24 GiB, and whose vllm reports how it was started, but for its host."""

    def start(count, memory=24576):
        add_gpus(env, count, memory)
        report = "import json, os, sys; print(json.dumps([os.environ['CUDA_VISIBLE_DEVICES'], sys.argv[1:-1]]))"
        add_program(env, "vllm", f'{sys.executable} -c "{report}" "$@"; sleep 1000')
        return up()

    return start


def started_with(machine, name):
    return json.loads(until(lambda: machine.davit("logs", name)))


def test_whole_gpus_go_to_one_pod_each(with_gpus):
    machine = with_gpus(3)
    two = {"resources": {"limits": {"nvidia.com/gpu": 2}}}
    for name, worker, devices in [("none", {}, ""), ("one", GPU, "0"), ("two", two, "1,2")]:
        machine.apply(endpoint(name, worker={"command": ["vllm", "serve"], **worker}))
        assert started_with(machine, name) == [devices, ["serve"]]
    machine.apply(endpoint("late", worker={"command": ["vllm", "serve"], **GPU}))
    machine.await_condition("DeploymentPending", "late", saying="the pod needs 1, and 0 of this machine's 3 are free")
    machine.davit("delete", "iec", "one")
    assert started_with(machine, "late")[0] == "0"


def test_a_shared_gpu_is_accounted_for_by_memory(with_gpus):
    machine = with_gpus(1)
    for name in "abc":
        machine.apply(endpoint(name, {"davit.dev/gpu-memory": "10Gi"}, worker={"command": ["vllm", "serve"]}))
        if name != "c":
            assert started_with(machine, name) == ["0", ["serve", "--gpu-memory-utilization=0.416"]]
    machine.await_condition("DeploymentPending", "c", saying="needs 10 GiB, and the emptiest of 1 GPU has 4 GiB free")


def test_a_gpu_with_unified_memory_has_the_machines_ram_to_share(with_gpus):
    machine = with_gpus(1, "[N/A]")
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2
    machine.apply(endpoint("chat", {"davit.dev/gpu-memory": str(half)}, worker={"command": ["vllm", "serve"]}))
    assert started_with(machine, "chat") == ["0", ["serve", "--gpu-memory-utilization=0.500"]]


def test_with_no_spare_gpu_a_replica_is_replaced_in_place_while_requests_wait(with_gpus):
    machine = with_gpus(1)
    machine.serve(endpoint(worker=GPU))
    with SteadyStreams(machine.url):
        machine.serve(endpoint(worker={**GPU, "args": ["--load-time", "1s"]}))
        machine.apply(endpoint(worker={**GPU, "args": ["--no-such-flag"]}))
        machine.await_condition("DeploymentFailed", saying="the edit was rolled back")
        machine.await_condition("Ready")
    assert [pod["spec"]["containers"][0]["args"] for pod in machine.pods()] == [["--load-time", "1s"]]
    machine.serve(endpoint(worker={**GPU, "environmentVariables": variables(MENDED="yes")}))


def test_a_waiting_model_takes_no_gpu_from_a_rollout_or_a_restart(with_gpus, up):
    machine = with_gpus(1)
    machine.serve(endpoint(worker=GPU))
    machine.apply(endpoint("aaa", worker=GPU))
    machine.await_condition("DeploymentPending", "aaa", saying="Insufficient")
    machine.serve(endpoint(worker=GPU, modelVersion="2"))
    machine.stop()
    assert up("--hold-timeout", "30s").chat().status_code == 200


def test_a_gpu_share_that_cannot_be_passed_on_is_reported(with_gpus):
    machine = with_gpus(1)
    machine.apply(endpoint("chat", {"davit.dev/gpu-memory": "10Gi"}, worker={"command": ["sh", "-c", "vllm serve"]}))
    machine.await_condition("FieldsInEffect", status="False", saying="pass it $(GPU_MEMORY_FRACTION) yourself")


STALLING_ENGINE = """
import http.server, os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(os.getpid(), flush=True)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"vllm:num_requests_running 3\\nvllm:generation_tokens_total 9\\n")
http.server.HTTPServer((os.environ["POD_IP"], 8000), Handler).serve_forever()
"""


def test_an_engine_that_is_healthy_but_stalled_is_replaced(machine):
    worker = {"command": [sys.executable, "-c", STALLING_ENGINE]}
    machine.serve(
        endpoint("chat", {"davit.dev/stall-timeout": "1s"}, worker=worker, metrics={"metricsScrapeIntervalSeconds": 5})
    )
    first = Path("/proc", machine.davit("logs", "chat").split()[0])
    until(lambda: not first.exists())
    assert "made no progress" in machine.davit("describe", "iec/chat")
    machine.await_condition("Ready")
