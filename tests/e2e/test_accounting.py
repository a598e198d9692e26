"""Usage that lasts, and what it costs."""

import csv
import io
import json
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest

from support import until
from support.ext_proc import Exchange, open_channel
from support.gpus import add_gpus
from support.manifests import SIM, endpoint, engines, pool, variant
from support.programs import Gateway, run, usage_rows
from support.servers import using

TOKENS = ("requests", "errors", "prompt_tokens", "cached_tokens", "output_tokens")


def by(env, dimension, *flags):
    return {row[dimension]: row for row in usage_rows(env, "--by", dimension, *flags)}


def await_requests(env, count, *flags):
    until(lambda: sum(row["requests"] for row in usage_rows(env, *flags)) == count)


def gpus(count):
    return {"limits": {"nvidia.com/gpu": count}}


def test_totals_survive_a_kill_and_a_restart_and_agree_with_the_callers_own(up):
    machine = up()
    machine.serve(endpoint())
    keys = {team: machine.new_key("--team", team) for team in ("ads", "search")}
    counted = {team: dict.fromkeys(TOKENS, 0) for team in keys}

    def ask(team, tokens):
        usage = machine.chat(content="word " * 200, max_tokens=tokens, headers=keys[team]).json()["usage"]
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        for name, count in zip(TOKENS, (1, 0, usage["prompt_tokens"], cached, tokens), strict=True):
            counted[team][name] += count

    for team, tokens in (("ads", 3), ("ads", 4), ("search", 5)):
        ask(team, tokens)
    assert machine.chat("absent", headers=keys["search"]).status_code == 404
    counted["search"] |= {"requests": 2, "errors": 1}
    assert machine.chat().status_code == 401
    await_requests(machine.env, 4)

    for how in (signal.SIGKILL, signal.SIGTERM):
        machine.stop(how)
        machine = up()
        machine.await_condition("DeploymentComplete")
        ask("ads", 6)
    await_requests(machine.env, 6)
    assert {team: {name: row[name] for name in TOKENS} for team, row in by(machine.env, "team").items()} == counted
    assert counted["ads"]["cached_tokens"] > 0
    own = machine.http.get("/v1/usage", headers=keys["ads"]).json()
    assert {name: own["total"][name] for name in TOKENS} == counted["ads"]
    row = usage_rows(machine.env, "--by", "team,key,namespace,model,day")[0]
    assert list(row) == ["team", "key", "namespace", "model", "day", *TOKENS, "gpu_seconds", "cost"]
    assert [row[name] for name in ("key", "namespace", "model")] == [own["key"], "default", "chat"]


def test_a_replicas_time_goes_to_those_who_caused_work_and_the_rest_is_idle(up, env, threads):
    add_gpus(env, 4)
    machine = up("--instance-price", "7200")
    keys = {team: machine.new_key("--team", team) for team in ("reader", "writer")}
    applied = time.time()
    slow = [*SIM, "--prefill-rate", "10000"]
    machine.serve(endpoint(worker={"command": slow, "resources": gpus(2)}))
    ready = time.time()

    began = time.time()
    assert machine.chat(content="word " * 8000, max_tokens=1, headers=keys["reader"]).is_success
    reading = time.time() - began
    list(threads.map(lambda _: machine.chat(max_tokens=100, headers=keys["writer"]), range(4)))
    writing = time.time() - began - reading
    ended = time.time()
    machine.davit("delete", "iec", "chat")
    until(lambda: machine.pods() == [])
    machine.stop()
    gone = time.time()

    rows = by(up().env, "team")
    seconds = {team: row["gpu_seconds"] / 2 for team, row in rows.items()}
    # The engine takes a second for each. Four requests that share its steps pay for them once.
    assert 0.9 < seconds["reader"] < reading and 0.9 < seconds["writer"] < writing
    assert ended - ready - 1 < sum(seconds.values()) < gone - applied + 1
    assert seconds["(idle)"] > 0
    # Half of the machine costs 1 a second.
    assert {team: row["cost"] for team, row in rows.items()} == pytest.approx(seconds, abs=1e-4)


