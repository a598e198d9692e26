"""Prints the scaling tables: those that are published, or the parts that are named."""

import sys
from collections.abc import Callable

from measuring import TRACES
from scaling import live, offline

# A change to the scaler is tried with "tuning", so that the half which "traces" replays stays unseen.
REPLAYS: dict[str, Callable[[], None]] = {
    "traces": lambda: offline.compare_scalers("second"),
    "tuning": lambda: offline.compare_scalers("first"),
}
PARTS = REPLAYS | {"wake": live.time_wakes, "llama": live.wake_llama}

for part in sys.argv[1:] or ["traces", "wake", "llama"]:
    if part not in PARTS:
        sys.exit(f"choose among {', '.join(PARTS)}")
    if part in REPLAYS and not TRACES.exists():
        print(f"skipped {part}: it needs the Mooncake and Azure traces in {TRACES}\n")
    else:
        PARTS[part]()
