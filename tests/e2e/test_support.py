"""The helpers that let other tests start servers side by side."""

import sys
from pathlib import Path

import pytest

from support import ROOT
from support.ports import free_port
from support.programs import Daemon, run


def test_no_port_goes_to_two_servers_or_to_a_connection(env):
    ours = [free_port() for _ in range(200)]
    script = "from support.ports import free_port; print(*(free_port() for _ in range(200)))"
    theirs = run("-c", script, program=sys.executable, env=env | {"PYTHONPATH": str(ROOT / "tests")}).split()
    ports = {*ours, *map(int, theirs)}
    assert len(ports) == 400
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    assert ports.isdisjoint(range(first, last + 1))


def test_waiting_on_a_server_that_died_shows_why(keep, env):
    server = keep(Daemon("-c", "echo address in use; exit 3", program="sh", env=env))
    with pytest.raises(ChildProcessError, match=r"(?s)sh exited with 3.*address in use"):
        server.until(lambda: False)
