"""The README's commands as they stand. They use the usual ports and public names, so they run in the closed network."""

import re
from pathlib import Path

import pytest
import yaml

from support import DAVIT, ROOT
from support.home import Machine
from support.programs import run


def block_with(word):
    (block,) = (each for each in re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "README.md").read_text()) if word in each)
    return block


@pytest.fixture
def publish(hub, real_model, env):
    """Makes the real model the file that an example names."""
    if not isinstance(real_model, Path):
        raise real_model

    def under_the_name_in(example):
        source = yaml.safe_load((ROOT / "examples" / example).read_text())["spec"]["modelSourceConfig"]
        hub.repository = source["huggingFaceModel"]["modelId"]
        hub.push({source["modelLocation"]: real_model.read_bytes()})

    env.update(HF_ENDPOINT=hub.url, PATH=f"{Path(DAVIT).parent}:{env['PATH']}")
    yield under_the_name_in
    hub.repository = "acme/tiny"


def shell(script, env):
    """Whatever it leaves running ends with it."""
    return run(
        "--pid",
        "--fork",
        "--mount-proc",
        "bash",
        "-euc",
        f'cd "$0"\n{script}',
        ROOT,
        program="unshare",
        env=env,
        timeout=400,
    )


def test_one_line_starts_a_model(publish, env):
    publish("chat.yaml")
    output = shell(block_with("davit run"), env)
    assert "DeploymentComplete" in output and "http://127.0.0.1:8081/#pass=" in output


def test_a_manifest_starts_two_replicas(publish, env):
    publish("chat.yaml")
    assert "data: [DONE]" in shell(block_with("davit up"), env)


def test_the_clusters_commands_are_accepted(nodes):
    script = (
        block_with("helm")
        .replace("helm install", "helm install --dry-run=server")
        .replace("kubectl apply", "davit validate")
    )
    output = shell(script, nodes.env | {"PATH": f"{Path(DAVIT).parent}:{nodes.env['PATH']}"})
    assert "REGISTRY/davit" in output and "is valid" in output


def test_the_example_of_embeddings_gives_vectors(publish, env, keep):
    publish("embeddings.yaml")
    machine = keep(Machine("-f", ROOT / "examples/embeddings.yaml", env=env))
    answer = machine.http.post(
        "/v1/embeddings", json={"model": "embeddings", "input": ["a cat", "a dog"]}
    ).raise_for_status()
    cat, dog = (each["embedding"] for each in answer.json()["data"])
    assert len(cat) == len(dog) > 100 and cat != dog
