"""The chart under load, while the cluster is changed and its parts fail."""

import httpx
import openai
import pytest

from support import until
from support.caches import await_copies, cache, node_group
from support.faults import FaultRun
from support.load import SteadyStreams, official_client, open_stream
from support.manifests import endpoint, merged
from support.nodes import CONTROL_PLANE_ADDRESS, call, manage


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def address_on(node, pods):
    (address,) = [pod["status"]["podIP"] for pod in pods if pod["spec"]["nodeName"] == node]
    return address


def test_a_node_that_falls_silent_costs_only_the_answers_that_it_had_begun(tenant, release):
    tenant.serve(endpoint(replicas=2, loadBalancer={"routingAlgorithm": "round_robin"}))
    url = f"http://{address_on('node1', release.pods('gateway'))}:8080"
    doomed = address_on("node2", tenant.pods())

    def begin_on_node2():
        stream = open_stream(official_client(url, release.token), max_tokens=10_000)
        return stream if next(stream).system_fingerprint.startswith(f"{doomed}:") else stream.close()

    with SteadyStreams(url, release.token, clients=8) as load:
        # These leave idle connections to the node, which later requests are sent on.
        with SteadyStreams(url, release.token, clients=8, tokens=2):
            load.may_fail = {doomed}
        # The short streams may all be on the other node just then.
        begun = until(begin_on_node2)
        call("ip", "link", "set", "node2", "nomaster")
        try:
            with pytest.raises(openai.APIError) as broken:
                list(begun)
            load.await_more(3)
        finally:
            call("ip", "link", "set", "node2", "master", "lan")
    assert broken.value.code == "engine_failed"


class ClusterFaultRun(FaultRun):
    def __init__(self, nodes, tenant, release, hub, bucket):
        tls_url = f"https://{httpx.URL(release.url).host}:443"
        super().__init__(tenant, hub, bucket, release.url, tls_url, release.token, CONTROL_PLANE_ADDRESS)
        self.nodes, self.release = nodes, release
        self.faults += [self.bucket_down_while_gateways_move, self.upgrade]
        self.faults += [self.operator_failover, self.operator_down, self.api_down]

    def roots(self):
        return self.nodes.init_pids()

    def servers(self):
        roles = {pid: words[1] for pid, words in self.processes().items() if words[0].endswith("davit")}
        kept = sorted((role, pid) for pid, role in roles.items() if role in {"operator", "gateway", "agent"})
        return {f"{role} {pid}": pid for role, pid in kept}

    def logs(self):
        return list(self.nodes.folder.glob("state/sandboxes/node*/log/pods/*/*/*.log"))

    def await_davit(self, gone=frozenset()):
        for component in ("operator", "gateway"):
            self.release.home.kubectl("rollout", "status", f"deployment/davit-{component}", "--timeout=170s")
        until(lambda: not gone & uids(self.release.home.list("pods")), timeout=120)

    def drain(self):
        node = self.random.choice(["node1", "node2"])
        self.home.kubectl("drain", node, "--delete-emptydir-data", "--ignore-daemonsets", "--timeout=170s")
        self.home.kubectl("uncordon", node)
        self.await_davit()
        self.converge()

    def gateway_restart(self):
        old = uids(self.release.pods("gateway"))
        self.release.home.kubectl("rollout", "restart", "deployment/davit-gateway")
        self.await_davit(old)

    def bucket_down_while_gateways_move(self):
        self.bucket_down(self.gateway_restart, self.drain)

    def upgrade(self):
        """To the other image that holds Davit. No model restarts."""
        engines, old = uids(self.home.pods()), uids(self.release.home.list("pods"))
        image = self.release.values["image"]
        image["repository"] = "localhost/davit" if image["repository"] == "localhost/shipped" else "localhost/shipped"
        self.release.install()
        self.await_davit(old)
        self.converge()
        assert uids(self.home.pods()) == engines

    def operator_failover(self):
        kubectl = self.release.home.kubectl
        leader = kubectl("get", "lease/davit-operator", "-o", "jsonpath={.spec.holderIdentity}").partition("_")[0]
        kubectl("delete", "pod", leader, "--force", "--grace-period=0")
        self.resize()
        self.converge()

    def operator_down(self):
        self.release.home.kubectl("scale", "deployment/davit-operator", "--replicas=0")
        until(lambda: self.release.pods("operator") == [])
        self.resize()
        self.await_requests(4)
        self.release.home.kubectl("scale", "deployment/davit-operator", "--replicas=2")
        self.converge()

    def nodes_ready_since(self):
        path = '{.items[*].status.conditions[?(@.type=="Ready")].lastTransitionTime}'
        return self.home.kubectl("get", "nodes", "-o", f"jsonpath={path}")

    def api_down(self):
        ready_since = self.nodes_ready_since()
        manage(self.nodes.folder, "kill-api")
        # Long enough for the operator's lease to run out.
        self.await_requests(12)
        manage(self.nodes.folder, "start-api")
        self.resize()
        self.converge()
        # Kubernetes takes the gateways on a node that it has lost sight of out of their Service.
        assert self.nodes_ready_since() == ready_since


def test_faults_cost_only_the_answers_of_a_killed_engine(nodes, tenant, release, hub, bucket, pytestconfig):
    grants = {"*": {"triggerAddresses": [f"http://{CONTROL_PLANE_ADDRESS}:*"], "domains": ["*.test"]}}
    release.values = merged(release.values, {"operator": {"replicas": 2}, "grants": grants})
    release.install()
    # This starts the agents.
    idle = cache("idle", "file:///etc/ssl/certs")
    nodes.apply(node_group(path=release.values["cache"]["path"]), idle)
    await_copies(nodes, idle, available=2, total=2)
    _, last = ClusterFaultRun(nodes, tenant, release, hub, bucket).run(pytestconfig)
    assert len(last) >= 6
    assert all(usage["MB"] < 100 and usage["descriptors"] < 300 for usage in last.values())
