"""Gateways, routes and grants: what their statuses say, and what requests get."""

import collections
import itertools
import ssl
import threading

import httpx
import pytest

from support import http_client, until
from support.certificates import certificate, tls_secret
from support.gateway_api import (
    CONTROLLER,
    HTTP,
    Listener,
    Site,
    apply,
    await_conditions,
    gateway,
    gateway_object,
    http_route,
    outcome,
    path_of,
    read,
    reference_grant,
    remove,
    replacing_prefix,
    rule,
    to_pool,
    to_service,
)
from support.load import connect, read_until
from support.manifests import core, pool
from support.stand_ins import StandIns, service_of

WEB = to_service("web")


def https(name, hostname=None, **secret):
    tls = {"certificateRefs": [{"name": name, **secret}]}
    return {"name": name, "protocol": "HTTPS", "port": 443, "tls": tls} | ({"hostname": hostname} if hostname else {})


def trusting(*chains):
    return ssl.create_default_context(cadata=b"".join(chains).decode())


def test_matches_are_tried_in_order_and_filters_apply(site, tenant, stand_ins, release):
    web = stand_ins.service("web")

    def marked(mark, **match):
        return {"matches": [match], "backendRefs": [WEB], "filters": [changing("Response", set=header(mark))]}

    def changing(side, **changes):
        return {"type": f"{side}HeaderModifier", f"{side.lower()}HeaderModifier": changes}

    def header(value):
        return [{"name": "X-Mark", "value": value}]

    edits = changing("Request", set=header("set"), add=[{"name": "X-Added", "value": "2"}], remove=["X-Gone"])
    redirect = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}
    apply(
        tenant,
        site.route(
            marked("prefix", path={"value": "/a"}),
            marked("query", path={"value": "/a"}, queryParams=[{"name": "q", "value": "1"}]),
            marked("header", path={"value": "/a"}, headers=[header("v[0-9]")[0] | {"type": "RegularExpression"}]),
            marked("method", path={"value": "/a"}, method="PUT"),
            marked("expression", path={"type": "RegularExpression", "value": "/a/[0-9]+"}),
            marked("exact", path={"type": "Exact", "value": "/a/1"}),
            rule("/old", WEB, filters=[replacing_prefix("/new"), edits]),
            rule("/moved", filters=[redirect]),
        ),
    )
    site.await_outcome(200, "/a")
    for mark, method, path, sent in [
        ("exact", "PUT", "/a/1", ""),
        ("expression", "PUT", "/a/12", ""),
        ("method", "PUT", "/a/12x?q=1", "v1"),
        ("header", "GET", "/a?q=1", "v1"),
        ("query", "GET", "/a?q=1", "v12"),
        ("prefix", "GET", "/a/?q=2", ""),
    ]:
        assert site.http.request(method, path, headers={"X-Mark": sent}).headers["X-Mark"] == mark
    assert outcome(site.http.get("/ab")) == "404 no_route"

    answer = site.http.get("/old/page?q=1", headers={"X-Mark": "sent", "X-Added": "1", "X-Gone": "1"})
    seen = web.calls[-1].headers
    assert (answer.text, seen.get_all("X-Mark"), seen["X-Gone"]) == ("web /new/page?q=1", ["set"], None)
    assert ",".join(seen.get_all("X-Added")).replace(" ", "") == "1,2"
    moved = site.http.get("/moved/page?q=1")
    assert (moved.status_code, moved.headers["Location"]) == (301, f"https://{site.host}/moved/page?q=1")

    for path in ("/a/../secret", "/a/%2e%2E/secret", "/a/./1"):
        with connect(site.url, f"GET {path} HTTP/1.1\r\nHost: {site.host}\r\n\r\n".encode()) as caller:
            assert read_until(caller, b"\r\n").startswith(b"HTTP/1.1 400 "), path
    gateways = ["-l", "app.kubernetes.io/component=gateway", "--tail=100"]
    until(lambda: f'"route":"{tenant.namespace}/route' in release.home.kubectl("logs", *gateways))


