"""Routes to servers that are no engines."""

import http.client
import json
import threading

import httpx
import pytest

from support import until
from support.gateway_api import apply, outcome, rule, to_pool, to_service
from support.http2 import FRAME_SIZE, H2cServer, Http2Caller
from support.load import connect
from support.manifests import core, pool
from support.processes import family_of, usage_of
from support.servers import Call, Server
from support.stand_ins import PORT, StandIns, endpoint_slice, service_of
from support.websocket import assert_echoes, echo_messages, open_websocket

MIB = 1 << 20


@pytest.fixture
def serve(site, tenant, stand_ins):
    """Routes every path to a scripted server. It keeps / for itself."""

    def start(behaviour):
        server = stand_ins.service("web", lambda call: call.answer() if call.path == "/" else behaviour(call))
        apply(tenant, site.route(rule("/", to_service("web"))))
        site.await_outcome(200)
        return server

    return start


def echo_chunks(call):
    call.begin(200, {"Transfer-Encoding": "chunked"})
    while size := int(call.rfile.readline() or b"0", 16):
        call.chunk(call.rfile.read(size + 2)[:-2])
    call.rfile.readline()
    call.chunk(b"")


def begin_upload(site):
    return connect(site.url, f"PUT /echo HTTP/1.1\r\nHost: {site.host}\r\nTransfer-Encoding: chunked\r\n\r\n".encode())


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def response_on(caller):
    response = http.client.HTTPResponse(caller)
    response.begin()
    return response


def test_any_request_passes_with_its_headers_and_needs_no_key(site, serve):
    web = serve(lambda call: call.answer(call.body, 418, {"Access-Control-Allow-Origin": "*"}))
    headers = {"Authorization": "Basic theirs", "Accept-Encoding": "br", "Connection": "X-Hop", "X-Hop": "1"}
    answer = site.http.request("DELETE", "/v1/chat/completions?a=%20b", content=b"{no json", headers=headers)
    assert (answer.status_code, answer.text, answer.headers["Access-Control-Allow-Origin"]) == (418, "{no json", "*")
    call = web.calls[-1]
    assert (call.method, call.path) == ("DELETE", "/v1/chat/completions?a=%20b")
    names = ["Host", "Authorization", "Accept-Encoding", "X-Forwarded-Proto", "X-Hop"]
    assert [call.headers[name] for name in names] == [site.host, "Basic theirs", "br", "http", None]
    assert call.headers["X-Forwarded-For"] and call.headers["X-Request-Id"]
    assert site.http.head("/").headers["Content-Length"] == "12"


def test_bodies_stream_both_ways_at_once(site, serve):
    serve(echo_chunks)
    with begin_upload(site) as caller:
        caller.sendall(chunk(b"ping"))
        response = response_on(caller)
        assert response.read(4) == b"ping"
        caller.sendall(chunk(b"pong"))
        assert response.read(4) == b"pong"
        caller.sendall(chunk(b""))
        assert response.read() == b""

    with Http2Caller(site.url, site.host) as caller:
        stream = caller.open("/echo", "PUT")
        for word in (b"ping", b"pong"):
            caller.send(stream, word)
            caller.until(lambda word=word: stream.body.endswith(word))
        caller.send(stream, b"", last=True)
        assert caller.finish(stream).is_whole


def test_a_body_of_any_size_passes_in_bounded_memory(nodes, site, serve):
    serve(echo_chunks)
    processes = {pid: words for init in nodes.init_pids() for pid, words in family_of(init).items()}
    gateways = [pid for pid, words in processes.items() if words[:2] == ["davit", "gateway"]]

    def megabytes():
        return sum(usage_of(pid)["MB"] for pid in gateways)

    # Twice --max-body-size.
    before, unsent = megabytes(), memoryview(chunk(b"x" * MIB) * 128 + chunk(b""))
    with begin_upload(site) as caller:
        # Nothing reads the answer yet, so the upload must come to a halt.
        caller.settimeout(1)
        with pytest.raises(TimeoutError):
            while unsent:
                unsent = unsent[caller.send(unsent) :]
        assert gateways and megabytes() - before < 16
        caller.settimeout(60)
        threading.Thread(target=caller.sendall, args=[unsent], daemon=True).start()
        response = response_on(caller)
        assert sum(piece.count(b"x") for piece in iter(lambda: response.read(MIB), b"")) == 128 * MIB
    assert megabytes() - before < 16


