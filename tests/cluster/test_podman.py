"""`davit up --runtime podman`, with locally built images, in the cluster's closed network."""

import shutil
import signal

import pytest

from support import DAVIT, ROOT, unavailable, until
from support.home import Machine
from support.instances import Person, use_workspace, worker, workspace
from support.manifests import from_hub
from support.nodes import call
from support.programs import run


@pytest.fixture
def podman(nodes, env, tmp_path):
    """Its images and its state are the test's own."""
    if not shutil.which("podman"):
        unavailable("needs podman; scripts/test installs it")
    (tmp_path / "storage.conf").write_text(
        f'[storage]\ndriver="vfs"\ngraphroot="{tmp_path}/graph"\nrunroot="/run/{tmp_path.parent.name}"\n'
    )
    engine = f'cgroup_manager="cgroupfs"\nevents_logger="none"\ntmp_dir="{tmp_path}/run"'
    settings = f"[engine]\n{engine}\n[containers]\ndefault_ulimits=[]\n"
    (tmp_path / "containers.conf").write_text(settings)
    env.update(CONTAINERS_STORAGE_CONF=f"{tmp_path}/storage.conf", CONTAINERS_CONF=f"{tmp_path}/containers.conf")

    def tool(*arguments):
        return run(*arguments, program="podman", env=env)

    yield tool
    tool("rm", "--all", "--force", "--time=0")
    shutil.rmtree(f"/run/{tmp_path.parent.name}", ignore_errors=True)


def build(podman, nodes, folder, name, *lines):
    shutil.copytree(nodes.folder / "state/busybox", folder / "root", symlinks=True, dirs_exist_ok=True)
    (folder / "Containerfile").write_text(
        "\n".join(["FROM scratch", "COPY root /", "ENV PATH=/usr/local/bin:/bin", *lines])
    )
    podman("build", "--tag", name, folder)


def test_a_person_works_in_a_container_that_ends_with_davit(podman, nodes, env, keep, tmp_path):
    build(podman, nodes, tmp_path / "image", "localhost/busybox:latest", 'CMD ["sh"]')
    machine = keep(Machine("--runtime", "podman", env=env))
    me = Person(machine, tmp_path)
    machine.apply(me.manifest, worker("InstancePersistentVolume", "home"), workspace())
    use_workspace(me, Person(machine, tmp_path, "stranger"), tmp_path)
    machine.stop(signal.SIGKILL)
    until(lambda: podman("ps", "--all", "--quiet") == "")

    me.home = machine = keep(Machine("--runtime", "podman", env=env))
    until(lambda: me.ssh("cat index.html") == "uploaded")
    machine.davit("delete", "inst/lab")
    assert (machine.data / "claims/default/home/index.html").exists()
    assert podman("ps", "--all", "--quiet") == ""


def test_an_endpoint_runs_its_image_with_the_weights_mounted(podman, nodes, env, keep, hub, tmp_path):
    hub.push({"config.json": b"weights"})
    call(ROOT / "scripts/image-root", tmp_path / "image/root", DAVIT)
    script = 'cat /opt/ml/model/config.json; echo; exec davit sim-engine \\"$@\\"'
    build(podman, nodes, tmp_path / "image", "localhost/engine", f'ENTRYPOINT ["sh", "-c", "{script}", "engine"]')
    machine = keep(Machine("--runtime", "podman", env=env | {"HF_ENDPOINT": hub.url}))
    engine = {"image": "localhost/engine", "command": None, "args": ["--host", "$(POD_IP)", "--port", "8000"]}
    machine.serve(
        from_hub(model=hub.repository, replicas=2, worker=engine | {"resources": {"limits": {"memory": "1Gi"}}})
    )
    machine.await_condition("FieldsInEffect")
    assert {machine.chat().status_code for _ in range(4)} == {200}
    assert machine.davit("logs", "chat").startswith("weights\n")

    machine.apply(from_hub("absent", model=hub.repository, worker=engine | {"image": "localhost/absent"}))
    machine.await_condition("DeploymentFailed", "absent", saying="localhost/absent")
    assert machine.stop() == 0
    assert podman("ps", "--all", "--quiet") == ""
