"""Two real nodes in a network with no route out. The test process joins that network for the whole session."""

import contextlib
import ctypes
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import DAVIT, ROOT, sealed_environment, unavailable
from support.helm import Release
from support.home import Home
from support.real_model import MODEL, require_real_model
from support.servers import Hub

CONTROL_PLANE_ADDRESS = "10.200.0.1"
CLONE_NEWNET = 0x40000000


def call(*arguments):
    return subprocess.run([*map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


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


@pytest.fixture(scope="session")
def real_model(tmp_path_factory):
    """A GGUF of the real model, fetched before the network closes, or else the skip for the test that needs it."""
    try:
        require_real_model()
    except pytest.skip.Exception as skip:
        return skip
    folder = tmp_path_factory.mktemp("model")
    call(DAVIT, "pull", f"{MODEL}/@(config.json|tokenizer*.json|model.safetensors)", "--to", folder)
    call("convert-to-gguf", folder, folder / "model.gguf")
    return folder / "model.gguf"


@pytest.fixture(scope="session")
def nodes(tmp_path_factory, real_model):
    if os.geteuid() != 0 or not Path("/sys/fs/cgroup/memory").is_dir():
        unavailable("real nodes need root and cgroup v1")
    folder = tmp_path_factory.mktemp("nodes")
    cluster = [ROOT / "scripts/cluster", "--state", folder / "state"]

    def add_image(name, *programs, with_shell=True):
        rootfs = folder / name
        if with_shell:
            shutil.copytree(folder / "state/busybox", rootfs, symlinks=True, dirs_exist_ok=True)
        call(ROOT / "scripts/image-root", rootfs, *programs)
        call(*cluster, "import-image", f"localhost/{name}:test", rootfs)

    call(*cluster, "up", "--nodes", 2)
    try:
        # The first is the image as it ships. The second adds the shell that an engine's drain hook needs.
        add_image("shipped", DAVIT, with_shell=False)
        add_image("davit", DAVIT)
        if isinstance(real_model, Path):
            llama = Path(os.environ["LLAMA_PREFIX"])
            # These are loaded at run time, so ldd does not list them.
            (folder / "llama/usr/lib").mkdir(parents=True)
            for library in llama.glob("lib/libmkl_*.so.*"):
                if not re.search("ilp64|_gf_|tbb|vml|scalapack|blacs", library.name):
                    shutil.copy(library, folder / "llama/usr/lib")
            add_image("llama", llama / "bin/llama-server")
        with joined(call(*cluster, "network")):
            yield Home(folder / "state/admin.kubeconfig", sealed_environment(folder))
    finally:
        call(*cluster, "down")


@pytest.fixture(scope="session")
def hub(nodes):
    with Hub({"config.json": b"{}"}, CONTROL_PLANE_ADDRESS) as server:
        yield server


@pytest.fixture(scope="module")
def release(nodes, hub):
    values = {"weights": {"env": {"HF_ENDPOINT": hub.url}}, "gateway": {"drainDelaySeconds": 3}}
    with Release(nodes, values | {"instanceTypes": {"ml.mapped": {"kubernetes.io/hostname": "node2"}}}) as installed:
        yield installed


@pytest.fixture
def tenant(nodes, release):
    home = nodes.in_new_namespace()
    yield home
    home.davit("delete", "iec", "--all", "--cascade", "background")
    home.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
