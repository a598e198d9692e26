"""The gateway's CPU for a request through an HTTPRoute, and how soon a change to a route takes effect under load."""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from gateway import SETTLING_SECONDS, Subject, format_time, microseconds_each, scraping
from load import CASES, CLIENTS, PEER, PEER_CORE, PROXY_CORE, count_answers, write_body
from measuring import DAVIT, Words, command, cpu_seconds, is_listening, print_table, running, spread, wait_until
from sleepers import await_quiet
from support import http_client
from support.control_plane import control_plane, install_crds
from support.manifests import core, deployment, pool
from support.ports import free_port
from support.programs import run

CASE = CASES[0]
ROUTES = 1000
GROUP = "gateway.networking.k8s.io"
ENGINE_HOSTS = ("127.0.2.1", "127.0.2.2")
# What `bench_peer load` sends. Routes match on a header that it has, so that the gateway must look its value up.
HOST, PATH, HEADER = "localhost", "/v1/chat/completions", "User-Agent"
# The response header in which a route shows its name or its version.
MARK = "X-Route"
LOADED_ROUTE = "loaded"
PROTOCOLS: dict[str, Words] = {
    f"HTTP/1.1, {CLIENTS} connections": ["--h1", "--clients", CLIENTS],
    f"HTTP/2, {CLIENTS} connections": ["--clients", CLIENTS],
    f"HTTP/2, one connection with {CLIENTS} streams": ["--clients", 1, "--max-concurrent-streams", CLIENTS],
}


@dataclass
class Installation:
    home: Any
    folder: Path
    key: str
    body: Path
    operator_pid: int
    gateway_pid: int
    own_port: int
    routed_port: int

    def ask(self, host: str = HOST, path: str = PATH, header: str = "probe") -> Any:
        """One request to the Gateway, on a new connection."""
        headers = {"Host": host, HEADER: header, "Authorization": f"Bearer {self.key}"}
        headers["Content-Type"] = "application/json"
        url = f"http://127.0.0.1:{self.routed_port}{path}"
        return http_client.post(url, content=self.body.read_bytes(), headers=headers)


def path_of(home: Any, plural: str, *more: str) -> str:
    return "/".join([f"/apis/{GROUP}/v1/namespaces", home.namespace, plural, *more])


def create(home: Any, kind: str, name: str, **spec: object) -> None:
    manifest = {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}
    home.api.post(path_of(home, f"{kind.lower()}s"), json=manifest).raise_for_status()


def rule(*filters: object, prefix: str = "/", **match: object) -> object:
    return {
        "matches": [{"path": {"type": "PathPrefix", "value": prefix}, **match}],
        "filters": filters,
        "backendRefs": [{"group": "inference.networking.k8s.io", "kind": "InferencePool", "name": "pool"}],
    }


def marking(value: str) -> object:
    return {"type": "ResponseHeaderModifier", "responseHeaderModifier": {"set": [{"name": MARK, "value": value}]}}


def create_route(home: Any, name: str, host: str, only_rule: object) -> None:
    create(home, "HTTPRoute", name, parentRefs=[{"name": "bench"}], hostnames=[host], rules=[only_rule])


def create_pool(home: Any, port: int) -> None:
    """No node runs its pods, which only hold the engines' addresses."""
    template = deployment()["spec"]["template"]
    for number, host in enumerate(ENGINE_HOSTS):
        pod = core("Pod", f"engine-{number}", **template)
        home.apply(pod)
        ready = [{"type": "Ready", "status": "True"}]
        home.set_status(pod, phase="Running", podIP=host, podIPs=[{"ip": host}], conditions=ready)
    home.apply(pool(ports=[port]))


def create_gateway(home: Any, system: Any) -> int:
    """Gives the port on which the gateway process serves it."""
    listener = {"name": "http", "protocol": "HTTP", "port": 80}
    create(home, "Gateway", "bench", gatewayClassName="davit", listeners=[listener])
    services = partial(system.list, "services", labelSelector="davit.dev/gateway-service")
    wait_until(services)
    return int(services()[0]["spec"]["ports"][0]["targetPort"])


