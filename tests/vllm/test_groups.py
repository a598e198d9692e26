"""Two ranks of the real vLLM as one replica, each with half of the model's layers."""

import signal

from support.groups import await_groups
from support.load import official_client, open_stream, text_of
from support.manifests import merged
from support.real_requests import FRANCE
from support.vllm import START_TIMEOUT, VllmMachine, signal_part, vllm_endpoint

# On a CPU a later stage gets its buffers only in a warm-up, which vLLM skips unless it compiles. This only traces.
TRACED = ["-cc.mode=2", "-cc.backend=eager", "--max-num-batched-tokens=256"]


def test_two_ranks_answer_as_one_replica_and_restart_together(keep, env):
    manifest = merged(vllm_endpoint(flags=TRACED), {"metadata": {"annotations": {"davit.dev/nodes-per-replica": "2"}}})
    manifest["spec"]["worker"]["args"].remove("--enforce-eager")
    machine = keep(VllmMachine(env=env))
    machine.apply(manifest)

    def answer():
        return text_of(open_stream(official_client(machine.url), content=FRANCE[0]["content"], temperature=0))

    (group,) = await_groups(machine, 1, timeout=START_TIMEOUT)
    assert answer() == "The capital of France is Paris."
    worker = group[1]
    assert "PP rank 1" in machine.davit("logs", worker["metadata"]["name"])

    signal_part(machine.engine_pid(worker["status"]["podIP"]), "VLLM::Worker", signal.SIGKILL)
    await_groups(machine, 1, without=[group], timeout=START_TIMEOUT)
    assert answer() == "The capital of France is Paris."
    assert machine.events("GroupRestarted")[0].startswith(worker["metadata"]["name"])
