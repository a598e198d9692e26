"""A pool with prefill and decode roles, whose pods the tests play with scripted servers."""

import json
import socket

from support import until
from support.engines import load_page
from support.manifests import core, pool
from support.ports import free_port
from support.programs import Gateway
from support.servers import Server

PARAMS = {"do_remote_prefill": True, "remote_block_ids": [[4, 5]], "remote_host": "127.0.2.1", "tp_size": 8}
LONG = "word " * 400
PREFILLER = "x-prefiller-host-port"


def usage(cached, output):
    return {"prompt_tokens": 500, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}


def prefills(call):
    call.answer({"choices": [{"text": "discarded"}], "usage": usage(128, 1), "kv_transfer_params": PARAMS})


def decodes(call):
    """As an older vLLM, which reports all that it has fetched as cached."""
    body = json.loads(call.body)
    if body["model"] not in ("chat", "sql"):
        return call.answer(status=404)
    fetched = {"usage": usage(499 if body.get("kv_transfer_params") else 0, 2)}
    if not body.get("stream"):
        return call.answer({"choices": [], **fetched, "kv_transfer_params": body.get("kv_transfer_params")})
    call.begin_stream()
    call.token("one")
    call.token("two")
    call.chunk(b"data: %s\n\n" % json.dumps({"choices": [], **fetched}).encode())
    return call.end_stream()


def hangs(call):
    call.await_hang_up()


def fails(call):
    call.answer(status=500)


def bodies(*engines):
    return [json.loads(call.body) for engine in engines for call in engine.calls]


def vllm(role, lease=30):
    config = {
        "kv_connector": "NixlConnector",
        "kv_role": "kv_producer" if role == "prefill" else "kv_consumer",
        "kv_connector_extra_config": {"kv_lease_duration": lease},
    }
    return ["--kv-transfer-config", json.dumps(config)]


def sglang(role, port=9000):
    return ["--disaggregation-mode", role, "--disaggregation-bootstrap-port", str(port)]


class SplitPool:
    """A pool, its pods and a gateway."""

    def __init__(self, home, keep, log_path):
        self.home, self.keep, self.log_path = home, keep, log_path
        self.port = free_port()
        self.scope = ["-n", home.namespace, "--watch-namespace", home.namespace]
        self.hosts = {}
        self.front = None

    def add_pod(self, name, arguments, labels=None):
        host = self.hosts[name] = f"127.0.2.{len(self.hosts) + 1}"
        labels = {"app": "chat", "llm-d.ai/role": name.split("-")[0], **(labels or {})}
        container = {
            "name": "engine",
            "image": "none",
            "args": arguments,
            "resources": {"limits": {"nvidia.com/gpu": 1}},
        }
        pod = core("Pod", name, metadata={"labels": labels}, spec={"nodeName": "node", "containers": [container]})
        self.home.api.post(self.home.path("pods"), json=pod).raise_for_status()
        return host

    def set_ready(self, name, ready=True):
        conditions = [{"type": "Ready", "status": str(ready)}]
        self.home.set_status({"metadata": {"name": name}}, podIP=self.hosts[name], conditions=conditions)

    def add(self, name, behaviour=None, engine=vllm, labels=None, ready=True, model="chat", **settings):
        """A pod whose name begins with its role, and the scripted server that answers for it."""
        role = name.split("-")[0]
        host = self.add_pod(name, engine(role, **settings), labels)
        listing = [{"id": model, "owned_by": engine.__name__}, {"id": "sql", "parent": model}]
        server = self.keep(Server(behaviour or (prefills if role == "prefill" else decodes), host, self.port, listing))
        self.set_ready(name, ready)
        return server

    def start(self, *flags, threshold=100, **annotations):
        named = {f"davit.dev/{name.replace('_', '-')}": value for name, value in annotations.items()}
        named["davit.dev/routing-threshold"] = None if threshold is None else str(threshold)
        self.home.apply(pool(ports=[self.port], annotations=named))
        self.front = self.keep(
            Gateway("gateway", *self.scope, "--access-log", self.log_path, *flags, env=self.home.env)
        )
        self.front.until(lambda: self.front.http.get("/v1/models/chat").is_success)
        return self.front

    def await_role(self, name, **counts):
        until(lambda: all(self.front.metric(f"davit_role_{name}", role=role) == n for role, n in counts.items()))

    def logged(self, count):
        """The access log's lines for posts, once there are that many."""

        def read():
            lines = [json.loads(line) for line in self.log_path.read_text().split("\n")[:-1]]
            posts = [line for line in lines if line["method"] == "POST"]
            return len(posts) >= count and posts

        return until(read)

    def reasons(self, count):
        return [line["split_reason"] for line in self.logged(count)]

    def open_request(self, content=LONG):
        """A socket on which a chat has been sent."""
        body = json.dumps({"model": "chat", "messages": [{"role": "user", "content": content}]})
        caller = self.keep(socket.create_connection(("127.0.0.1", self.front.port)))
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        caller.sendall((head + body).encode())
        return caller

    def fill(self, decoder):
        """Has it work on one request and report a queue, so that the gateway holds others back."""
        decoder.behaviour = lambda call: (hangs if b"endless" in call.body else decodes)(call)
        decoder.metrics = load_page(running=1, waiting=8)
        self.open_request("endless")
        until(lambda: decoder.calls and self.front.metric("davit_replica_metrics_known", replica="decode"))
        seen = decoder.scrapes
        until(lambda: decoder.scrapes > seen + 2)
        decoder.calls.clear()
