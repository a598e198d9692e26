"""Checks that each folder of src/ includes only what src/CMakeLists.txt lets it use, and keeps Boost in its place."""

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"


def read_table() -> dict[str, set[str]]:
    """For each folder, all that it may include. A row names only folders that come before it."""
    table: dict[str, set[str]] = {}
    for folder, rest in re.findall(r"^davit_library\((\w+)([^)]*)\)", (SOURCE / "CMakeLists.txt").read_text(), re.M):
        used = rest.partition("LINKS")[0].replace("USES", "").split()
        table[folder] = {folder, "base"}.union(*(table[name] for name in used))
    return table


def find_faults(path: Path, folder: str, allowed: set[str]) -> list[str]:
    faults = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if (included := re.match(r'#include "(\w+)/', line)) and included[1] not in allowed:
            faults.append(f"{path}:{number}: {folder}/ may not include {included[1]}/")
        if line.startswith("#include <boost/") and (folder != "http" or path.suffix != ".cpp"):
            faults.append(f"{path}:{number}: Boost is slow to compile, and stays in http/'s source files")
    return faults


def main() -> None:
    table = read_table()
    faults = []
    for path in sorted(SOURCE.glob("*/**/*.[ch]pp")):
        folder = path.relative_to(SOURCE).parts[0]
        faults += find_faults(path, folder, table.get(folder, set()))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
