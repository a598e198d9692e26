"""Two real vLLM replicas behind each router in turn, with conversations that share long documents.

The engines start once, and their caches are emptied between routers. It must run where there is no route out.
"""

import argparse
import contextlib
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx

from measuring import DAVIT, Words, is_listening, print_table, running, wait_until
from proxies import PROXIES, urls
from support.ports import free_port
from support.programs import metric
from support.real_requests import WORDS
from support.vllm import VllmServer, vllm_environment

DOCUMENT_WORDS, QUESTION_WORDS, ANSWER_TOKENS = 900, 80, 8
ROUTERS = {
    "Davit, `prefixaware`": "prefixaware",
    "Davit, `kvaware`": "kvaware",
    "vllm-router, `cache_aware`": "vllm-router",
    "round robin": "roundrobin",
}


@dataclass
class Replica:
    port: int
    events_port: int
    replay_port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


@dataclass
class Conversation:
    document: str
    questions: list[str]


def write_conversations(documents: int, readers: int, turns: int, seed: int) -> list[Conversation]:
    draw = random.Random(seed)

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    texts = [text(DOCUMENT_WORDS) for _ in range(documents)] * readers
    draw.shuffle(texts)
    return [Conversation(document, [text(QUESTION_WORDS) for _ in range(turns)]) for document in texts]


def converse(port: int, conversation: Conversation) -> list[float]:
    """Each turn's time to its first token, with which vLLM sends a stream's first event."""
    messages, times = [{"role": "system", "content": conversation.document}], []
    limits = {"max_tokens": ANSWER_TOKENS, "ignore_eos": True, "temperature": 0}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client:
        for question in conversation.questions:
            messages.append({"role": "user", "content": question})
            body = {"model": "chat", "messages": messages, "stream": True, **limits}
            began, pieces = time.monotonic(), list[str]()
            with client.stream("POST", "/v1/chat/completions", json=body) as stream:
                for line in stream.raise_for_status().iter_lines():
                    if not line.startswith("data: {"):
                        continue
                    if not pieces:
                        times.append(time.monotonic() - began)
                    delta = json.loads(line.removeprefix("data: "))["choices"][0]["delta"]
                    pieces.append(delta.get("content") or "")
            messages.append({"role": "assistant", "content": "".join(pieces)})
    return times


def answers(url: str) -> bool:
    """Its prompt is too short to be cached."""
    probe = {"model": "chat", "prompt": "a", "max_tokens": 2}
    return bool(httpx.post(f"{url}/v1/completions", json=probe, timeout=600, trust_env=False).is_success)


@contextlib.contextmanager
def two_replicas(folder: Path) -> Iterator[list[Replica]]:
    # This gives the route that empties the cache.
    environment = vllm_environment(folder) | {"VLLM_SERVER_DEV_MODE": "1"}
    with contextlib.ExitStack() as stack:
        replicas, servers = [], []
        for events, replay in [(free_port(), free_port()) for _ in range(2)]:
            addresses = {"endpoint": f"tcp://*:{events}", "replay_endpoint": f"tcp://*:{replay}"}
            config = json.dumps({"enable_kv_cache_events": True, "publisher": "zmq", **addresses})
            servers.append(stack.enter_context(VllmServer("--kv-events-config", config, env=environment)))
            replicas.append(Replica(int(servers[-1].url.rpartition(":")[2]), events, replay))
        for server in servers:
            server.await_ready()
        yield replicas


def command_for(router: str, port: int, replicas: list[Replica], folder: Path) -> Words:
    ports = [replica.port for replica in replicas]
    if router in PROXIES:
        return PROXIES[router](port, ports, folder)
    flags = [f"--listen=127.0.0.1:{port}", "--admin-listen=127.0.0.1:0", f"--strategy={router}"]
    for replica in replicas if router == "kvaware" else []:
        flags += [f"--kv-events=127.0.0.1:{replica.events_port}", f"--kv-replay=127.0.0.1:{replica.replay_port}"]
    return [DAVIT, "gateway", *flags, "--backend", *urls(ports)]


def count(replicas: list[Replica], name: str) -> float:
    return float(sum(metric(replica.url, f"vllm:prefix_cache_{name}_total") for replica in replicas))


def measure(router: str, replicas: list[Replica], talks: list[Conversation], at_once: int, folder: Path) -> list[str]:
    for replica in replicas:
        emptied = httpx.post(f"{replica.url}/reset_prefix_cache", trust_env=False).json()["success"]
        if not (emptied and answers(replica.url)):
            raise RuntimeError(f"cannot empty the cache of {replica.url}")
    port = free_port()
    with running(command_for(router, port, replicas, folder), folder):
        wait_until(lambda: is_listening(port) and answers(f"http://127.0.0.1:{port}"), interval=0.5)
        # A router may take each engine into use separately.
        time.sleep(2)
        queries, hits, began = count(replicas, "queries"), count(replicas, "hits"), time.monotonic()
        with ThreadPoolExecutor(at_once) as threads:
            times = [each for turns in threads.map(lambda talk: converse(port, talk), talks) for each in turns]
        took = time.monotonic() - began
    ratio = (count(replicas, "hits") - hits) / (count(replicas, "queries") - queries)
    figures = (statistics.mean(times), statistics.median(times), statistics.quantiles(times, n=10)[-1])
    return [f"{ratio:.1%}", *(f"{seconds:.2f} s" for seconds in figures), f"{took:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench vllm", description=__doc__)
    parser.add_argument("--documents", type=int, default=6)
    parser.add_argument("--readers", type=int, default=3, help="conversations about each document")
    parser.add_argument("--turns", type=int, default=4)
    parser.add_argument("--at-once", type=int, default=4, help="conversations that go on at a time")
    parser.add_argument("--seed", type=int, default=1, help="chooses the texts and the conversations' order")
    options = parser.parse_args()
    talks = write_conversations(options.documents, options.readers, options.turns, options.seed)
    rows = [["Router", "engines' hit ratio", "first token, mean", "median", "90th percentile", "all turns"]]
    with tempfile.TemporaryDirectory() as name, two_replicas(Path(name)) as replicas:
        for label, router in ROUTERS.items():
            rows.append([label, *measure(router, replicas, talks, options.at_once, Path(name))])
    print_table(rows)


if __name__ == "__main__":
    main()
