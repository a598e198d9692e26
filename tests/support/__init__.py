"""What the end-to-end and cluster tests share."""

import os
import time
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("DAVIT_SHARED", ROOT.parent / "shared"))
DAVIT = os.environ.get("DAVIT", str(ROOT / "build/release/davit"))
IS_SANITIZED = Path(DAVIT).parent.name in {"address", "thread"}
INHERITED = ["PATH", "GOGC", "GOMAXPROCS", "ETCD_UNSAFE_NO_FSYNC"]

# A new connection for each request, like httpx.get, which also loads every CA certificate each time.
# It waits as long as `until`. With httpx's five seconds, a test would time what it calls: llama.cpp, for one, answers
# for its metrics only between steps.
http_client = httpx.Client(
    timeout=httpx.Timeout(60, connect=5),
    limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
    trust_env=False,
)


def until(condition, timeout=60):
    """The condition's first true value. An AssertionError from it counts as not yet."""
    start = time.monotonic()
    deadline = start + timeout
    while True:
        try:
            if value := condition():
                return value
            assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        except AssertionError:
            if time.monotonic() >= deadline:
                raise
        # Long waits poll less often, which leaves the processors to what is awaited.
        time.sleep(min(0.03 + (time.monotonic() - start) / 20, 0.25))


def as_host(address):
    return f"[{address}]" if ":" in address else address


def unavailable(reason):
    """Skips a test for want of something outside the project, which CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(path):
    """A file of upstream's. They are kept beside the project, and are no part of it."""
    found = SHARED / path
    if not found.exists():
        unavailable(f"needs {found}")
    return found


def sealed_environment(home, **more):
    """An environment in which no default leads beyond loopback or to the user's own files."""
    nowhere = "http://127.0.0.1:9"
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        "HOME": str(home),
        "HF_ENDPOINT": nowhere,
        "AWS_ENDPOINT_URL": nowhere,
        "STORAGE_EMULATOR_HOST": nowhere,
        "GCE_METADATA_HOST": nowhere.removeprefix("http://"),
        "AWS_EC2_METADATA_DISABLED": "true",
        **{name: str(value) for name, value in more.items()},
    }
