"""Keys, TLS and metrics."""

import contextlib
import json
import queue
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support import http_client, until
from support.control_plane import make_certificate
from support.load import connect, post, read_until
from support.manifests import endpoint
from support.ports import free_port
from support.programs import Daemon, metrics_page, run
from support.servers import Call

USAGE = {"prompt_tokens": 70, "completion_tokens": 50}


def test_missing_wrong_and_revoked_keys_reach_no_engine(engine, gateway, env, keys_file, new_key):
    mock, key = engine(), new_key("--team", "search")
    token = key["Authorization"].split()[1]
    front = gateway([mock], "--keys", keys_file)
    assert [front.chat(headers=headers).status_code for headers in (key, {"X-Api-Key": token})] == [200, 200]
    (listed,) = json.loads(run("keys", "list", "--keys", keys_file, "-o", "json", env=env))
    assert (listed["team"], token in keys_file.read_text(), keys_file.stat().st_mode & 0o077) == ("search", False, 0)

    assert front.chat().status_code == front.http.get("/v1/models").status_code == 401
    assert front.chat(headers={"Authorization": key["Authorization"] + "0"}).status_code == 401
    assert len(mock.calls) == 2
    run("keys", "revoke", listed["id"], "--keys", keys_file, env=env)
    until(lambda: front.chat(headers=key).status_code == 401)
    assert front.chat().status_code == 401


def test_a_damaged_keys_file_leaves_the_last_keys_in_force(engine, gateway, keys_file, new_key):
    key = new_key("--grant-model", "chat")
    front = gateway([engine()], "--keys", keys_file)
    stored = json.loads(keys_file.read_text())
    stored["keys"][0]["models"] = "other"
    for damaged, cause in (("", "is empty"), (json.dumps(stored), 'bad field "models"')):
        keys_file.write_text(damaged)
        front.await_log(f"keeping the earlier keys: .* {cause}")
        assert [front.chat(model, headers=key).status_code for model in ("chat", "other")] == [200, 404]


def test_a_keys_slot_comes_back_from_every_aborted_stream(engine, gateway, keys_file, new_key):
    mock = engine(lambda call: (call.begin_stream(), call.token("a"), call.await_hang_up()))
    key = new_key("--max-concurrent", "1")
    front = gateway([mock], "--keys", keys_file)
    for turn in range(1, 21):
        with connect(front.url, post(headers=b"Authorization: %s\r\n" % key["Authorization"].encode())) as client:
            assert read_until(client, b"data").startswith(b"HTTP/1.1 200 ")
            assert front.chat(headers=key).status_code == 429
        until(lambda turn=turn: front.metric("davit_request_errors_total", reason="caller_left") == turn)
    assert front.metric("davit_output_tokens_total") == 20


@pytest.mark.parametrize("limit", [("--requests-per-minute", "2"), ("--tokens-per-minute", "150")])
def test_rates_are_limited_for_each_key(engine, gateway, keys_file, new_key, limit):
    limited, free = new_key(*limit), new_key()
    front = gateway([engine(lambda call: call.answer({"usage": USAGE}))], "--keys", keys_file)
    answers = [front.chat(headers=limited) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert 1 < int(answers[-1].headers["Retry-After"]) <= 60
    assert front.chat(headers=free).status_code == 200


def test_a_higher_priority_leaves_the_queue_first(engine, gateway, keys_file, new_key):
    gate = queue.Queue()
    mock = engine(lambda call: call.answer(gate.get(timeout=60)))
    keys = [new_key("--priority", priority) for priority in ("0", "-1", "0", "5")]
    front = gateway([mock], "--keys", keys_file, "--max-concurrent", "1", "--max-queue", "9")
    with ThreadPoolExecutor() as pool:
        answers = []
        for count, key in enumerate(keys, 1):
            answers.append(pool.submit(front.chat, headers=key))
            until(
                lambda count=count: (
                    front.metric("davit_requests_in_flight") + front.metric("davit_requests_waiting") == count
                )
            )
        for turn in range(4):
            gate.put(turn)
    assert [answer.result().json() for answer in answers] == [0, 3, 2, 1]


def test_a_listener_beyond_loopback_needs_keys(env):
    refusal = run("gateway", "--backend", "http://127.0.0.1:9", "--listen", "0.0.0.0:0", env=env, code=2)
    assert "needs keys" in refusal
    assert "--no-auth" in refusal


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost.example.com"}, 403),
        ({"User-Agent": "Mozilla/5.0", "Host": "rebound.example.com"}, 403),
        ({"User-Agent": "Mozilla/5.0", "Origin": "http://localhost:3000"}, 200),
    ],
)
def test_a_keyless_listener_refuses_foreign_pages(engine, gateway, headers, status):
    assert gateway([engine()]).chat(headers=headers).status_code == status


def secure(front, certificate, name, newest=ssl.TLSVersion.MAXIMUM_SUPPORTED):
    context = ssl.create_default_context(cadata=certificate)
    context.maximum_version = newest
    return context.wrap_socket(socket.create_connection(("127.0.0.1", front.port), 60), server_hostname=name)


def test_tls_chooses_by_name_and_reloads_without_dropping_connections(engine, gateway, tmp_path):
    pairs = [make_certificate(tmp_path, "a", "DNS:a.test"), make_certificate(tmp_path, "b", "DNS:*.b.test")]
    flags = [word for certificate, key in pairs for word in ("--tls-cert", certificate, "--tls-key", key)]
    front = gateway([engine(lambda call: call.answer(call.body))], *flags)
    large = bytes(range(256)) * 4000 + b"end"
    with secure(front, pairs[1][0].read_text(), "x.b.test", ssl.TLSVersion.TLSv1_2) as old:
        renewed = make_certificate(tmp_path, "b", "DNS:*.b.test")[0].read_text()
        front.await_log("serving new certificates")
        for client in (old, secure(front, renewed, "x.b.test"), secure(front, pairs[0][0].read_text(), "a.test")):
            client.sendall(post(large, b"Connection: close\r\n"))
            assert read_until(client).endswith(large)

    pairs[1][1].write_text("half written")
    front.await_log("keeping the earlier certificates")
    assert secure(front, renewed, "x.b.test").version() == "TLSv1.3"


