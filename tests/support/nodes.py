"""Two real nodes in a network with no route out, which the calling process joins."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from pathlib import Path

from support import DAVIT, ROOT, sealed_environment, unavailable
from support.home import Home

CONTROL_PLANE_ADDRESS = "10.200.0.1"
CLONE_NEWNET = 0x40000000


def call(*arguments):
    return subprocess.run([*map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def manage(folder, *arguments, **settings):
    """`settings` are the script's TEST_CLUSTER_ variables."""
    variables = [f"TEST_CLUSTER_{name.upper()}={value}" for name, value in settings.items()]
    return call("env", *variables, ROOT / "scripts/cluster", "--state", folder / "state", *arguments)


class Cluster(Home):
    def __init__(self, folder):
        super().__init__(folder / "state/admin.kubeconfig", sealed_environment(folder))
        self.folder = folder

    def add_image(self, name, *programs, with_shell=True, user=""):
        rootfs = self.folder / name
        if with_shell:
            shutil.copytree(self.folder / "state/busybox", rootfs, symlinks=True, dirs_exist_ok=True)
        call(ROOT / "scripts/image-root", rootfs, *programs)
        manage(self.folder, "import-image", f"localhost/{name}:test", rootfs, image_user=user)

    def add_static_image(self, name, program):
        """An image whose only file and entry point is a static program. `name` has a host and a tag."""
        rootfs = self.folder / "static" / program.name
        rootfs.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, rootfs)
        manage(self.folder, "import-image", name, rootfs, f"/{program.name}")

    def init_pids(self):
        """Every process on a node descends from one of these."""
        return [int(path.read_text().split()[0]) for path in self.folder.glob("state/sandboxes/node*/init")]

    def on_node(self, node, *command):
        return manage(self.folder, "exec", "--node", node, *command)

    def kill(self, node):
        manage(self.folder, "kill-node", node)


@contextlib.contextmanager
def joined(network):
    """Threads and programs that start inside the block are in the network too."""

    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0

    with Path("/proc/self/ns/net").open() as own, Path(network).open() as other:
        enter(other)
        try:
            yield
        finally:
            enter(own)


@contextlib.contextmanager
def two_nodes(folder, ip_families="IPv4"):
    if os.geteuid() != 0 or not Path("/sys/fs/cgroup/memory").is_dir():
        unavailable("real nodes need root and cgroup v1")
    manage(folder, "up", "--nodes", 2, ip_families=ip_families)
    try:
        with joined(manage(folder, "network")):
            cluster = Cluster(folder)
            # The first is the image as it ships. The second adds the shell that an engine's drain hook needs.
            cluster.add_image("shipped", DAVIT, with_shell=False, user="65532:65532")
            cluster.add_image("davit", DAVIT)
            yield cluster
    finally:
        manage(folder, "down")
