"""The requests that the gateway's benchmarks send, and the client that sends them."""

import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from measuring import BUILD, command

PEER = BUILD / "bench_peer"
CLIENTS = 32
# The proxy has one core, and the load and the engines share the other.
PROXY_CORE, PEER_CORE = 0, -1


@dataclass
class Case:
    name: str
    body_bytes: int
    requests: int
    tokens: int | None = None


CASES = [
    Case("1 KB", 1 << 10, 20_000),
    Case("16 KB", 16 << 10, 8000),
    Case("128 KB", 128 << 10, 2000),
    Case("chunk", 1 << 10, 256, 200),
]


def write_body(case: Case, folder: Path) -> Path:
    """A conversation with a turn for each kilobyte. Its first half is common to all requests, and the rest is new."""
    words = random.Random(0)
    vocabulary = ["the", "model", "answers", "a", "question", "about", "Paris,", "and", "then", '"why"', "it", "is.\n"]
    turns = [" ".join(words.choices(vocabulary, k=83)) for _ in range(2)] if case.body_bytes == 1 << 10 else []
    turns = turns or [" ".join(words.choices(vocabulary, k=174)) for _ in range(case.body_bytes >> 10)]
    turns[len(turns) // 2] = "########" + turns[len(turns) // 2]
    if case.tokens is not None:
        turns[0] = f"stream {case.tokens} {turns[0]}"
    messages = [{"role": ("assistant", "user")[number % 2], "content": turn} for number, turn in enumerate(turns)]
    streaming = {} if case.tokens is None else {"stream": True}
    path = folder / f"{case.name}.json"
    path.write_text(json.dumps({"model": "m", **streaming, "messages": messages}, separators=(",", ":")))
    return path


def count_answers(port: int, body: Path, requests: int, clients: int = CLIENTS, key: str | None = None) -> int:
    load = command([PEER, "load", port, clients, requests, body, *([key] if key else [])], PEER_CORE)
    return int(subprocess.run(load, check=True, stdout=subprocess.PIPE, timeout=600).stdout)
