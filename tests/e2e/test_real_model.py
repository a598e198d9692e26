"""The main job, with nothing simulated: the hub, llama.cpp and OpenAI's client."""

import os
import signal

from support import ROOT
from support.load import official_client, open_stream, text_of
from support.real_model import HUB_VARIABLES, require_real_model


def test_a_real_model_answers_and_does_so_again_after_kill_9(up, env):
    require_real_model()
    offline = env.pop("HF_ENDPOINT")
    env.update({name: os.environ[name] for name in HUB_VARIABLES if name in os.environ})
    machine = up("-f", ROOT / "examples/chat-converted.yaml")
    machine.await_condition("DeploymentComplete", timeout=900)
    assert len(machine.pods()) == 2

    def answer(url):
        stream = open_stream(
            official_client(url), content="What is the capital of France?", max_tokens=12, temperature=0
        )
        return text_of(stream)

    assert "Paris" in answer(machine.url)
    machine.stop(signal.SIGKILL)
    env["HF_ENDPOINT"] = offline
    assert "Paris" in answer(up().url)
