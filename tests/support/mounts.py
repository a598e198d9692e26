"""Mounts that only the programs of one test see."""

import subprocess
from pathlib import Path


class PrivateMount:
    """Runs `mount` with these arguments in a namespace of its own. Programs that are started `under` it join that."""

    def __init__(self, *arguments):
        script = 'mount "$@" && echo mounted && exec cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *map(str, arguments)]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.holder.stdout.readline() == "mounted\n"
        self.under = ["nsenter", "--target", str(self.holder.pid), "--user", "--mount", "--preserve-credentials"]

    def seen_from_outside(self, path):
        return Path(f"/proc/{self.holder.pid}/root{path}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.holder.communicate()
