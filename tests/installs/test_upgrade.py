"""From the last release's chart and image to this tree's."""

import os
from pathlib import Path

import pytest

from support import http_client, unavailable, until
from support.caches import await_copies, cache, node_group
from support.helm import Release
from support.load import SteadyStreams
from support.manifests import endpoint, from_hub, merged
from support.nodes import CONTROL_PLANE_ADDRESS
from support.programs import run
from support.servers import Hub


@pytest.fixture
def released():
    return Path(os.environ.get("DAVIT_RELEASED") or unavailable("needs the last release; scripts/test builds it"))


def secrets_of(nodes):
    """Keys and tokens, and not the gateways' registrations, which go with their pods."""
    every = nodes.api.get("/api/v1/secrets").json()["items"]
    names = ("davit-key-", "davit-first-token", "davit-signing", "davit-agent", "davit-names-")
    return {each["metadata"]["name"]: each["data"] for each in every if each["metadata"]["name"].startswith(names)}


def files_on(nodes, path):
    """A file that was fetched again would have another inode."""
    listing = ["find", path, "-type", "f", "-path", "*/volume/*", "-printf", "%p %i %s\n"]
    return {node: sorted(nodes.on_node(node, *listing).splitlines()) for node in ("node1", "node2")}


def engine_pods(home):
    return {pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["restartCount"] for pod in home.list("pods")}


@pytest.mark.parametrize("flags", [[], ["--server-side=false", "--reuse-values"]], ids=["server-side", "as Helm 3"])
def test_an_upgrade_under_load_loses_no_request_key_or_file(nodes, released, keep, flags):
    old_davit = released / "build/release/davit"
    nodes.add_image("released", old_davit, with_shell=False, user="65532:65532")
    hub = keep(Hub({"config.json": b"{}", "model.bin": os.urandom(20 << 20)}, CONTROL_PLANE_ADDRESS))
    release = Release(
        nodes, {"image": {"repository": "localhost/released"}, "weights": {"env": {"HF_ENDPOINT": hub.url}}}
    )
    release.install(*flags[:1], chart=released / "deploy/chart")
    path, tenant = release.values["cache"]["path"], nodes.in_new_namespace()

    def old_keys(*arguments):
        return run("keys", *arguments, program=old_davit, env=nodes.env).strip()

    kept, revoked = old_keys("create", "--team", "search"), old_keys("create")
    old_keys("revoke", revoked.split("-")[1])
    # This makes the signing secret.
    old_keys("aws", kept)
    nodes.apply(node_group(path=path), cache())
    await_copies(nodes, cache(), available=2, total=2)
    tenant.serve(from_hub("cached", replicas=2))
    tenant.serve(from_hub("fetched", annotations={"serving.kserve.io/disable-localmodel": "true"}))
    tenant.serve(endpoint("certified", tlsConfig={"tlsCertificateOutputS3Uri": "s3://none"}))
    tenant.await_condition("CertificateReady", "certified")
    secrets, files, engines = secrets_of(nodes), files_on(nodes, path), engine_pods(tenant)
    assert len(secrets) == 7 and all(files.values())
    fetches, old_pods = len(hub.storage.calls), {pod["metadata"]["uid"] for pod in release.home.list("pods")}

    with (
        SteadyStreams(release.url, release.token, "cached") as first,
        SteadyStreams(release.url, kept, "fetched") as second,
    ):
        release.values = merged(release.values, {"image": {"repository": "localhost/shipped"}})
        release.install(*flags)
        until(lambda: not old_pods & {pod["metadata"]["uid"] for pod in release.home.list("pods")}, timeout=180)
        until(lambda: "davit-agent has 2 of 2 pods ready" in run("doctor", env=nodes.env))
        first.await_more(5)
        second.await_more(5)

    assert len(release.pods("gateway")) == 2
    assert (secrets_of(nodes), files_on(nodes, path), engine_pods(tenant)) == (secrets, files, engines)
    assert http_client.get(f"{release.url}/v1/models", headers={"X-Api-Key": revoked}).status_code == 401
    await_copies(nodes, cache(), available=2, total=2)
    assert len(hub.storage.calls) == fetches
    installers = nodes.kubectl(
        "get", "crds", "-o", r"jsonpath={.items[*].metadata.annotations.davit\.dev/installed-in}"
    )
    assert installers.split() == ["davit-system"] * 20
    tenant.serve(from_hub("cached", replicas=2, modelVersion="2"))
