"""Tables from the two C++ benchmarks, which need no network."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from measuring import BUILD, TRACES, Words, command, print_table, spread

# By rule and workload.
Runs = dict[tuple[str, str], Any]
DEFAULT_INSTALL = "two gateways"


def json_lines(words: Words) -> list[Any]:
    return [json.loads(line) for line in subprocess.check_output(command(words), text=True).splitlines()]


def replay(half: str, seed: int) -> Runs:
    lines = json_lines([BUILD / "bench_rules", TRACES, half, seed])
    return {(run["rule"], run["workload"]): run for run in lines}


def against_best_peer(runs: Runs, workload: str, measure: str = "first_token") -> float:
    best = min(run[measure] for (_, name), run in runs.items() if name == workload and run["peer"])
    return float(runs[DEFAULT_INSTALL, workload][measure] / best)


def against_one_gateway(runs: Runs, workload: str, rule: str) -> float:
    return float(runs[rule, workload]["first_token"] / runs["one gateway", workload]["first_token"])


def compare_rules(half: str = "held-out") -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        seeds = list(pool.map(partial(replay, half), range(1, 6)))
    rules, workloads = (list(dict.fromkeys(key[part] for key in seeds[0])) for part in (0, 1))

    def cell(rule: str, workload: str) -> str:
        seconds, hits = (
            statistics.median(runs[rule, workload][measure] for runs in seeds)
            for measure in ("first_token", "hit_ratio")
        )
        return f"{seconds:.2f}, {hits:.0%}"

    shown = [name for name in workloads if name in ("A", "B", "C", "D", "agents")]
    print_table([["Rule", *shown], *([rule, *(cell(rule, each) for each in shown)] for rule in rules)])

    ratios: dict[str, Callable[[Runs, str], float]] = {
        "First token, to the best other rule": against_best_peer,
        "Total time, to the best other rule": partial(against_best_peer, measure="total"),
        "First token, two gateways to one": partial(against_one_gateway, rule="two gateways"),
        "Four to one": partial(against_one_gateway, rule="four gateways"),
    }
    rows = [[each, *(spread(ratio(runs, each) for runs in seeds) for ratio in ratios.values())] for each in workloads]
    means = [
        spread(statistics.geometric_mean(ratio(runs, each) for each in workloads) for runs in seeds)
        for ratio in ratios.values()
    ]
    print_table([["Workload", *ratios], *rows, ["geometric mean", *means]])


def time_picks() -> None:
    rows = [
        [f"{run['replicas']:,}", f"{run['median']:.0f} µs", f"{run['p99']:.0f} µs"]
        for run in json_lines([BUILD / "bench_pick"])
    ]
    print_table([["Replicas", "one pick, median", "p99"], *rows])
