"""Eight fresh `davit sim-engine`s, and whatever is started in front of them, for one measurement."""

import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import DAVIT, Words, is_listening, running, wait_until
from support import http_client
from support.ports import free_port

# Requests come at this many times the simulation's rate. Prompts, answers and caches are as many times smaller, which
# keeps the engines' load, and the routers' own work in proportion to it.
SCALE = 4
# A step stands for this many tokens, since passing on events is most of what the processors have to do.
STRIDE = 2
ENGINE = {
    "prefill-rate": 16_000,
    "prefill-chunk": 4096,
    "step-time": f"{12 * STRIDE}ms",
    "time-per-sequence": 0,
    "time-per-context-token": f"{40 * SCALE * STRIDE}ns",
    "cache-tokens": 1_000_000 // SCALE,
}


@dataclass
class Testbed:
    folder: Path
    engines: list[int]
    stack: contextlib.ExitStack

    def start(self, words: Words) -> None:
        self.stack.enter_context(running(words, self.folder))

    def hit_ratio(self) -> float:
        pages = "".join(http_client.get(f"http://127.0.0.1:{port}/metrics").text for port in self.engines)
        hits, queries = (
            sum(map(float, re.findall(rf"^vllm:prefix_cache_{name}_total\S* (\S+)", pages, re.MULTILINE)))
            for name in ("hits", "queries")
        )
        return hits / queries


@contextlib.contextmanager
def fresh_testbed() -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        testbed = Testbed(Path(folder), [free_port() for _ in range(8)], stack)
        for port in testbed.engines:
            testbed.start([DAVIT, "sim-engine", "--port", port, *(f"--{flag}={to}" for flag, to in ENGINE.items())])
        try:
            wait_until(lambda: all(map(is_listening, testbed.engines)))
            yield testbed
        except Exception:
            print((testbed.folder / "output.log").read_text()[-4000:], file=sys.stderr)
            raise
