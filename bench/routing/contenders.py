"""The routers that are compared. Each function starts one router on each of the ports."""

import secrets
from collections.abc import Callable
from functools import partial

from measuring import DAVIT, is_listening, wait_until
from proxies import PROXIES, urls
from routing.llm_d import start_llm_d
from routing.testbed import Testbed
from support import http_client
from support.ports import free_port


def is_ready(admin: int) -> bool:
    return is_listening(admin) and http_client.get(f"http://127.0.0.1:{admin}/readyz").is_success


def start_davit(testbed: Testbed, ports: list[int]) -> None:
    token = testbed.folder / "peer-token"
    token.write_text(secrets.token_hex())
    admins = [free_port() for _ in ports]
    for port, admin in zip(ports, admins, strict=True):
        listeners = [f"--listen=127.0.0.1:{port}", f"--admin-listen=127.0.0.1:{admin}"]
        peers = [f"--peer=127.0.0.1:{other}" for other in admins if other != admin]
        secret = [f"--peer-token-file={token}"] if peers else []
        testbed.start([DAVIT, "gateway", *listeners, *peers, *secret, "--backend", *urls(testbed.engines)])
    wait_until(lambda: all(map(is_ready, admins)), interval=0.2)


def start_router(name: str, testbed: Testbed, ports: list[int]) -> None:
    for port in ports:
        words = PROXIES[name](port, testbed.engines, testbed.folder)
        # Davit is not held to one thread here, so neither are they.
        testbed.start([word for word in words if word != "TOKIO_WORKER_THREADS=1"])


ROUTERS: dict[str, Callable[[Testbed, list[int]], None]] = {
    "Davit": start_davit,
    "vllm-router": partial(start_router, "vllm-router"),
    "sglang-router": partial(start_router, "sglang-router"),
    "llm-d": start_llm_d,
}
