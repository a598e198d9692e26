"""Budgets, and the limits of a whole team."""

import json
import threading
from datetime import UTC, datetime

import openai
import pytest

from support import until
from support.load import official_client
from support.manifests import core, endpoint
from support.programs import run
from support.servers import using


@pytest.fixture
def set_team(env, keys_file):
    return lambda *words: run("teams", "set", *words, "--keys", keys_file, env=env)


def test_a_spent_budget_says_when_it_renews_and_outlasts_the_gateway(engine, gateway, new_key, keys_file, env):
    key, mock = new_key("--budget", "250tokens/month", "--requests-per-minute", 100), engine(using(70, 30))
    front = gateway([mock], "--keys", keys_file)
    answers = [front.chat(headers=key) for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert [answer.headers["x-ratelimit-remaining-tokens"] for answer in answers] == ["250", "150", "50", "0"]
    first = answers[0].headers
    assert [first[f"x-ratelimit-{name}-requests"] for name in ("limit", "remaining", "reset")] == ["100", "99", "1s"]

    (budget,) = front.http.get("/v1/usage", headers=key).json()["budgets"]
    assert [budget[name] for name in ("scope", "limit", "spent", "remaining")] == ["key", 250, 300, 0]
    assert budget["renews"].endswith("-01T00:00:00Z")
    left = (datetime.fromisoformat(budget["renews"]) - datetime.now(UTC)).total_seconds()
    assert 0 <= int(answers[3].headers["retry-after"]) - left < 120

    front.stop()
    (keys_file.parent / "keys.json.usage/davit-usage-journal-1-a.gz").write_text("junk")
    front = gateway([mock], "--keys", keys_file)
    assert "davit-usage-journal-1-a: it is damaged" in front.log()
    client = official_client(front.url, key["Authorization"].split()[1]).with_options(max_retries=2)
    with pytest.raises(openai.RateLimitError, match=f"250tokens/month, which renews at {budget['renews']}") as refused:
        client.chat.completions.create(model="chat", messages=[])
    assert refused.value.code == refused.value.type == "insufficient_quota"
    assert front.metric("davit_requests_total", code=429) == 1

    assert "250tokens/month (120%)" in run("keys", "list", "--keys", keys_file, env=env)
    run("keys", "edit", client.api_key, "--budget", "1ktokens/month", "--keys", keys_file, env=env)
    assert until(lambda: front.chat(headers=key).headers["x-ratelimit-remaining-tokens"] == "700")


@pytest.mark.parametrize("budget", ["4ktokens/day", "4usd"])
def test_a_burst_through_two_gateways_overruns_by_at_most_a_request_each(
    pair, engine, new_key, keys_file, set_team, threads, budget
):
    gate = threading.Event()
    mock = engine(lambda call: (gate.wait(60), using(20, 180)(call)))
    keys = [new_key("--team", "search") for _ in range(3)]
    set_team("search", "--budget", budget)
    fronts = pair([mock], "--keys", keys_file, "--token-prices", "prompt=1000,output=1000")
    calls = [threads.submit(fronts[n % 2].chat, headers=keys[n % 3], max_tokens=180) for n in range(40)]
    mock.await_calls(12)
    gate.set()
    answers = [call.result() for call in calls]
    assert 20 <= sum(answer.is_success for answer in answers) == len(mock.calls) <= 22
    errors = [answer.json()["error"] for answer in answers if not answer.is_success]
    assert all(each["code"] == "insufficient_quota" and "the team search" in each["message"] for each in errors)
    assert fronts[0].chat(headers=new_key("--team", "ads")).status_code != 429


@pytest.mark.parametrize(
    ("path", "fields", "admitted"),
    [
        ("chat/completions", '"max_tokens": null, "max_completion_tokens": 420', 4),
        ("chat/completions", '"stream": false', 2),
        ("chat/completions", '"max_tokens": 1, "max_completion_tokens": 900.0', 2),
        ("chat/completions", '"max_tokens": 1, "max_tokens": null', 2),
        ("chat/completions", '"max_tokens": 1, "n_predict": -1', 2),
        ("chat/completions", '"max_output_tokens": 1', 2),
        ("chat/completions", '"n": 1, "n": 100, "max_tokens": 10', 2),
        ("completions", '"prompt": ["a", "b"], "max_tokens": 220', 4),
    ],
)
def test_a_request_reserves_the_most_that_an_engine_could_make_of_it(
    engine, gateway, new_key, keys_file, threads, path, fields, admitted
):
    gate = threading.Event()
    mock = engine(lambda call: (gate.wait(60), using(5, 5)(call)), listing=[{"id": "chat", "max_model_len": 1000}])
    key = new_key("--budget", "1900tokens")
    front = gateway([mock], "--keys", keys_file, "--queue-timeout", "200ms")

    def ask():
        return front.http.post(f"/v1/{path}", content=f'{{"model": "chat", {fields}}}', headers=key)

    calls = [threads.submit(ask) for _ in range(admitted)]
    mock.await_calls(admitted)
    assert ask().json()["error"]["code"] == "budget_reserved"
    gate.set()
    assert {call.result().status_code for call in calls} == {ask().status_code} == {200}


def test_a_teams_rate_holds_for_all_its_keys_and_a_refusal_costs_the_key_nothing(
    engine, gateway, new_key, keys_file, set_team, env
):
    first, second = new_key("--team", "a"), new_key("--team", "a", "--requests-per-minute", 1)
    other = new_key("--team", "b")
    set_team("a", "--requests-per-minute", 1)
    set_team("a", "--tokens-per-minute", 9000)
    front = gateway([engine()], "--keys", keys_file)
    answers = [front.chat(headers=key) for key in (first, second, other)]
    assert [answer.status_code for answer in answers] == [200, 429, 200]
    assert "the team a is at its limit of 1 requests a minute" in answers[1].text
    assert "x-ratelimit-limit-requests" not in answers[2].headers
    limits = front.http.get("/v1/usage", headers=second).json()["rate_limits"]
    assert [(each["scope"], each["remaining"]) for each in limits if each["unit"] == "requests"] == [
        ("key", 1),
        ("team", 0),
    ]
    (team,) = json.loads(run("teams", "list", "-o", "json", "--keys", keys_file, env=env))
    assert (team["name"], team["requestsPerMinute"], team["tokensPerMinute"]) == ("a", 1, 9000)
    run("teams", "delete", "a", "--keys", keys_file, env=env)
    until(lambda: "x-ratelimit-limit-requests" not in front.chat(headers=first).headers)


def test_a_teams_money_is_spent_by_the_time_that_it_takes_of_a_replica(up):
    machine = up("--instance-price", "3600")
    machine.serve(endpoint())
    key = machine.new_key("--team", "Search")
    run("teams", "set", "Search", "--budget", "$0.5/total", env=machine.env)
    until(lambda: machine.http.get("/v1/usage", headers=key).json()["budgets"])
    assert machine.chat(headers=key, max_tokens=60).is_success
    refusal = machine.chat(headers=key)
    assert "$0.5/total, which does not renew" in refusal.text and "retry-after" not in refusal.headers


def test_a_slip_in_a_teams_secret_lifts_no_limit(up):
    machine = up()
    machine.serve(endpoint())
    key = machine.new_key("--team", "search")

    def declare(entry):
        metadata = {"namespace": "davit-system", "labels": {"davit.dev/team": "true"}}
        secret = core("Secret", "search", metadata=metadata, stringData={"format": "1", "team": entry})
        run("apply", "-f", "-", stdin=json.dumps(secret), env=machine.env)

    declare("name: search\nbudgets: [0tokens/day]")
    until(lambda: machine.chat(headers=key).status_code == 429)
    declare("name: search\nbudget: [1Gtokens/day]")
    machine.await_log('the team search has a bad field "budget"')
    machine.new_key()
    assert machine.chat(headers=key).status_code == 429
    machine.stop()
    assert up().chat(headers=key).json()["error"]["code"] == "limits_unreadable"
