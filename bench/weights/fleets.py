"""Caches on many agents, and on real nodes."""

import contextlib
import re
import statistics
import time
from pathlib import Path

from measuring import print_table
from support import until
from support.caches import Node, await_copies, cache, node_group
from support.control_plane import control_plane
from support.helm import Release
from support.manifests import from_hub
from support.nodes import CONTROL_PLANE_ADDRESS, two_nodes
from support.programs import Daemon
from weights.downloads import SIZE
from weights.origin import origin

AGENTS = 8


def peak_bytes(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def agents(folder: Path) -> None:
    with origin(folder / "origin") as hub, control_plane(folder) as home, contextlib.ExitStack() as stack:
        hub.add("bench/model", 4, SIZE)
        stack.enter_context(Daemon("operator", env=home.env))
        nodes = [stack.enter_context(Node(home, f"node{i}", folder, HF_ENDPOINT=hub.url)) for i in range(AGENTS)]
        manifest = cache(uri="hf://bench/model", groups=[node.name for node in nodes])
        home.apply(manifest)
        await_copies(home, manifest, timeout=900, available=AGENTS, total=AGENTS)
        peak = max(peak_bytes(node.agent.process.pid) for node in nodes)
        share = hub.bytes_sent() / SIZE
        print(
            f"{AGENTS} agents took {share:.2f} times the model from the origin, each in at most {peak / 1e6:.0f} MB.\n"
        )


def cluster(folder: Path) -> None:
    with two_nodes(folder) as home, origin(folder / "origin", CONTROL_PLANE_ADDRESS) as hub:
        hub.add("bench/model", 4, SIZE)
        with Release(home, {"weights": {"env": {"HF_ENDPOINT": hub.url}}}) as release:
            manifest = cache(uri="hf://bench/model")
            home.apply(node_group(path=release.values["cache"]["path"], limit="10Gi"), manifest)
            await_copies(home, manifest, timeout=600, available=2, total=2)
            print(
                f"Two agents that started with the cache took {hub.bytes_sent() / SIZE:.2f} times it from the origin.\n"
            )

            def seconds_to_ready(annotations: dict[str, str]) -> float:
                began = time.monotonic()
                home.serve(from_hub(model="bench/model", annotations=annotations))
                taken = time.monotonic() - began
                home.davit("delete", "iec", "chat")
                until(lambda: home.pods() == [] and home.list("persistentvolumeclaims") == [])
                return taken

            apart = {"serving.kserve.io/disable-localmodel": "true"}
            rounds = [(seconds_to_ready({}), seconds_to_ready(apart)) for _ in range(5)]
    medians = [f"{statistics.median(times):.1f} s" for times in zip(*rounds, strict=True)]
    print_table([["From apply to ready", "cached", "not cached"], ["2 GB", *medians]])
