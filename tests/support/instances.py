"""Instances, and logging in to them with OpenSSH's client."""

import socket
from pathlib import Path

import httpx

from support import http_client, until
from support.manifests import core, merged
from support.ports import free_port
from support.programs import Daemon, run

GENERIC = "gpustack--generic-linux-amd64"
A10G = "gpustack--nvidia-a10g-linux-amd64"


def worker(kind, name, **spec):
    return core(kind, name, apiVersion="worker.gpustack.ai/v1", spec=spec)


def instance(name="lab", **spec):
    base = {"type": GENERIC, "image": "localhost/busybox:latest", "volume": {"ephemeral": {"capacity": "1Gi"}}}
    return worker("Instance", name, **merged(base, spec))


def on_claim(name):
    return {"ephemeral": None, "persistent": {"name": name}}


def setting(name, value):
    return core("Setting", name, apiVersion="gpustack.ai/v1", spec={"value": value})


def await_phase(home, phase, name="lab", saying=""):
    def status():
        found = home.get("instances", name).get("status", {})
        assert (found.get("phase"), saying in found.get("phaseMessage", "")) == (phase, True), found
        return found

    return until(status, 90)


def edit(home, name="lab", **spec):
    return home.patch(home.path("instances", name), {"spec": spec})


def stop(home, name="lab"):
    edit(home, name, stop=True).raise_for_status()
    assert await_phase(home, "Stopped", name) == {"phase": "Stopped"}


class SshUser:
    def __init__(self, home, folder, name="me"):
        self.home, self.key = home, Path(folder) / f"{name}'s 100% key"
        run("-q", "-t", "ed25519", "-N", "", "-f", self.key, program="ssh-keygen", env=home.env)
        self.manifest = worker("InstanceSSHPublicKey", name, data=Path(f"{self.key}.pub").read_text())

    def ssh(self, *words, name="lab", **options):
        return self.home.davit("ssh", name, "-i", self.key, "--", "-F", "none", "-oBatchMode=yes", *words, **options)

    def await_ssh(self, name="lab"):
        """A node's port opens a moment after the pod is ready."""
        status = await_phase(self.home, "Ready", name)

        def greets():
            with socket.socket() as probe:
                probe.settimeout(5)
                address = (status["accessAddresses"][0], status["ports"][0]["nodePort"])
                return probe.connect_ex(address) == 0 and probe.recv(4) == b"SSH-"

        until(greets)
        return status


def use_workspace(me, stranger, folder):
    """For the Instance "lab", which has the variable GREETING, 200 MiB of RAM and a persistent workspace."""
    home, before = me.home, me.await_ssh()
    assert me.ssh('echo "$GREETING" | tee kept; pwd') == "it's $HOME\nin two lines\n/workspace\n"
    assert "/dev/pts/" in me.ssh("-tt", stdin="tty; exit\n")
    assert me.ssh("cat /sys/fs/cgroup/memory/memory.limit_in_bytes") == f"{200 << 20}\n"
    system_admin = 1 << 21
    assert int(me.ssh("grep CapBnd /proc/self/status").split()[1], 16) & system_admin == 0
    me.ssh("exit 7", code=7)
    assert "Permission denied (publickey)" in stranger.ssh("true", code=255)

    config = folder / "ssh_config"
    config.write_text(home.davit("ssh", "lab", "-i", me.key, "--print-config"))
    (folder / "page").write_text("uploaded")
    run("-F", config, "-b", "-", "lab", program="sftp", stdin=f'put "{folder}/page" index.html\n', env=home.env)
    port = free_port()
    with Daemon(
        "-F",
        config,
        "-tt",
        "-L",
        f"{port}:127.0.0.1:8888",
        "lab",
        "httpd -f -p 127.0.0.1:8888",
        program="ssh",
        env=home.env,
    ) as tunnel:

        def page():
            try:
                return http_client.get(f"http://127.0.0.1:{port}").text
            except httpx.TransportError:
                return None

        assert tunnel.until(page) == "uploaded"

    stop(home)
    assert "is Stopped" in me.ssh("true", code=1)
    edit(home, stop=False).raise_for_status()
    assert me.await_ssh()["ports"] == before["ports"]
    # The entry that was printed before the stop pins the port and the host key.
    assert run("-F", config, "lab", "cat kept", program="ssh", env=home.env) == "it's $HOME\nin two lines\n"


def workspace(**spec):
    variables = [{"name": "GREETING", "value": "it's $HOME\nin two lines"}]
    fixed = {
        "env": variables,
        "sshPublicKey": {"name": "me"},
        "volume": on_claim("home"),
        "resources": {"ram": "200Mi"},
    }
    return instance(**merged(fixed, spec))
