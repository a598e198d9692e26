"""Runs clang-tidy on every source file, at a fraction of the usual cost.

Nearly all of its time goes into library headers, so the files of one folder are checked as one translation unit
wherever they compile as one. A unit that has passed is remembered by the hash of all that went into it.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-19"


def read_units(build: Path) -> dict[tuple[Path, tuple[str, ...]], list[Path]]:
    """The source files, by their folder and their compiler flags."""
    units = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if re.match(r"-(D|I|isystem|std=|pthread)", word)]
        path = Path(entry["file"])
        if path.is_relative_to(build.resolve()):
            continue
        units[ROOT / "tests" if path.is_relative_to(ROOT / "tests") else path.parent, tuple(flags)].append(path)
    return units


def included_files(path: Path, found: set[Path]) -> set[Path]:
    """The project's own files that go into `path`."""
    found.add(path)
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.M):
        for header in (path.parent / name, ROOT / "src" / name, ROOT / "tests/unit" / name):
            if header.exists() and header not in found:
                included_files(header, found)
    return found


def fingerprint(sources: list[Path], flags: tuple[str, ...], version: str) -> str:
    files = {ROOT / ".clang-tidy", Path(__file__).resolve()}.union(*(included_files(path, set()) for path in sources))
    texts = [version, *flags, *(f"{path}\n{path.read_text()}" for path in sorted(files))]
    return hashlib.sha256("\0".join(texts).replace(str(ROOT), "").encode()).hexdigest()


def tidy(sources: list[Path], flags: tuple[str, ...]) -> str:
    """What clang-tidy objects to; empty if nothing."""
    together = [word for path in sources[1:] for word in ("-include", str(path))]
    # libstdc++ 12 offers <expected> only to compilers that claim this much of concepts.
    concepts = ["-D__cpp_concepts=202002L", "-w"]
    words = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", str(sources[0]), "--", *flags, *concepts, *together]
    done = subprocess.run(words, capture_output=True, text=True)
    if re.search("error: .*(redefinition|ambiguous|conflicting types)", done.stdout) and len(sources) > 1:
        # Two of them have private names in common.
        return tidy(sources[: len(sources) // 2], flags) + tidy(sources[len(sources) // 2 :], flags)
    return "" if done.returncode == 0 else done.stdout or done.stderr


def main() -> None:
    build, passed = map(Path, sys.argv[1:])
    passed.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], check=True, capture_output=True, text=True).stdout

    def check(sources: list[Path], flags: tuple[str, ...]) -> bool:
        mark = passed / fingerprint(sources, flags, version)
        if not mark.exists() and (complaints := tidy(sources, flags)):
            print(complaints, flush=True)
            return False
        mark.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = [pool.submit(check, sorted(sources), flags) for (_, flags), sources in read_units(build).items()]
    sys.exit(0 if all(result.result() for result in results) else 1)


if __name__ == "__main__":
    main()
