"""Engines that split prefill from decode, called as a gateway calls them, and the numbers that show what they did."""

import json

from support import until
from support.ports import free_port
from support.programs import Daemon, metric
from support.real_requests import send

FOR_A_DECODER = {"do_remote_decode": True, "do_remote_prefill": False}


def nixl_config(role, policy="fail", **extra):
    config = {"kv_connector": "NixlConnector", "kv_role": role, "kv_load_failure_policy": policy}
    return ["--kv-transfer-config", json.dumps(config | {"kv_connector_extra_config": extra})]


def side_channel():
    return {"VLLM_NIXL_SIDE_CHANNEL_HOST": "127.0.0.1", "VLLM_NIXL_SIDE_CHANNEL_PORT": str(free_port())}


class SimEngine(Daemon):
    def __init__(self, *flags, env):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__("sim-engine", "--port", self.port, "--model", "chat", *flags, env=env)

    def await_ready(self):
        self.await_log("serving on")
        return self


def prefill(url, path="/v1/completions", **fields):
    """The answer of vLLM's first leg."""
    limit = "max_output_tokens" if path == "/v1/responses" else "max_tokens"
    return send(url, path, **fields | {limit: 1}, kv_transfer_params=FOR_A_DECODER).raise_for_status().json()


def prompt_sources(url):
    """How many prompt tokens the engine has computed, found in its cache, and fetched."""
    sources = {"computed": "local_compute", "cached": "local_cache_hit", "fetched": "external_kv_transfer"}
    return {key: metric(url, "vllm:prompt_tokens_by_source_total", source=name) for key, name in sources.items()}


def await_sources(url, before, **rise):
    def has_risen():
        assert prompt_sources(url) == {key: value + rise.get(key, 0) for key, value in before.items()}
        return True

    until(has_risen)


def holds_blocks(url):
    return metric(url, "vllm:kv_cache_usage_perc") > 0


def expired_leases(url):
    return metric(url, "vllm:nixl_num_kv_expired_reqs_total")


def pods_of(home, role):
    pods = home.list("pods", labelSelector=f"app=chat,llm-d.ai/role={role}")
    return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
