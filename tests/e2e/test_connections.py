"""What a hub and its CDN do to a pull: signed links, rate limits, and connections that misbehave."""

import os
import select
import threading

import httpx
import pytest

from support.caches import await_copies, await_progress, cache, files_in, node_group
from support.manifests import from_hub
from support.programs import Daemon, run

PIECE = 8 << 20
WEIGHTS = os.urandom(3 * PIECE + 1)


@pytest.fixture
def pull(env, hub, tmp_path):
    """Pulls a file of four pieces, and checks that it has arrived."""
    hub.push({"model.bin": WEIGHTS})

    def check(*flags):
        run("pull", "hf://acme/tiny", "--to", tmp_path / "model", *flags, env=env)
        assert (files_in(tmp_path / "model") == {"model.bin": WEIGHTS}) is True

    return check


def first_byte(call):
    return int(call.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])


def test_the_stand_in_signs_links_as_the_hub_does(hub):
    with httpx.Client(timeout=60, trust_env=False) as client:
        url, first, second = f"{hub.url}/acme/tiny/resolve/{hub.head}/model.bin", "bytes=0-9", "bytes=10-19"
        bound = client.get(url, headers={"Range": first}).headers["Location"]
        free = client.get(url).headers["Location"]

        def statuses(link):
            return [client.get(link, headers={"Range": each}).status_code for each in (first, second)]

        assert (statuses(bound), statuses(free)) == ([206, 403], [206, 206])
        hub.storage.expire_links()
        assert statuses(free) == [403, 403]


def test_one_link_serves_all_ranges(hub, pull):
    pull()
    assert ([call.headers["Range"] for call in hub.downloads("model.bin")], hub.storage.refused) == ([None], [])


def test_links_that_expire_are_renewed_once_for_all_streams(hub, pull):
    def expire_once(call):
        if first_byte(call) == 0:
            hub.storage.expire_links()
        hub.send_file(call)

    hub.storage.behaviour = expire_once
    pull("--streams", 1)
    assert (len(hub.downloads("model.bin")), len(hub.storage.refused)) == (2, 1)


def test_links_that_last_for_one_request_still_bring_the_file(hub, pull):
    hub.storage.behaviour = lambda call: (hub.storage.expire_links(), hub.send_file(call))
    pull()


def test_a_link_is_not_shared_when_a_site_that_served_files_itself_redirects(hub, env, tmp_path):
    hub.push({"a.json": WEIGHTS[1:], "model.bin": WEIGHTS})
    hub.behaviour = lambda call: hub.send_file(call) if call.path.endswith("/a.json") else hub.route(call)
    run("pull", "hf://acme/tiny", "--to", tmp_path / "model", "--streams", 1, env=env)
    assert [call.headers["Range"] is None for call in hub.downloads("a.json")] == [True, False, False, False]
    assert (len(hub.downloads("model.bin")), hub.storage.refused) == (2, [])


def begin_piece(call):
    first, last = map(int, call.headers["Range"].removeprefix("bytes=").split("-"))
    call.begin(206, {"Content-Length": last + 1 - first, "Content-Range": f"bytes {first}-{last}/{len(WEIGHTS)}"})
    return WEIGHTS[first : last + 1]


def stall(call):
    call.wfile.write(begin_piece(call)[:1000])
    call.await_hang_up()


def trickle(call):
    piece = begin_piece(call)
    for offset in range(0, len(piece), 100):
        call.wfile.write(piece[offset : offset + 100])
        if select.select([call.connection], [], [], 0.1)[0]:
            break
    call.close_connection = True


def reset(call):
    call.wfile.write(begin_piece(call)[:300_000])
    call.hang_up()


def send_another_range(call):
    call.answer(WEIGHTS[1:100], 206, {"Content-Range": f"bytes 1-99/{len(WEIGHTS)}"})


def send_wrong_bytes(call):
    call.wfile.write(bytes(len(begin_piece(call))))


def be_unavailable(call):
    call.answer(status=502)


@pytest.mark.parametrize("misbehave", [stall, trickle, reset, send_another_range, send_wrong_bytes, be_unavailable])
def test_a_connection_that_always_misbehaves_is_replaced(hub, pull, misbehave):
    bad, uses = [], []

    def serve(call):
        if not bad and first_byte(call) == PIECE:
            bad.append(call.connection)
        if call.connection not in bad:
            return hub.send_file(call)
        uses.append(call.headers["Range"])
        return misbehave(call)

    hub.storage.behaviour = serve
    pull()
    # Wrong bytes show only once the file is whole, and may come from the link as well as the connection.
    is_noticed_late = misbehave is send_wrong_bytes
    assert len(hub.downloads("model.bin")) == 1 + is_noticed_late
    assert 1 <= len(uses) <= (4 if is_noticed_late else 1)


def limit(hub, part):
    """Turns away calls whose path holds `part`, until the event that it gives is set."""
    lifted = threading.Event()

    def serve(call):
        if lifted.is_set() or part not in call.path:
            return hub.route(call)
        return call.answer(status=429, headers={"RateLimit": '"resolvers";r=0;t=1'})

    hub.behaviour = serve
    return lifted


@pytest.mark.parametrize("part", ["/revision/", "/resolve/"])
def test_a_pull_says_that_it_waits_on_a_rate_limit(hub, env, tmp_path, part):
    lifted = limit(hub, part)
    with Daemon("pull", "hf://acme/tiny", "--to", tmp_path / "model", env=env) as puller:
        puller.await_log(f"waiting on the rate limit of {hub.url} for 1s")
        lifted.set()
        assert puller.process.wait(120) == 0
    assert files_in(tmp_path / "model") == hub.commits[hub.head]


@pytest.mark.parametrize("part", ["/revision/", "/resolve/"])
def test_a_cache_says_that_it_waits_on_a_rate_limit(hub, machine, part):
    lifted = limit(hub, part)
    machine.apply(node_group(), cache())
    await_progress(machine, cache(), f"waiting on the rate limit of {hub.url}")
    lifted.set()
    await_copies(machine, cache(), available=1, total=1)


@pytest.mark.parametrize(
    ("part", "state"), [("/revision/", "DeploymentPending"), ("/resolve/", "DeploymentInProgress")]
)
def test_an_endpoint_says_that_it_waits_on_a_rate_limit(hub, machine, part, state):
    lifted = limit(hub, part)
    machine.apply(from_hub())
    machine.await_condition(state, saying="rate limit")
    lifted.set()
    machine.await_condition("DeploymentComplete")
