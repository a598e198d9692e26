"""The Gateway API's objects, their statuses, and calls to a Gateway."""

import httpx

from support import until
from support.manifests import merged

GROUP = "gateway.networking.k8s.io"
CONTROLLER = "davit.dev/gateway"
HTTP = {"name": "http", "protocol": "HTTP", "port": 80}


def gateway_object(kind, name, **spec):
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": {"name": name}, "spec": merged({}, spec)}


def gateway(name="front", listeners=(HTTP,), **spec):
    return gateway_object("Gateway", name, **{"gatewayClassName": "davit", "listeners": listeners, **spec})


def http_route(name, parents, *rules, **spec):
    return gateway_object("HTTPRoute", name, parentRefs=parents, rules=rules, **spec)


def rule(prefix, *backends, **more):
    return {"matches": [{"path": {"value": prefix}}], "backendRefs": backends, **more}


def to_service(name, port=80, **more):
    return {"name": name, "port": port, **more}


def to_pool(name="pool"):
    return {"group": "inference.networking.k8s.io", "kind": "InferencePool", "name": name}


def replacing_prefix(path="/"):
    return {"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": path}}}


def replacing_path(path):
    return {"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplaceFullPath", "replaceFullPath": path}}}


def reference_grant(kind, namespace, to, **more):
    granted = {"from": [{"group": GROUP, "kind": kind, "namespace": namespace}]}
    return gateway_object("ReferenceGrant", "grant", **granted, to=[{"group": "", "kind": to, **more}])


def path_of(home, plural, *more):
    scope = [] if plural == "gatewayclasses" else ["namespaces", home.namespace]
    return "/".join([f"/apis/{GROUP}/v1", *scope, plural, *more])


def apply(home, *objects):
    """Objects of any kind, as `kubectl apply --server-side` would, but without the cost of starting it."""
    for each in objects:
        kind, version = each["kind"].lower(), each["apiVersion"]
        scope = "" if kind == "gatewayclass" else f"/namespaces/{home.namespace}"
        plural = kind + ("es" if kind.endswith("s") else "s")
        path = f"/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{plural}/{each['metadata']['name']}"
        answer = home.patch(path, each, "apply-patch+yaml", fieldManager="test", fieldValidation="Strict")
        assert answer.is_success, answer.text


def read(home, plural, name):
    answer = home.api.get(path_of(home, plural, name))
    assert answer.is_success, answer.text
    return answer.json()


def remove(home, plural, *name):
    """Without a name, all of them."""
    home.api.delete(path_of(home, plural, *name)).raise_for_status()


def await_conditions(home, plural, name, listener=None, **wanted):
    """The object, once Davit says of its present spec that each condition has this "STATUS" or "STATUS REASON"."""

    def found():
        live = read(home, plural, name)
        status = live.get("status", {})
        entries = [status]
        if plural == "httproutes":
            entries = [each for each in status.get("parents", []) if each["controllerName"] == CONTROLLER]
        elif listener:
            entries = [each for each in status.get("listeners", []) if each["name"] == listener]
        said = {
            each["type"]: f"{each['status']} {each['reason']}"
            for entry in entries[:1]
            for each in entry.get("conditions", [])
            if each.get("observedGeneration") == live["metadata"]["generation"]
        }
        assert all(said.get(kind, "").startswith(text) for kind, text in wanted.items()), (name, wanted, status)
        return live

    return until(found)


def outcome(answer):
    """The status, with the code of the gateway's own error."""
    error = answer.json().get("error") if answer.status_code >= 400 and answer.text.startswith("{") else None
    return f"{answer.status_code} {error['code']}" if error else str(answer.status_code)


class Listener:
    """A Gateway's port. `url` has the Gateway's address, and `pod_urls` lead to the same port on each gateway pod."""

    def __init__(self, release, home, name="front", port=80, scheme="http"):
        self.address = await_conditions(home, "gateways", name, Programmed="True")["status"]["addresses"][0]["value"]
        self.url = f"{scheme}://{self.address}:{port}"
        (self.service,) = [each for each in release.home.list("services") if each["spec"]["clusterIP"] == self.address]
        (target,) = [each["targetPort"] for each in self.service["spec"]["ports"] if each["port"] == port]
        self.pod_urls = [f"{scheme}://{pod['status']['podIP']}:{target}" for pod in release.pods("gateway")]
        self.parent = {"name": name, "namespace": home.namespace}


class Site:
    """A host name on a listener, the routes of one namespace for it, and a client that asks for it."""

    def __init__(self, listener, home, **options):
        self.listener, self.home = listener, home
        self.url = listener.url
        self.host = f"{home.namespace}.test"
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(
            base_url=self.url, headers={"Host": self.host}, timeout=60, limits=limits, trust_env=False, **options
        )

    def route(self, *rules, name="route"):
        return http_route(name, [self.listener.parent], *rules, hostnames=[self.host])

    def await_outcome(self, wanted, path="/", method="GET", text="", **options):
        """Until every gateway pod, and then the Gateway's address, gives this outcome and text. Returns the last."""

        def ask(url):
            try:
                # An address that the nodes have yet to learn is silent.
                answer = self.http.request(method, url + path, timeout=httpx.Timeout(60, connect=0.5), **options)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise AssertionError(f"{url}: {error!r}") from error
            assert outcome(answer) == str(wanted) and text in answer.text, (path, wanted, answer, answer.text)
            return answer

        return [until(lambda url=url: ask(url), 30) for url in [*self.listener.pod_urls, self.url]][-1]
