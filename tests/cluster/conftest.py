"""The chart on two real nodes. The test process stays in their network for the whole session."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.helm import Release
from support.manifests import variables
from support.nodes import CONTROL_PLANE_ADDRESS, two_nodes
from support.real_model import fetch_gguf
from support.seaweed import KEYS
from support.servers import Hub, Server

OWN_NAMESPACE = {"team": "{kubernetes.io/namespace}", "namespaces": ["{kubernetes.io/namespace}"]}
SERVICE_ACCOUNTS = {"name": "cluster", "serviceAccounts": True, "audience": "davit", "rules": [OWN_NAMESPACE]}


@pytest.fixture(scope="session")
def real_model(tmp_path_factory):
    """A GGUF of the real model, fetched before the network closes, or else the skip for the test that needs it."""
    try:
        return fetch_gguf(tmp_path_factory.mktemp("model"))
    except pytest.skip.Exception as skip:
        return skip


@pytest.fixture(scope="session")
def nodes(tmp_path_factory, real_model):
    with two_nodes(tmp_path_factory.mktemp("nodes")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def llama_image(nodes, real_model):
    if not isinstance(real_model, Path):
        raise real_model
    llama, libraries = Path(os.environ["LLAMA_PREFIX"]), nodes.folder / "llama/usr/lib"
    # These are loaded at run time, so ldd does not list them.
    libraries.mkdir(parents=True)
    for library in llama.glob("lib/libmkl_*.so.*"):
        if not re.search("ilp64|_gf_|tbb|vml|scalapack|blacs", library.name):
            shutil.copy(library, libraries)
    # Where llama.cpp's own image has it.
    (nodes.folder / "llama/app").mkdir()
    (nodes.folder / "llama/app/llama-server").symlink_to("/usr/local/bin/llama-server")
    nodes.add_image("llama", llama / "bin/llama-server")
    return "localhost/llama:test"


@pytest.fixture(scope="module")
def hub(nodes):
    with Hub({"config.json": b"{}"}, CONTROL_PLANE_ADDRESS) as server:
        yield server


@pytest.fixture(scope="module")
def bucket(nodes):
    with Server(host=CONTROL_PLANE_ADDRESS) as server:
        yield server


@pytest.fixture(scope="module")
def release(nodes, hub, bucket):
    amazon = variables(AWS_ENDPOINT_URL=bucket.url, AWS_EC2_METADATA_DISABLED="true", **KEYS)
    values = {
        "weights": {"env": {"HF_ENDPOINT": hub.url}},
        "grants": {"*": {"buckets": ["granted"]}},
        "operator": {"env": amazon, "nodeWaitSeconds": 3},
        "gateway": {"drainDelaySeconds": 3, "env": amazon, "signIn": {"issuers": [SERVICE_ACCOUNTS]}},
        "instancePrices": {"*": 1, "priced": 3600},
    }
    with Release(nodes, values | {"instanceTypes": {"ml.mapped": {"kubernetes.io/hostname": "node2"}}}) as installed:
        yield installed


@pytest.fixture
def tenant(nodes, release):
    home = nodes.in_new_namespace()
    yield home
    home.davit("delete", "iec", "--all", "--cascade", "background")
    home.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
