"""`davit run` with the real vLLM on PATH, and nothing else set."""

import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import DAVIT, until
from support.background import background_servers, stop_background_server
from support.load import official_client
from support.processes import family_of
from support.programs import run
from support.vllm import REPOSITORY, START_TIMEOUT, model_hub, signal_part

QUESTION = "What is the capital of France?"


@pytest.fixture(autouse=True)
def _hub_and_no_other_engine(env, keep):
    env.update(HF_ENDPOINT=keep(model_hub()).url, PATH=f"{env['HOME']}/bin:/usr/bin:/bin")
    yield
    stop_background_server(env)


def davit_run(env, *arguments):
    command = [DAVIT, "run", REPOSITORY, QUESTION, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=START_TIMEOUT)


def memory_below(pid):
    """In GiB, with each shared page counted once."""
    rollups = [Path(f"/proc/{member}/smaps_rollup").read_text() for member in list(family_of(pid))[1:]]
    return sum(int(re.search(r"^Pss: +(\d+)", text, re.MULTILINE)[1]) for text in rollups) / (1 << 20)


def test_a_hub_name_becomes_an_answer_within_the_estimate_and_a_death_is_explained(env):
    done = davit_run(env)
    assert done.returncode == 0 and done.stdout.strip(), done.stderr
    # That answer was sampled, so it may be anything.
    name, url = re.search(r'Serving the model "(.*)" at (\S+)/v1', done.stderr).groups()
    messages = [{"role": "user", "content": QUESTION}]
    greedy = official_client(url).chat.completions.create(model=name, messages=messages, temperature=0, max_tokens=12)
    assert "Paris" in greedy.choices[0].message.content
    assert len(set(re.findall(r"Starting, \d+ s: (.*)", done.stderr))) > 2
    (server,) = background_servers(env)
    estimate = float(re.search(r"on vLLM: it needs about ([\d.]+) GiB", done.stderr)[1])
    print(done.stderr, f"vLLM takes {memory_below(server):.2f} GiB")
    assert 0.6 * estimate < memory_below(server) < 1.1 * estimate

    signal_part(server, "VLLM::EngineCore", signal.SIGKILL)
    events = until(lambda: "EngineFailed" in (text := run("get", "events", env=env)) and text, START_TIMEOUT)
    assert "unexpectedly" in events and "code 0" not in events


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--no-such-flag"], "error: unrecognized arguments: --no-such-flag"),
        (["--kv-cache-memory-bytes", "64T"], "is less than requested memory for kv"),
    ],
    ids=["wrong flag", "too little memory"],
)
def test_an_engine_that_dies_while_starting_has_its_own_error_shown(env, flags, error):
    done = davit_run(env, "--force", "--", *flags)
    assert done.returncode == 1 and error in done.stderr.splitlines()[-1], done.stderr
    assert "Traceback" not in done.stderr and 'File "' not in done.stderr
    assert error in run("get", "iec", "-o", "jsonpath={.items[0].status.deploymentStatus.message}", env=env)
