"""Tables from the replays in policies.cpp."""

import collections
import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from measuring import BUILD, TRACES, print_table, spread
from routing.offline import json_lines

STEP_AT, SETTLED_AT = 600, 600
SEEDS = range(1, 6)
AIM = 0.95
# The runs of every rule on one trace with one seed, by the rule's name.
Trial = dict[str, Any]


def describe_responses() -> None:
    step, steady = (run["sizes"] for run in json_lines([BUILD / "bench_scalers"]))
    soon = next(second for second, size in enumerate(step[STEP_AT:], 1) if size >= step[-1])
    print(f"Step: from {step[STEP_AT - 1]} to the final {step[-1]} replicas in {soon} s; at most {max(step)}.")
    print(f"Steady: {len(list(itertools.groupby(steady[SETTLED_AT:]))) - 1} changes in the hour after settling.\n")


def run_trials(half: str) -> dict[str, list[Trial]]:
    """By trace, one for each seed."""
    trials = collections.defaultdict(list)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for runs in threads.map(lambda seed: json_lines([BUILD / "bench_scalers", TRACES, half, seed]), SEEDS):
            for workload, group in itertools.groupby(runs, lambda run: run["workload"]):
                trials[workload].append({name_of(run): run for run in group})
    return trials


def name_of(run: Any) -> str:
    return f"HPA at {run['setting']:g}" if run["rule"] == "HPA" else str(run["rule"])


def cell(runs: list[Any]) -> str:
    return f"{spread((run['cost'] for run in runs), '.2f')}, {spread((run['attainment'] for run in runs), '.1%')}"


def cheapest_hpa(trial: Trial, attainment: float) -> Any:
    """Where none is that good, the best stands in, so that Davit gains nothing by being out of reach."""
    runs = [run for run in trial.values() if run["rule"] == "HPA"]
    reachable = min(attainment, max(run["attainment"] for run in runs))
    return min(runs, key=lambda run: run["cost"] if run["attainment"] >= reachable else math.inf)


def compare_scalers(half: str) -> None:
    describe_responses()
    trials = run_trials(half)
    rows = [[f"Replica-hours, and first tokens in target, on the {half} half", *trials]]
    for rule in next(iter(trials.values()))[0]:
        rows.append([rule, *(cell([trial[rule] for trial in seeds]) for seeds in trials.values())])

    peers: dict[str, Callable[[Trial], Any]] = {
        "the cheapest HPA that is as good": lambda trial: cheapest_hpa(trial, trial["Davit"]["attainment"]),
        f"the cheapest HPA that reaches {AIM:.0%}": lambda trial: cheapest_hpa(trial, AIM),
    }
    for name, peer in peers.items():
        ratios = ([trial["Davit"]["cost"] / peer(trial)["cost"] for trial in seeds] for seeds in trials.values())
        rows.append([name, *(cell([peer(trial) for trial in seeds]) for seeds in trials.values())])
        rows.append(["Davit's cost over that", *(spread(each, ".2f") for each in ratios)])
    print_table(rows)
