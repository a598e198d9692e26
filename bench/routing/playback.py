"""Plays a window of a Mooncake trace to routers in real time, and times each first token."""

import asyncio
import contextlib
import json
import random
import socket
import statistics
import time
from dataclasses import dataclass
from typing import Any

from measuring import TRACES
from routing.testbed import SCALE, STRIDE

SEEDS = range(1, 6)
WINDOW_SECONDS = 30
TOKEN_BYTES = 4
BLOCK_BYTES = 512 * TOKEN_BYTES // SCALE


@dataclass(frozen=True)
class Workload:
    name: str
    file: str
    speed: float

    def window(self, seed: int) -> list[tuple[float, Any]]:
        """Rows and the seconds at which they are due. The trace's first half is for tuning, and is never played."""
        rows = [json.loads(line) for line in (TRACES / self.file).read_text().splitlines()]
        timed = [(row["timestamp"] / 1000 / self.speed / SCALE, row) for row in rows]
        end = timed[-1][0]
        # Evenly spaced, since windows drawn at random would often be nearly the same.
        start = end / 2 + (end / 2 - WINDOW_SECONDS) * SEEDS.index(seed) / (len(SEEDS) - 1)
        return [(at - start, row) for at, row in timed if start <= at < start + WINDOW_SECONDS]


def request_for(row: Any, chat: bool) -> bytes:
    blocks = (f"{block} lorem ipsum ".ljust(BLOCK_BYTES, "x") for block in row["hash_ids"])
    text = "".join(blocks)[: row["input_length"] * TOKEN_BYTES // SCALE]
    prompt = {"messages": [{"role": "user", "content": text}]} if chat else {"prompt": text}
    steps = max(row["output_length"] // SCALE // STRIDE, 1)
    body = json.dumps({"model": "sim", "stream": True, "max_tokens": steps, **prompt})
    head = f"POST /v1/{'chat/' * chat}completions HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


async def call(port: int, request: bytes, due: float, first_tokens: asyncio.Queue[float]) -> None:
    await asyncio.sleep(due - time.monotonic())
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        writer.write(request)
        await reader.readuntil(b"data: ")
        first_tokens.put_nowait(time.monotonic() - due)
        # Waking for each later token would cost more than all else that this client does.
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1 << 15)
        if b"[DONE]" not in await reader.read():
            raise ConnectionError("an answer was cut short")


async def mean_first_token(ports: list[int], workload: Workload, seed: int) -> float:
    """The seed chooses the window, the API, and the port that each request goes to."""
    requests = [(at, request_for(row, chat=seed % 2 == 1)) for at, row in workload.window(seed)]
    split, start = random.Random(seed), time.monotonic() + 0.2
    first_tokens = asyncio.Queue[float]()
    async with asyncio.timeout(10 * WINDOW_SECONDS), asyncio.TaskGroup() as group:
        calls = [group.create_task(call(split.choice(ports), sent, start + at, first_tokens)) for at, sent in requests]
        times = [await first_tokens.get() for _ in calls]
        for each in calls:
            each.cancel()
    return statistics.mean(times)
