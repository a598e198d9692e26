"""Prints the routing tables that are named."""

import sys
from collections.abc import Callable
from functools import partial

from measuring import TRACES
from routing import live, llama, offline

PARTS: dict[str, Callable[[], None]] = {
    "rules": offline.compare_rules,
    "tuning": partial(offline.compare_rules, "tuning"),
    "pick": offline.time_picks,
    "routers": live.compare_routers,
    "llama": llama.count_recomputed,
}

for part in sys.argv[1:]:
    if part not in PARTS:
        sys.exit(f"choose among {', '.join(PARTS)}")
    if part in ("rules", "tuning", "routers") and not TRACES.exists():
        print(f"skipped {part}: it needs the Mooncake and Azure traces in {TRACES}\n")
    else:
        PARTS[part]()
