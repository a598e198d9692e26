"""The kernel drops a signal that the first process of a container does not handle."""

import os
import signal
import threading

from support.processes import family_of
from support.programs import Daemon
from support.servers import Server

AS_PROCESS_1 = ["unshare", "--pid", "--kill-child"]


def test_a_download_that_is_a_containers_first_process_stops_when_told(nodes, keep, env, tmp_path):
    is_asked, has_ended = threading.Event(), threading.Event()
    server = keep(Server(lambda call: (is_asked.set(), has_ended.wait(120))))
    pull = keep(Daemon("pull", f"{server.url}/model.gguf", "--to", tmp_path / "model", env=env, under=AS_PROCESS_1))
    assert is_asked.wait(60), pull.log()
    os.kill(list(family_of(pull.process.pid))[1], signal.SIGTERM)
    assert pull.process.wait(60) == 128 + signal.SIGTERM
    has_ended.set()
