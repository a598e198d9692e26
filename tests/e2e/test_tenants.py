"""What keeps one team's models, prompts, buffers and metrics from another."""

import json

import httpx
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support import until
from support.certificates import certificate, tls_secret
from support.engines import Vllm
from support.load import connect, post
from support.manifests import endpoint, pool
from support.programs import run
from support.scripted import serve_scripted
from support.servers import Call

LISTING = [{"id": "/opt/ml/model", "owned_by": "vllm"}, {"id": "secret", "parent": "/opt/ml/model"}]


def test_a_grant_is_checked_against_the_model_that_will_answer(machine, keep):
    machine.apply(tls_secret(certificate("chat.test")))
    named = {"davit.dev/tls-secret": "mine", "davit.dev/tls-domain": "chat.test"}
    mock = serve_scripted(machine, keep, Call.answer, listing=LISTING, annotations=named)
    machine.await_condition("CertificateReady")
    base, adapter = (machine.new_key("--grant-model", model) for model in ("chat", "secret"))
    until(lambda: machine.chat("secret", headers=adapter).status_code == 200)
    until(lambda: machine.chat(None, headers=base | {"Host": "chat.test"}).status_code == 200)

    def statuses(key, **request):
        ways = [
            ("/namespaces/default/endpoints/chat/v1/chat/completions", {}),
            ("/v1/chat/completions", {"Host": "chat.test"}),
            ("/endpoints/chat/invocations", {}),
        ]
        extra = request.pop("headers", {})
        return [machine.http.post(path, headers=key | headers | extra, **request).status_code for path, headers in ways]

    for model in ("chat", "/opt/ml/model", None):
        assert statuses(base, json={"model": model}) == [200, 200, 200]
    by_header = {"X-Amzn-SageMaker-Adapter-Identifier": "secret"}
    assert statuses(adapter, json={"model": "secret"}, headers=by_header) == [200, 200, 200]
    # At /invocations, vLLM reads only the header, and its older releases only the body.
    for body, headers, expected in (
        ({"model": "secret"}, {}, [200, 200, 200]),
        ({"model": "secret"}, dict.fromkeys(by_header, ""), [200, 200, 200]),
        ({"model": "chat"}, by_header, [404, 404, 200]),
        ({"prompt": "a"}, by_header, [404, 404, 200]),
    ):
        assert statuses(adapter, json=body, headers=headers) == expected
        seen = mock.calls[-1]
        assert [json.loads(seen.body)["model"], *seen.headers.get_all(*by_header)] == ["secret", "secret"]
    mock.calls.clear()
    refused = [404, 404, 400]
    for body in ({"model": "secret"}, {"model": "just-loaded"}, {"model": "chat", "lora_path": "secret"}):
        assert statuses(base, json=body) == refused
    assert statuses(base, json={}, headers=by_header) == refused
    assert statuses(base, files={"model": (None, "secret")}) == refused
    assert statuses(base, content='{"model":"secret"}'.encode("utf-16")) == [400, 400, 400]
    assert statuses(adapter, json={}) == statuses(adapter, json={"model": "chat"}) == refused
    assert mock.calls == []


def test_an_engine_that_answers_any_name_is_granted_by_its_own(machine, keep):
    serve_scripted(machine, keep, Call.answer, listing=[{"id": "secret", "owned_by": "llamacpp"}])
    machine.apply(pool())
    right, wrong = (machine.new_key("--grant-model", model) for model in ("secret", "other"))
    path = "/namespaces/default/pools/pool/v1/chat/completions"
    until(lambda: machine.http.post(path, json={"model": "secret"}, headers=right).status_code == 200)
    assert machine.http.post(path, json={"model": "other"}, headers=wrong).status_code == 404


@pytest.mark.parametrize(
    "request_part",
    [
        {"kv_transfer_params": {"remote_host": "127.0.0.1"}},
        {"bootstrap_host": "127.0.0.1"},
        {"vllm_xargs": {"ec_transfer_params": "x"}},
        {"headers": {"x-prefiller-host-port": "127.0.0.1:9"}},
    ],
)
def test_a_caller_cannot_have_an_engine_dial_a_host(engine, gateway, request_part):
    mock = engine()
    front = gateway([mock])
    assert (front.chat(**request_part).json()["error"]["code"], mock.calls) == ("kv_transfer_refused", [])
    assert front.chat(kv_transfer_params=None).status_code == 200
    assert gateway([mock], "--trust-kv-transfer").chat(**request_part).status_code == 200


