"""The gateway's CPU for each request and each streamed chunk, and its memory for each stream, beside other proxies."""

import argparse
import contextlib
import resource
import secrets
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from capture import measure_capture
from load import CASES, CLIENTS, PEER, PEER_CORE, PROXY_CORE, Case, count_answers, write_body
from measuring import (
    DAVIT,
    MOST_FILES,
    MOST_STREAMS,
    Words,
    command,
    cpu_seconds,
    is_listening,
    print_table,
    resident_bytes,
    running,
    wait_until,
)
from proxies import PROXIES, davit
from support.ports import free_port
from support.programs import metric, metrics_page

# Davit has a second gateway to tell of each request, as in the default install. This one has none.
ALONE = "Davit alone"
# For the last of what one gateway tells the other to arrive.
SETTLING_SECONDS = 0.2


@dataclass
class Subject:
    port: int
    # The process that takes the requests, and then any that only hears of them.
    pids: list[int]


def create_key(folder: Path) -> str:
    """It has every limit, so that each is counted, and none is ever reached."""
    limits: Words = ["--max-concurrent", 100_000, "--requests-per-minute", 10**9, "--tokens-per-minute", 2 * 10**9]
    words = command([DAVIT, "keys", "create", "--keys", folder / "keys", *limits])
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout.strip()


@contextlib.contextmanager
def scraping(admin_port: int) -> Iterator[None]:
    """Reads /metrics once a second."""
    has_ended = threading.Event()

    def scrape() -> None:
        while not has_ended.wait(1):
            metrics_page(f"http://127.0.0.1:{admin_port}")

    wait_until(lambda: is_listening(admin_port))
    with ThreadPoolExecutor(1) as executor:
        scraper = executor.submit(scrape)
        try:
            yield
        finally:
            has_ended.set()
        scraper.result()


@contextlib.contextmanager
def gateways(
    count: int, port: int, engines: list[int], folder: Path, flags: Words, variables: dict[str, str]
) -> Iterator[list[int]]:
    """Yields their process ids. The first listens on `port`, and has the proxy's core to itself."""
    token_file = folder / "peer-token"
    token_file.write_text(secrets.token_hex(24))
    admin_ports = [free_port() for _ in range(count)]
    with contextlib.ExitStack() as stack:
        pids: list[int] = []
        for admin_port in admin_ports:
            words = [*davit(free_port() if pids else port, engines, folder, admin_port), "--keys", folder / "keys"]
            words += flags
            if peers := [f"--peer=127.0.0.1:{other}" for other in admin_ports if other != admin_port]:
                words += [*peers, "--peer-token-file", token_file]
            pids.append(stack.enter_context(running(words, folder, PEER_CORE if pids else PROXY_CORE, **variables)))
        for admin_port in admin_ports:
            stack.enter_context(scraping(admin_port))
        wait_until(
            lambda: all(metric(f"http://127.0.0.1:{each}", "davit_gateways_heard") == count for each in admin_ports)
        )
        yield pids


@contextlib.contextmanager
def proxy(name: str, key: str, folder: Path) -> Iterator[Subject]:
    """Starts it over two engines of its own."""
    port, engines = free_port(), [free_port(), free_port()]
    with contextlib.ExitStack() as stack:
        for engine in engines:
            stack.enter_context(running([PEER, "engine", engine], folder, PEER_CORE))
        wait_until(lambda: all(map(is_listening, engines)))
        if name in ("Davit", ALONE):
            pids = stack.enter_context(gateways(1 if name == ALONE else 2, port, engines, folder, [], {}))
        else:
            pids = [stack.enter_context(running(PROXIES[name](port, engines, folder), folder, PROXY_CORE))]
        body = write_body(CASES[0], folder)
        wait_until(lambda: count_answers(port, body, 200, key=key) == 200, interval=0.5)
        yield Subject(port, pids)