def test_prices_come_from_tokens_then_a_variant_then_the_instance_type(up, env):
    add_gpus(env, 4)
    machine = up("--instance-price", "ml.big=14400", "--instance-price", "1")
    one = {"resources": gpus(1)}
    typed = endpoint("typed", instanceType="ml.big", worker=one)
    tokens = endpoint("tokens", {"davit.dev/token-prices": "prompt=2,output=10"}, instanceType="ml.big", worker=one)
    shared = endpoint("shared", {"davit.dev/gpu-memory": "6Gi"})
    pooled = engines("pooled", **one)
    costs = [
        variant("pooled", variantCost="1800", maxReplicas=1),
        variant("shared", modelID="shared", variantCost="36"),
    ]
    machine.apply(typed, tokens, shared, pooled, pool(labels={"pool": "chat"}), *costs)
    until(lambda: machine.get("variantautoscalings", "pooled")["metadata"].get("annotations"))
    until(lambda: machine.chat("chat", max_tokens=1).is_success)

    key = machine.new_key("--team", "search")
    usage = {model: machine.chat(model, headers=key).json()["usage"] for model in ("typed", "tokens", "shared", "chat")}

    def stored():
        found = {row["model"]: row for row in usage_rows(machine.env) if row["team"] == "search"}
        return len(found) == 4 and found

    rows = until(stored)
    assert rows.pop("tokens")["cost"] == pytest.approx((2 * usage["tokens"]["prompt_tokens"] + 10 * 16) / 1e6)
    prices = {model: row["cost"] / row["gpu_seconds"] for model, row in rows.items()}
    assert prices == pytest.approx({"typed": 1, "chat": 0.5, "shared": 0.04}, rel=1e-3)


def test_a_pool_over_an_endpoints_pods_adds_no_time_to_what_ran(up):
    machine = up("--instance-price", "3600")
    machine.serve(endpoint(), pool())
    body = {"model": "sim", "messages": [{"role": "user", "content": "hello"}], "max_tokens": 100}
    until(lambda: machine.http.post("/namespaces/default/pools/pool/v1/chat/completions", json=body).is_success)
    machine.davit("delete", "iec", "chat")
    machine.stop()
    env = up().env
    lines, (whole,) = usage_rows(env), usage_rows(env, "--by", "namespace")
    assert sum(line["cost"] for line in lines) == pytest.approx(whole["cost"]) and whole["cost"] > 1


