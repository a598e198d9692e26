"""What Davit stores. The files in tests/data/format-1 never change, and every later build must open them."""

import base64
import gzip
import json
import shutil
import sqlite3
from datetime import UTC, datetime

import pytest

from support import ROOT, until
from support.caches import await_copies, await_progress, cache, files_in, key_of, node_group
from support.programs import run, usage_rows
from support.seaweed import KEYS

FIXTURES = ROOT / "tests/data/format-1"
MODEL = {"config.json": b"{}\n", "weights/model.bin": b"weights\n"}
IN_SECRET = {"X-Api-Key": "dvt-9c5984b2eada-4b696c38d78fc74d4d8e5a176a1a24c9f5434ec7b3c89a01"}
IN_FILE = {"X-Api-Key": "dvt-155b8ab7359b-712fc634963705dbe79b56c05cc6b6b4b67087cce9ac682e"}
ANY_PORTS = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]


@pytest.fixture
def data(tmp_path):
    """The data folder that `up` will use. No hub answers."""
    folder = shutil.copytree(FIXTURES, tmp_path / "data folder")
    folder.chmod(0o700)
    database = sqlite3.connect(folder / "objects.db")
    database.executescript((FIXTURES / "objects.sql").read_text())
    database.close()
    return folder


def make_newer(*paths):
    for path in paths:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


def test_the_database_opens(data, up):
    machine = up()
    assert machine.get("secrets", "token")["data"] == {"key": "dmFsdWU="}
    assert machine.chat("sim").status_code == 200
    assert "unchanged" in machine.davit("apply", "-f", ROOT / "examples/simulated.yaml")


def test_a_database_that_is_newer_or_damaged_is_left_as_it_is(data, env):
    path = data / "objects.db"
    database = sqlite3.connect(path)
    database.execute("PRAGMA user_version = 99")
    database.close()
    for content, words in [(path.read_bytes(), "written by a newer Davit"), (b"not a database" * 99, "is damaged")]:
        path.write_bytes(content)
        assert words in run("up", "--data-dir", data, *ANY_PORTS, env=env, code=1)
        assert path.read_bytes() == content


@pytest.mark.parametrize("part", ["store", "model"])
def test_weights_open_and_newer_ones_are_left_as_they_are(data, env, part):
    commands = {
        "store": [["pull", "hf://acme/tiny", "--to", data / "pulled"], ["models", "list"], ["models", "prune"]],
        "model": [["pull", "hf://acme/tiny", "--to", data / "model"], ["models", "await", data / "model"]],
    }[part]
    flags = ["--store", data / "store"] if part == "store" else []
    for command in commands[:2]:
        run(*command, *flags, env=env)
    assert files_in(commands[0][-1]) == MODEL

    records = [*data.glob("store/records/*"), data / "model/.davit-model.json"]
    make_newer(*records)
    before = files_in(data), [path.read_text() for path in records]
    for command in commands:
        assert "written by a newer Davit" in run(*command, *flags, env=env, code=1)
    assert (files_in(data), [path.read_text() for path in records]) == before


def test_a_nodes_copy_opens(data, up):
    machine = up("-f", write_cache(data))
    await_copies(machine, cache(), available=1, total=1)
    assert files_in(data / "caches/models" / key_of()) == MODEL


def test_a_nodes_newer_copy_is_left_as_it_is(data, up):
    make_newer(*data.glob("caches/davit/*/copy.json"))
    before = files_in(data / "caches")
    await_progress(up("-f", write_cache(data)), cache(), "made by a newer Davit")
    assert files_in(data / "caches") == before


def write_cache(folder):
    path = folder / "cache.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [node_group(), cache()]}))
    return path


def test_the_spool_is_delivered(data, up, env, engine):
    bucket = engine()
    env.update(KEYS, AWS_ENDPOINT_URL=bucket.url)
    up()
    (call,) = until(lambda: [call for call in bucket.calls if call.path.endswith(".jsonl")])
    assert call.path.startswith("/bucket/traffic/997b1f1dc09b/pod/AllTraffic/2026/12/25/19/37-29-")
    assert [call.body] == [path.read_bytes() for path in FIXTURES.glob("spool/*/*.pod")]


def test_a_newer_spool_is_left_as_it_is(data, env):
    make_newer(*data.glob("spool/*/destination.json"))
    before = files_in(data / "spool")
    assert "format 99" in run("up", "--data-dir", data, *ANY_PORTS, env=env, code=1)
    assert files_in(data / "spool") == before


def test_a_keys_secret_opens_and_a_newer_one_admits_no_one(machine):
    secret = json.loads((FIXTURES / "key-secret.json").read_text())
    run("apply", "-f", "-", stdin=json.dumps(secret), env=machine.env)
    (key,) = json.loads(run("keys", "list", "-o", "json", env=machine.env))
    assert (key["team"], key["models"], key["maxConcurrency"]) == ("search", ["chat"], 3)
    until(lambda: machine.http.get("/v1/models").status_code == 401)
    assert machine.http.get("/v1/models", headers=IN_SECRET).status_code == 200

    secret["data"]["format"] = base64.b64encode(b"99").decode()
    run("apply", "-f", "-", stdin=json.dumps(secret), env=machine.env)
    until(lambda: machine.http.get("/v1/models", headers=IN_SECRET).status_code == 401)
    machine.await_log("if a newer Davit wrote it")
    run("keys", "revoke", key["id"], env=machine.env, code=1)
    path = f"/api/v1/namespaces/davit-system/secrets/{secret['metadata']['name']}"
    assert machine.api.get(path).json()["data"] == secret["data"]


def test_a_file_of_keys_opens_and_a_newer_one_is_left_as_it_is(data, env, engine, gateway):
    path = data / "keys.json"
    served = gateway([engine()], "--keys", path)
    assert [served.chat(headers=headers).status_code for headers in (IN_FILE, IN_SECRET)] == [200, 401]
    make_newer(path)
    before = path.read_bytes()
    assert "format 1" in run("keys", "create", "--keys", path, env=env, code=1)
    assert path.read_bytes() == before


def test_usage_opens_and_a_newer_record_is_named(data, env, engine, gateway):
    folder = data / "usage"
    served = gateway([engine()], "--keys", data / "keys.json", "--usage-dir", folder)
    total = served.http.get("/v1/usage", headers=IN_FILE).json()["total"]
    assert (total["requests"], total["output_tokens"], total["cost"]) == (2, 10, 0.036)
    served.stop()

    for journal in folder.glob("*-journal-*"):
        journal.unlink()
    day = next(folder.glob("*-day-*")).rename(folder / f"davit-usage-day-{datetime.now(UTC).date()}.gz")
    (row,) = usage_rows(env, "--usage-dir", folder, "--by", "team,key,model")
    assert list(row.values()) == ["search", "155b8ab7359b", "chat", 1, 0, 8, 0, 5, 0, 0.018]
    day.write_bytes(gzip.compress(b"\x08\x63"))
    assert f"{day.stem}: it was written by a newer Davit" in run("usage", "--usage-dir", folder, env=env, code=1)
