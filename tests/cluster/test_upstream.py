"""Public manifests, upstream's CRD, and installing beside it. The manifests name real services, so they are applied
only in the cluster's closed network."""

import json

import pytest
import yaml

from support import shared, until
from support.control_plane import control_plane, install_crds
from support.helm import Release
from support.home import Home
from support.manifests import endpoint
from support.programs import Daemon, run

CRD = "inferenceendpointconfigs.inference.sagemaker.aws.amazon.com"


def upstream_crd():
    """Without its conversion webhook, which only upstream's operator serves."""
    crd = yaml.safe_load(
        shared("upstream/crds/inference.sagemaker.aws.amazon.com_inferenceendpointconfigs.yaml").read_text()
    )
    del crd["spec"]["conversion"]
    return json.dumps(crd)


@pytest.mark.parametrize("crd", ["ours", "upstream's"])
def test_every_public_manifest_yields_a_deployment(nodes, keep, tmp_path, crd):
    folder = shared("upstream/manifests/endpoint")
    home = keep(control_plane(tmp_path, controllers=None, crds=crd == "ours"))
    if crd != "ours":
        install_crds(home, "-", upstream_crd())
    keep(Daemon("operator", "--grant-all", env=home.env))
    manifests = sorted(folder.glob("*.yaml"))
    assert len(manifests) >= 7
    for path in manifests:
        run("apply", "--create-namespace", "-f", path, env=home.env)
        metadata = yaml.safe_load(path.read_text())["metadata"]
        tenant = Home(home.kubeconfig, home.env, metadata.get("namespace", "default"))
        until(lambda tenant=tenant, name=metadata["name"]: tenant.get("deployments", name))
        tenant.await_condition("NamesClaimed", metadata["name"])
        run("delete", "-f", path, "--cascade", "background", env=home.env)
        tenant.davit("delete", "deployments,services,pvc", "--all", "--cascade", "background", "--wait=false")
        tenant.kubectl("delete", "pdb,networkpolicy", "--all")


def test_the_chart_installs_twice_beside_upstreams_crd_and_leaves_users_objects(nodes):
    nodes.kubectl("delete", "crd", CRD, "--ignore-not-found")
    install_crds(nodes, "-", upstream_crd())
    theirs = nodes.kubectl("get", "crd", CRD, "-o", "jsonpath={.spec}")
    inside, outside = nodes.in_new_namespace(), nodes.in_new_namespace()
    with Release(
        nodes, {"watchNamespace": inside.namespace, "gateway": {"drainDelaySeconds": 0}}, "davit-scoped"
    ) as release:
        token = release.token
        release.install()
        assert release.token == token
        outside.apply(endpoint())
        inside.serve(endpoint())
        assert outside.list("deployments") == []
        assert "davit-scoped" not in nodes.kubectl("get", "clusterroles")

    assert nodes.kubectl("get", "crd", CRD, "-o", "jsonpath={.spec}") == theirs
    assert inside.get("deployments", "chat")["status"]["readyReplicas"] == 1
    inside.davit("delete", "iec/chat", "--cascade", "background", "--timeout", "30s")
    nodes.kubectl("delete", "crd", CRD)


def test_uninstalling_keeps_davits_own_crd_and_a_switch_leaves_it_out(nodes):
    nodes.kubectl("delete", "crd", CRD, "--ignore-not-found")
    quick = {"gateway": {"drainDelaySeconds": 0, "replicas": 1}}
    with Release(nodes, quick | {"apis": {"inferenceEndpointConfig": False}}) as release:
        assert CRD not in nodes.kubectl("get", "crds")
        release.values["apis"] = {}
        release.install()
    assert CRD in nodes.kubectl("get", "crds")
