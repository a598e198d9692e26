"""`davit pull` from a hub."""

import os
import pty
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import DAVIT
from support.caches import files_in
from support.programs import Daemon, run
from support.servers import Hub


@pytest.fixture
def target(tmp_path):
    return tmp_path / "models/tiny"


@pytest.fixture
def pull(env, hub, target):
    return lambda suffix="", *flags, to=target, **options: run(
        "pull", f"hf://acme/tiny{suffix}", "--to", to, *flags, env=env, **options
    )


@pytest.mark.parametrize("has_tree", [True, False])
def test_the_folder_holds_the_files_and_nothing_is_left_beside_it(hub, pull, target, has_tree):
    hub.has_tree = has_tree
    assert f"4 files (1 MiB) at commit {hub.head}" in pull()
    assert files_in(target) == hub.commits[hub.head]
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("location", "names"),
    [
        ("model.bin", ["model.bin"]),
        ("gguf/", ["a b.gguf", "é.gguf"]),
        ("gguf/é.gguf", ["é.gguf"]),
        ("gguf/a*", ["a b.gguf"]),
        ("@(*.json|*.bin)", ["config.json", "model.bin"]),
    ],
)
def test_a_location_picks_files(pull, target, location, names):
    pull(f"/{location}")
    assert sorted(files_in(target)) == names


def test_the_token_goes_to_the_hub_and_no_further(hub, env, pull):
    hub.token = "secret"
    assert "give a token" in pull(code=1)
    env["HF_TOKEN"] = "wrong"
    assert "refused the token" in pull(code=1)
    env["HF_TOKEN"] = "secret"
    pull()
    assert [call.headers["Authorization"] for call in hub.storage.calls] == [None]


def await_journals(puller, target):
    return puller.until(lambda: [path for path in target.parent.rglob("*.part-blocks") if path.stat().st_size == 16])


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_killed_pull_publishes_nothing_and_resumes(hub, env, pull, target, honours_range):
    hub.storage.behaviour = lambda call: (hub.send_half(call), call.await_hang_up())
    with Daemon("pull", "hf://acme/tiny", "--to", target, env=env) as first:
        await_journals(first, target)
        first.stop(signal.SIGKILL)
    assert not target.exists()
    hub.storage.behaviour = hub.send_file if honours_range else lambda call: call.answer(hub.content_of(call))
    pull()
    assert hub.storage.calls[-1].headers["Range"] == f"bytes={1 << 19}-{(1 << 20) - 1}"
    assert files_in(target) == hub.commits[hub.head]


def test_a_block_that_a_power_cut_lost_is_fetched_again(hub, env, pull, target):
    hub.storage.behaviour = lambda call: (hub.send_half(call), call.await_hang_up())
    with Daemon("pull", "hf://acme/tiny", "--to", target, env=env) as first:
        (journal,) = await_journals(first, target)
    with journal.with_suffix(".part").open("r+b") as part:
        part.seek(1 << 18)
        part.write(bytes(4096))
    hub.storage.behaviour = hub.send_file
    pull()
    assert [call.headers["Range"] for call in hub.storage.calls] == [None, f"bytes={1 << 18}-{(1 << 20) - 1}"]


def test_a_large_file_comes_in_ranges_at_once_for_one_call_to_the_hub(hub, pull, target):
    hub.push({"model.bin": os.urandom(30 << 20)})
    together = threading.Barrier(4, timeout=60)
    hub.storage.behaviour = lambda call: (together.wait(), hub.send_file(call))
    pull()
    assert files_in(target) == hub.commits[hub.head]
    assert (len(hub.downloads("model.bin")), len(hub.storage.calls)) == (1, 4)


def test_a_terminal_shows_each_file_with_the_rate_and_the_time_left(hub, env, target):
    terminal, device = pty.openpty()
    shown = b""

    def await_text(pattern):
        nonlocal shown
        while not re.search(pattern, shown):
            shown += os.read(terminal, 4096)

    begun = threading.Event()
    hub.storage.behaviour = lambda call: (begun.wait(60), hub.send_half(call), call.await_hang_up())
    with subprocess.Popen([DAVIT, "pull", "hf://acme/tiny", "--to", target], env=env, stderr=device) as process:
        os.close(device)
        await_text(rb"model.bin: 0 B of 1 MiB")
        begun.set()
        await_text(rb"\(50%\), [\d.]+ \w+/s, \d+s left\s+model.bin: 512 KiB of 1 MiB \(50%\)")
        process.kill()
    os.close(terminal)


