"""The gateway's CPU for each request and each streamed chunk, and its memory for each stream, beside other proxies."""

import argparse
import contextlib
import json
import random
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import (
    BUILD,
    MOST_FILES,
    MOST_STREAMS,
    command,
    cpu_seconds,
    free_port,
    is_listening,
    print_table,
    resident_bytes,
    running,
    wait_until,
)
from proxies import PROXIES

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


def count_answers(port: int, body: Path, requests: int, clients: int = CLIENTS) -> int:
    load = command([PEER, "load", port, clients, requests, body], PEER_CORE)
    return int(subprocess.run(load, check=True, stdout=subprocess.PIPE, timeout=600).stdout)


@contextlib.contextmanager
def proxy(name: str, folder: Path) -> Iterator[tuple[int, int]]:
    """Starts it over two engines of its own. Yields its process id and its port."""
    port, engines = free_port(), [free_port(), free_port()]
    with contextlib.ExitStack() as stack:
        for engine in engines:
            stack.enter_context(running([PEER, "engine", engine], folder, PEER_CORE))
        wait_until(lambda: all(map(is_listening, engines)))
        pid = stack.enter_context(running(PROXIES[name](port, engines, folder), folder, PROXY_CORE))
        body = write_body(CASES[0], folder)
        wait_until(lambda: count_answers(port, body, 200) == 200, interval=0.5)
        yield pid, port


def microseconds_each(case: Case, pid: int, port: int, folder: Path) -> float:
    body = write_body(case, folder)
    before = cpu_seconds(pid)
    if (answered := count_answers(port, body, case.requests, CLIENTS if case.tokens is None else 128)) != case.requests:
        raise RuntimeError(f"only {answered} of {case.requests} requests were answered on port {port}")
    return (cpu_seconds(pid) - before) * 1e6 / (case.requests * (case.tokens or 1))


def measure_cpu(names: list[str], rounds: int, folder: Path) -> None:
    rows = [["CPU for each", *names]]
    with contextlib.ExitStack() as stack:
        proxies = [stack.enter_context(proxy(name, folder)) for name in names]
        for case in CASES:
            samples = [[microseconds_each(case, pid, port, folder) for pid, port in proxies] for _ in range(rounds)]
            # Each ratio is taken within a round, so that a slow minute on the machine weighs on both sides.
            ratios = [statistics.median(each[0] / each[index] for each in samples) for index in range(len(names))]
            medians = [statistics.median(column) for column in zip(*samples, strict=True)]
            cells = [f"{median:.1f} µs ({ratio:.2f})" for median, ratio in zip(medians, ratios, strict=True)]
            rows.append([case.name, f"{medians[0]:.1f} µs", *cells[1:]])
    print("In brackets, Davit's CPU as a multiple of the peer's.\n")
    print_table(rows)


def bytes_each_stream(name: str, streams: int, folder: Path) -> float:
    with proxy(name, folder) as (pid, port):
        body = write_body(Case("open", 1 << 10, streams, 0), folder)
        before = resident_bytes(pid)
        with running([PEER, "load", port, streams, streams, body], folder, PEER_CORE):
            wait_until(lambda: len(list(Path(f"/proc/{pid}/fd").iterdir())) >= 2 * streams, interval=0.5)
            used = [-1.0]

            def has_settled() -> bool:
                used.append(cpu_seconds(pid))
                return used[-1] - used[-2] < 0.005

            wait_until(has_settled, interval=1)
            return (resident_bytes(pid) - before) / streams


def measure_memory(names: list[str], folder: Path) -> None:
    names = [name for name in names if not name.endswith("router")]
    rows = [["Memory for each of", *names]]
    for streams in (1000, MOST_STREAMS):
        rows.append(
            [
                f"{streams:,} open streams",
                *(f"{bytes_each_stream(name, streams, folder) / 1000:.1f} KB" for name in names),
            ]
        )
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=list(PROXIES)[1:], choices=list(PROXIES)[1:])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))
    with tempfile.TemporaryDirectory() as folder:
        measure_cpu(["Davit", *arguments.peers], arguments.rounds, Path(folder))
        measure_memory(["Davit", *arguments.peers], Path(folder))


if __name__ == "__main__":
    main()