def microseconds_each(case: Case, subject: Subject, key: str, folder: Path) -> list[float]:
    """For each of its processes."""
    body = write_body(case, folder)
    before = {pid: cpu_seconds(pid) for pid in subject.pids}
    answered = count_answers(subject.port, body, case.requests, CLIENTS if case.tokens is None else 128, key)
    if answered != case.requests:
        raise RuntimeError(f"only {answered} of {case.requests} requests were answered on port {subject.port}")
    time.sleep(SETTLING_SECONDS)
    return [(cpu_seconds(pid) - before[pid]) * 1e6 / (case.requests * (case.tokens or 1)) for pid in subject.pids]


def median_ratio(own: list[float], others: list[float]) -> float:
    """Each is taken within a round, so that a slow minute on the machine weighs on both sides."""
    return statistics.median(mine / other for mine, other in zip(own, others, strict=True))


def format_time(rounds: Iterable[float]) -> str:
    return f"{statistics.median(rounds):.1f} µs"


def comparison(own: list[float], others: list[list[float]]) -> list[str]:
    return [format_time(own), *(f"{format_time(other)} ({median_ratio(own, other):.2f})" for other in others)]


def measure_cpu(peers: list[str], rounds: int, key: str, folder: Path) -> None:
    paired_rows = [["CPU for each", "Davit", *peers]]
    alone_rows = [["CPU for each", ALONE, *peers]]
    added_rows = [["CPU for each", ALONE, "gateway that serves", "gateway that hears of it", "added by the second"]]
    with contextlib.ExitStack() as stack:
        subjects = {name: stack.enter_context(proxy(name, key, folder)) for name in ("Davit", ALONE, *peers)}
        for case in CASES:
            samples = [
                {name: microseconds_each(case, subject, key, folder) for name, subject in subjects.items()}
                for _ in range(rounds)
            ]
            paired, alone, *others = ([sum(sample[name]) for sample in samples] for name in subjects)
            paired_rows.append([case.name, *comparison(paired, others)])
            alone_rows.append([case.name, *comparison(alone, others)])
            halves = map(format_time, zip(*(sample["Davit"] for sample in samples), strict=True))
            added_rows.append([case.name, format_time(alone), *halves, f"{median_ratio(paired, alone) - 1:.0%}"])
    print("Davit's CPU is the sum of two gateways'. In brackets, that as a multiple of the peer's.\n")
    for rows in (paired_rows, alone_rows, added_rows):
        print_table(rows)


def bytes_each_stream(name: str, streams: int, key: str, folder: Path) -> float:
    with proxy(name, key, folder) as subject:
        pid = subject.pids[0]
        body = write_body(Case("open", 1 << 10, streams, 0), folder)
        before = resident_bytes(pid)
        with running([PEER, "load", subject.port, streams, streams, body, key], folder, PEER_CORE):
            wait_until(lambda: len(list(Path(f"/proc/{pid}/fd").iterdir())) >= 2 * streams, interval=0.5)
            sizes = [0]

            def has_settled() -> bool:
                sizes.append(resident_bytes(pid))
                return sizes[-1] == sizes[-2]

            wait_until(has_settled, interval=1)
            return (resident_bytes(pid) - before) / streams


def measure_memory(names: list[str], key: str, folder: Path) -> None:
    names = [name for name in names if not name.endswith("router")]
    rows = [["Memory for each of", *names]]
    for streams in (1000, MOST_STREAMS):
        rows.append(
            [
                f"{streams:,} open streams",
                *(f"{bytes_each_stream(name, streams, key, folder) / 1000:.1f} KB" for name in names),
            ]
        )
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", default=list(PROXIES)[1:], choices=list(PROXIES)[1:])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", choices=["cpu", "memory", "capture"])
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (MOST_FILES, MOST_FILES))
    with tempfile.TemporaryDirectory() as folder:
        key = create_key(Path(folder))
        if arguments.only in (None, "cpu"):
            measure_cpu(arguments.peers, arguments.rounds, key, Path(folder))
        if arguments.only in (None, "memory"):
            measure_memory(["Davit", *arguments.peers], key, Path(folder))
        if arguments.only in (None, "capture"):
            measure_capture(arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