def test_a_pool_can_trust_the_router_in_front_of_it(machine, keep):
    serve_scripted(machine, keep, Call.answer)
    machine.apply(pool(), pool(name="trusting", annotations={"davit.dev/trust-kv-transfer": "true"}))

    def status(name):
        return machine.http.post(
            f"/namespaces/default/pools/{name}/v1/completions", json={"bootstrap_room": 1}
        ).status_code

    until(lambda: (status("pool"), status("trusting")) == (400, 200))


def test_each_team_has_a_prefix_cache_of_its_own_in_every_gateway(keep, gateway, keys_file, new_key):
    mock, unsalted = keep(Vllm(owner="vllm")), keep(Vllm(owner="llamacpp"))
    first, second, stranger = (new_key("--team", team) for team in "aab")
    fronts = [gateway([mock], "--keys", keys_file) for _ in range(2)]

    def salt_seen(front, key, engine=mock, **fields):
        front.chat(headers=key, **fields).raise_for_status()
        return json.loads([call for call in engine.calls if call.body][-1].body).get("cache_salt")

    own = salt_seen(fronts[0], first)
    assert own and salt_seen(fronts[1], second) == own
    others = [salt_seen(fronts[0], stranger), salt_seen(fronts[0], stranger, cache_salt=own)]
    assert len({own, salt_seen(fronts[0], first, cache_salt="mine"), *others}) == 4
    assert salt_seen(gateway([mock], "--keys", keys_file, "--shared-prefix-cache"), first, cache_salt="x") == "x"
    assert salt_seen(gateway([unsalted], "--keys", keys_file), first, unsalted) is None


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_endpoint_can_let_teams_share_its_cache(machine, is_shared):
    machine.serve(endpoint(annotations={"davit.dev/shared-prefix-cache": str(is_shared).lower()}))
    keys = [machine.new_key("--team", team) for team in "aab"]
    answers = [machine.chat(content="a long prompt " * 200, max_tokens=1, headers=key).json() for key in keys]
    hits = [each["usage"]["prompt_tokens_details"]["cached_tokens"] > 0 for each in answers]
    assert hits == [False, True, is_shared]


def test_a_caller_without_its_secret_cannot_fill_the_shared_buffers(up, keep):
    machine = up("--max-buffered-size", "4Mi")
    serve_scripted(machine, keep, Call.answer)
    key = machine.new_key()
    signing = json.loads(run("keys", "aws", key["Authorization"].split()[1], "-o", "json", env=machine.env))

    def signed(secret, body):
        request = AWSRequest("POST", f"{machine.url}/endpoints/chat/invocations", data=body)
        SigV4Auth(Credentials(signing["AccessKeyId"], secret), "sagemaker", "us-east-1").add_auth(request)
        return dict(request.headers)

    body = b"x" * 200_000
    headers = "".join(f"{name}: {value}\r\n" for name, value in signed("a guess", body).items()).encode()
    callers = [keep(connect(machine.url, post(body, headers, b"/endpoints/chat/invocations")[:-1])) for _ in range(21)]
    until(lambda: machine.metric("davit_request_errors_total", reason="buffers_full") >= 20)
    assert machine.chat(content="x" * 4_000_000, headers=key).status_code == 200
    for caller in callers:
        caller.close()
    until(lambda: machine.metric("davit_buffered_bytes") == 0)
    proven = signed(signing["SecretAccessKey"], body)
    assert machine.http.post("/endpoints/chat/invocations", content=body, headers=proven).status_code == 200


def test_metrics_and_traffic_need_a_credential_from_another_address(up, operator, tmp_path):
    (tmp_path / "token").write_text("right\n")
    guard = ["--metrics-token-file", tmp_path / "token"]
    machine = up(*guard)
    leader = operator("--admin-listen", "127.0.0.1:0", *guard).await_log(r"admin routes on (\S+)")[1]
    admin = run("console", env=machine.env).strip().partition("#pass=")[2]
    with httpx.Client(transport=httpx.HTTPTransport(local_address="127.0.0.6"), timeout=60, trust_env=False) as remote:

        def statuses(url, *tokens):
            return [remote.get(url, headers={"Authorization": f"Bearer {each}".strip()}).status_code for each in tokens]

        for url in (f"{machine.admin_url}/metrics", f"{machine.admin_url}/traffic", f"{leader}/metrics"):
            assert statuses(url, "", "wrong", "right") == [401, 401, 200]
        until(lambda: statuses(f"{machine.admin_url}/traffic", admin) == [200])
        assert statuses(f"{machine.admin_url}/readyz", "") == [200]
