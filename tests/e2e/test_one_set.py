"""One set of weights from a repository that has several, in a folder, a store, an endpoint and a cache."""

import json
import shutil
import subprocess

import pytest

from support import DAVIT, until
from support.caches import await_copies, await_progress, cache, files_in, key_of, node_group
from support.manifests import SIM, from_hub, merged
from support.programs import run

COMMON = {"config.json", "tokenizer.json", "modeling_tiny.py"}
SHARDS = {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors", "model.safetensors.index.json"}
MISTRAL = {"consolidated.safetensors", "params.json"}
EVERYTHING = COMMON | SHARDS | MISTRAL | {"pytorch_model.bin", "onnx/model.onnx", "tiny-Q8_0.gguf", "tiny-F16.gguf"}
ALL_FILES = {"davit.dev/all-files": "true"}


@pytest.fixture(autouse=True)
def repository(hub):
    hub.push({name: name.encode() for name in sorted(EVERYTHING)})


@pytest.fixture
def pull(env, tmp_path):
    def names(*flags, to="model", suffix=""):
        run("pull", f"hf://acme/tiny{suffix}", "--to", tmp_path / to, *flags, env=env)
        return set(files_in(tmp_path / to))

    return names


def fetched(hub):
    return {name: len(hub.downloads(name)) for name in EVERYTHING if hub.downloads(name)}


@pytest.mark.parametrize("has_tree", [True, False])
def test_a_pull_takes_one_set_and_says_what_it_left_out(hub, env, tmp_path, has_tree):
    hub.has_tree = has_tree
    for _ in range(2):
        said = run("pull", "hf://acme/tiny", "--to", tmp_path / "model", env=env)
        assert "left out 6 files (94 B): consolidated.safetensors, pytorch_model.bin, onnx/" in said
        assert "--all-files" in said
    assert set(files_in(tmp_path / "model")) == COMMON | SHARDS
    assert fetched(hub) == dict.fromkeys(COMMON | SHARDS, 1)


def test_a_user_can_ask_for_other_files(env, pull):
    assert pull("--all-files", to="a") == pull(suffix="/*", to="b") == EVERYTHING
    assert pull("--format", "mistral", "--include", "onnx", to="c") == COMMON | MISTRAL | {"onnx/model.onnx"}
    assert pull(suffix="/onnx", to="d") == {"model.onnx"}
    assert "safetensors" in run("pull", "hf://acme/tiny", "--to", "x", "--format", "safetensor", env=env, code=2)


def test_a_pinned_folder_can_grow_and_never_shrinks(hub, pull):
    pinned = f":{hub.head}"
    assert pull(suffix=pinned) == COMMON | SHARDS
    assert pull("--all-files", suffix=pinned) == pull(suffix=pinned) == pull() == EVERYTHING
    assert fetched(hub) == dict.fromkeys(EVERYTHING, 1)


def test_a_store_that_has_everything_keeps_it_while_one_set_is_in_use(hub, env, pull, tmp_path):
    store = ["--store", tmp_path / "store"]
    pull("--all-files", *store, to="earlier")
    shutil.rmtree(tmp_path / "earlier")
    assert pull(*store) == COMMON | SHARDS
    (listed,) = json.loads(run("models", "list", "-o", "json", *store, env=env))
    assert (listed["files"], listed["inUse"]) == (len(EVERYTHING), True)
    assert "0 B freed" in run("models", "prune", *store, env=env)
    env["HF_HUB_OFFLINE"] = "1"
    assert pull("--all-files", *store, to="later") == EVERYTHING
    assert fetched(hub) == dict.fromkeys(EVERYTHING, 1)


def test_a_stores_record_of_one_set_is_kept_apart_from_that_of_a_whole_repository(pull, tmp_path):
    def records():
        found = (tmp_path / "store/records").iterdir()
        return {("".join(path.suffixes), "leftOut" in json.loads(path.read_text())) for path in found}

    pull("--store", tmp_path / "store")
    assert records() == {(".part.json", True)}
    pull("--store", tmp_path / "store", "--all-files")
    assert records() == {(".json", False)}


def engine_given(flags, name="chat", **spec):
    """An endpoint whose command line has these flags, and whose engine first lists its model's files."""
    script = f': {flags}; (cd "$MODEL_PATH" && find -L . -type f ! -name ".*"); exec {DAVIT} {" ".join(SIM[1:])}'
    return from_hub(name, worker={"command": ["sh", "-c", script]}, **spec)


def seen_by(machine, name="chat"):
    return {line[2:] for line in machine.davit("logs", name).splitlines() if line.startswith("./")}


def test_an_endpoint_gets_what_its_engine_is_told_to_load(machine):
    machine.serve(engine_given("", "plain"))
    machine.serve(engine_given("--load-format mistral", "mistral"))
    machine.serve(engine_given("", "all", annotations=ALL_FILES))
    assert [seen_by(machine, name) for name in ("plain", "mistral", "all")] == [
        COMMON | SHARDS,
        COMMON | MISTRAL,
        EVERYTHING,
    ]
    assert "left out 6 files" in machine.davit("logs", "plain", "-c", "fetch-model")
    machine.apply(engine_given("", "plain", annotations={"davit.dev/all-files": "yes"}))
    machine.await_condition("DeploymentFailed", "plain", saying='write "true" or "false"')


def test_run_plans_for_the_set_that_vllm_is_told_to_load(hub, env):
    files = {name: content for name, content in hub.commits[hub.head].items() if not name.endswith(".gguf")}
    hub.push(files | {"config.json": b"{}", "consolidated.safetensors": bytes(1 << 20)})
    for flags, taken, left_out in [
        ([], "(124 B)", "consolidated"),
        (["--load-format", "mistral"], "(1 MiB)", "model-"),
    ]:
        command = [DAVIT, "run", "acme/tiny", "--dry-run", "--", *flags]
        done = subprocess.run(command, env=env | {"PATH": ""}, capture_output=True, text=True, timeout=120, check=True)
        assert f"the safetensors {taken}" in done.stderr and f"): {left_out}" in done.stderr
        assert "modelLocation" not in done.stdout
    command[-2:] = ["--tokenizer-mode", "mistral"]
    both = subprocess.run(command, env=env | {"PATH": ""}, capture_output=True, text=True, timeout=120, check=True)
    assert "the safetensors (1 MiB)" in both.stderr and "(weights 124 B," in both.stderr


def test_an_endpoint_passes_over_a_cache_until_that_has_what_it_needs(hub, machine):
    folder = machine.data / "caches/models" / key_of()
    machine.apply(node_group(), cache())
    await_progress(machine, cache(), "on 1 node; left out 6 files")
    assert set(files_in(folder)) == COMMON | SHARDS

    def first_step(name):
        return [pod["spec"]["initContainers"][0]["name"] for pod in machine.pods(name)]

    machine.serve(engine_given("", "plain"))
    machine.serve(engine_given("--load-format mistral", "mistral"))
    assert (first_step("plain"), first_step("mistral")) == (["await-model"], ["fetch-model"])
    assert seen_by(machine, "mistral") == COMMON | MISTRAL

    first = hub.head
    hub.push({"model.safetensors": b"newer"})
    machine.apply(merged(cache(), {"metadata": {"annotations": ALL_FILES}}))
    until(lambda: first_step("mistral") == ["await-model"])
    assert seen_by(machine, "mistral") >= EVERYTHING
    await_copies(machine, cache(), available=1, total=1)
    assert {name: (folder / name).read_bytes() for name in EVERYTHING} == hub.commits[first]
    assert len(hub.downloads("onnx/model.onnx")) == 1


def test_a_copy_that_has_everything_stays_when_nothing_asks_for_it(hub, up):
    machine = up()
    machine.apply(node_group(), merged(cache(), {"metadata": {"annotations": ALL_FILES}}))
    await_copies(machine, cache(), available=1, total=1)
    machine.apply(cache())
    folder = machine.data / "caches/models" / key_of()
    machine.stop()
    (folder / "config.json").unlink()
    up()
    until(lambda: (folder / "config.json").exists() and (folder / ".davit-model.json").exists())
    assert all((folder / name).exists() for name in EVERYTHING)
    assert fetched(hub) == dict.fromkeys(EVERYTHING, 1)
