"""llm-d's own endpoint picker behind Envoy, with no cluster: it reads the engines' addresses from a file."""

import os
from pathlib import Path
from typing import Any

import yaml

from measuring import Words
from routing.testbed import SCALE, Testbed
from support import ROOT
from support.envoy import socket_address
from support.ports import free_port

# What llm-d recommends where prompts are the load: stay with a prefix until its engine is saturated, and otherwise take
# the engine with the fewest tokens to read. Its chart's default, three weighted scores, is several times slower here.
# Its default prefill rate is already that of these engines, so only its limit on waiting is scaled.
SCHEDULING = {
    "prefix-cache-affinity-filter": {"maxTTFTPenaltyMs": 18_000 / SCALE},
    "token-load-scorer": {},
    "max-score-picker": {},
}


def written(path: Path, content: Any) -> Path:
    path.write_text(yaml.safe_dump(content))
    return path


def picker(port: int, engines: list[int], folder: Path) -> Words:
    endpoints = [{"name": f"engine-{each}", "address": "127.0.0.1", "port": str(each)} for each in engines]
    plugins = {
        "file-discovery": {"path": str(written(folder / "endpoints.yaml", {"endpoints": endpoints}))},
        **SCHEDULING,
    }
    config = {
        "apiVersion": "llm-d.ai/v1",
        "kind": "EndpointPickerConfig",
        "plugins": [{"type": kind, "parameters": parameters} for kind, parameters in plugins.items()],
        "schedulingProfiles": [{"name": "default", "plugins": [{"pluginRef": kind} for kind in SCHEDULING]}],
        "dataLayer": {"discovery": {"endpoints": {"pluginRef": "file-discovery"}}},
    }
    ports: Words = ["--grpc-port", port, "--grpc-health-port", free_port(), "--metrics-port", free_port()]
    quiet = ["--tracing=false", "--enable-pprof=false", "--secure-serving=false", "--drain-timeout=0s", "-v=0"]
    program = Path(os.environ["BENCH_PEERS"], "llm-d/bin/epp")
    return [program, "--pool-name=engines", "--config-file", written(folder / "picker.yaml", config), *ports, *quiet]


def envoy(port: int, picker_port: int, engines: list[int], folder: Path) -> Words:
    """The example's configuration, with the modes that llm-d's picker needs."""
    config = yaml.safe_load((ROOT / "examples/envoy/envoy.yaml").read_text())
    clusters = config["static_resources"]["clusters"]
    for cluster, ports in zip(clusters, (engines, [picker_port]), strict=True):
        members = [{"endpoint": {"address": socket_address(f"127.0.0.1:{each}")}} for each in ports]
        cluster["load_assignment"]["endpoints"] = [{"lb_endpoints": members}]
        cluster.pop("health_checks", None)
    (listener,) = config["static_resources"]["listeners"]
    listener["address"] = socket_address(f"127.0.0.1:{port}")
    processor = listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"][0]["typed_config"]
    for side in ("request", "response"):
        processor["processing_mode"][f"{side}_body_mode"] = "FULL_DUPLEX_STREAMED"
    # A picker that failed must not pass for one that routes badly.
    processor["failure_mode_allow"] = False
    program = Path(os.environ["BENCH_PEERS"], "envoy/bin/envoy")
    return [program, "-c", written(folder / "envoy.yaml", config), "--disable-hot-restart", "--log-level", "error"]


def start_llm_d(testbed: Testbed, ports: list[int]) -> None:
    for port in ports:
        picker_port = free_port()
        testbed.start(picker(picker_port, testbed.engines, testbed.folder))
        testbed.start(envoy(port, picker_port, testbed.engines, testbed.folder))