def test_an_http2_upload_that_is_not_read_must_wait_and_holds_up_no_other(site, serve):
    done = threading.Event()
    serve(lambda call: (done.wait(120), call.hang_up()))
    with Http2Caller(site.url, site.host) as caller:
        upload = caller.open("/deaf", "PUT")
        caller.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(64 * MIB // FRAME_SIZE):
                caller.send(upload, bytes(FRAME_SIZE))
                assert caller.window(upload) <= 256 << 10
        caller.socket.settimeout(60)
        assert (
            caller.finish(caller.post(bytes(FRAME_SIZE), path="/", headers={"content-length": "16384"})).status == 200
        )
    done.set()


def test_a_websocket_passes_and_its_end_reaches_the_server(site, serve):
    web = serve(echo_messages)
    with open_websocket(f"http://{site.host}/any/path", sock=connect(site.url)) as session:
        assert_echoes(session)
    until(lambda: web.hang_ups == ["/any/path"])


def test_a_caller_that_leaves_ends_the_servers_request(site, serve):
    web = serve(Call.await_hang_up)
    with connect(site.url, f"GET /wait HTTP/1.1\r\nHost: {site.host}\r\n\r\n".encode()):
        until(lambda: web.calls[-1].path == "/wait")
    until(lambda: web.hang_ups)


def test_ordinary_http_leaves_half_of_the_connections_to_models(site, serve, keep, key):
    web, url = serve(Call.await_hang_up), site.listener.pod_urls[0]
    for _ in range(50):
        keep(connect(url, f"GET /wait HTTP/1.1\r\nHost: {site.host}\r\n\r\n".encode()))
    until(lambda: sum(call.path == "/wait" for call in web.calls) == 50)
    assert outcome(site.http.get(url)) == "503 too_many_connections"
    assert site.http.get(f"{url.rpartition(':')[0]}:8080/v1/models", headers=key).is_success


def test_a_rules_timeout_ends_the_request(site, tenant, stand_ins):
    def dawdle(call):
        if call.path.endswith("/begun"):
            call.begin_stream()
            call.token("a")
        call.await_hang_up()

    web, to_web = stand_ins.service("web", dawdle), to_service("web")
    rules = [rule(f"/{kind}", to_web, timeouts={kind: "100ms"}) for kind in ("request", "backendRequest")]
    apply(tenant, site.route(*rules, rule("/begun", to_web, timeouts={"request": "1s"})))
    site.await_outcome("504 route_timeout", "/request")
    assert outcome(site.http.get("/backendRequest")) == "504 route_timeout"
    with pytest.raises(httpx.RemoteProtocolError):
        site.http.get("/begun")
    until(lambda: "/begun" in web.hang_ups and len(web.hang_ups) == len(web.calls))


def test_ready_pods_take_turns_and_one_that_refuses_is_passed_over(site, tenant, stand_ins):
    hosts = [stand_ins.server("one").host, stand_ins.pod("closed"), stand_ins.server("two").host]
    unready = stand_ins.server("unready")
    unlisted = endpoint_slice("web", unready.host, ready=False)
    unlisted["metadata"]["name"] = "unready"
    apply(tenant, unlisted, *service_of("web", *hosts), site.route(rule("/", to_service("web"))))
    for name in ("one", "two"):
        site.await_outcome(200, text=name)
    assert {site.http.post("/", content=b"body").text for _ in range(30)} == {"one /", "two /"}
    assert unready.calls == []


def test_h2c_is_spoken_to_a_service_or_a_pool_that_asks_for_it(site, tenant, stand_ins, key):
    h2c, hosts = {"appProtocol": "kubernetes.io/h2c"}, {}
    for name, listing in (("web", None), ("engine", [{"id": "h2c"}])):
        hosts[name] = stand_ins.address()
        stand_ins.enter_context(H2cServer(hosts[name], PORT, listing))
        stand_ins.pod(name, hosts[name], {"app": name})
    apply(
        tenant,
        *service_of("web", hosts["web"], **h2c),
        *(pool(name=name, labels={"app": name}, **h2c) for name in hosts),
        site.route(rule("/service", to_service("web")), rule("/pool", to_pool("web")), rule("/v1", to_pool("engine"))),
    )
    for path in ("/service", "/pool"):
        seen = site.await_outcome(200, path, "PUT", content=bytes(MIB)).json()
        assert [seen[name] for name in (":method", ":authority", ":path", "size")] == ["PUT", site.host, path, MIB]
    body = json.dumps({"model": "h2c", "prompt": "word " * 50_000})
    seen = site.await_outcome(200, "/v1/completions", "POST", content=body, headers=key).json()
    assert (seen["size"], "authorization" in seen) == (len(body), False)
    assert site.http.post("/v1/completions", content=body).status_code == 401


def test_an_address_that_is_no_running_pod_of_the_namespace_is_never_called(nodes, site, tenant, stand_ins, keep):
    foreign = keep(StandIns(nodes.in_new_namespace())).server("foreign")
    podless = keep(Server(host=stand_ins.address(), port=PORT))
    ended, own = stand_ins.server("ended"), stand_ins.server("own")
    tenant.set_status({"metadata": {"name": "ended"}}, phase="Succeeded")
    forbidden = [foreign.host, podless.server_address[0], ended.host]
    external = {"type": "ExternalName", "externalName": foreign.host, "ports": [{"port": PORT}]}
    apply(
        tenant,
        core("Service", "external", spec=external),
        *service_of("forbidden", *forbidden),
        *service_of("mixed", *forbidden, own.host),
        site.route(
            rule("/external", to_service("external", PORT)),
            *(rule(f"/{name}", to_service(name)) for name in ("forbidden", "mixed")),
        ),
    )
    site.await_outcome(200, "/mixed", text="own")
    assert {site.http.get("/mixed").text for _ in range(20)} == {"own /mixed"}
    site.await_outcome("503 no_endpoint", "/forbidden")
    assert site.http.get("/external").status_code in (500, 503)
    assert foreign.calls == podless.calls == ended.calls == []

    # The slice outlives the pod, whose address could now go to another namespace.
    tenant.api.delete(tenant.path("pods", "own")).raise_for_status()
    site.await_outcome("503 no_endpoint", "/mixed")
