"""Prints the scaling tables: all of them, or the parts that are named."""

import sys

from measuring import TRACES
from scaling import live, offline

PARTS = {"traces": offline.compare_scalers, "wake": live.time_wakes, "llama": live.wake_llama}

for part in sys.argv[1:] or PARTS:
    if part not in PARTS:
        sys.exit(f"choose among {', '.join(PARTS)}")
    if part == "traces" and not TRACES.exists():
        print(f"skipped {part}: it needs the Mooncake and Azure traces in {TRACES}\n")
    else:
        PARTS[part]()
