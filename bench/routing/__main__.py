"""Prints the routing tables: all of them, or the parts that are named."""

import sys

from measuring import TRACES
from routing import live, llama, offline

PARTS = {
    "rules": offline.compare_rules,
    "pick": offline.time_picks,
    "routers": live.compare_routers,
    "llama": llama.count_recomputed,
}

for part in sys.argv[1:] or PARTS:
    if part not in PARTS:
        sys.exit(f"choose among {', '.join(PARTS)}")
    if part in ("rules", "routers") and not TRACES.exists():
        print(f"skipped {part}: it needs the Mooncake and Azure traces in {TRACES}\n")
    else:
        PARTS[part]()