def test_a_route_that_cannot_work_says_why_and_harms_no_other(site, tenant, stand_ins):
    stand_ins.service("web")
    stand_ins.service("broken", lambda call: call.hang_up())
    extension = {"type": "ExtensionRef", "extensionRef": {"group": "example.test", "kind": "Filter", "name": "any"}}
    mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": WEB}}
    lookahead = {"matches": [{"path": {"type": "RegularExpression", "value": "/(?=a)"}}], "backendRefs": [WEB]}
    invalid = "500 invalid_route"
    # By the route's name, which is also its path: the rest of its rule, its ResolvedRefs, and what requests get.
    cases = {
        "no-service": ({"backendRefs": [to_service("missing")]}, "False BackendNotFound", invalid),
        "no-port": ({"backendRefs": [to_service("web", 81)]}, "False BackendNotFound", invalid),
        "no-pool": ({"backendRefs": [to_pool("missing")]}, "False BackendNotFound", invalid),
        "other-kind": ({"backendRefs": [WEB | {"kind": "ConfigMap"}]}, "False InvalidKind", invalid),
        "not-granted": ({"backendRefs": [WEB | {"namespace": "default"}]}, "False RefNotPermitted", invalid),
        "wants-tls": ({"backendRefs": [to_service("secure")]}, "False UnsupportedProtocol", invalid),
        "no-back-end": ({"backendRefs": []}, "True", invalid),
        "extension": ({"filters": [extension]}, "False InvalidKind", invalid),
        "no-pod": ({"backendRefs": [to_service("empty")]}, "True", "503 no_endpoint"),
        "refused": ({"backendRefs": [to_service("closed")]}, "True", "502 backend_failed"),
        "breaks-off": ({"backendRefs": [to_service("broken")]}, "True", "502 backend_failed"),
        "sound": ({}, "True", "200"),
    }
    shared = rule("/shared", WEB, to_service("missing"), to_service("empty", weight=0))
    apply(
        tenant,
        *service_of("secure", appProtocol="https"),
        *service_of("empty"),
        *service_of("closed", stand_ins.pod("closed")),
        site.route(rule("/mirror", WEB, filters=[mirror]), name="unsupported"),
        site.route(lookahead, rule("/partly", WEB), rule("/partly/not", WEB, filters=[mirror]), name="partly"),
        site.route(shared, name="shared"),
        *(site.route(rule(f"/{name}", WEB) | fields, name=name) for name, (fields, _, _) in cases.items()),
    )
    for name, (_, resolved, wanted) in cases.items():
        await_conditions(tenant, "httproutes", name, Accepted="True", ResolvedRefs=resolved)
        site.await_outcome(wanted, f"/{name}")
    await_conditions(tenant, "httproutes", "unsupported", Accepted="False UnsupportedValue")
    await_conditions(tenant, "httproutes", "partly", Accepted="True", PartiallyInvalid="True UnsupportedValue")
    for path, wanted in (("/mirror", invalid), ("/partly", 200), ("/partly/not", invalid), ("/a", "404 no_route")):
        site.await_outcome(wanted, path)
    assert {outcome(site.http.get("/shared")) for _ in range(40)} == {"200", invalid}

    stand_ins.service("missing")
    await_conditions(tenant, "httproutes", "no-service", ResolvedRefs="True")
    site.await_outcome(200, "/no-service", text="missing")


def test_two_gateways_on_port_80_serve_only_their_own_routes(nodes, release, tenant, stand_ins):
    for name in ("one", "two"):
        stand_ins.service(name)
    outsider = nodes.in_new_namespace()
    apply(outsider, http_route("outsider", [{"name": "one", "namespace": tenant.namespace}], rule("/outsider")))
    apply(
        tenant,
        gateway("one", [HTTP | {"hostname": "*.test"}], infrastructure={"labels": {"team": "search"}}),
        gateway("two"),
        gateway("addressed", addresses=[{"value": "10.96.9.9"}]),
        http_route("no-listener", [{"name": "one", "sectionName": "other"}], rule("/no-listener")),
        http_route("no-host", [{"name": "one"}], rule("/no-host"), hostnames=["elsewhere.example"]),
        *(
            http_route(name, [{"name": name}], rule("/both", to_service(name)), rule(f"/{name}"))
            for name in ("one", "two")
        ),
    )
    one, two = (Site(Listener(release, tenant, name), tenant) for name in ("one", "two"))
    one.await_outcome(200, "/both", text="one")
    two.await_outcome(200, "/both", text="two")
    assert one.listener.service["metadata"]["labels"]["team"] == "search"

    await_conditions(tenant, "gateways", "addressed", Accepted="False")
    await_conditions(tenant, "httproutes", "no-listener", Accepted="False NoMatchingParent")
    await_conditions(tenant, "httproutes", "no-host", Accepted="False NoMatchingListenerHostname")
    await_conditions(outsider, "httproutes", "outsider", Accepted="False NotAllowedByListeners")
    until(lambda: read(tenant, "gateways", "one")["status"]["listeners"][0]["attachedRoutes"] == 1)
    for path in ("/two", "/no-listener", "/outsider", "/v1/models"):
        one.await_outcome("404 no_route", path)
    one.await_outcome("404 no_route", "/no-host", headers={"Host": "elsewhere.example"})
    assert http_client.get(f"{release.url}/both", headers={"Host": one.host}).status_code in (401, 404)

    remove(tenant, "gateways", "one")
    until(lambda: release.home.get("services", one.listener.service["metadata"]["name"]) is None)
    until(lambda: read(tenant, "httproutes", "one")["status"]["parents"] == [])
    two.await_outcome(200, "/both", text="two")


