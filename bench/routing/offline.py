"""Tables from the two C++ benchmarks, which need no network."""

import json
import statistics
import subprocess
from typing import Any

from measuring import BUILD, TRACES, Words, command, print_table


def json_lines(words: Words) -> list[Any]:
    return [json.loads(line) for line in subprocess.check_output(command(words), text=True).splitlines()]


def compare_rules() -> None:
    runs = {(run["rule"], run["workload"]): run for run in json_lines([BUILD / "bench_rules", TRACES])}
    rules, workloads = (list(dict.fromkeys(key[part] for key in runs)) for part in (0, 1))

    def against_best(workload: str, measure: str) -> float:
        best = min(run[measure] for (_, name), run in runs.items() if name == workload and run["peer"])
        return float(runs["prefixaware", workload][measure] / best)

    def cell(run: Any) -> str:
        return f"{run['first_token']:.2f}, {run['hit_ratio']:.0%}"

    def two_against_one(rule: str, workload: str) -> str:
        return f"{runs[f'{rule}, two gateways', workload]['first_token'] / runs[rule, workload]['first_token']:.2f}"

    print_table(
        [["Rule", *workloads[:4]], *([rule, *(cell(runs[rule, each]) for each in workloads[:4])] for rule in rules)]
    )
    print_table(
        [
            ["Ratio", *workloads],
            ["first token, to the best peer", *(f"{against_best(each, 'first_token'):.2f}" for each in workloads)],
            ["total, to the best peer", *(f"{against_best(each, 'total'):.2f}" for each in workloads)],
            *(
                [f"{rule}: two gateways to one", *(two_against_one(rule, each) for each in workloads)]
                for rule in ("prefixaware", "kvaware")
            ),
        ]
    )
    mean = statistics.geometric_mean(against_best(each, "first_token") for each in workloads[:4])
    print(f"Geometric mean of the first row over A to D: {mean:.2f}\n")


def time_picks() -> None:
    rows = [
        [f"{run['replicas']:,}", f"{run['median']:.0f} µs", f"{run['p99']:.0f} µs"]
        for run in json_lines([BUILD / "bench_pick"])
    ]
    print_table([["Replicas", "one pick, median", "p99"], *rows])
