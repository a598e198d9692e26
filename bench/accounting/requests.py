"""The CPU that a 1 KB request takes."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gateway import Subject, format_time, gateways, microseconds_each
from load import CASES, PEER, PEER_CORE, PROXY_CORE, count_answers, write_body
from measuring import DAVIT, Words, command, is_listening, print_table, resident_bytes, running, spread, wait_until
from support.ports import free_port
from support.programs import usage_rows
from support.servers import Server

ROUNDS = 15
SMALL = CASES[0]


def davit_command(*words: str | Path) -> str:
    return subprocess.run(command([DAVIT, *words]), check=True, capture_output=True, text=True).stdout.strip()


@contextlib.contextmanager
def engines(folder: Path) -> Iterator[list[int]]:
    ports = [free_port(), free_port()]
    with contextlib.ExitStack() as stack:
        for port in ports:
            stack.enter_context(running([PEER, "engine", port], folder, PEER_CORE))
        wait_until(lambda: all(map(is_listening, ports)))
        yield ports


@contextlib.contextmanager
def davit(folder: Path, count: int, is_on: bool) -> Iterator[tuple[Subject, str]]:
    """Yields the gateways and a key. On, the key and its team have budgets in both units, which are never reached."""
    folder.mkdir()
    keys, port = folder / "keys", free_port()
    budgets = ["--budget", "1000Gtokens/month", "--budget", "1Gusd/day"] if is_on else []
    key = davit_command("keys", "create", "--keys", keys, *budgets)
    davit_command("teams", "set", "default", "--keys", keys, *budgets)
    flags: Words = ["--token-prices", "prompt=1,output=4"] if is_on else ["--no-usage"]
    with Server() as collector, engines(folder) as ports:
        tracing = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0.01",
        }
        with gateways(count, port, ports, folder, flags, tracing if is_on else {}) as pids:
            wait_until(lambda: count_answers(port, write_body(SMALL, folder), 200, key=key) == 200, interval=0.5)
            yield Subject(port, pids), key
        if is_on and not (collector.calls and usage_rows({}, "--keys", keys)):
            raise RuntimeError("no trace was sent, or no usage was stored")


def measure_features(folder: Path) -> None:
    rows = [["CPU for a 1 KB request", "off", "usage, budgets and 1% tracing", "ratio"]]
    for name, count in (("two gateways, summed", 2), ("one gateway", 1)):
        with davit(folder / f"off{count}", count, False) as off, davit(folder / f"on{count}", count, True) as on:
            rounds = [[sum(microseconds_each(SMALL, *each, folder)) for each in (off, on)] for _ in range(ROUNDS)]
        rows.append([name, *map(format_time, zip(*rounds, strict=True)), spread(on / off for off, on in rounds)])
    print_table(rows)


@contextlib.contextmanager
def litellm(folder: Path) -> Iterator[tuple[Subject, str]]:
    """One worker, with its makers' settings for production. With no database it stores no usage and has one key."""
    port, key = free_port(), "sk-" + os.urandom(16).hex()
    with engines(folder) as ports:
        upstreams = [{"model": "hosted_vllm/m", "api_base": f"http://127.0.0.1:{each}/v1"} for each in ports]
        config = {
            "model_list": [{"model_name": "m", "litellm_params": each} for each in upstreams],
            "general_settings": {"master_key": key},
            "litellm_settings": {"telemetry": False},
        }
        (folder / "litellm.yaml").write_text(json.dumps(config))
        program = Path(os.environ["BENCH_PEERS"], "litellm/bin/litellm")
        words: Words = [program, "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
        settings = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
        with running(words, folder, PROXY_CORE, **settings) as pid:
            wait_until(lambda: is_listening(port), timeout=300, interval=0.5)
            wait_until(lambda: count_answers(port, write_body(SMALL, folder), 200, key=key) == 200, interval=0.5)
            yield Subject(port, [pid]), key


def measure_litellm(folder: Path) -> None:
    case = replace(SMALL, requests=2000)
    with davit(folder / "davit", 2, True) as own, litellm(folder) as other:
        rounds = [[sum(microseconds_each(case, *each, folder)) for each in (own, other)] for _ in range(5)]
        memory = [sum(map(resident_bytes, subject.pids)) / 1e6 for subject, _ in (own, other)]
    times = map(format_time, zip(*rounds, strict=True))
    print_table(
        [
            ["", "Davit, two gateways", "LiteLLM", "ratio"],
            ["CPU for a 1 KB request", *times, spread((mine / theirs for mine, theirs in rounds), ".4f")],
            ["memory afterwards", *(f"{size:.0f} MB" for size in memory), f"{memory[0] / memory[1]:.2f}"],
        ]
    )
