"""Davit as users get it: the .deb, the archive, and a build from a clone. Each serves the real model."""

import json
import os
import re
import tarfile

import httpx
import pytest

from support import ROOT, http_client
from support.programs import Daemon, run
from support.real_model import fetch_gguf

pytestmark = pytest.mark.release_only


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(folder, program=ROOT / "scripts/package", env=os.environ, timeout=1200)
    return folder


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    return fetch_gguf(tmp_path_factory.mktemp("model"))


@pytest.fixture
def serves(keep, env, gguf, tmp_path):
    def check(program, *arguments):
        listeners = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
        server = keep(
            Daemon(*(arguments or ["up", "--data-dir", tmp_path / "davit"]), *listeners, program=program, env=env)
        )
        url, admin = server.await_log(r"serving on (\S+), with admin routes on (\S+)").groups()
        run("run", gguf, "--name", "chat", "--data-dir", tmp_path / "davit", program=program, env=env)
        question = {
            "model": "chat",
            "temperature": 0,
            "max_tokens": 12,
            "messages": [{"role": "user", "content": "What is the capital of France?"}],
        }
        assert "Paris" in httpx.post(f"{url}/v1/chat/completions", json=question, trust_env=False, timeout=120).text
        assert "Playground" in http_client.get(f"{admin}/console/console.js").text

    return check


def test_the_deb_installs_and_its_units_command_serves(dist, serves, env, tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    (package,) = dist.glob("*.deb")
    assert "libssl3" in run("--field", package, "Depends", program="dpkg-deb", env=env)
    flags = ["--force-depends", "--force-not-root", "--force-bad-path", f"--log={tmp_path}/dpkg.log"]
    run(f"--root={root}", *flags, "--install", package, program="dpkg", env=env)
    line = re.search(r"ExecStart=/(.*) \$DAVIT_FLAGS", (root / "usr/lib/systemd/system/davit.service").read_text())[1]
    program, *arguments = (word.replace("%S", str(tmp_path)) for word in line.split())
    serves(root / program, *arguments)


def test_the_archive_needs_only_the_c_library(dist, serves, env, tmp_path):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "opt")
    (program,) = tmp_path.glob("opt/*/bin/davit")
    foreign = set(re.findall(rf"(\w+)\.so\S* => (?!{tmp_path})", run(program, program="ldd", env=env)))
    assert {"libc"} <= foreign <= {"libc", "libm", "libresolv", "libdl", "libpthread", "librt"}
    serves(program)


def test_a_clone_builds_installs_and_knows_its_commit(serves, env, tmp_path):
    clone = tmp_path / "clone"
    run("clone", "--quiet", "--depth=1", f"file://{ROOT}", clone, program="git", env=os.environ)
    run(program=clone / "scripts/build", env=os.environ, timeout=3000)
    run("--install", clone / "build/release", "--prefix", tmp_path / "local", program="cmake", env=env)
    commit = run("-C", clone, "rev-parse", "--short=12", "HEAD", program="git", env=env).strip()
    run("-rf", clone, program="rm", env=env)
    program = tmp_path / "local/bin/davit"
    assert json.loads(run("version", "-o", "json", program=program, env=env))["commit"] == commit
    serves(program)
