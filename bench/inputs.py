"""How a command's processor time and memory grow when its input is ten times the size."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from measuring import BUILD, DAVIT, print_table

EXAMPLE = (BUILD.parents[1] / "examples/simulated.yaml").read_text()


def endpoints(count: int) -> str:
    return "---\n".join(EXAMPLE.replace("name: sim", f"name: sim-{number}") for number in range(count))


def variables(count: int) -> str:
    lines = "".join(f"      - {{name: V{number}, value: text}}\n" for number in range(count))
    return EXAMPLE.replace("  worker:\n", f"  worker:\n    environmentVariables:\n{lines}")


def trace(count: int) -> str:
    rows = (
        {"timestamp": 100 * n, "input_length": 1024, "output_length": 20, "hash_ids": [n % 50, n]} for n in range(count)
    )
    return "\n".join(map(json.dumps, rows))


CASES: list[tuple[list[str], Callable[[int], str], int]] = [
    (["validate", "-f"], endpoints, 1000),
    (["render", "-f"], endpoints, 1000),
    (["render", "-f"], variables, 2000),
    (["simulate", "--trace"], trace, 10_000),
]


def measure(words: list[str], text: str) -> tuple[float, float]:
    """Seconds and megabytes, as medians of five."""
    with tempfile.NamedTemporaryFile("w") as file:
        Path(file.name).write_text(text)
        command = ["time", "--format=%U %S %M", str(DAVIT), *words, file.name]
        runs = [subprocess.run(command, check=True, capture_output=True).stderr.split()[-3:] for _ in range(5)]
    seconds = statistics.median(float(user) + float(system) for user, system, _ in runs)
    return seconds, statistics.median(int(kibibytes) for *_, kibibytes in runs) * 1024 / 1e6


def main() -> None:
    rows = [["Command", "input", "CPU", "at ten times", "memory", "at ten times"]]
    for words, make, count in CASES:
        (seconds, memory), (more_seconds, more_memory) = (measure(words, make(size)) for size in (count, 10 * count))
        size = f"{count:,} {'requests' if make is trace else make.__name__}"
        grown = f"{more_seconds / seconds:.1f}", f"{more_memory / memory:.1f}"
        rows.append([f"`davit {words[0]}`", size, f"{seconds:.2f} s", grown[0], f"{memory:.0f} MB", grown[1]])
    print_table(rows)


if __name__ == "__main__":
    main()
