"""Waking a sleeping endpoint under `davit up`, with real processes."""

import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from measuring import BUILD, print_table, wait_until
from support import sealed_environment
from support.home import Machine
from support.manifests import endpoint
from support.real_model import HUB_VARIABLES

SLEEPY = {"minReplicaCount": 0, "maxReplicaCount": 1, "cooldownPeriod": 1, "initialCooldownPeriod": 0}
WAKES = 10
REQUESTS = 20


def await_sleep(machine: Any) -> None:
    wait_until(
        lambda: (found := machine.get("deployments", "chat")) and found["spec"]["replicas"] == 0 and not machine.pods(),
        900,
    )


def time_wakes() -> None:
    times = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Machine(env=sealed_environment(folder)) as machine,
        ThreadPoolExecutor() as threads,
    ):
        machine.apply(endpoint(autoScalingSpec=SLEEPY))
        for _ in range(WAKES):
            await_sleep(machine)
            with machine.api.stream("GET", machine.path("deployments"), params={"watch": "true"}) as watch:
                events = map(json.loads, watch.iter_lines())
                next(events)
                began, answer = time.monotonic(), threads.submit(machine.chat)
                next(event for event in events if event["object"]["spec"]["replicas"] == 1)
                times.append((time.monotonic() - began) * 1000)
            answer.result().raise_for_status()
    print_table(
        [
            ["From a request to the scale write", "median", "slowest"],
            ["", f"{statistics.median(times):.0f} ms", f"{max(times):.0f} ms"],
        ]
    )


def wake_llama() -> None:
    with tempfile.TemporaryDirectory() as folder:
        env = sealed_environment(folder)
        del env["HF_ENDPOINT"]
        env |= {name: os.environ[name] for name in HUB_VARIABLES if name in os.environ}
        with Machine("-f", Path(BUILD.parents[1], "examples/chat-converted.yaml"), env=env) as machine:
            machine.await_condition("DeploymentComplete", timeout=900)
            machine.patch(
                machine.path("inferenceendpointconfigs", "chat"), {"spec": {"autoScalingSpec": SLEEPY}}
            ).raise_for_status()
            await_sleep(machine)
            began = time.monotonic()
            with ThreadPoolExecutor(REQUESTS) as threads:
                answers = list(threads.map(lambda _: machine.chat(max_tokens=8), range(REQUESTS)))
            took = time.monotonic() - began
    answered = sum(each.is_success for each in answers)
    print(f"A sleeping llama.cpp endpoint answered {answered} of {REQUESTS} requests in {took:.0f} s.\n")
