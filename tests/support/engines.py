"""A stand-in for vLLM that lists models, tokenises, reports load and publishes cache events as a test tells it."""

import json
import threading

import msgpack
import zmq

from support import until
from support.servers import Server

BLOCK = 16


def load_page(running=0, waiting=0, more=""):
    return f"vllm:num_requests_running {running}\nvllm:num_requests_waiting {waiting}\n{more}"


def tokens_of(body):
    """A byte a token, after a chat template of sorts."""
    chat = "".join(f"<{message['role']}>{message['content']}" for message in body.get("messages", []))
    return list((chat or body["prompt"]).encode())


class Vllm(Server):
    """It answers with its own URL and the model that it was sent. While `gate` is shut, answers wait."""

    def __init__(self, models=("chat",), adapters=(), owner=None, **options):
        super().__init__(self.route, listing=None, **options)
        self.models, self.adapters = list(models), list(adapters)
        self.owner = owner
        self.metrics = load_page()
        self.running = []
        self.tokenizes = True
        self.prompts = []
        self.gate = threading.Semaphore(1_000_000)

    def route(self, call):
        if call.path == "/v1/models":
            listed = [{"id": name} for name in self.models] + [{"id": name, "parent": "x"} for name in self.adapters]
            return call.answer({"data": [each | {"owned_by": self.owner} for each in listed]})
        body = json.loads(call.body)
        if call.path == "/tokenize":
            return call.answer({"count": 0, "tokens": tokens_of(body)}) if self.tokenizes else call.answer(status=404)
        self.prompts.append(body["messages"][0]["content"] if "messages" in body else body["prompt"])
        self.running.append(call)
        self.gate.acquire(timeout=120)
        self.running.remove(call)
        return call.answer({"engine": self.url, "model": body.get("model")})

    @property
    def metrics(self):
        """An engine that says it is idle while it has requests would be taken for stalled."""
        return load_page(len(self.running)) if self.page == load_page() else self.page

    @metrics.setter
    def metrics(self, page):
        self.page = page

    def report(self, page):
        """Returns once the gateway has taken the page in."""
        self.metrics = page
        seen = self.scrapes
        until(lambda: self.scrapes >= seen + 2)


class Publisher:
    """Cache events as vLLM frames them. The old style is lists and integers, and the new is maps and bytes."""

    def __init__(self, style="new", replays=True, host="127.0.0.1", ports=("*", "*")):
        self.style, self.history = style, []
        self.context = zmq.Context()
        self.events, self.replay = self.context.socket(zmq.XPUB), self.context.socket(zmq.ROUTER)
        for socket, port in zip((self.events, self.replay), ports, strict=True):
            socket.bind(f"tcp://{host}:{port}")
        self.address, self.replay_address = (each.last_endpoint.decode() for each in (self.events, self.replay))
        self.replays, self.stopping = replays, threading.Event()
        self.thread = threading.Thread(target=self.serve_replays, daemon=True)
        self.thread.start()

    def serve_replays(self):
        while not self.stopping.is_set():
            if self.replay.poll(20):
                caller, _, first = self.replay.recv_multipart()
                topic = [b"kv"] if self.style == "new" else []
                for frames in [*self.history[int.from_bytes(first, "big") :], [b"\xff" * 8, b""]] * self.replays:
                    self.replay.send_multipart([caller, b"", *topic, *frames])

    def await_subscriber(self):
        assert self.events.poll(60_000)
        self.events.recv()

    def send(self, payload, lost=False):
        self.history.append([len(self.history).to_bytes(8, "big"), payload])
        if not lost:
            self.events.send_multipart([b"kv", *self.history[-1]])

    def publish(self, kind, lost=False, **fields):
        event = {"type": kind, **fields} if self.style == "new" else [kind, *fields.values()]
        self.send(msgpack.packb([1.5, [event], 0]), lost)

    def names(self, tokens):
        numbers = [hash(tuple(tokens[:end])) for end in range(BLOCK, len(tokens) + 1, BLOCK)]
        return [number.to_bytes(32, "big", signed=True) for number in numbers] if self.style == "new" else numbers

    def store(self, tokens, lost=False):
        """In two events, so that the second has a parent."""
        names, half = self.names(tokens), len(tokens) // BLOCK // 2
        for first, last, parent in ((0, half, None), (half, len(names), names[half - 1])):
            blocks = {"block_hashes": names[first:last], "parent_block_hash": parent}
            self.publish(
                "BlockStored", lost, **blocks, token_ids=tokens[first * BLOCK : last * BLOCK], block_size=BLOCK
            )

    def remove(self, tokens):
        self.publish("BlockRemoved", block_hashes=self.names(tokens))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.thread.join()
        self.context.destroy(linger=0)