@contextlib.contextmanager
def installation(folder: Path) -> Iterator[Installation]:
    """One gateway process with one Gateway, whose one route leads to a pool of two engines."""
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(control_plane(folder, controllers=None))
        own_port, admin_port, engine_port = free_port(), free_port(), free_port()
        install_crds(home, os.environ["GATEWAY_API_CRDS"])
        home.kubectl("wait", "--for", "condition=Established", "crd", "--all")
        system = home.in_new_namespace()
        system.apply(core("Service", "gateways", spec={"selector": {"app": "gateway"}, "ports": [{"port": 80}]}))
        for host in ENGINE_HOSTS:
            stack.enter_context(running([PEER, "engine", f"{host}:{engine_port}"], folder, PEER_CORE))
            wait_until(partial(is_listening, engine_port, host))
        create_pool(home, engine_port)
        key = run("keys", "create", "-n", system.namespace, env=home.env).strip()

        cluster: Words = ["--kubeconfig", home.kubeconfig, "-n", system.namespace]
        listeners = ["--listen", f"127.0.0.1:{own_port}", "--admin-listen", f"127.0.0.1:{admin_port}"]
        operator = stack.enter_context(running([DAVIT, "operator", *cluster, "--gateways", "gateways"], folder))
        words: Words = [DAVIT, "gateway", *cluster, *listeners, "--threads", 1]
        gateway = stack.enter_context(running(words, folder, PROXY_CORE))
        stack.enter_context(scraping(admin_port))

        routed_port = create_gateway(home, system)
        create_route(home, LOADED_ROUTE, HOST, rule())
        body = write_body(CASE, folder)
        wait_until(lambda: all(count_answers(port, body, 200, key=key) == 200 for port in (own_port, routed_port)))
        yield Installation(home, folder, key, body, operator, gateway, own_port, routed_port)


def add_route(davit: Installation, number: int) -> Callable[[], bool]:
    """Gives a check that it serves. Unless it has a host name of its own, it comes before the loaded route."""
    name = f"route-{number}"
    if number % 3 == 0:
        create_route(davit.home, name, f"{name}.test", rule(marking(name)))
        ask = partial(davit.ask, host=f"{name}.test")
    elif number % 3 == 1:
        strip = {
            "type": "URLRewrite",
            "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"}},
        }
        create_route(davit.home, name, HOST, rule(marking(name), strip, prefix=f"/{name}"))
        ask = partial(davit.ask, path=f"/{name}{PATH}")
    else:
        create_route(davit.home, name, HOST, rule(marking(name), headers=[{"name": HEADER, "value": name}]))
        ask = partial(davit.ask, header=name)
    return lambda: bool(ask().raise_for_status().headers.get(MARK) == name)


def add_routes(davit: Installation, count: int) -> None:
    checks = [add_route(davit, number) for number in range(count)]

    def have_statuses() -> bool:
        routes = davit.home.api.get(path_of(davit.home, "httproutes")).raise_for_status().json()["items"]
        return all(route.get("status", {}).get("parents") for route in routes)

    wait_until(have_statuses, interval=2)
    await_quiet(davit.gateway_pid)
    if missing := sum(not serves() for serves in checks):
        raise RuntimeError(f"{missing} of {count} routes do not serve")


def interleaved(measures: list[Callable[[], float]], rounds: int) -> list[list[float]]:
    """The samples of each. Every other round runs backwards, so that none gains from its place."""
    all_samples: list[list[float]] = [[] for _ in measures]
    pairs = list(zip(measures, all_samples, strict=True))
    for _ in range(rounds):
        for measure, samples in pairs:
            samples.append(measure())
        pairs.reverse()
    return all_samples


def ratios(own: list[float], others: list[float]) -> str:
    return spread(mine / other for mine, other in zip(own, others, strict=True))


def compare_ports(davit: Installation, rounds: int) -> list[str]:
    def microseconds(port: int) -> float:
        return microseconds_each(CASE, Subject(port, [davit.gateway_pid]), davit.key, davit.folder)[0]

    await_quiet(davit.operator_pid)
    by_model, by_route = interleaved(
        [partial(microseconds, port) for port in (davit.own_port, davit.routed_port)], rounds
    )
    return [format_time(by_model), format_time(by_route), ratios(by_route, by_model)]


