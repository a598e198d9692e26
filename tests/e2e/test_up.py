"""`davit up` as a program: its folder, its ports, its commands, and what survives a crash."""

import json
import resource
import signal
import socket
import threading
from pathlib import Path

import httpx
import yaml

from support import ROOT, until
from support.load import counting_to, official_client, open_stream, text_of
from support.manifests import SIM, core, deployment, endpoint, from_hub, merged
from support.programs import run

ANY_PORTS = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]


def test_a_manifest_given_at_the_start_is_served(up):
    machine = up("-f", ROOT / "examples/simulated.yaml")
    machine.davit("wait", "iec/sim", "--for", "condition=DeploymentComplete")
    assert text_of(open_stream(official_client(machine.url), "sim", max_tokens=5)) == counting_to(5)
    assert [line.split()[:4] for line in machine.davit("get").splitlines()] == [
        ["NAME", "MODEL", "STATE", "READY"],
        ["sim", "sim", "DeploymentComplete", "2"],
    ]
    assert machine.stop() == 0


def test_acknowledged_writes_survive_kill_9(up):
    machine = up()
    acknowledged = []

    def write():
        try:
            for number in range(100_000):
                machine.api.post(machine.path("configmaps"), json=core("ConfigMap", f"n{number}")).raise_for_status()
                acknowledged.append(f"n{number}")
        except httpx.TransportError:
            pass

    writer = threading.Thread(target=write)
    writer.start()
    until(lambda: len(acknowledged) > 50)
    machine.stop(signal.SIGKILL)
    writer.join()
    assert set(acknowledged) <= {item["metadata"]["name"] for item in up().list("configmaps")}


def test_no_child_outlives_kill_9_and_the_model_returns(up, tmp_path):
    # One descendant leaves its session, and the engine ignores TERM.
    script = (
        f"setsid sleep 1000 & echo $! $$$$ >{tmp_path}/pids; trap '' TERM; exec /proc/$PPID/exe {' '.join(SIM[1:])}"
    )
    machine = up()
    machine.serve(endpoint(worker={"command": ["sh", "-c", script]}))
    processes = [Path("/proc", pid) for pid in (tmp_path / "pids").read_text().split()]
    assert [process.exists() for process in processes] == [True, True]
    machine.stop(signal.SIGKILL)
    until(lambda: not any(process.exists() for process in processes))
    assert up().chat(max_tokens=3).json()["choices"][0]["message"]["content"] == counting_to(3)


def test_sigterm_lets_a_stream_finish(machine):
    machine.serve(endpoint())
    stream = open_stream(official_client(machine.url), max_tokens=150)
    machine.process.terminate()
    assert text_of(stream) == counting_to(150)
    assert machine.process.wait(60) == 0


def test_one_server_for_each_data_folder(machine, env):
    assert "already running on" in run("up", "--data-dir", machine.data, *ANY_PORTS, env=env, code=1)
    assert machine.list("pods") == []


