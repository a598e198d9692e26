"""How many prompt tokens two real llama.cpp replicas compute for the same chats, under each strategy."""

import contextlib
import random
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from measuring import DAVIT, Words, command, is_listening, print_table, running, wait_until
from support.ports import free_port

MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct/@(config.json|tokenizer*.json|model.safetensors)"
CHATS, TURNS, AT_ONCE = 6, 5, 3
WORDS = [
    "river",
    "stone",
    "market",
    "lantern",
    "winter",
    "garden",
    "engine",
    "letter",
    "harbour",
    "meadow",
    "copper",
    "signal",
]


def hold_chat(port: int, seed: int) -> tuple[int, int]:
    """The prompt tokens that were sent, and those that were computed. It opens with a long text, as if pasted."""
    draw, messages, sent, computed = random.Random(seed), [], 0, 0
    for turn in range(TURNS):
        messages.append({"role": "user", "content": " ".join(draw.choices(WORDS, k=40 if turn else 500))})
        body = {"model": "chat", "messages": messages, "max_tokens": 12, "temperature": 0}
        answer = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body, timeout=600, trust_env=False)
        reply = answer.raise_for_status().json()
        messages.append({"role": "assistant", "content": reply["choices"][0]["message"]["content"]})
        sent += reply["usage"]["prompt_tokens"]
        computed += reply["timings"]["prompt_n"]
    return sent, computed


def is_healthy(port: int) -> bool:
    return is_listening(port) and httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success


def measure(strategy: str, folder: Path) -> tuple[int, int]:
    port, engines = free_port(), [free_port(), free_port()]
    with contextlib.ExitStack() as stack:
        for engine in engines:
            flags: Words = ["--model", "model.gguf", "--port", engine, "--threads", 1, "--ctx-size", 8192, "--metrics"]
            stack.enter_context(running(["llama-server", *flags], folder))
        wait_until(lambda: all(map(is_healthy, engines)))
        listeners = ["--listen", f"127.0.0.1:{port}", "--admin-listen", "127.0.0.1:0"]
        backends = [f"--backend=127.0.0.1:{engine}" for engine in engines]
        stack.enter_context(running([DAVIT, "gateway", *listeners, "--strategy", strategy, *backends], folder))
        wait_until(lambda: is_listening(port))
        with ThreadPoolExecutor(AT_ONCE) as threads:
            sent, computed = zip(*threads.map(lambda seed: hold_chat(port, seed), range(CHATS)), strict=True)
    return sum(sent), sum(computed)


def count_recomputed() -> None:
    rows = [["Strategy", "prompt tokens sent", "computed"]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(command([DAVIT, "pull", MODEL, "--to", folder / "model"]), check=True, capture_output=True)
        subprocess.run(
            command(["convert-to-gguf", folder / "model", folder / "model.gguf"]), check=True, capture_output=True
        )
        for strategy in ("roundrobin", "prefixaware"):
            rows.append([f"`{strategy}`", *(f"{tokens:,}" for tokens in measure(strategy, folder))])
    print_table(rows)
