"""Three engines that serve "chat" with the same limits. Each starts once, when a test first needs it."""

import shutil
import time
from dataclasses import dataclass

import pytest

from support import sealed_environment, unavailable, until
from support.manifests import variables
from support.ports import free_port
from support.programs import Daemon, metric, run
from support.vllm import (
    CACHE_TOKENS,
    CONTEXT_TOKENS,
    KV_AWARE,
    MAX_BATCH,
    MODEL_FOLDER,
    VllmMachine,
    is_healthy,
    require_model,
    vllm_endpoint,
    vllm_environment,
)


@dataclass
class Engine:
    url: str
    running: str = "vllm:num_requests_running"
    waiting: str = "vllm:num_requests_waiting"
    # Rises with each step.
    progress: str = "vllm:generation_tokens_total"
    # Between readings, while it is to notice that a caller has left.
    quiet_seconds: float = 0

    def metric(self, name, **labels):
        return metric(self.url, name, **labels)

    def await_load(self, running, waiting=0):
        def is_reached():
            assert (self.metric(self.running), self.metric(self.waiting)) == (running, waiting)
            return True

        until(is_reached, 120)

    def await_idle(self):
        def is_idle():
            if self.metric(self.running) == self.metric(self.waiting) == 0:
                return True
            time.sleep(self.quiet_seconds)
            return False

        until(is_idle)


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """`davit up` with one replica of vLLM."""
    with VllmMachine(env=vllm_environment(tmp_path_factory.mktemp("vllm"))) as machine:
        stores = {"environmentVariables": variables(VLLM_ENABLE_RESPONSES_API_STORE="1")}
        machine.apply(vllm_endpoint(worker=stores, **KV_AWARE))
        machine.await_engines(1)
        yield machine


@pytest.fixture(scope="session")
def vllm(machine):
    return Engine(*machine.engine_urls())


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    require_model()
    if not (shutil.which("llama-server") and shutil.which("convert-to-gguf")):
        unavailable("needs llama-server and convert-to-gguf on PATH; scripts/test puts them there")
    home, port = tmp_path_factory.mktemp("llama"), free_port()
    env, model, url = sealed_environment(home), home / "model.gguf", f"http://127.0.0.1:{port}"
    run(MODEL_FOLDER, model, program="convert-to-gguf", env=env)
    flags = ["--model", model, "--alias", "chat", "--port", port, "--threads", 1, "--metrics"]
    limits = ["--parallel", MAX_BATCH, "--ctx-size", MAX_BATCH * CONTEXT_TOKENS]
    with Daemon(*flags, *limits, program="llama-server", env=env) as server:
        server.until(lambda: is_healthy(url), 300)
        names = [f"llamacpp:{name}" for name in ("requests_processing", "requests_deferred", "n_decode_total")]
        # It looks for a plain request's closed connection only after a second in which it has answered nobody.
        yield Engine(url, *names, quiet_seconds=2.5)
    model.unlink()


@pytest.fixture(scope="session")
def simulator(tmp_path_factory):
    limits = ["--max-batch", MAX_BATCH, "--max-model-len", CONTEXT_TOKENS, "--cache-tokens", CACHE_TOKENS]
    pace = ["--prefill-rate", 2000, "--prefill-chunk", 128, "--step-time", "30ms"]
    env = sealed_environment(tmp_path_factory.mktemp("simulator"))
    with Daemon("sim-engine", "--listen", "127.0.0.1:0", "--model", "chat", *limits, *pace, env=env) as server:
        yield Engine(server.await_log(r"serving on (\S+)")[1])


@pytest.fixture(params=["vllm", "llama", "simulator"])
def engine(request):
    """Each in turn, with nothing left to do."""
    found = request.getfixturevalue(request.param)
    found.await_idle()
    return found