def test_other_controllers_classes_gateways_and_entries_are_left_alone(release, site, tenant):
    other = "example.test/other"
    services = {each["metadata"]["name"] for each in release.home.list("services")}
    apply(
        tenant,
        gateway_object("GatewayClass", "theirs", controllerName=other),
        gateway("theirs", gatewayClassName="theirs"),
        http_route("route", [{"name": "theirs"}], rule("/")),
    )
    untouched = [read(tenant, plural, "theirs") for plural in ("gatewayclasses", "gateways")]
    accepted = {"type": "Accepted", "status": "True", "reason": "Accepted", "message": "theirs"}
    entry = {"parentRef": {"name": "theirs"}, "controllerName": other}
    entry["conditions"] = [accepted | {"lastTransitionTime": "2020-01-01T00:00:00Z"}]
    written = tenant.patch(path_of(tenant, "httproutes", "route", "status"), {"status": {"parents": [entry]}})
    (theirs,) = written.raise_for_status().json()["status"]["parents"]

    apply(
        tenant,
        http_route("route", [site.listener.parent, {"name": "theirs"}], rule("/"), hostnames=[site.host]),
        gateway_object("GatewayClass", "second", controllerName=CONTROLLER),
    )
    await_conditions(tenant, "gatewayclasses", "second", Accepted="True")
    parents = await_conditions(tenant, "httproutes", "route", Accepted="True")["status"]["parents"]
    assert len(parents) == 2 and theirs in parents
    apply(tenant, http_route("route", [{"name": "theirs"}], rule("/")))
    until(lambda: read(tenant, "httproutes", "route")["status"]["parents"] == [theirs])
    assert [read(tenant, plural, "theirs") for plural in ("gatewayclasses", "gateways")] == untouched
    assert {each["metadata"]["name"] for each in release.home.list("services")} <= services


def test_a_gateway_keeps_its_address_when_the_class_is_deleted(release, site, tenant):
    earlier = read(tenant, "gatewayclasses", "davit")["metadata"]["uid"]
    remove(tenant, "gatewayclasses", "davit")
    assert await_conditions(tenant, "gatewayclasses", "davit", Accepted="True")["metadata"]["uid"] != earlier
    service = site.listener.service["metadata"]
    assert release.home.get("services", service["name"])["metadata"]["uid"] == service["uid"]
    site.await_outcome("404 no_route")


def test_a_pool_keeps_its_conditions_until_a_route_leads_to_it(site, tenant):
    def parents():
        return [each["parentRef"]["name"] for each in tenant.get("inferencepools", "pool")["status"]["parents"]]

    apply(tenant, pool(endpointPickerRef={"name": "picker", "port": {"number": 9002}}))
    until(lambda: "status" in tenant.get("inferencepools", "pool") and parents() == ["davit"])
    apply(tenant, site.route(rule("/", to_pool())))
    until(lambda: parents() == ["front"])
    remove(tenant, "httproutes")
    until(lambda: parents() == [])


def test_a_grant_opens_another_namespaces_service_for_as_long_as_it_lasts(nodes, site, tenant, keep):
    owner = nodes.in_new_namespace()
    for name in ("web", "private"):
        keep(StandIns(owner)).service(name)
    rules = [rule(f"/{name}", to_service(name, namespace=owner.namespace)) for name in ("web", "private")]
    apply(tenant, site.route(rules[0]), site.route(rules[1], name="private"))
    # Only the owner can grant.
    apply(tenant, reference_grant("HTTPRoute", tenant.namespace, "Service"))

    def await_refusal():
        await_conditions(tenant, "httproutes", "route", ResolvedRefs="False RefNotPermitted")
        site.await_outcome("500 invalid_route", "/web")

    await_refusal()
    apply(owner, reference_grant("HTTPRoute", tenant.namespace, "Service", name="web"))
    await_conditions(tenant, "httproutes", "route", ResolvedRefs="True")
    site.await_outcome(200, "/web")
    assert outcome(site.http.get("/private")) == "500 invalid_route"
    remove(owner, "referencegrants")
    await_refusal()


