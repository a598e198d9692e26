"""What /proc says of the processes that a test has started."""

import contextlib
from pathlib import Path


def family_of(pid):
    """The arguments of the process and of each of its descendants, by id."""
    parents, arguments = {}, {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            parents[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member)
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            arguments[member] = Path(f"/proc/{member}/cmdline").read_text(errors="replace").split("\0")
    return arguments


def usage_of(pid):
    folder = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    return {
        "MB": round(int(status["VmRSS"].split()[0]) * 1024 / 1e6),
        "descriptors": len(list((folder / "fd").iterdir())),
        "threads": int(status["Threads"]),
    }


def listening_ports(pid):
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(str(descriptor.readlink()))
    rows = [row.split() for table in Path(f"/proc/{pid}/net").glob("tcp*") for row in table.read_text().splitlines()]
    return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}