def test_a_caller_that_hangs_up_with_only_the_tls_alert_is_noticed(engine, gateway, tmp_path):
    certificate, key = make_certificate(tmp_path, "a", "DNS:a.test")
    mock = engine(Call.await_hang_up)
    with secure(
        gateway([mock], "--tls-cert", certificate, "--tls-key", key), certificate.read_text(), "a.test"
    ) as client:
        client.sendall(post())
        mock.await_calls(1)
        client.setblocking(False)
        with contextlib.suppress(OSError):
            client.unwrap()
        until(lambda: mock.hang_ups)


def test_silent_connections_do_not_shut_out_health_checks(engine, gateway, keep):
    front = gateway([engine()])
    for _ in range(100):
        keep(connect(front.admin_url))
    assert httpx.get(f"{front.admin_url}/healthz", timeout=60, trust_env=False).is_success


def test_connections_that_read_nothing_give_way_before_their_deadline(engine, gateway, keep):
    front = gateway([engine()])
    for _ in range(70):
        keep(connect(front.admin_url)).sendall(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 1500)
    assert httpx.get(f"{front.admin_url}/healthz", timeout=25, trust_env=False).is_success


def test_a_keys_file_can_be_named_without_a_folder(env, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("keys", "create", "--keys", "keys.json", env=env)
    assert "active" in run("keys", "list", "--keys", "keys.json", env=env)


def test_old_tls_and_mismatched_keys_are_refused(engine, gateway, env, tmp_path):
    (certificate, key), (_, other_key) = make_certificate(tmp_path, "a"), make_certificate(tmp_path, "b")
    front = gateway([engine()], "--tls-cert", certificate, "--tls-key", key)
    old_client = ["s_client", "-connect", f"127.0.0.1:{front.port}", "-tls1_1", "-cipher", "ALL:@SECLEVEL=0"]
    assert "alert protocol version" in run(*old_client, program="openssl", env=env, code=1)
    wrong = ["--backend", "http://127.0.0.1:9", "--tls-cert", certificate, "--tls-key", other_key]
    assert "cannot use the certificate" in run("gateway", *wrong, env=env, code=1)


def with_usage(call):
    call.begin_stream()
    call.token("a")
    event = b"data: %s\n\n" % json.dumps({"choices": [], "usage": USAGE}).encode()
    call.chunk(event[:28])
    call.chunk(event[28:])
    call.end_stream()


def without_usage(call):
    call.begin_stream()
    for token in "abc":
        call.token(token)
    call.end_stream()


@pytest.mark.parametrize(
    ("behaviour", "prompt", "output"),
    [
        (lambda call: call.answer({"text": '"usage":{"prompt_tokens":1}', "usage": USAGE}), 70, 50),
        (lambda call: call.answer({"usage": {"input_tokens": 7, "output_tokens": 5}}), 7, 5),
        (with_usage, 70, 50),
        (without_usage, 9, 3),
    ],
)
def test_tokens_are_counted_by_model_and_team(engine, gateway, keys_file, new_key, behaviour, prompt, output):
    key = new_key("--team", "search")
    front = gateway([engine(behaviour)], "--keys", keys_file)
    for _ in range(3):
        front.chat(content="1234567", headers=key)
    labels = {"model": "chat", "team": "search"}
    until(lambda: front.metric("davit_requests_total", code=200, **labels) == 3)
    assert front.metric("davit_prompt_tokens_total", **labels) == 3 * prompt
    assert front.metric("davit_output_tokens_total", **labels) == 3 * output
    streams = 3 if behaviour in (with_usage, without_usage) else 0
    assert front.metric("davit_time_to_first_token_seconds_count", **labels) == streams


def test_callers_cannot_grow_the_metrics(engine, gateway):
    front = gateway([engine(Call.answer)])
    for number in range(300):
        front.chat(f"model-{number}")
    until(lambda: front.metric("davit_requests_total", model="other") == 200)
    assert metrics_page(front.admin_url).count("\ndavit_requests_total{") == 101


def test_a_real_prometheus_reads_the_metrics(machine, env, keep, tmp_path):
    machine.serve(endpoint(modelName='chat"\\'))
    machine.chat('chat"\\', stream=True)
    page = until(lambda: (text := metrics_page(machine.admin_url)) and "model_invocations_total{" in text and text)
    # HyperPod's names are in milliseconds, which promtool objects to. It finds nothing else.
    complaints = run("check", "metrics", program="promtool", stdin=page, env=env, code=3).splitlines()
    assert {line.split()[0] for line in complaints} == {"model_latency_milliseconds", "model_ttfb_milliseconds"}

    job = {"job_name": "davit", "scrape_interval": "1s", "static_configs": [{"targets": [machine.admin_url[7:]]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/series",
        f"--web.listen-address={address}",
    ]
    keep(Daemon(*flags, program="prometheus", env=env)).await_log("Server is ready")

    def output_tokens():
        query = {"query": "sum by (model) (davit_output_tokens_total)"}
        return http_client.get(f"http://{address}/api/v1/query", params=query).json()["data"]["result"]

    (series,) = until(output_tokens)
    assert (series["metric"], series["value"][1]) == ({"model": 'chat"\\'}, "16")
