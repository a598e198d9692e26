"""Model caches on one machine, and the endpoints that mount them."""

import os
import signal
import threading

import pytest

from support import DAVIT, shared, until
from support.caches import await_copies, await_progress, cache, files_in, key_of, node_group, remove, stored
from support.manifests import SIM, core, from_hub
from support.programs import metrics_page, run
from support.real_model import HUB_VARIABLES, MODEL, require_real_model


def folder_of(machine, uri="hf://acme/tiny"):
    return machine.data / "caches/models" / key_of(uri)


def reading(name, **spec):
    """An endpoint whose engine starts only if this file is at the top of its model's folder."""
    script = f'test -s "$MODEL_PATH/{name}" && exec {DAVIT} {" ".join(SIM[1:])}'
    return from_hub(worker={"command": ["sh", "-c", script]}, **spec)


def test_the_layout_is_kserves_and_deletion_empties_it(hub, machine):
    assert key_of("hf://meta-llama/meta-llama-3-8b-instruct") == "c277d78a31bc6624"
    machine.apply(cache())
    await_progress(machine, cache(), "there is no LocalModelNodeGroup workers")
    machine.apply(node_group())
    assert await_copies(machine, cache(), available=1, total=1)["nodeStatus"] == {"local": "NodeDownloaded"}
    assert files_in(folder_of(machine)) == hub.commits[hub.head]
    size = sum(map(len, hub.commits[hub.head].values()))
    until(lambda: stored(machine, node_group()).get("status") == {"used": str(size), "available": str(2**30 - size)})
    until(lambda: "on 1 node" in machine.davit("get", "localmodelcaches"))
    assert "immutable" in machine.apply(cache(uri="hf://acme/other"), code=1)

    theirs = machine.data / "caches/davit/notes"
    theirs.mkdir()
    remove(machine, node_group(), cache())
    until(lambda: list(theirs.parent.iterdir()) == [theirs] and not folder_of(machine).is_symlink())
    until(lambda: machine.api.get("/api/v1/configmaps?labelSelector=davit.dev/copy").json()["items"] == [])


def test_a_model_over_the_limit_is_refused_unfetched_until_there_is_room(hub, machine):
    hub.push({"model.bin": os.urandom(2 << 20)})
    machine.apply(node_group(limit="1Mi"), cache())
    await_copies(machine, cache(), failed=1, total=1)
    message = "needs 2 MiB (2097152 bytes), and 1 MiB (1048576 bytes) of the group workers's storageLimit is free"
    await_progress(machine, cache(), message)
    until(lambda: any(message in event for event in machine.events("DownloadFailed")))
    assert message in metrics_page(machine.admin_url)
    assert hub.downloads("model.bin") == []
    machine.apply(node_group(limit="3Mi"))
    await_copies(machine, cache(), available=1, total=1)

    second = cache("second", f"hf://acme/tiny:{hub.head}")
    machine.apply(second)
    await_copies(machine, second, failed=1, total=1)
    remove(machine, cache())
    await_copies(machine, second, available=1, total=1)


def test_an_endpoint_waits_for_the_whole_model_and_then_keeps_it_from_deletion(hub, machine):
    released = threading.Event()
    hub.storage.behaviour = lambda call: (released.wait(120), hub.send_file(call))
    machine.apply(node_group(), cache())
    await_progress(machine, cache(), "downloading")
    machine.apply(reading("model.bin", replicas=2))
    machine.await_condition("ModelCached", saying="LocalModelCache tiny")
    until(lambda: len(machine.pods()) == 2 and "waiting for this node's copy" in machine.davit("logs", "chat"))
    assert not folder_of(machine).exists()
    released.set()
    machine.await_condition("DeploymentComplete")
    assert machine.chat().status_code == 200
    assert len(hub.downloads("model.bin")) == 1
    assert not (machine.data / "models").exists()

    remove(machine, cache())
    await_progress(machine, cache(), "kept while")
    machine.serve(reading("model.bin", replicas=3))
    machine.davit("delete", "iec", "chat")
    until(lambda: stored(machine, cache()) is None and not folder_of(machine).exists())


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ({"modelLocation": "gguf"}, "é.gguf"),
        ({"modelLocation": "gguf/é.gguf"}, "é.gguf"),
        ({"modelLocation": "gguf/a*", "prefetchEnabled": True}, "a b.gguf"),
    ],
)
def test_a_location_means_in_a_cache_what_it_means_at_the_source(hub, machine, source, name):
    machine.apply(node_group(), cache())
    await_copies(machine, cache(), available=1, total=1)
    calls = len(hub.calls)
    machine.serve(reading(name, source=source))
    assert len(hub.calls) == calls


@pytest.mark.usefixtures("hub")
def test_a_running_endpoint_moves_to_a_new_cache_unless_it_opts_out(machine):
    machine.serve(reading("model.bin"))
    machine.serve(from_hub("apart", annotations={"serving.kserve.io/disable-localmodel": "true"}))
    machine.apply(node_group(), cache())
    machine.await_condition("ModelCached")
    until(lambda: [pod["spec"]["initContainers"][0]["name"] for pod in machine.pods()] == ["await-model"])
    assert [pod["spec"]["initContainers"][0]["name"] for pod in machine.pods("apart")] == ["fetch-model"]


def test_a_killed_download_resumes_at_the_commit_it_began_with(hub, up):
    first = hub.head
    hub.storage.behaviour = lambda call: (hub.send_half(call), call.await_hang_up())
    machine = up()
    machine.apply(node_group(), cache())
    await_progress(machine, cache(), "50% of")
    machine.stop(signal.SIGKILL)
    hub.push({"model.bin": b"newer"})
    hub.storage.behaviour = hub.send_file
    machine = up()
    await_copies(machine, cache(), available=1, total=1)
    assert files_in(folder_of(machine)) == hub.commits[first]
    assert hub.storage.calls[-1].headers["Range"] == f"bytes={1 << 19}-{(1 << 20) - 1}"


def test_the_real_hub_fills_a_cache(up, env):
    require_real_model()
    del env["HF_ENDPOINT"]
    env.update({name: os.environ[name] for name in HUB_VARIABLES if name in os.environ})
    machine, real = up(), cache(uri=f"{MODEL}/@(config.json|model.safetensors)")
    machine.apply(node_group(), real)
    await_copies(machine, real, timeout=600, available=1, total=1)
    assert (folder_of(machine, real["spec"]["sourceModelUri"]) / "model.safetensors").stat().st_size > 250e6


def test_upstreams_manifests_apply_and_their_token_is_used(hub, machine):
    manifests = shared("upstream/manifests/cache")
    hub.repository, hub.token = "meta-llama/meta-llama-3-8b-instruct", "xxxx"
    for path in manifests.iterdir():
        if path.name != "inferenceservice.yaml":
            run("validate", "-f", path, env=machine.env)
    machine.apply(core("Namespace", "kserve-localmodel-jobs"))
    for name in ("node-group", "hf-secret-and-sa", "cache"):
        run("apply", "-f", manifests / f"{name}.yaml", env=machine.env)
    await_progress(machine, cache("meta-llama3-8b-instruct"), "give a token")
    run("apply", "-f", manifests / "cache-service-account.yaml", env=machine.env)
    await_copies(machine, cache("meta-llama3-8b-instruct"), available=1, total=1)