def test_cuts_rate_limits_and_expired_links_are_ridden_out(hub, pull, target):
    mishaps = [
        lambda call: (hub.send_half(call), call.hang_up()),
        lambda call: call.answer(status=429, headers={"RateLimit": '"resolvers";r=0;t=0'}),
        lambda call: call.answer(status=403),
    ]
    hub.storage.behaviour = lambda call: (mishaps.pop(0) if mishaps else hub.send_file)(call)
    pull()
    assert files_in(target) == hub.commits[hub.head]
    assert len(hub.storage.calls) == 4


def test_wrong_bytes_are_never_published(hub, pull, target):
    hub.storage.behaviour = lambda call: call.answer(bytes(len(hub.content_of(call))))
    assert "model.bin does not match its checksum" in pull(code=1)
    assert not target.exists()


def test_only_a_damaged_file_is_fetched_again(hub, pull, target):
    pull()
    (target / "config.json").write_bytes(b"[]")
    pull()
    assert files_in(target) == hub.commits[hub.head]
    assert (len(hub.downloads("config.json")), len(hub.downloads("model.bin"))) == (2, 1)


def test_simultaneous_pulls_share_one_transfer(hub, pull, tmp_path):
    folders = [tmp_path / name for name in "aabc"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda folder: pull("", "--store", tmp_path / "store", to=folder), folders))
    assert [files_in(folder) for folder in folders] == [hub.commits[hub.head]] * 4
    assert len(hub.downloads("model.bin")) == 1


def test_a_pulled_model_needs_no_hub(hub, env, pull, target):
    pull(f":{hub.head}")
    calls = len(hub.calls)
    pull(f":{hub.head}")
    assert len(hub.calls) == calls
    pull()
    env["HF_ENDPOINT"] = "http://127.0.0.1:9"
    assert hub.head in pull()
    assert files_in(target) == hub.commits[hub.head]


def test_a_new_commit_replaces_the_old_files_and_spares_the_users(hub, pull, target):
    pull()
    (target / "notes.txt").write_text("mine")
    hub.push({"config.json": b"{ }"})
    pull()
    assert files_in(target) == {"config.json": b"{ }", "notes.txt": b"mine"}
    hub.push({"notes.txt": b"theirs"})
    assert "is not the model's file" in pull(code=1)
    assert files_in(target) == {"config.json": b"{ }", "notes.txt": b"mine"}


def test_pulling_another_model_into_a_folder_removes_nothing(pull, target):
    pull("/config.json")
    pull("/gguf")
    assert sorted(files_in(target)) == ["a b.gguf", "config.json", "é.gguf"]


def test_a_folders_links_are_followed_and_a_broken_one_is_named(env, tmp_path, target):
    for name in ("source", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/vocab").write_bytes(b"words")
    (tmp_path / "source/tokenizer").symlink_to("../elsewhere")
    run("pull", f"file://{tmp_path}/source", "--to", target, env=env)
    assert files_in(target) == {"tokenizer/vocab": b"words"}
    (tmp_path / "source/weights").symlink_to("../absent")
    assert "weights is a link that leads nowhere" in run(
        "pull", f"file://{tmp_path}/source", "--to", target, env=env, code=1
    )


def test_a_model_larger_than_the_disk_is_refused_before_any_download(hub, pull):
    huge = [{"type": "file", "path": "model.bin", "size": 1 << 60, "oid": "0" * 40}]
    hub.behaviour = lambda call: call.answer(huge) if "/tree/" in call.path else hub.route(call)
    assert "free some space" in pull(code=1)
    assert hub.downloads("model.bin") == []


def test_a_listing_cannot_place_files_outside_the_folder(hub, pull):
    hub.push({"../escape": b"x"})
    assert "outside the model's folder" in pull(code=1)


def test_unknown_revisions_are_named(pull):
    assert 'acme/tiny has no revision "v9"' in pull(":v9", code=1)


def test_the_proxy_variables_apply(keep, env, target):
    # A request to a proxy names the whole URL, which the mock hub reads as well as a path.
    proxy = keep(Hub({"config.json": b"{}"}))
    run("pull", "hf://acme/tiny", "--to", target, env=env | {"http_proxy": proxy.url})
    assert proxy.calls[0].path.startswith(env["HF_ENDPOINT"])
