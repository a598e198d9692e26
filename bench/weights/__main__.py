"""Prints the weights tables: all of them, or the parts that are named."""

import sys
import tempfile
from pathlib import Path

from weights import downloads, fleets

PARTS = {"pull": downloads.pull, "agents": fleets.agents, "cluster": fleets.cluster}

for name in sys.argv[1:] or PARTS:
    if name not in PARTS:
        sys.exit(f"choose among {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder:
        PARTS[name](Path(folder))
