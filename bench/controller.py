"""The operator against a real API server: how soon an edit reaches its Deployment, its memory, and its idle writes."""

import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from measuring import DAVIT, print_table, resident_bytes, running, wait_until
from support.control_plane import control_plane
from support.manifests import endpoint

EDITS = 200
IDLE_SECONDS = 60
CHILDREN = "inferenceendpointconfigs|deployments|services|poddisruptionbudgets|networkpolicies|events"


def count_writes(home: Any) -> int:
    """By any client, to endpoints or their children. The operator's lease is renewed apart from these."""
    pattern = (
        rf'^apiserver_request_total{{.*resource="(?:{CHILDREN})".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*}} (\S+)$'
    )
    return int(sum(map(float, re.findall(pattern, home.api.get("/metrics").text, re.MULTILINE))))


def time_edits(home: Any, endpoints: int) -> list[float]:
    """Milliseconds from sending each edit until a watch shows it in the Deployment."""
    version = home.api.get(home.path("deployments"), params={"limit": 1}).json()["metadata"]["resourceVersion"]
    times = []
    with home.api.stream(
        "GET", home.path("deployments"), params={"watch": "true", "resourceVersion": version}
    ) as watch:
        events = watch.iter_lines()
        for number in range(EDITS):
            mark, began = f"edit-{endpoints}-{number}", time.monotonic()
            path = home.path("inferenceendpointconfigs", f"model-{number % endpoints}")
            home.patch(path, {"spec": {"modelVersion": mark}}).raise_for_status()
            next(event for event in events if mark in event)
            times.append((time.monotonic() - began) * 1000)
    return times


def await_quiet(home: Any) -> None:
    counts = [-1]

    def has_settled() -> bool:
        counts.append(count_writes(home))
        return counts[-1] == counts[-2]

    wait_until(has_settled, timeout=900, interval=5)


def main() -> None:
    rows = [
        [
            "Endpoints",
            "edit to Deployment, median",
            "p99",
            "operator's memory",
            f"writes in {IDLE_SECONDS} idle seconds",
        ]
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        control_plane(Path(folder), controllers="deployment,replicaset") as home,
        running([DAVIT, "operator", "--kubeconfig", home.kubeconfig], Path(folder)) as pid,
    ):
        for first, count in ((0, 100), (100, 1000)):
            for number in range(first, count):
                home.api.post(
                    home.path("inferenceendpointconfigs"), json=endpoint(f"model-{number}")
                ).raise_for_status()
            await_quiet(home)
            times = time_edits(home, count)
            await_quiet(home)
            before = count_writes(home)
            time.sleep(IDLE_SECONDS)
            latencies = [
                f"{value:.0f} ms" for value in (statistics.median(times), statistics.quantiles(times, n=100)[98])
            ]
            rows.append(
                [f"{count:,}", *latencies, f"{resident_bytes(pid) / 1e6:.0f} MB", str(count_writes(home) - before)]
            )
    print_table(rows)


if __name__ == "__main__":
    main()
