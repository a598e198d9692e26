"""The gateway's CPU for each request and each streamed chunk, and its memory for each stream, beside other proxies."""

import argparse
import contextlib
import resource
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capture import measure_capture
from load import CASES, CLIENTS, PEER, PEER_CORE, PROXY_CORE, Case, count_answers, write_body
from measuring import (
    MOST_FILES,
    MOST_STREAMS,
    cpu_seconds,
    is_listening,
    print_table,
    resident_bytes,
    running,
    wait_until,
)
from proxies import PROXIES
from support.ports import free_port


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
            sizes = [0]

            def has_settled() -> bool:
                sizes.append(resident_bytes(pid))
                return sizes[-1] == sizes[-2]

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
    parser.add_argument("--only", choices=["proxies", "capture"])
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "capture":
            measure_cpu(["Davit", *arguments.peers], arguments.rounds, Path(folder))
            measure_memory(["Davit", *arguments.peers], Path(folder))
        if arguments.only != "proxies":
            measure_capture(arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