def test_two_gateways_count_their_own_requests_and_a_replicas_time_once(tenant, operator, keep, engine):
    operator("--grant-all")
    mock = engine(using(10, 5))
    scope = ["-n", tenant.namespace, "--watch-namespace", tenant.namespace, "--no-auth"]
    fronts = [keep(Gateway("gateway", *scope, "--picker-listen", "127.0.0.1:0", env=tenant.env)) for _ in range(2)]
    container = {"name": "main", "image": "none", "resources": gpus(1)}
    pod = {"metadata": {"name": "one", "labels": {"app": "chat"}}, "spec": {"nodeName": "a", "containers": [container]}}
    tenant.apply(pool(ports=[mock.server_port]))
    began = time.time()
    tenant.api.post(tenant.path("pods"), json=pod).raise_for_status()
    status = {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": "True"}]}
    tenant.patch(tenant.path("pods", "one", "status"), {"status": status}).raise_for_status()

    path = f"/namespaces/{tenant.namespace}/pools/pool/v1/chat/completions"
    for front in fronts:
        until(lambda front=front: front.metric("davit_replicas") == 1)
        assert front.http.post(path, json={"model": "chat"}).is_success
    exchange = keep(Exchange(keep(open_channel(fronts[0])), f"{tenant.namespace}/pool")).submit()
    exchange.outcome()
    exchange.answer(b'data: {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 50}}\n\n')
    await_requests(tenant.env, 3, "-n", tenant.namespace)

    def total():
        (row,) = usage_rows(tenant.env, "-n", tenant.namespace, "--by", "namespace")
        return row

    until(lambda: total()["gpu_seconds"] > 2)
    for front in fronts:
        front.stop()
    assert (total()["requests"], total()["prompt_tokens"], total()["output_tokens"]) == (3, 120, 60)
    assert total()["gpu_seconds"] < time.time() - began + 1
    assert tenant.list("secrets", labelSelector="davit.dev/usage=journal") == []


def test_usage_waits_in_memory_while_it_cannot_be_stored(engine, gateway, env, tmp_path):
    folder = tmp_path / "usage"
    folder.write_text("a file is in the way")
    front = gateway([engine(using(10, 5))], "--usage-dir", folder)
    assert front.chat().is_success
    until(lambda: front.metric("davit_usage_unstored_seconds") > 0)
    assert front.chat().is_success and "cannot store usage, so it waits in memory" in front.log()
    folder.unlink()
    until(folder.exists)
    await_requests(env, 2, "--usage-dir", folder)
    until(lambda: front.metric("davit_usage_unstored_seconds") == 0)


def test_names_stay_text_and_days_are_chosen_by_date(engine, gateway, env, tmp_path):
    names = ['=HYPERLINK("x")', "0012", "a,b\nc", "é"]
    front = gateway([engine(using(10, 5))], "--usage-dir", tmp_path / "usage", "--token-prices", "output=0.1")
    for name in names:
        front.chat(name)
    front.stop()
    place = ["--usage-dir", tmp_path / "usage"]
    assert set(by(env, "model", *place)) == set(names)
    rows = list(csv.DictReader(io.StringIO(run("usage", *place, "--by", "model,day", "-o", "csv", env=env))))
    assert [row["model"] for row in rows] == ["'0012", '\'=HYPERLINK("x")', "a,b\nc", "é"]
    assert {row["cost"] for row in rows} == {"0.0000005"}
    day = datetime.fromisoformat(min(row["day"] for row in rows)).replace(tzinfo=UTC)
    assert usage_rows(env, *place, "--since", day.date())[0]["requests"] >= 1
    assert usage_rows(env, *place, "--until", (day - timedelta(1)).date()) == []
    assert run("usage", *place, env=env).splitlines()[-1].split()[:2] == ["total", "4"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["usage", "--since", "2027-02-30"], '--since: "2027-02-30" is not a date'),
        (["usage", "--until", "1/2/2027"], '--until: "1/2/2027" is not a date'),
        (["usage", "--since", "2027-01-02", "--until", "2027-01-01"], "is after --until"),
        (["usage", "--by", "user"], '--by: "user" is not one of'),
        (["keys", "create", "--budget", "5M/month"], '--budget: "5M/month" is not a budget'),
        (["keys", "create", "--budget", "1usd", "--budget", "2usd/total"], "limit the same thing"),
        (["keys", "create", "--expires-in", "soon"], '--expires-in: "soon" is not a duration'),
        (["keys", "create", "--expires-in", ""], '--expires-in: "" is not a duration'),
        (["keys", "create", "--grant-model", "*", "--grant-model", "a"], "or only '*' for all"),
        (["up", "--instance-price", "ml.big=1,5"], '--instance-price: "1,5" is not a price'),
        (["gateway", "--backend", "http://127.0.0.1:9", "--token-prices", "input=1"], "is not a list of prices"),
    ],
)
def test_a_malformed_date_budget_or_price_is_refused_by_name(env, words, message):
    assert message in run(*words, env=env, code=2)


def test_a_malformed_price_or_fallback_in_a_manifest_is_refused_by_name(env):
    for name, text in (("davit.dev/token-prices", "prompt=-1"), ("davit.dev/fallback-models", "a,,b")):
        for manifest in (endpoint(annotations={name: text}), pool(annotations={name: text})):
            assert name in run("validate", "-f", "-", stdin=json.dumps(manifest), env=env, code=1)
