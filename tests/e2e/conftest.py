import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.amazon import Amazon, moto_server
from support.control_plane import control_plane
from support.home import Machine
from support.peers import TOKEN, address_of, await_fleet
from support.programs import Daemon, Gateway, run
from support.seaweed import seaweed_server
from support.servers import Hub, Server
from support.split_pool import SplitPool

# Tests that use one of these run in one worker, so that its API server starts once.
SHARED_PLANES = ["plane_with_operator", "shared_plane"]
# These start first, so that no worker is left alone with one of them at the end. The first four need the least of the
# processors, which the clusters of the other suites take while they start.
LONGEST_GROUPS = [
    "plane_with_operator",
    "test_engine_failures",
    "test_connections",
    "test_ingress",
    "test_accounting",
    "test_agents",
    "test_packages",
    "test_strain",
    "test_endpoints",
    "test_autoscaling",
    "test_runtime",
    "test_operator",
    "test_faults",
    "test_console",
    "test_crashes",
]


def group_of(item):
    fixtures = set(item.fixturenames)
    if hasattr(item, "callspec") and item.callspec.params.get("home") == "cluster":
        fixtures.add("plane_with_operator")
    return next((name for name in SHARED_PLANES if name in fixtures), item.path.stem)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    places = {group: place for place, group in enumerate(LONGEST_GROUPS)}
    items.sort(key=lambda item: places.get(group_of(item), len(places)))


@pytest.fixture
def hub(keep, env):
    files = {"config.json": b"{}", "model.bin": os.urandom(1 << 20), "gguf/a b.gguf": b"a", "gguf/é.gguf": b"b"}
    hub = keep(Hub(files))
    env["HF_ENDPOINT"] = hub.url
    return hub


@pytest.fixture
def up(keep, env):
    return lambda *arguments, **options: keep(Machine(*arguments, env=env, **options))


@pytest.fixture
def machine(up):
    return up()


@pytest.fixture
def engine(keep):
    return lambda *behaviour, **options: keep(Server(*behaviour, **options))


@pytest.fixture
def gateway(keep, env):
    """Starts a gateway over engines, which are mocks or URLs. With round robin, the first is asked first."""

    def start(engines, *flags, strategy="roundrobin", **options):
        backends = [word for each in engines for word in ("--backend", getattr(each, "url", each))]
        return keep(Gateway("gateway", *backends, "--strategy", strategy, *flags, env=env, **options))

    return start


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "peer-token"
    path.write_text(TOKEN + "\n")
    return path


@pytest.fixture
def peered(gateway, token_file):
    """Starts a gateway that names these peers."""

    def start(engines, peers, *flags, token=token_file, strategy="prefixaware"):
        named = [word for peer in peers for word in ("--peer", address_of(peer))]
        return gateway(engines, "--peer-token-file", token, *named, *flags, strategy=strategy)

    return start


@pytest.fixture
def pair(peered):
    """Only the second names the first, which calls it back."""

    def start(engines, *flags):
        first = peered(engines, [], *flags)
        second = peered(engines, [first], *flags)
        await_fleet([first, second], 2)
        return first, second

    return start


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(40)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture
def keys_file(tmp_path):
    return tmp_path / "keys.json"


@pytest.fixture
def new_key(env, keys_file):
    """Adds a key to the file, and gives the header that carries it."""
    return lambda *flags: {
        "Authorization": "Bearer " + run("keys", "create", "--keys", keys_file, *flags, env=env).strip()
    }


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    with seaweed_server(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with moto_server(tmp_path_factory.mktemp("moto")) as url:
        yield url


@pytest.fixture
def amazon(moto, keep, env):
    front = keep(Amazon(moto))
    env.update(front.variables)
    return front


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as home:
        yield home


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as home:
        yield home


@pytest.fixture(scope="module")
def plane(shared_plane):
    """An API server with no operator, so that each test can start its own. A file may override it with `own_plane`."""
    return shared_plane


@pytest.fixture
def tenant(plane):
    return plane.in_new_namespace()


@pytest.fixture
def operator(tenant, keep):
    def start(*flags, whole_cluster=False, **variables):
        scope = [] if whole_cluster else ["--watch-namespace", tenant.namespace]
        return keep(Daemon("operator", "-n", tenant.namespace, *scope, *flags, env=tenant.env | variables))

    return start


@pytest.fixture(scope="session")
def plane_with_operator(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as home:
        flags = ["--grant-all", "--custom-service-accounts", "--instance-type", "ml.mapped:pool=gpu"]
        with Daemon("operator", *flags, env=home.env):
            yield home


@pytest.fixture
def cluster(plane_with_operator):
    """A namespace on a real API server with an operator. Its pods never run."""
    return plane_with_operator.in_new_namespace()


@pytest.fixture(params=["machine", "cluster"])
def home(request):
    """Each home in turn."""
    found = request.getfixturevalue(request.param)
    return found.in_new_namespace() if request.param == "machine" else found


@pytest.fixture
def split_pool(tenant, keep, tmp_path):
    return SplitPool(tenant, keep, tmp_path / "access.log")
