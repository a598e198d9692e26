"""Davit against the real vllm-router and sglang-router, each over eight fresh `davit sim-engine` processes.

Time runs four times as fast as in the simulation: requests come and prompts are read at four times the rate, and
answers have a quarter of the tokens.
"""

import asyncio
import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx

from measuring import DAVIT, TRACES, is_listening, print_table, running, wait_until
from proxies import PROXIES, Proxy
from support.ports import free_port

HASTE = 4
BLOCK_BYTES = 2048
# Each trace's speed, and how many of its requests are sent.
WORKLOADS = {"A": ("mooncake_conversation.jsonl", 2.5, 1500), "B": ("mooncake_synthetic.jsonl", 2, 1200)}
ENGINE = {
    "prefill-rate": 16_000 * HASTE,
    "prefill-chunk": 4096 * HASTE,
    "step-time": "12ms",
    "time-per-sequence": "0",
    "time-per-context-token": "40ns",
    "cache-tokens": 1_000_000,
}


def request_for(row: Any, chat: bool) -> bytes:
    text = "".join(f"{block} lorem ipsum ".ljust(BLOCK_BYTES, "x") for block in row["hash_ids"])[
        : row["input_length"] * 4
    ]
    prompt = {"messages": [{"role": "user", "content": text}]} if chat else {"prompt": text}
    body = json.dumps({"model": "sim", "stream": True, "max_tokens": max(row["output_length"] // HASTE, 1), **prompt})
    head = f"POST /v1/{'chat/' * chat}completions HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def time_first_token(port: int, request: bytes, due: float) -> float:
    await asyncio.sleep(due - time.monotonic())
    began = time.monotonic()
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=1 << 22)
    writer.write(request)
    await reader.readuntil(b"data: ")
    took = time.monotonic() - began
    await reader.readuntil(b"[DONE]")
    writer.close()
    return took


async def play(port: int, requests: list[tuple[float, bytes]]) -> float:
    start = time.monotonic() + 0.5
    calls = asyncio.gather(*(time_first_token(port, request, start + at) for at, request in requests))
    return statistics.mean(await asyncio.wait_for(calls, 600))


def is_serving(port: int) -> bool:
    probe = {"model": "sim", "prompt": "a", "max_tokens": 1}
    return (
        is_listening(port)
        and httpx.post(f"http://127.0.0.1:{port}/v1/completions", json=probe, trust_env=False).is_success
    )


def measure(proxy: Proxy, requests: list[tuple[float, bytes]]) -> float:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, port, engines = Path(name), free_port(), [free_port() for _ in range(8)]
        flags = [f"--{flag}={value}" for flag, value in ENGINE.items()]
        for engine in engines:
            stack.enter_context(running([DAVIT, "sim-engine", "--port", engine, *flags], folder))
        wait_until(lambda: all(map(is_listening, engines)))
        stack.enter_context(running(proxy(port, engines, folder), folder))
        wait_until(lambda: is_serving(port), interval=0.5)
        # A router may take each engine into use separately.
        time.sleep(2)
        return asyncio.run(play(port, requests))


def compare_routers() -> None:
    peers = ["vllm-router", "sglang-router"]
    rows = [["Workload", "Davit, mean first token", *(f"ratio to {peer}" for peer in peers)]]
    for name, (file, speed, count) in WORKLOADS.items():
        trace = [json.loads(line) for line in (TRACES / file).read_text().splitlines()[:count]]
        for chat in (True, False):
            requests = [(row["timestamp"] / 1000 / speed / HASTE, request_for(row, chat)) for row in trace]
            own, *others = (measure(PROXIES[proxy], requests) for proxy in ("Davit", *peers))
            label = f"{name}, {'chat' if chat else 'completions'}"
            rows.append([label, f"{own * 1000:.0f} ms", *(f"{own / other:.2f}" for other in others)])
    print_table(rows)
