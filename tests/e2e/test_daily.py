"""Watching, `top`, advice, completion, and the examples that need no download."""

import json
import os
from pathlib import Path

import pytest

from support import DAVIT, ROOT, until
from support.load import SteadyStreams
from support.manifests import endpoint
from support.programs import Daemon, run
from support.terminal import Terminal


def test_get_watches_until_the_server_goes(machine, keep):
    watcher = keep(Daemon("get", "-w", env=machine.env))
    watcher.await_log("NAME")
    machine.serve(endpoint())
    watcher.await_log("chat +chat +DeploymentComplete +1")
    machine.davit("delete", "iec/chat")
    watcher.await_log(r"\(deleted\)")
    assert watcher.log().count("NAME") == 1 and "\x1b" not in watcher.log()
    machine.stop()
    assert watcher.process.wait(60) == 1
    assert "check that `davit up` or the cluster is running" in watcher.log()


def test_top_shows_rates_and_colour_is_only_for_a_terminal(machine, keep):
    machine.serve(endpoint("quiet"), endpoint())
    with SteadyStreams(machine.url):
        busiest, idle = until(
            lambda: (rows := json.loads(run("top", "-o", "json", env=machine.env)))[0]["requestsPerSecond"] and rows
        )
        live = keep(Terminal("top", "--interval", "100ms", env=machine.env))
        for _ in range(3):
            assert "\x1b[H" in live.await_text("default/quiet")
    assert (busiest["endpoint"], busiest["replicas"], idle["firstTokenMilliseconds"]) == ("default/chat", 1, None)
    assert busiest["outputTokensPerSecond"] > busiest["requestsPerSecond"]
    assert keep(Terminal("get", env=machine.env)).await_text("DeploymentComplete").endswith("\x1b[32m")
    assert "\x1b" not in keep(Terminal("get", env=machine.env | {"NO_COLOR": "1"})).await_text("quiet")


def test_a_slip_gets_a_suggestion_and_describe_says_what_to_do(machine):
    machine.serve(endpoint(replicas=0))
    for words, code, guess in [
        (["gte"], 2, "get"),
        (["get", "--wacth"], 2, "--watch"),
        (["describe", "iec", "caht"], 1, "chat"),
    ]:
        assert f'did you mean "{guess}"' in run(*words, env=machine.env, code=code)
    assert "raise its replicas with `davit scale`" in machine.davit("describe", "iec/chat")
    stale = Path(machine.env["HOME"], "stale")
    stale.write_text(machine.kubeconfig.read_text().replace(machine.api.headers["Authorization"].split()[1], "old"))
    assert "have expired" in run("get", "--kubeconfig", stale, env=machine.env, code=1)


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'source <(davit completion bash); COMP_LINE=$LINE COMP_POINT=${#LINE}; _davit; echo "${COMPREPLY[@]}"',
        ),
        (
            "zsh",
            'compdef() { : }; compadd() { shift; echo "$@" }; source <(davit completion zsh); LBUFFER=$LINE; _davit',
        ),
        ("fish", "davit completion fish | source; complete -C $LINE"),
    ],
)
def test_each_shell_completes_commands_flags_kinds_and_names(machine, shell, script):
    machine.apply(endpoint(replicas=0))
    env = machine.env | {"PATH": f"{Path(DAVIT).parent}:{os.environ['PATH']}"}
    for line, word in {
        "desc": "describe",
        "keys rev": "revoke",
        "get --wat": "--watch",
        "get ie": "iec",
        "get -n default iec ch": "chat",
    }.items():
        assert run("-c", script, program=shell, env=env | {"LINE": f"davit {line}"}).split() == [word]
    if shell == "fish":
        assert run("-c", script, program=shell, env=env | {"LINE": f"davit up -f {ROOT}/READ"}).split() == [
            f"{ROOT}/README.md"
        ]


def test_every_commands_help_has_an_example(env):
    def commands(*words):
        return run("completion", "bash", "--line", " ".join(["davit", *words, ""]), env=env).split()

    groups = ("keys", "models", "teams")
    leaves = [[name, inner] for name in groups for inner in commands(name)]
    leaves += [[name] for name in commands() if name not in groups]
    assert len(leaves) > 25
    assert [words for words in leaves if "Example:" not in run(*words, "--help", env=env)] == []


def test_the_examples_of_scaling_sleep_wake_and_prefer_the_cheaper(up):
    machine = up("-f", ROOT / "examples/scale-to-zero.yaml", "-f", ROOT / "examples/variants.yaml")
    machine.await_condition("Ready", "sleepy")
    machine.await_replicas(0, "sleepy")
    assert [machine.chat(model).status_code for model in ("sleepy", "mixed")] == [200, 200]
    assert (machine.replicas("cheap"), machine.replicas("dear")) == (1, 0)
