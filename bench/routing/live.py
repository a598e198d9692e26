"""Davit against the real vllm-router, sglang-router and llm-d, each over fresh engines."""

import asyncio
import itertools
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measuring import is_listening, print_table, spread, wait_until
from routing.contenders import ROUTERS
from routing.playback import SEEDS, Workload, mean_first_token
from routing.testbed import fresh_testbed
from support import http_client
from support.ports import free_port

WORKLOADS = [Workload("A", "mooncake_conversation.jsonl", 2.5), Workload("B", "mooncake_synthetic.jsonl", 2)]
# Together they keep less than one core busy.
SIDE_BY_SIDE = 3


class Contender(NamedTuple):
    copies: int
    router: str

    def __str__(self) -> str:
        return f"{self.router} x {self.copies}"


class Outcome(NamedTuple):
    first_token_ms: float
    hit_ratio: float
    busy_cores: float


RATIOS = [
    *((Contender(1, "Davit"), Contender(1, peer)) for peer in ("vllm-router", "sglang-router", "llm-d")),
    *((Contender(2, "Davit"), Contender(2, peer)) for peer in ("vllm-router", "sglang-router")),
    *((Contender(2, "Davit"), Contender(1, router)) for router in ("llm-d", "Davit")),
]
CONTENDERS = sorted({contender for pair in RATIOS for contender in pair})


def is_serving(port: int) -> bool:
    probe = {"model": "sim", "prompt": "a", "max_tokens": 1}
    return is_listening(port) and http_client.post(f"http://127.0.0.1:{port}/v1/completions", json=probe).is_success


def busy_seconds() -> float:
    """Of all processors, whoever used them. A run that had none to spare measured the machine, and not the router."""
    user, nice, system, _idle, _waiting, *interrupted = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + sum(interrupted)) / os.sysconf("SC_CLK_TCK")


def measure(run: tuple[Workload, int, Contender]) -> Outcome:
    workload, seed, contender = run
    with fresh_testbed() as testbed:
        ports = [free_port() for _ in range(contender.copies)]
        ROUTERS[contender.router](testbed, ports)
        wait_until(lambda: all(map(is_serving, ports)), interval=0.5)
        # A router may take each engine into use separately.
        time.sleep(2)
        began, busy = time.monotonic(), busy_seconds()
        first_token = asyncio.run(mean_first_token(ports, workload, seed))
        outcome = Outcome(first_token * 1000, testbed.hit_ratio(), (busy_seconds() - busy) / (time.monotonic() - began))
    figures = f"{outcome.first_token_ms:.0f} ms, {outcome.hit_ratio:.0%} hits, {outcome.busy_cores:.1f} cores busy"
    print(f"{workload.name}, seed {seed} of {len(SEEDS)}, {contender}: {figures}", file=sys.stderr)
    return outcome


def compare_routers() -> None:
    runs = list(itertools.product(WORKLOADS, SEEDS, CONTENDERS))
    with ProcessPoolExecutor(SIDE_BY_SIDE) as pool:
        outcomes = dict(zip(runs, pool.map(measure, runs), strict=True))

    def times(workload: Workload, contender: Contender) -> list[float]:
        return [outcomes[workload, seed, contender].first_token_ms for seed in SEEDS]

    def figures(workload: Workload, contender: Contender) -> str:
        hits = statistics.median(outcomes[workload, seed, contender].hit_ratio for seed in SEEDS)
        return f"{spread(times(workload, contender), '.0f')}, {hits:.0%}"

    def ratio(workload: Workload, own: Contender, other: Contender) -> str:
        return spread((a / b for a, b in zip(times(workload, own), times(workload, other), strict=True)), ".2f")

    names = [workload.name for workload in WORKLOADS]
    rows = ([str(contender), *(figures(each, contender) for each in WORKLOADS)] for contender in CONTENDERS)
    print_table([["Mean ms to first token, and cache hits", *names], *rows])
    rows = ([f"{own} to {other}", *(ratio(each, own, other) for each in WORKLOADS)] for own, other in RATIOS)
    print_table([["Ratio within a seed", *names], *rows])
    busy = spread((outcome.busy_cores for outcome in outcomes.values()), ".1f")
    print(f"Cores busy during a run, of {os.cpu_count()}: {busy}\n")
