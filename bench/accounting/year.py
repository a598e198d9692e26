"""5,000 keys and 50 models, active every day for a year, behind a real API server."""

import hashlib
import json
import subprocess
import time
from pathlib import Path
from typing import Any

from measuring import BUILD, DAVIT, Words, command, print_table, resident_bytes, running, spread, wait_until
from support import http_client
from support.control_plane import control_plane
from support.manifests import core, endpoint
from support.ports import free_port

KEYS, MODELS = 5000, 50
QUERIES = [
    "",
    "--since 30d --by team,key,model",
    "--since 365d --by team,model",
    "--since 365d --by team,key,model",
    "--since 365d --by day,model",
]


def add_keys_and_models(home: Any) -> None:
    home.api.post("/api/v1/namespaces", json={"metadata": {"name": "davit-system"}}).raise_for_status()
    for number in range(MODELS):
        home.api.post(home.path("inferenceendpointconfigs"), json=endpoint(f"model-{number}")).raise_for_status()
    for number in range(KEYS):
        digest = hashlib.sha256(str(number).encode()).hexdigest()
        key = {"id": digest[:12], "team": f"team-{number % 100}", "tokenSha256": digest, "budgets": ["9Gtokens/month"]}
        data = {"format": "1", "key": json.dumps(key)}
        secret = core("Secret", f"key-{number}", metadata={"labels": {"davit.dev/key": "true"}}, stringData=data)
        home.api.post("/api/v1/namespaces/davit-system/secrets", json=secret).raise_for_status()


def seconds_for(query: str, home: Any) -> float:
    began = time.monotonic()
    words: Words = [DAVIT, "usage", "--kubeconfig", home.kubeconfig, "-o", "json", *query.split()]
    subprocess.run(command(words), check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def measure_with(models_each: int, folder: Path) -> list[str]:
    folder.mkdir()
    with control_plane(folder, controllers="") as home:
        add_keys_and_models(home)
        filling = command([BUILD / "bench_year", home.kubeconfig, KEYS, MODELS, models_each])
        stored = int(subprocess.run(filling, check=True, stdout=subprocess.PIPE).stdout)
        port = free_port()
        connection = ["--kubeconfig", home.kubeconfig]
        listening = ["--listen", f"127.0.0.1:{port}", "--admin-listen", "127.0.0.1:0"]
        with (
            running([DAVIT, "operator", *connection], folder) as operator,
            running([DAVIT, "gateway", *connection, *listening], folder) as gateway,
        ):
            wait_until(lambda: len(home.list("deployments")) == MODELS, interval=1)
            wait_until(lambda: "serving on" in (folder / "output.log").read_text())
            own = http_client.get(f"http://127.0.0.1:{port}/v1/usage", headers={"X-Api-Key": "0"})
            if own.json()["total"]["requests"] < 365:
                raise RuntimeError("the gateway does not know what the key has used")
            times = [spread(seconds_for(query, home) for _ in range(5)) + " s" for query in QUERIES]
            sizes = [stored, resident_bytes(operator), resident_bytes(gateway)]
    return [*times, *(f"{size / 1e6:.0f} MB" for size in sizes)]


def measure_year(folder: Path) -> None:
    names = [f"`{f'davit usage {query}'.strip()}`" for query in QUERIES]
    names += ["stored", "the operator's memory", "a gateway's memory"]
    columns = [measure_with(count, folder / str(count)) for count in (1, 3)]
    print_table([["Models that each key uses each day", "1", "3"], *map(list, zip(names, *columns, strict=True))])
