"""Tables from the replays in policies.cpp."""

import itertools
from typing import Any

from measuring import BUILD, TRACES, print_table
from routing.offline import json_lines

STEP_AT, SETTLED_AT = 600, 600


def cell(run: Any) -> str:
    return f"{run['cost']:.1f}, {run['attainment']:.1%}"


def compare_scalers() -> None:
    runs = json_lines([BUILD / "bench_scalers", TRACES])
    step, steady = (run["sizes"] for run in runs if "sizes" in run)
    soon = next(second for second, size in enumerate(step[STEP_AT:], 1) if size >= step[-1])
    print(f"Step: from {step[STEP_AT - 1]} to the final {step[-1]} replicas in {soon} s; at most {max(step)}.")
    print(f"Steady: {len(list(itertools.groupby(steady[SETTLED_AT:]))) - 1} changes in the hour after settling.\n")

    curves = [
        list(group)
        for _, group in itertools.groupby((run for run in runs if "rule" in run), lambda run: run["workload"])
    ]
    rows = [["Rule", *(curve[0]["workload"] for curve in curves)]]
    for points in zip(*curves, strict=True):
        name = f"HPA at {points[0]['setting']:g}" if points[0]["rule"] == "HPA" else points[0]["rule"]
        rows.append([name, *map(cell, points)])

    def against_hpa(curve: list[Any]) -> str:
        own = curve[0]
        as_good = [run["cost"] for run in curve if run["rule"] == "HPA" and run["attainment"] >= own["attainment"]]
        return f"{own['cost'] / min(as_good):.2f}" if as_good else "no HPA target is as good"

    print_table([*rows, ["Davit's cost, to the cheapest HPA that is as good", *map(against_hpa, curves)]])
