"""Runs clang-tidy on every source file, at a fraction of the usual cost.

Most of its time goes into library headers, so the files of one folder are checked as one translation unit, as they are
compiled. A unit that has passed is remembered by the hash of all that went into it.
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
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TIDY = "clang-tidy-22"


class Unit(NamedTuple):
    sources: list[Path]
    flags: tuple[str, ...]


def read_units(build: Path) -> list[Unit]:
    """The source files that share a target, a folder and their flags. The largest unit is first, so none ends alone."""
    groups = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if re.match(r"-(D|I|isystem|std=|pthread)", word)]
        path = Path(entry["file"])
        if path.is_relative_to(build.resolve()):
            continue
        target = words[words.index("-o") + 1].partition(".dir/")[0]
        groups[target, path.parent, tuple(flags)].append(path)
    units = [Unit(sorted(sources), flags) for (_, _, flags), sources in groups.items()]
    return sorted(units, key=lambda unit: -sum(path.stat().st_size for path in unit.sources))


def included_files(path: Path, found: set[Path]) -> set[Path]:
    """The project's own files that go into `path`."""
    found.add(path)
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.M):
        for header in (path.parent / name, ROOT / "src" / name, ROOT / "tests/unit" / name):
            if header.exists() and header not in found:
                included_files(header, found)
    return found


def fingerprint(unit: Unit, version: str) -> str:
    files = {ROOT / ".clang-tidy", Path(__file__).resolve()}
    for path in unit.sources:
        included_files(path, files)
    texts = [version, *unit.flags, *(f"{path}\n{path.read_text()}" for path in sorted(files))]
    return hashlib.sha256("\0".join(texts).replace(str(ROOT), "").encode()).hexdigest()


def tidy(unit: Unit) -> str:
    """What clang-tidy objects to; empty if nothing."""
    *others, last = unit.sources
    together = [word for path in others for word in ("-include", str(path))]
    # libstdc++ 12 offers <expected> only to compilers that claim this much of concepts.
    concepts = ["-D__cpp_concepts=202002L", "-w"]
    words = [TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", str(last), "--", *unit.flags, *concepts, *together]
    done = subprocess.run(words, capture_output=True, text=True)
    return "" if done.returncode == 0 else done.stdout or done.stderr


def main() -> None:
    build, passed = map(Path, sys.argv[1:])
    passed.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], check=True, capture_output=True, text=True).stdout

    def check(unit: Unit) -> bool:
        mark = passed / fingerprint(unit, version)
        if not mark.exists() and (complaints := tidy(unit)):
            print(complaints, flush=True)
            return False
        mark.touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, read_units(build)))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
