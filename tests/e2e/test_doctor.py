"""`davit doctor` on one machine. A cluster's checks are tested with the installation."""

import pytest

from support.programs import run


@pytest.fixture
def programs(env, tmp_path):
    """Adds a script to a PATH that has nothing else."""
    folder = tmp_path / "bin"
    folder.mkdir()
    env["PATH"] = str(folder)

    def add(name, script=""):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return add


def line_of(report, check):
    (line,) = (each for each in report.splitlines() if each.startswith(f"{check} "))
    return " ".join(line.split()[1:])


def test_each_fault_comes_with_its_next_step(env, programs, engine, tmp_path):
    programs("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    (tmp_path / "file").touch()
    hub = engine(lambda call: call.answer(status=401))
    env |= {"DAVIT_DATA_DIR": str(tmp_path / "file/data"), "HF_ENDPOINT": hub.url, "HF_TOKEN": "old"}
    report = run("doctor", env=env, code=1)
    assert line_of(report, "engines") == "fault none of vllm, sglang and llama-server is on PATH"
    assert line_of(report, "gpus").endswith("Driver/library version mismatch")
    assert line_of(report, "permissions").startswith("fault")
    assert line_of(report, "hub") == f"fault {hub.url} refuses the token"
    assert "found 4 faults" in report and report.count("Next: ") == report.count(" fault  ") + report.count(" warning ")


def test_a_machine_that_can_serve_passes_before_and_while_it_does(env, up, engine, request):
    machine = up()
    request.getfixturevalue("programs")("vllm")
    cards = 'case "$1" in *driver*) echo 580.1 ;; *) echo "0, GPU-a, 24576, NVIDIA A10G" ;; esac'
    request.getfixturevalue("programs")("nvidia-smi", cards)
    env["HF_ENDPOINT"] = engine(lambda call: call.answer(status=401)).url
    for home in ({}, {"KUBECONFIG": str(machine.kubeconfig)}, {"DAVIT_DATA_DIR": str(machine.data)}):
        report = run("doctor", env=env | home)
        assert line_of(report, "gpus") == "ok NVIDIA A10G (24 GiB), with the driver 580.1"
        assert line_of(report, "hub").startswith("ok")
    assert line_of(report, "ports") == "ok `davit up` is running"


def test_a_cluster_that_cannot_be_reached_is_a_fault(env, machine, tmp_path):
    (tmp_path / "kubeconfig").write_text(machine.kubeconfig.read_text())
    machine.stop()
    assert line_of(run("doctor", "--kubeconfig", tmp_path / "kubeconfig", env=env, code=1), "version").startswith(
        "fault"
    )