def test_https_serves_each_listeners_certificate_and_follows_renewals_and_grants(nodes, release, tenant, stand_ins):
    web, owner = stand_ins.service("web"), nodes.in_new_namespace()
    name = f"{tenant.namespace}.test"
    first, renewed, lent = certificate(name), certificate(name), certificate("lent.test")
    apply(owner, tls_secret(lent, "lent"), reference_grant("Gateway", tenant.namespace, "Secret"))
    listeners = [https("own", name), https("lent", "lent.test", namespace=owner.namespace), https("bad", "bad.test")]
    apply(
        tenant,
        tls_secret(first, "own"),
        core("Secret", "bad", type="kubernetes.io/tls", stringData={"tls.crt": "no", "tls.key": "no"}),
        gateway(listeners=listeners),
        http_route("route", [{"name": "front"}], rule("/", WEB)),
    )
    await_conditions(tenant, "gateways", "front", "bad", ResolvedRefs="False InvalidCertificateRef")
    listener = Listener(release, tenant, port=443, scheme="https")
    site = Site(listener, tenant, verify=trusting(first, lent), http2=True)
    own = {"extensions": {"sni_hostname": name}}
    borrowed = {"extensions": {"sni_hostname": "lent.test"}, "headers": {"Host": "lent.test"}}
    assert site.await_outcome(200, **own).http_version == "HTTP/2"
    assert web.calls[-1].headers["X-Forwarded-Proto"] == "https"
    site.await_outcome(200, **borrowed)
    assert site.http.get("/", headers={"Host": "lent.test"}, **own).status_code == 421

    apply(tenant, tls_secret(renewed, "own"))
    remove(owner, "referencegrants")
    Site(listener, tenant, verify=trusting(renewed)).await_outcome(200, **own)
    await_conditions(tenant, "gateways", "front", "lent", ResolvedRefs="False RefNotPermitted")

    def is_refused(url):
        try:
            return not site.http.get(url, **borrowed)
        except httpx.ConnectError:
            return True

    until(lambda: all(map(is_refused, listener.pod_urls)))


class SteadyRequests:
    """Requests without retries, over kept connections and new ones, for as long as the block lasts."""

    def __init__(self, site, path):
        self.answers = collections.Counter()
        self.stopping = threading.Event()
        kept = httpx.Client(base_url=site.url, headers=site.http.headers, timeout=60, trust_env=False)
        self.threads = [threading.Thread(target=self.keep_asking, args=(each, path)) for each in (site.http, kept)]

    def keep_asking(self, client, path):
        while not self.stopping.is_set():
            try:
                self.answers[client.get(path).text] += 1
            except httpx.HTTPError as error:
                self.answers[repr(error)] += 1

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for thread in self.threads:
            thread.join()


@pytest.fixture
def scale_operator(release):
    def scale(replicas):
        path = release.home.path("deployments", "davit-operator")
        release.home.patch(path, {"spec": {"replicas": replicas}}).raise_for_status()
        until(lambda: len(release.pods("operator")) == replicas)

    yield scale
    scale(1)


def test_routes_change_under_load_and_fail_no_request_even_without_the_operator(
    site, tenant, stand_ins, scale_operator
):
    finish = threading.Event()
    stand_ins.service("slow", lambda call: (call.begin_stream(), call.token("a"), finish.wait(120), call.end_stream()))
    for name in ("one", "two"):
        stand_ins.service(name)
    turns = itertools.cycle(["one", "two"])

    def switch(*others):
        name = next(turns)
        apply(tenant, site.route(rule("/", to_service(name)), *others))
        site.await_outcome(200, text=name)

    switch(rule("/slow", to_service("slow")))
    with SteadyRequests(site, "/") as load, site.http.stream("GET", "/slow") as outlasting:
        for _ in range(3):
            switch()
        scale_operator(0)
        for _ in range(3):
            switch()
        apply(tenant, site.route(rule("/new", to_service("two")), name="new"))
        site.await_outcome(200, "/new", text="two")
        finish.set()
        assert outlasting.read().endswith(b"[DONE]\n\n")
    assert set(load.answers) == {"one /", "two /"}
    scale_operator(1)
    await_conditions(tenant, "httproutes", "new", Accepted="True")
