"""Checks that each folder of src/ includes only what src/CMakeLists.txt lets it use, and keeps Boost in its place."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "src"


@dataclass
class Library:
    # The folders that it may include, its own among them.
    uses: set[str]
    # Its subfolders, if they have an order. Its own files come before all of them.
    layers: list[str]

    def rank(self, path: Path) -> int:
        """Where a file, named from src/, stands in that order. One in an unlisted subfolder comes last."""
        order = ["", *self.layers]
        layer = path.parts[1] if self.layers and len(path.parts) > 2 else ""
        return order.index(layer) if layer in order else len(order)


def words_after(keyword: str, arguments: str) -> list[str]:
    return re.split(r"\b[A-Z]{4,}\b", arguments.partition(keyword)[2])[0].split()


def read_libraries() -> dict[str, Library]:
    """A library uses only folders that come before it."""
    libraries: dict[str, Library] = {}
    for folder, rest in re.findall(r"^davit_library\((\w+)([^)]*)\)", (SOURCE / "CMakeLists.txt").read_text(), re.M):
        uses = {folder, "base"}.union(*(libraries[name].uses for name in words_after("USES", rest)))
        libraries[folder] = Library(uses, words_after("LAYERS", rest))
    return libraries


def find_faults(path: Path, library: Library) -> list[str]:
    own = path.relative_to(SOURCE)
    folder = own.parts[0]
    if library.rank(own) > len(library.layers):
        return [f"{path}: {own.parts[1]}/ is not among the LAYERS of {folder}/ in src/CMakeLists.txt"]
    faults = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if match := re.match(r'#include "(\w+/.*)"', line):
            included = Path(match[1])
            is_above = included.parts[0] == folder and library.rank(included) > library.rank(own)
            if is_above or included.parts[0] not in library.uses:
                faults.append(f"{path}:{number}: {own.parent}/ may not include {included.parent}/")
        if line.startswith("#include <boost/") and (folder != "http" or path.suffix != ".cpp"):
            faults.append(f"{path}:{number}: Boost is slow to compile, and stays in http/'s source files")
    return faults


def main() -> None:
    libraries = read_libraries()
    faults = []
    for path in sorted(SOURCE.glob("*/**/*.[ch]pp")):
        faults += find_faults(path, libraries.get(path.relative_to(SOURCE).parts[0], Library(set(), [])))
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
