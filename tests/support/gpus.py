"""Cards for a machine that has none."""

from pathlib import Path


def add_program(env, name, script):
    tools = Path(env["HOME"]) / "bin"
    tools.mkdir(exist_ok=True)
    (tools / name).write_text(f"#!/bin/sh\n{script}\n")
    (tools / name).chmod(0o755)
    env["PATH"] = f"{tools}:{env['PATH']}"


def add_gpus(env, count, memory=24576):
    add_program(env, "nvidia-smi", "".join(f"echo '{index}, GPU-{index}, {memory}'\n" for index in range(count)))
