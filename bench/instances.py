"""From apply to a command's answer over SSH, beside a bare pod becoming ready, with the image present."""

import statistics
import tempfile
import time
from pathlib import Path

from measuring import print_table, wait_until
from support.helm import Release
from support.instances import SshUser, instance
from support.manifests import core
from support.nodes import two_nodes

ROUNDS = 7


def main() -> None:
    bare, reached = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        two_nodes(Path(folder)) as cluster,
        Release(cluster, {"gateway": {"drainDelaySeconds": 0}}),
    ):
        home = cluster.in_new_namespace()
        me = SshUser(home, folder)
        home.apply(me.manifest)
        wait_until(lambda: home.get("secrets", "me") and home.get("serviceaccounts", "default"))
        container = {
            "name": "main",
            "image": "localhost/busybox:latest",
            "imagePullPolicy": "Never",
            "command": ["sleep", "600"],
        }
        for number in range(ROUNDS):
            began = time.monotonic()
            home.apply(core("Pod", f"bare-{number}", spec={"containers": [container]}))
            home.davit("wait", f"pod/bare-{number}")
            bare.append(time.monotonic() - began)

            began = time.monotonic()
            home.apply(instance(f"lab-{number}", command=container["command"], sshPublicKey={"name": "me"}))
            me.await_ssh(f"lab-{number}")
            me.ssh("true", name=f"lab-{number}")
            reached.append(time.monotonic() - began)
            home.davit("delete", f"inst/lab-{number}")
    extra = statistics.median(mine - theirs for mine, theirs in zip(reached, bare, strict=True))
    cells = [f"{seconds:.1f} s" for seconds in (statistics.median(bare), statistics.median(reached), extra)]
    print_table([["A bare pod is ready", "An Instance answers", "Difference"], cells])


if __name__ == "__main__":
    main()
