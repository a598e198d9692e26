"""Pods on the real cluster that no node runs, and for which servers in the test's own process answer."""

import contextlib
import itertools

from support.gateway_api import apply
from support.manifests import core
from support.nodes import CONTROL_PLANE_ADDRESS, call
from support.servers import Server

PORT = 8000
# Above the nodes' own addresses.
HOSTS = (f"{CONTROL_PLANE_ADDRESS.rpartition('.')[0]}.{number}" for number in itertools.cycle(range(100, 250)))


def named(name):
    """The behaviour of a server that answers with its name and the path."""
    return lambda call: call.answer(f"{name} {call.path}".encode(), headers={"Content-Type": "text/plain"})


def endpoint_slice(service, *hosts, port=PORT, ready=True):
    """The cluster's own controller lists no pod that lacks a node."""
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": [{"name": "", "port": port}],
        "endpoints": [{"addresses": [host], "conditions": {"ready": ready}} for host in hosts],
    }


def service_of(name, *hosts, target=PORT, **port):
    """A Service and its EndpointSlice. `port` has more fields for its one port."""
    return core("Service", name, spec={"ports": [{"port": 80, **port}]}), endpoint_slice(name, *hosts, port=target)


class StandIns(contextlib.ExitStack):
    """Those of one namespace."""

    def __init__(self, home):
        super().__init__()
        self.home = home

    def address(self):
        """A new address of the test's own, in the cluster's closed network."""
        host = next(HOSTS)
        call("ip", "address", "add", f"{host}/32", "dev", "lan")
        self.callback(call, "ip", "address", "delete", f"{host}/32", "dev", "lan")
        return host

    def pod(self, name, host=None, labels=None):
        """Makes a ready pod, and returns its address."""
        host = host or self.address()
        spec = {"schedulerName": "none", "containers": [{"name": "main", "image": "none"}]}
        pod = core("Pod", name, metadata={"labels": labels}, spec=spec)
        # A new namespace refuses pods until it has this.
        self.home.api.post(self.home.path("serviceaccounts"), json=core("ServiceAccount", "default"))
        self.home.api.post(self.home.path("pods"), json=pod).raise_for_status()
        self.callback(self.home.api.delete, self.home.path("pods", name))
        ready = [{"type": "Ready", "status": "True"}]
        self.home.set_status(pod, phase="Running", podIP=host, podIPs=[{"ip": host}], conditions=ready)
        return host

    def server(self, name, behaviour=None, labels=None, port=PORT, listing=None):
        """A scripted server with a pod. Without a `listing` it is no model server."""
        server = self.enter_context(Server(behaviour or named(name), self.address(), port, listing))
        server.host = self.pod(name, server.server_address[0], labels)
        return server

    def service(self, name, behaviour=None):
        """A scripted server with a pod and a Service."""
        server = self.server(name, behaviour)
        apply(self.home, *service_of(name, server.host))
        return server
