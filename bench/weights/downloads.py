"""`davit pull` beside other tools and this machine's limits."""

import hashlib
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from measuring import DAVIT, Words, command, print_table
from weights.origin import COMMIT, origin

SIZE = 2 * 10**9
ROUNDS = 5


def hash_all(content: Path) -> None:
    def hash_one(path: Path) -> None:
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha256")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(hash_one, content.iterdir()))


def write_all(content: Path, target: Path) -> None:
    shutil.copytree(content, target)
    os.sync()


def call(words: Words, url: str, home: Path) -> None:
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_XET": "1"}
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "HF_ENDPOINT": url, **quiet}
    subprocess.run(command(words), env=environment, check=True, capture_output=True)


def timed(work: Callable[[], object], target: Path) -> float:
    began = time.monotonic()
    work()
    taken = time.monotonic() - began
    shutil.rmtree(target, ignore_errors=True)
    os.sync()
    return taken


def peak_of(words: Words, url: str, folder: Path) -> str:
    call(["time", "--format=%M", f"--output={folder}/peak", *words], url, folder)
    return f"{int((folder / 'peak').read_text()) * 1024 / 1e6:.0f} MB"


def pull(folder: Path) -> None:
    target = folder / "target"
    rows = [["2 GB in", "Davit", "`hf download`", "`rclone copy`", "hashing alone", "writing alone", "Davit's memory"]]
    with origin(folder / "origin") as hub:
        for files in (4, 40):
            name = f"bench/model-{files}"
            content = hub.add(name, files, SIZE)
            davit: Words = [DAVIT, "pull", f"hf://{name}", "--to", target]
            tools: list[Words] = [
                davit,
                ["hf", "download", name, "--local-dir", target],
                ["rclone", "copy", "--http-url", f"{hub.url}/{name}/resolve/{COMMIT}/", ":http:", target],
            ]
            works = [partial(call, words, hub.url, folder) for words in tools]
            works += [partial(hash_all, content), partial(write_all, content, target)]
            rounds = [[timed(work, target) for work in works] for _ in range(ROUNDS)]
            cells = [f"{statistics.median(times):.2f} s" for times in zip(*rounds, strict=True)]
            for index in range(1, len(works)):
                cells[index] += f" ({statistics.median(times[0] / times[index] for times in rounds):.2f})"
            rows.append([f"{files} files", *cells, peak_of(davit, hub.url, folder)])
            for used in (target, content):
                shutil.rmtree(used)
        print("In brackets, Davit's time as a multiple of that one.\n")
        print_table(rows)

        hub.add("slow/model", 1, 128 << 20)
        slow: Words = [DAVIT, "pull", "hf://slow/model", "--to", target]
        one, many = (timed(partial(call, [*slow, *more], hub.url, folder), target) for more in (["--streams", "1"], []))
        print(f"Throttled: {one:.1f} s with one stream and {many:.1f} s by default, {one / many:.1f} times as fast.\n")
