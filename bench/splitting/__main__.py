"""Prints the goodput tables, from the replays in goodput.cpp."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from measuring import BUILD, TRACES, print_table, spread
from routing.offline import json_lines

SEEDS = range(1, 4)
TRANSFER_RATES = [80_000, 40_000, 20_000, 10_000, 5_000]
# The runs with one seed, by contender.
Trial = dict[str, Any]


def run_trials(half: str, traffic: str, *contenders: str) -> list[Trial]:
    def run_trial(seed: int) -> Trial:
        runs = json_lines([BUILD / "bench_goodput", TRACES, half, seed, traffic, *contenders])
        return {run["contender"]: run for run in runs}

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return list(threads.map(run_trial, SEEDS))


def ratio(trials: list[Trial], own: str, other: str) -> str:
    return spread(trial[own]["goodput"] / trial[other]["goodput"] for trial in trials)


def cells(trials: list[Trial], own: str, other: str) -> list[str]:
    return [
        *(spread((trial[name]["goodput"] for trial in trials), ".1f") for name in (other, own)),
        ratio(trials, own, other),
        spread((trial[own]["split_share"] for trial in trials), ".0%"),
    ]


def compare(half: str) -> None:
    heading = ["Its goodput", "Davit's", "Ratio", "Split"]
    long = run_trials(half, "long", "whole", "davit")
    changing = run_trials(half, "changing", "whole", "davit", "fixed")
    print_table(
        [
            ["Traffic", "Against", *heading],
            ["long prompts", "no split", *cells(long, "davit", "whole")],
            ["short prompts", "no split", *cells(run_trials(half, "short", "whole", "davit"), "davit", "whole")],
            [
                "the same, any gap",
                "no split",
                *cells(run_trials(half, "short-loose", "whole", "davit"), "davit", "whole"),
            ],
            ["a changing mix", "the best fixed split", *cells(changing, "davit", "fixed")],
            ["a changing mix", "no split", *cells(changing, "davit", "whole")],
        ]
    )
    best = (f"{trial['fixed']['prefill_replicas']} at {trial['fixed']['threshold']:.0f}" for trial in changing)
    print(f"The best fixed prefill replicas and thresholds were {', '.join(best)}.\n")


def compare_transfer_rates(half: str) -> None:
    kinds = {"ratio": "the best fixed ratio", "davit": "autoscaled"}
    trials = run_trials(half, "long", "whole", *(f"{kind}={rate}" for kind in kinds for rate in TRANSFER_RATES))
    rows = [["Tokens transferred a second", *(f"{rate:,}" for rate in TRANSFER_RATES)]]
    for kind, name in kinds.items():
        rows.append([name, *(ratio(trials, f"{kind}={rate}", "whole") for rate in TRANSFER_RATES)])
    print_table(rows)


# A change is tried with "tuning", so that the half which is published stays unseen.
PARTS: dict[str, Callable[[], None]] = {
    "goodput": lambda: compare("held-out"),
    "transfer": lambda: compare_transfer_rates("held-out"),
    "tuning": lambda: compare("tuning"),
}
for part in sys.argv[1:] or ["goodput", "transfer"]:
    if part not in PARTS:
        sys.exit(f"choose among {', '.join(PARTS)}")
    if TRACES.exists():
        PARTS[part]()
    else:
        print(f"skipped {part}: it needs the Mooncake and Azure traces in {TRACES}\n")
