"""The `davit up` that `davit run` leaves running."""

import contextlib
import os
import signal
from pathlib import Path

from support import until


def background_servers(env):
    """Their ids. Each has the test's own data folder among its arguments."""
    wanted = f"\0up\0--data-dir\0{env['HOME']}/.local/share/davit\0".encode()
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if wanted in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def stop_background_server(env):
    for pid in background_servers(env):
        os.kill(pid, signal.SIGTERM)
        until(lambda gone=pid: not Path(f"/proc/{gone}/exe").exists())
