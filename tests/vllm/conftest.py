"""vLLM takes a minute to start, so these tests share two replicas."""

import pytest

from support.programs import Gateway
from support.vllm import KV_AWARE, VllmMachine, vllm_endpoint, vllm_environment


@pytest.fixture
def env(tmp_path):
    return vllm_environment(tmp_path)


@pytest.fixture(scope="session")
def shared_machine(tmp_path_factory):
    with VllmMachine(env=vllm_environment(tmp_path_factory.mktemp("pair"))) as machine:
        machine.apply(vllm_endpoint(replicas=2, **KV_AWARE))
        yield machine


@pytest.fixture
def pair(shared_machine):
    """`davit up` with two replicas of "chat". A test may break them, since the next waits for their replacements."""
    shared_machine.await_engines(2)
    return shared_machine


@pytest.fixture
def gateway(pair, keep, env):
    """Starts `davit gateway --backend` over the same two engines."""
    return lambda *flags: keep(Gateway("gateway", "--backend", *pair.engine_urls(), *flags, env=env))