def test_a_taken_port_is_named_with_the_flag_that_moves_it(env, keep):
    port = keep(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    (line,) = run("up", "--listen", f"127.0.0.1:{port}", "--admin-listen", "127.0.0.1:0", env=env, code=1).splitlines()
    assert f"127.0.0.1:{port}: Address already in use" in line
    assert line.endswith("with --listen")


def test_only_the_owner_can_read_credentials_and_secrets(machine):
    for name in ("kubeconfig", "identity.json", "objects.db", "objects.db-wal"):
        assert (machine.data / name).stat().st_mode & 0o077 == 0, name


def test_a_full_disk_refuses_writes_and_harms_nothing(machine):
    machine.serve(endpoint())
    # To a process that may not write past a file's first byte, the disk is full.
    resource.prlimit(machine.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert "free some space" in machine.apply(endpoint(replicas=2), code=1)
    assert machine.endpoint()["spec"]["replicas"] == 1
    assert machine.chat().status_code == 200
    resource.prlimit(machine.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    machine.serve(endpoint(replicas=2))


def test_a_watch_from_a_forgotten_version_is_told_to_list_again(up):
    machine = up()
    old = machine.api.get(machine.path("configmaps")).json()["metadata"]["resourceVersion"]
    machine.apply(core("ConfigMap", "later"))
    machine.stop()
    machine = up()
    event = machine.api.get(machine.path("configmaps"), params={"watch": "true", "resourceVersion": old}).json()
    assert (event["type"], event["object"]["code"]) == ("ERROR", 410)


def test_apply_stores_nothing_if_the_server_refuses_anything(machine):
    machine.serve(endpoint(replicas=0))
    forbidden = endpoint(replicas=0, intelligentRoutingSpec={"enabled": True})
    assert "cannot change" in machine.apply(core("ConfigMap", "first"), forbidden, code=1)
    assert machine.get("configmaps", "first") is None


def test_apply_into_a_missing_namespace_names_the_way_out(machine):
    text = json.dumps(merged(core("ConfigMap", "settings"), {"metadata": {"namespace": "team"}}))
    assert "add --create-namespace" in run("apply", "-f", "-", stdin=text, env=machine.env, code=1)
    assert "configmap/settings created" in run("apply", "-f", "-", "--create-namespace", stdin=text, env=machine.env)
    assert "but -n says default" in machine.davit("apply", "-f", "-", stdin=text, code=1)


def test_get_prints_what_apply_reads(machine):
    machine.serve(endpoint(replicas=0, modelVersion="1.10"))
    exported = machine.davit("get", "iec", "chat", "-o", "yaml")
    assert yaml.safe_load(exported) == json.loads(machine.davit("get", "iec/chat", "-o", "json"))
    machine.davit("delete", "iec", "chat")
    assert "created" in machine.davit("apply", "-f", "-", stdin=exported)
    assert machine.davit("get", "iec", "-o", "jsonpath={.items[*].spec.modelVersion}") == "1.10"


def test_describe_hides_a_secrets_values(machine):
    machine.apply(core("Secret", "token", stringData={"key": "hunter2"}))
    described = machine.davit("describe", "secret", "token")
    assert "key: 7 B" in described.replace('"', "")
    assert "aHVudGVyMg" not in described


def test_wait_says_how_things_stand_when_time_runs_out(machine):
    machine.apply(endpoint(worker={"command": ["sleep", "1000"]}))
    machine.davit("wait", "iec/chat", "--for", "jsonpath={.status.state}=DeploymentInProgress")
    assert "readiness probe" in machine.davit("wait", "iec/chat", "--timeout", "1s", code=1)
    assert "no object was named" in machine.davit("delete", "iec", code=2)


def test_an_empty_name_deletes_nothing(machine):
    machine.apply(core("ConfigMap", "a"), core("ConfigMap", "b"))
    for words in (["configmaps", "a", ""], [""]):
        assert "an argument is empty" in machine.davit("delete", *words, code=2)
    assert len(machine.list("configmaps")) == 2


def test_scale_takes_effect_when_only_the_initial_count_differs(machine):
    machine.serve(endpoint(InitialReplicaCount=2))
    assert len(machine.pods()) == 2
    machine.davit("scale", "iec/chat", "--replicas", 1)
    until(lambda: len(machine.pods()) == 1)


def test_logs_are_followed_by_davit_and_kubectl(machine, tmp_path):
    gate = tmp_path / "gate"
    machine.apply(deployment(command=["sh", "-c", f"seq 3; until test -e {gate}; do sleep 0.05; done; echo last"]))
    until(lambda: machine.davit("logs", "deployment/chat") == "1\n2\n3\n")
    assert machine.kubectl("logs", "deployment/chat", "--tail=1") == "3\n"
    pod = machine.pods()[0]["metadata"]["name"]
    assert "chat" in machine.kubectl("describe", "pod", pod)
    with machine.api.stream("GET", machine.path("pods", pod, "log"), params={"follow": "true", "tailLines": 0}) as log:
        gate.touch()
        assert log.read() == b"last\n"
    until(lambda: machine.davit("logs", pod, "--previous", "--timestamps").endswith("Z last\n"))


def test_prune_keeps_the_weights_of_an_endpoint_that_has_no_replica(hub, up, env):
    machine = up()
    machine.serve(from_hub())
    machine.davit("scale", "iec/chat", "--replicas", 0)
    until(lambda: machine.pods() == [])

    def prune():
        return run("models", "prune", "--data-dir", machine.data, env=env)

    assert "is in use, and stays" in prune()
    machine.stop()
    assert "is in use, and stays" in prune()
    up().davit("delete", "iec", "chat")
    assert "removed" in prune()
