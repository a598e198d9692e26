"""The real vLLM on a CPU, with a small instruction model. It runs only where there is no route out."""

import array
import contextlib
import json
import os
import random
import signal
import socket
from pathlib import Path

import httpx

from support import http_client, sealed_environment, unavailable, until
from support.home import Machine
from support.manifests import endpoint, merged
from support.ports import free_port
from support.processes import family_of
from support.programs import Daemon
from support.servers import Hub

CACHE = Path(os.environ.get("DAVIT_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "davit"))
VLLM = CACHE / "vllm/bin/vllm"
MODEL_FOLDER = CACHE / "model"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_TIMEOUT = 900

NO_TELEMETRY = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
# By default every engine pins its threads to the same cores, where several get in each other's way.
ONE_THREAD = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"}

BLOCK_TOKENS = 128
CACHE_TOKENS = 64 * BLOCK_TOKENS
# Keys and values, for 30 layers of 3 heads of 64 floats.
BYTES_PER_TOKEN = 2 * 30 * 3 * 64 * 4
MAX_BATCH = 4
CONTEXT_TOKENS = 4096
FLAGS = [
    *("--served-model-name", "chat", "--dtype", "float32", "--enforce-eager"),
    *("--max-model-len", str(CONTEXT_TOKENS), "--max-num-seqs", str(MAX_BATCH)),
    *("--kv-cache-memory-bytes", str(CACHE_TOKENS * BYTES_PER_TOKEN)),
    *("--enable-prompt-tokens-details", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
]
KV_AWARE = {"intelligentRoutingSpec": {"enabled": True, "routingStrategy": "kvaware"}}
# An answer that goes on until its caller leaves, for all that a test can tell.
ENDLESS = {"max_tokens": 3000, "extra_body": {"ignore_eos": True}}


def require_model():
    if not (MODEL_FOLDER / "model.safetensors").exists():
        unavailable(f"needs {REPOSITORY} in {MODEL_FOLDER}; scripts/test fetches it")


def vllm_environment(home):
    """A sealed environment with `vllm` on PATH."""
    if not VLLM.exists():
        unavailable(f"needs {VLLM}; scripts/test installs it")
    if [name for _, name in socket.if_nameindex() if name != "lo"]:
        unavailable("vLLM must have no route out; scripts/test runs it so")
    require_model()
    programs = Path(home, "bin")
    programs.mkdir(exist_ok=True)
    if not (programs / "vllm").exists():
        (programs / "vllm").symlink_to(VLLM)
    return sealed_environment(home, PATH=f"{programs}:{os.environ['PATH']}", **NO_TELEMETRY, **ONE_THREAD)


def model_hub():
    """A hub on loopback that has the model under its real name."""
    hub = Hub({path.name: path.read_bytes() for path in MODEL_FOLDER.glob("[!.]*")})
    hub.repository = REPOSITORY
    return hub


def write_adapter(folder):
    """A LoRA adapter of random weights for the first layer's queries."""
    rank, width, layer = 8, 576, "base_model.model.model.layers.0.self_attn.q_proj"
    weights = array.array("f", (random.gauss(0, 0.01) for _ in range(rank * width))).tobytes()
    tensors = {
        f"{layer}.lora_{name}.weight": {"dtype": "F32", "shape": shape, "data_offsets": [start, start + len(weights)]}
        for name, shape, start in (("A", [rank, width], 0), ("B", [width, rank], len(weights)))
    }
    header = json.dumps(tensors).encode()
    (folder / "adapter_model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + 2 * weights)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["q_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def is_healthy(url):
    with contextlib.suppress(httpx.TransportError):
        return http_client.get(f"{url}/health").is_success
    return False


def signal_part(pid, title, how):
    """Signals the process under `pid` that vLLM has named `title`: "VLLM::EngineCore" or "VLLM::Worker"."""
    (part,) = [member for member, words in family_of(pid).items() if words[0].startswith(title)]
    os.kill(part, how)


class VllmServer(Daemon):
    """`vllm serve` by itself, for `--backend`. Start several before awaiting any, so that they load together."""

    def __init__(self, *flags, env):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        address = ["--host", "127.0.0.1", "--port", port]
        super().__init__("serve", MODEL_FOLDER, *address, *FLAGS, *flags, env=env, program="vllm")

    def await_ready(self):
        self.until(lambda: is_healthy(self.url), START_TIMEOUT)
        return self

    def __exit__(self, *details):
        for member in list(family_of(self.process.pid))[1:]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(member, signal.SIGKILL)
        super().__exit__(*details)


def vllm_endpoint(name="chat", flags=(), **spec):
    """An endpoint whose engine knows its model as "chat", and names no host. The last of two equal flags counts."""
    base = {
        "kubernetes": {"volumes": [{"name": "weights", "hostPath": {"path": str(MODEL_FOLDER)}}]},
        "loadBalancer": {"healthCheckPath": "/health"},
        "worker": {
            "image": "vllm/vllm-openai",
            "command": ["vllm", "serve"],
            "args": ["$(MODEL_PATH)", "--port", "8000", *FLAGS, *flags],
        },
    }
    return endpoint(name, **merged(base, spec))


class VllmMachine(Machine):
    """`davit up` with an access log, and with ways to reach the engines behind it."""

    def __init__(self, *arguments, env):
        self.access_log = Path(env["HOME"], "access.log")
        super().__init__("--access-log", self.access_log, *arguments, env=env)

    def ready_addresses(self, name="chat", role=None):
        def is_ready(pod):
            conditions = {each["type"]: each["status"] for each in pod.get("status", {}).get("conditions", [])}
            return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]

        pods = [pod for pod in self.pods(name) if role in (None, pod["metadata"]["labels"].get("llm-d.ai/role"))]
        return sorted(pod["status"]["podIP"] for pod in pods if is_ready(pod))

    def engine_urls(self, name="chat", role=None):
        return [f"http://{address}:8000" for address in self.ready_addresses(name, role)]

    def await_engines(self, count, name="chat"):
        """Until the endpoint has just that many replicas, and the gateway sends requests to them all."""

        def is_whole():
            urls = self.engine_urls(name)
            routed = self.metric("davit_replicas", endpoint=name)
            return len(urls) == len(self.pods(name)) == routed == count and all(map(is_healthy, urls))

        self.until(is_whole, START_TIMEOUT)

    def engine_pid(self, address):
        """Of the `vllm serve` at a pod's address."""
        family = family_of(self.process.pid)
        return [pid for pid, words in family.items() if "serve" in words and f"--host={address}" in words][-1]

    def record_of(self, request_id):
        """The access log's line for a request."""

        def found():
            lines = self.access_log.read_text().split("\n")[:-1]
            return next((record for record in map(json.loads, lines) if record["request_id"] == request_id), None)

        return until(found)
