"""A real etcd, API server and controller manager on loopback. They need no root, and there are no nodes."""

import base64
import contextlib
import json
import secrets
import shutil
from pathlib import Path

import httpx

from support import ROOT, sealed_environment, unavailable, until
from support.home import Home
from support.ports import free_port
from support.programs import Daemon, run

OUR_CRDS = ROOT / "deploy/crds"
# Linux shares the processors among sessions, and every pod has one. In the tests' session, a server would be starved.
OWN_SESSION = ["setsid", "setpriv", "--pdeathsig", "KILL"]


def make_certificate(folder, name, hosts="IP:127.0.0.1"):
    certificate, key = Path(folder) / f"{name}.crt", Path(folder) / f"{name}.key"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name}"
    files = ["-addext", f"subjectAltName={hosts}", "-out", certificate, "-keyout", key]
    run(*request.split(), *files, program="openssl", env=sealed_environment(folder))
    return certificate, key


def write_kubeconfig(path, server, certificate, user):
    cluster = {"server": server, "certificate-authority-data": base64.b64encode(certificate.read_bytes()).decode()}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }
    path.write_text(json.dumps(config))
    return path


def install_crds(home, path=OUR_CRDS, stdin=None):
    home.kubectl("apply", "--server-side", "-f", path, stdin=stdin)
    until(lambda: home.api.get(home.path("inferenceendpointconfigs")).is_success)


def is_ready(home):
    with contextlib.suppress(httpx.TransportError):
        return home.api.get("/readyz").is_success and home.api.get("/api/v1/namespaces/default").is_success


@contextlib.contextmanager
def control_plane(folder, controllers="garbagecollector,namespace,deployment,replicaset,serviceaccount", crds=True):
    if not shutil.which("kube-apiserver"):
        unavailable("needs kube-apiserver and etcd on PATH; scripts/test installs them")
    env = sealed_environment(folder)
    etcd, peers, port, token = free_port(), free_port(), free_port(), secrets.token_hex()
    certificate, key = make_certificate(folder, "api")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    kubeconfig = write_kubeconfig(folder / "kubeconfig", f"https://127.0.0.1:{port}", certificate, {"token": token})

    with contextlib.ExitStack() as stack:

        def start(program, flags):
            arguments = [f"--{name}={value}" for name, value in flags.items()]
            return stack.enter_context(Daemon(*arguments, program=program, env=env, under=OWN_SESSION))

        start(
            "etcd",
            {
                "data-dir": folder / "etcd",
                "listen-client-urls": f"http://127.0.0.1:{etcd}",
                "advertise-client-urls": f"http://127.0.0.1:{etcd}",
                "listen-peer-urls": f"http://127.0.0.1:{peers}",
                "experimental-watch-progress-notify-interval": "5s",
            },
        )
        server = start(
            "kube-apiserver",
            {
                "etcd-servers": f"http://127.0.0.1:{etcd}",
                "feature-gates": "WatchList=false",
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "endpoint-reconciler-type": "none",
                "secure-port": port,
                "service-cluster-ip-range": "10.96.0.0/16",
                "tls-cert-file": certificate,
                "tls-private-key-file": key,
                "client-ca-file": make_certificate(folder, "clients")[0],
                "token-auth-file": folder / "tokens.csv",
                "authorization-mode": "RBAC",
                "disable-admission-plugins": "ServiceAccount",
                "service-account-issuer": "https://127.0.0.1",
                "service-account-key-file": certificate,
                "service-account-signing-key-file": key,
            },
        )
        home = Home(kubeconfig, env)
        server.until(lambda: is_ready(home), timeout=90)
        # The garbage collector notices a new kind only at its start and every half minute after.
        if crds:
            install_crds(home)
        if controllers:
            flags = {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0, "controllers": controllers}
            start("kube-controller-manager", flags | {"kube-api-qps": 500, "kube-api-burst": 500})
        yield home
