"""The gateway's CPU for a request that is split between a prefill replica and a decoder, beside a plain one's."""

import argparse
import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gateway import Subject, format_time, median_ratio, microseconds_each, scraping
from load import CASES, PEER, PEER_CORE, PROXY_CORE, count_answers, write_body
from measuring import DAVIT, Words, print_table, running, wait_until
from support import sealed_environment
from support.home import Home, Machine
from support.manifests import deployment, merged, pool
from support.ports import free_port
from support.programs import metric

PLAIN = "plain"
# What the pods of each role are started with, which is how the gateway knows their protocol.
ENGINES: dict[str, Callable[[str], list[str]]] = {
    PLAIN: lambda _role: [],
    "vLLM": lambda _role: ["--kv-transfer-config", json.dumps({"kv_connector": "NixlConnector"})],
    "SGLang": lambda role: ["--disaggregation-mode", role],
}
REPLICAS = 2


def start_pods(home: Home, name: str, roles: list[str]) -> list[str]:
    """Gives their addresses. They only hold those, so that the engines can be kept to one core."""
    for role in roles:
        pods = deployment(role, REPLICAS, command=["sh", "-c", "exec sleep 86400", *ENGINES[name](role)])
        labels = {"pool": "m", "llm-d.ai/role": role}
        home.apply(merged(pods, {"spec": {"template": {"metadata": {"labels": labels}}}}))

    def addresses() -> list[str]:
        return [pod["status"]["podIP"] for pod in home.list("pods") if "podIP" in pod.get("status", {})]

    wait_until(lambda: len(addresses()) == REPLICAS * len(roles))
    return addresses()


@contextlib.contextmanager
def pool_gateway(name: str, machine: Machine, key: str, folder: Path) -> Iterator[Subject]:
    """Starts a gateway over a pool of its own, in which every request is split or none is."""
    home = machine.in_new_namespace()
    port, admin_port, engine_port = free_port(), free_port(), free_port()
    with contextlib.ExitStack() as stack:
        for host in start_pods(home, name, ["decode"] if name == PLAIN else ["prefill", "decode"]):
            stack.enter_context(running([PEER, "engine", f"{host}:{engine_port}"], folder, PEER_CORE))
        home.apply(pool(labels={"pool": "m"}, ports=[engine_port], annotations={"davit.dev/routing-threshold": "0"}))
        listeners = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"127.0.0.1:{admin_port}"]
        words: Words = [DAVIT, "gateway", *listeners, "--threads", 1, "--watch-namespace", home.namespace]
        pid = stack.enter_context(running(words, folder, PROXY_CORE, KUBECONFIG=str(home.kubeconfig)))
        stack.enter_context(scraping(admin_port))
        body = write_body(CASES[0], folder)
        wait_until(lambda: count_answers(port, body, 200, key=key) == 200, interval=0.5)

        def count(split: str) -> float:
            return float(metric(f"http://127.0.0.1:{admin_port}", "davit_split_decisions_total", split=split))

        unsplit_at_start = count("false")
        yield Subject(port, [pid])
        if count("false") > unsplit_at_start or (count("true") == 0) != (name == PLAIN):
            raise RuntimeError(f"{name}: {count('true'):.0f} requests were split, and {count('false'):.0f} were not")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        machine = stack.enter_context(Machine(env=sealed_environment(folder)))
        key = machine.new_key()["Authorization"].removeprefix("Bearer ")
        subjects = {name: stack.enter_context(pool_gateway(name, machine, key, folder)) for name in ENGINES}
        rows = [["CPU for each request of", *(name if name == PLAIN else f"split, {name}" for name in subjects)]]
        for case in (each for each in CASES if each.tokens is None):
            samples = [
                [microseconds_each(case, subject, key, folder)[0] for subject in subjects.values()]
                for _ in range(arguments.rounds)
            ]
            plain, *splits = map(list, zip(*samples, strict=True))
            ratios = (f"{format_time(split)} ({median_ratio(split, plain):.2f})" for split in splits)
            rows.append([case.name, format_time(plain), *ratios])
    print("In brackets, as a multiple of a plain request's.\n")
    print_table(rows)


if __name__ == "__main__":
    main()
