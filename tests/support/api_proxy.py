"""A way to the Kubernetes API on which a test can hold calls up."""

import json
import re
import select
import threading
from pathlib import Path

import httpx
import yaml

from support.home import connect
from support.servers import Call, Server


class ApiCall(Call):
    do_PATCH = Call.handle_request


class ApiProxy(Server):
    """Passes every call on to the home's API, as its administrator. `kubeconfig` leads a program here."""

    def __init__(self, home):
        super().__init__(self.forward)
        self.RequestHandlerClass = ApiCall
        self.api = connect(home.kubeconfig)
        self.pattern = None
        self.held = []
        self.released = threading.Event()
        config = yaml.safe_load(Path(home.kubeconfig).read_text())
        config["clusters"][0]["cluster"] = {"server": self.url}
        self.kubeconfig = Path(home.env["HOME"]) / f"kubeconfig-{self.server_port}"
        self.kubeconfig.write_text(json.dumps(config))

    def hold(self, pattern):
        """From now until `release`, every call whose method, path and body have a match."""
        self.pattern = re.compile(pattern, re.DOTALL)

    def release(self):
        self.released.set()

    def forward(self, call):
        text = f"{call.command} {call.path} {call.body.decode()}"
        if self.pattern and self.pattern.search(text):
            self.held.append(call)
            self.released.wait()
        headers = {name: call.headers[name] for name in ("Content-Type", "Accept") if name in call.headers}
        try:
            with self.api.stream(call.command, call.path, content=call.body, headers=headers, timeout=None) as answer:
                call.begin(answer.status_code, {"Content-Type": "application/json", "Transfer-Encoding": "chunked"})
                for piece in answer.iter_bytes():
                    call.chunk(piece)
                call.chunk(b"")
        except httpx.TransportError:
            call.hang_up()

    def is_awaited(self):
        """Whether the caller of the first held call has yet to give up on it."""
        return not select.select([self.held[0].connection], [], [], 0)[0]

    def __exit__(self, *details):
        self.release()
        super().__exit__(*details)
