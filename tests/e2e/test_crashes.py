"""A pull that is killed, or finds the disk full, at each of its writes in turn. strace does the harm."""

import itertools
import shutil
import subprocess

import pytest

from support import DAVIT, unavailable
from support.caches import files_in
from support.programs import run

pytestmark = pytest.mark.release_only

OLD = {"config.json": b"old", "gone.txt": b"gone", "model.bin": b"1" * 5000}
NEW = {"config.json": b"new", "part/added.txt": b"added", "model.bin": b"2" * 5000}
# Processors name these differently, and strace skips a name with a question mark that it does not know.
GROWING = ["?mkdir,mkdirat", "?link,linkat", "?rename,?renameat,renameat2", "pwrite64", "fsync"]
SHRINKING = ["?unlink", "unlinkat", "?rmdir"]


@pytest.mark.parametrize(
    ("harm", "calls"), [("signal=KILL", GROWING + SHRINKING), ("error=ENOSPC", GROWING)], ids=["killed", "disk-full"]
)
def test_a_published_model_stays_whole_and_a_half_made_one_is_never_published(hub, env, tmp_path, harm, calls):
    if not shutil.which("strace"):
        unavailable("needs strace on PATH")
    hub.push(OLD)
    old = f"hf://acme/tiny:{hub.head}"
    folder, saved, trace = tmp_path / "models", tmp_path / "saved", tmp_path / "trace"

    def pull(uri, name):
        return ["pull", uri, "--to", folder / name, "--store", folder / "store"]

    for arguments in (pull(old, "other"), pull("hf://acme/tiny", "updated")):
        run(*arguments, env=env)
    folder.rename(saved)
    hub.push(NEW)

    harmed = 0
    for name, call in itertools.product(("fresh", "updated"), calls):
        for turn in itertools.count(1):
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(["cp", "--archive", saved, folder], check=True)
            strace = ["strace", "-f", "-o", trace, f"--trace={call}", f"--inject={call}:{harm}:when={turn}"]
            done = subprocess.run([*strace, DAVIT, *pull("hf://acme/tiny", name)], env=env, capture_output=True)
            if done.returncode == 0 and "INJECTED" not in trace.read_text():
                break
            harmed += 1
            assert done.returncode in {0, -9} or b"space" in done.stderr, (call, turn, done.stderr)
            assert files_in(folder / "other") == OLD
            if (folder / name / ".davit-model.json").exists():
                kept = {path: data for path, data in files_in(folder / name).items() if ".davit-partial" not in path}
                assert kept in (OLD, NEW), (name, call, turn)
            run(*pull("hf://acme/tiny", name), env=env)
            assert files_in(folder / name) == NEW, (name, call, turn)
    assert harmed > 20