def microseconds_with_h2load(davit: Installation, flags: Words) -> float:
    headers = [f":authority: {HOST}", f"authorization: Bearer {davit.key}", "content-type: application/json"]
    request: Words = ["--data", davit.body, *(f"--header={each}" for each in headers)]
    url = f"http://127.0.0.1:{davit.routed_port}{PATH}"
    load = command(["h2load", "--requests", CASE.requests, *flags, *request, url], PEER_CORE)
    before = cpu_seconds(davit.gateway_pid)
    report = subprocess.run(load, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout
    if not re.search(rf" {CASE.requests} succeeded.*\nstatus codes: {CASE.requests} 2xx", report):
        raise RuntimeError(f"not every request was answered:\n{report}")
    time.sleep(SETTLING_SECONDS)
    return (cpu_seconds(davit.gateway_pid) - before) * 1e6 / CASE.requests


def measure_protocols(davit: Installation, rounds: int) -> None:
    samples = interleaved([partial(microseconds_with_h2load, davit, flags) for flags in PROTOCOLS.values()], rounds)
    rows = [["The caller speaks", f"CPU for a {CASE.name} request", "ratio to HTTP/1.1"]]
    for name, own in zip(PROTOCOLS, samples, strict=True):
        rows.append([name, format_time(own), "" if own is samples[0] else ratios(own, samples[0])])
    print_table(rows)


@dataclass
class Tally:
    sent: int = 0
    failed: int = 0


@contextlib.contextmanager
def under_load(davit: Installation) -> Iterator[Tally]:
    """Keeps the loaded route as busy as the clients can. The tally is whole once the block has ended."""
    tally, has_ended = Tally(), threading.Event()

    def send() -> None:
        while not has_ended.is_set():
            tally.sent += CASE.requests
            tally.failed += CASE.requests - count_answers(davit.routed_port, davit.body, CASE.requests, key=davit.key)

    with ThreadPoolExecutor(1) as executor:
        sender = executor.submit(send)
        try:
            yield tally
        finally:
            has_ended.set()
        sender.result()


def time_change(davit: Installation, version: str, probes: Tally) -> float:
    """Milliseconds from the API's answer until a response shows the change."""

    def is_shown() -> bool:
        probes.sent += 1
        with contextlib.suppress(httpx.TransportError):
            if (response := davit.ask()).is_success:
                return bool(response.headers.get(MARK) == version)
        probes.failed += 1
        return False

    change = {"spec": {"rules": [rule(marking(version))]}}
    davit.home.patch(path_of(davit.home, "httproutes", LOADED_ROUTE), change).raise_for_status()
    began = time.monotonic()
    wait_until(is_shown, interval=0.002)
    return (time.monotonic() - began) * 1000


def measure_changes(davit: Installation, changes: int) -> None:
    times, probes = [], Tally()
    with under_load(davit) as load:
        for number in range(changes):
            time.sleep(0.1)
            times.append(time_change(davit, f"version-{number}", probes))
    delays = (f"{value:.0f} ms" for value in (statistics.median(times), max(times)))
    counts = (f"{count:,}" for count in (load.sent + probes.sent, load.failed + probes.failed))
    heading = ["Routes", "changes", "in effect, median", "slowest, for a target of 1 s", "requests meanwhile", "failed"]
    print_table([heading, [f"{ROUTES:,}", str(changes), *delays, *counts]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=45)
    parser.add_argument("--changes", type=int, default=50)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, installation(Path(folder)) as davit:
        rows = [[f"CPU for a {CASE.name} request, with", "by its model", "by a route", "ratio, for a target of 1.1"]]
        rows.append(["1 route", *compare_ports(davit, arguments.rounds)])
        add_routes(davit, ROUTES - 1)
        rows.append([f"{ROUTES:,} routes", *compare_ports(davit, arguments.rounds)])
        print_table(rows)
        measure_protocols(davit, arguments.rounds)
        measure_changes(davit, arguments.changes)


if __name__ == "__main__":
    main()
