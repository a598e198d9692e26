"""The Inference Extension's own suite, with its Gateway profile."""

from support.home import Home

SUITE = "inference-extension"


def add_idle_pod(cluster):
    """The suite's setup waits for a pod beside its Gateways, expecting a proxy for each. Davit's proxies are shared."""
    infra = Home(cluster.kubeconfig, cluster.env, "inference-conformance-infra")
    infra.kubectl("create", "namespace", infra.namespace)
    # The controller manager adds this shortly, and no pod is admitted until then.
    infra.kubectl("wait", "--for=create", "serviceaccount/default")
    infra.kubectl("run", "idle", "--image=localhost/pause:latest", "--image-pull-policy=Never")


def test_every_test_passes(suite):
    suite.install_crds(suite.prefix / "inferencepools.yaml")
    add_idle_pod(suite.cluster)
    suite.run()
    suite.assert_all_passed("core", 14)
    # Its report counts a test that skips itself as passed.
    assert not suite.tests_logged("SKIP")
