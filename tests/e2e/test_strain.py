"""`davit up` when descriptors, threads or the disk run out, and when its own processes are killed."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import DAVIT, http_client, unavailable, until
from support.load import connect, post, read_until
from support.manifests import SIM, deployment, endpoint, pool
from support.mounts import PrivateMount
from support.processes import family_of, usage_of
from support.programs import run
from support.scripted import serve_scripted

SLEEPY = {"autoScalingSpec": {"minReplicaCount": 0, "initialCooldownPeriod": 0}, "replicas": 0}
FEW_FILES = ["prlimit", "--nofile=1024"]


def test_sleeping_endpoints_and_pools_cost_no_threads_or_descriptors(up):
    machine = up(under=FEW_FILES)

    def add(numbers):
        for number in numbers:
            home = machine.in_new_namespace() if number % 5 == 0 else machine
            for plural, made in (
                ("inferenceendpointconfigs", endpoint(f"m{number}", **SLEEPY)),
                ("inferencepools", pool(name=f"p{number}", labels={"pool": str(number)})),
            ):
                home.api.post(home.path(plural), json=made).raise_for_status()
        machine.await_condition("Autoscaling", f"m{numbers[-1]}")
        assert machine.chat(f"m{numbers[-1]}", max_tokens=1).status_code == 200
        return usage_of(machine.process.pid)

    few, many = add(range(60)), add(range(60, 300))
    assert many["threads"] < few["threads"] + 40 and many["descriptors"] < few["descriptors"] + 80


def test_callers_cannot_take_the_descriptors_that_the_rest_needs(up, keep):
    machine = up(under=FEW_FILES)
    serve_scripted(machine, keep, lambda call: (call.begin_stream(), call.token("a"), call.await_hang_up()))
    with contextlib.ExitStack() as streams:
        statuses = []
        for _ in range(600):
            with contextlib.suppress(ConnectionError):
                statuses.append(read_until(streams.enter_context(connect(machine.url, post())), b"\r\n")[9:12])
        assert statuses.count(b"200") > 200 and set(statuses) == {b"200", b"503"}
        assert http_client.get(f"{machine.admin_url}/healthz").status_code == 200
        machine.serve(endpoint("another"))
    until(lambda: machine.chat("another", max_tokens=1).status_code == 200)


@pytest.mark.release_only
def test_a_model_wakes_whichever_of_its_threads_and_processes_was_refused_at_first(up):
    # The limit on them does not bind root.
    caps = ["--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    as_user = ["setpriv", "--reuid=54321", *caps] if os.geteuid() == 0 else unavailable("needs root")
    machine = up(under=as_user)
    unlimited = {"command": ["prlimit", "--nproc=10000:", str(DAVIT), *SIM[1:]]}
    machine.serve(endpoint("asleep", worker=unlimited, **SLEEPY))
    pid = machine.process.pid

    def refusals():
        return machine.log().count("Resource temporarily unavailable")

    def allow(tasks):
        run(*as_user, "prlimit", "--pid", pid, f"--nproc={tasks}:", program="env", env=machine.env)

    def is_at_its_process():
        return "cannot start /" in machine.log() or len(family_of(pid)) > 1

    tasks = usage_of(pid)["threads"]
    allow(1)
    with ThreadPoolExecutor() as callers:
        woken = callers.submit(until, lambda: machine.chat("asleep", max_tokens=1).status_code == 200, timeout=120)
        until(refusals)
        while not is_at_its_process():
            allow(tasks := tasks + 1)
            seen = refusals()
            until(lambda seen=seen: refusals() > seen or is_at_its_process())
        allow(10_000)
        woken.result()


def fill(path):
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        while file.write(bytes(4096)):
            continue


def test_a_full_disk_is_named_and_can_be_dealt_with(up, env, keep):
    data = Path(env["HOME"], "data folder")
    data.mkdir()
    disk = keep(PrivateMount("-t", "tmpfs", "-o", "size=48m", "tmpfs", data))
    filler = disk.seen_from_outside(data / "filler")
    machine = up(under=disk.under)
    machine.serve(endpoint(dataCapture={"modelPod": {"enabled": True, "bufferConfig": {"batchSize": 1}}}))
    machine.serve(endpoint("asleep", **SLEEPY))
    machine.await_condition("DataCaptured")
    kept, leaked = machine.new_key(), machine.new_key()
    fill(filler)

    ready = http_client.get(f"{machine.admin_url}/readyz")
    assert (ready.status_code, f"the disk that holds {data} is full" in ready.text) == (503, True)
    assert "disk" in machine.chat("asleep", headers=kept).json()["error"]["message"]
    machine.await_condition("DeploymentFailed", "asleep", saying=f"{data} is full")
    fill(filler)
    assert machine.chat(headers=kept, max_tokens=2000).status_code == 200
    machine.await_condition("DataCaptured", status="False", saying="No space left")
    assert "is full" in machine.apply(endpoint("new"), code=1)
    fill(filler)
    run("keys", "revoke", leaked["Authorization"].split()[1], env=machine.env)
    until(lambda: machine.chat(headers=leaked).status_code == 401)
    machine.stop()
    fill(filler)
    assert "freed" in run(*disk.under[1:], DAVIT, "models", "prune", "--data-dir", data, program="nsenter", env=env)
    machine = up(under=disk.under)
    machine.davit("delete", "iec", "chat")

    filler.unlink()
    assert http_client.get(f"{machine.admin_url}/readyz").status_code == 200
    until(lambda: machine.chat("asleep", headers=kept, max_tokens=1).status_code == 200)


def test_a_key_in_a_file_can_be_revoked_on_a_full_disk(env, keep, tmp_path):
    folder = tmp_path / "small"
    folder.mkdir()
    disk = keep(PrivateMount("-t", "tmpfs", "-o", "size=1m", "tmpfs", folder))
    flags = ["--keys", disk.seen_from_outside(folder / "keys.json")]
    token = run("keys", "create", *flags, env=env).strip()
    fill(disk.seen_from_outside(folder / "filler"))
    run("keys", "revoke", token, *flags, env=env)
    assert "revoked" in run("keys", "list", *flags, env=env)


@pytest.mark.parametrize("victims", [["davit"], ["pod-keeper"], ["davit", "pod-keeper"]], ids=" and ".join)
def test_nothing_that_a_pod_started_outlives_the_process_that_is_killed(machine, victims):
    # With both killed at once, only the kernel is left to act, and it knows only the process group.
    apart = "" if len(victims) == 2 else "setsid"
    hook = {"postStart": {"exec": {"command": ["sh", "-c", f"{apart} sleep 1001 & sleep 1002"]}}}
    machine.apply(deployment(command=["sh", "-c", f"{apart} sleep 1003 & sleep 1004 & wait"], lifecycle=hook))

    def named(name):
        return [pid for pid, words in family_of(machine.process.pid).items() if words[0] == name]

    until(lambda: len(named("sleep")) == 4)
    started, doomed = named("sleep"), named("pod-keeper") * ("pod-keeper" in victims)
    doomed += [machine.process.pid] * ("davit" in victims)
    for how in (signal.SIGSTOP, signal.SIGKILL):
        for pid in doomed:
            os.kill(pid, how)
    until(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in started))
