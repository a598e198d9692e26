"""How soon `davit up` is ready, what it uses while nothing happens, and how long a command takes."""

import contextlib
import http.client
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import BUILD, DAVIT, cpu_seconds, print_table, resident_bytes, running, wait_until
from support.ports import free_port

STARTS = 11
CALLS = 101
IDLE_SECONDS = 30


def is_ready(port: int) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def started(*flags: str | Path) -> Iterator[tuple[int, float]]:
    """On a new data folder. Yields the process id and the seconds that it took to be ready."""
    with tempfile.TemporaryDirectory() as folder:
        admin, began = free_port(), time.monotonic()
        words = [DAVIT, "up", "--listen", "127.0.0.1:0", "--admin-listen", f"127.0.0.1:{admin}", *flags]
        with running([*words], Path(folder)) as pid:
            wait_until(lambda: is_ready(admin), interval=0.002)
            yield pid, time.monotonic() - began


def time_commands() -> None:
    commands = ["get", "get pods", "describe iec sim"]
    with started("-f", BUILD.parents[1] / "examples/simulated.yaml") as (pid, _):
        home = str(Path(f"/proc/{pid}/cwd").resolve())

        def milliseconds(words: str) -> float:
            began = time.monotonic()
            subprocess.run([DAVIT, *words.split()], env={"HOME": home}, check=True, capture_output=True)
            return (time.monotonic() - began) * 1000

        milliseconds("wait iec/sim")
        rounds = [[milliseconds(words) for words in commands] for _ in range(CALLS)]
    medians = [f"{statistics.median(times):.0f} ms" for times in zip(*rounds, strict=True)]
    print_table([[f"`davit {words}`" for words in commands], medians])


def main() -> None:
    rows = [["`davit up` with", "ready, median", "ready, slowest", "idle memory", "idle CPU"]]
    cases: dict[str, list[str | Path]] = {
        "nothing": [],
        "two replicas": ["-f", BUILD.parents[1] / "examples/simulated.yaml"],
    }
    for name, flags in cases.items():
        times = []
        for _ in range(STARTS):
            with started(*flags) as (_, seconds):
                times.append(seconds * 1000)
        with started(*flags) as (pid, _):
            time.sleep(2)
            before = cpu_seconds(pid)
            time.sleep(IDLE_SECONDS)
            share = (cpu_seconds(pid) - before) / IDLE_SECONDS
            memory = f"{resident_bytes(pid) / 1e6:.0f} MB"
        rows.append(
            [name, f"{statistics.median(times):.0f} ms", f"{max(times):.0f} ms", memory, f"{share:.2%} of a core"]
        )
    print_table(rows)
    time_commands()


if __name__ == "__main__":
    main()
