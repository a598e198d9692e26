"""What sleeping endpoints cost `davit up` and the operator, and how they slow a wake and a new model."""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measuring import cpu_seconds, print_table, wait_until
from support import sealed_environment
from support.control_plane import control_plane
from support.home import Machine
from support.manifests import endpoint
from support.processes import usage_of
from support.programs import Daemon

COUNTS = (10, 2000)
TRIALS = 15
IDLE_SECONDS = 15
SLEEPY = {"minReplicaCount": 0, "cooldownPeriod": 1, "initialCooldownPeriod": 0, "scaleDownStabilizationTime": 0}


def create(home: Any, manifest: Any) -> None:
    home.api.post(home.path("inferenceendpointconfigs"), json=manifest).raise_for_status()


def add_sleepers(home: Any, pid: int, numbers: range) -> None:
    for number in numbers:
        create(home, endpoint(f"model-{number}", autoScalingSpec=SLEEPY, replicas=0))
    home.await_condition("Autoscaling", f"model-{numbers[-1]}", timeout=600)
    await_quiet(pid)


def await_quiet(pid: int) -> None:
    readings = [cpu_seconds(pid) - 1]

    def is_quiet() -> bool:
        readings.append(cpu_seconds(pid))
        return readings[-1] - readings[-2] < 0.1

    wait_until(is_quiet, timeout=600, interval=1)


def idle_costs(pid: int) -> list[str]:
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    usage = usage_of(pid)
    share = (cpu_seconds(pid) - before) / IDLE_SECONDS
    return [f"{usage['MB']} MB", str(usage["threads"]), str(usage["descriptors"]), f"{share:.1%}"]


def time_first_answer(machine: Any, model: str, manifest: Any = None) -> float:
    began = time.monotonic()
    if manifest:
        create(machine, manifest)
    wait_until(lambda: machine.chat(model, max_tokens=1).is_success, interval=0.005)
    return (time.monotonic() - began) * 1000


def time_starts(machine: Any) -> list[str]:
    wakes, starts = [], []
    for trial in range(TRIALS):
        wakes.append(time_first_answer(machine, f"model-{trial % COUNTS[0]}"))
        starts.append(time_first_answer(machine, "new", endpoint("new")))
        machine.davit("delete", "iec", "new")
        wait_until(lambda: machine.list("pods") == [], interval=0.1)
    return [f"{statistics.median(times):.0f} ms" for times in (wakes, starts)]


def one_machine(folder: str) -> list[list[str]]:
    env, rows = sealed_environment(folder), []
    with Machine(env=env, under=["prlimit", "--nofile=1024"]) as machine:
        pid = machine.process.pid
        for first, count in zip((0, *COUNTS), COUNTS, strict=False):
            add_sleepers(machine, pid, range(first, count))
            rows.append([f"`davit up`, {count:,}", *time_starts(machine), *idle_costs(pid)])
        machine.stop()
    with Machine(env=env, under=["prlimit", "--nofile=1024"]) as machine:
        await_quiet(machine.process.pid)
        return [*rows, ["the same, restarted", *time_starts(machine), *idle_costs(machine.process.pid)]]


def cluster(folder: str) -> list[list[str]]:
    """Its API server has no nodes, so nothing can wake."""
    rows = []
    listen = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    with (
        control_plane(Path(folder), controllers="deployment,replicaset") as home,
        Daemon("operator", env=home.env) as operator,
        Daemon("gateway", *listen, env=home.env) as gateway,
    ):
        for first, count in zip((0, *COUNTS), COUNTS, strict=False):
            add_sleepers(home, operator.process.pid, range(first, count))
            for name, server in (("operator", operator), ("gateway", gateway)):
                rows.append([f"a cluster's {name}, {count:,}", "", "", *idle_costs(server.process.pid)])
    return rows


def main() -> None:
    rows = [["Sleeping endpoints", "wake", "new model", "memory", "threads", "descriptors", "idle CPU"]]
    for home in (one_machine, cluster):
        if home.__name__ in (sys.argv[1:] or [home.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                rows += home(folder)
    print_table(rows)


if __name__ == "__main__":
    main()
