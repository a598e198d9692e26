"""Tokens from a real OpenID provider, and from a real API server."""

import base64
import json

import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

from support import until
from support.issuer import AUDIENCE, Issuer, signing_key
from support.programs import Gateway, run, usage_rows
from support.servers import using

CLIENTS = {
    "indexer": {"groups": ["staff", "ml-search"], "https://example.com/tier": "gold"},
    "intern": {"groups": ["staff"]},
    "stranger": {"groups": []},
}
RULES = [
    {"claims": {"groups": "ml-*", "https://example.com/tier": "gold"}, "team": "{groups}"},
    {"claims": {"groups": "staff"}, "team": "staff", "models": ["small"], "requestsPerMinute": 2},
    {"team": "anyone", "models": ["{absent}"]},
]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def outcome(front, token, model="chat"):
    answer = front.chat(model, headers=bearer(token))
    return 200 if answer.is_success else (answer.status_code, answer.json()["error"]["code"])


def rules_file(folder, **issuer):
    path = folder / "sign-in.yaml"
    path.write_text(json.dumps({"issuers": [{"name": "corp", "audience": AUDIENCE, "rules": RULES} | issuer]}))
    return path


@pytest.fixture
def issuer(keep, env):
    return keep(Issuer(env, CLIENTS))


@pytest.fixture
def start(issuer, engine, gateway, tmp_path):
    return lambda *flags: gateway([engine()], "--sign-in", rules_file(tmp_path, url=issuer.url), *flags)


def test_claims_give_a_team_grants_and_limits_and_use_is_counted_for_the_subject(issuer, start, env, tmp_path):
    front = start("--usage-dir", tmp_path / "usage")
    assert front.chat().status_code == 401
    assert outcome(front, issuer.token("indexer")) == 200
    assert outcome(front, issuer.token("stranger")) == (403, "token_not_granted")
    assert [outcome(front, issuer.token("intern"), model) for model in ("chat", "small", "small", "small")] == [
        (404, "model_not_found"),
        200,
        200,
        (429, "rate_limit_exceeded"),
    ]
    front.stop()
    rows = usage_rows(env, "--usage-dir", tmp_path / "usage", "--by", "team,key")
    assert [(row["team"], row["key"], row["requests"]) for row in rows] == [
        ("ml-search", "corp:indexer", 1),
        ("staff", "corp:intern", 4),
    ]


@pytest.mark.parametrize("limit", [{"requestsPerMinute": 1}, {"budgets": ["1tokens/day"]}], ids=str)
def test_a_subjects_other_token_lifts_no_limit_and_gains_none(issuer, engine, gateway, tmp_path, limit):
    rules = [{"claims": {"tier": "trial"}, "team": "a"} | limit, {"team": "a"}]
    front = gateway([engine(using(5, 5))], "--sign-in", rules_file(tmp_path, url=issuer.url, rules=rules))
    key = RSAKey.import_key(issuer.keys[0])
    claims = {"iss": issuer.url, "sub": "one", "aud": AUDIENCE, "exp": 4_000_000_000}
    limited, free = (jwt.encode({"alg": "RS256"}, claims | more, key) for more in ({"tier": "trial"}, {}))
    statuses = [front.chat(headers=bearer(token)).status_code for token in (limited, limited, free, limited, free)]
    assert statuses == [200, 429, 200, 429, 200]


def test_a_token_that_has_expired_is_for_another_or_is_not_the_issuers_is_refused(issuer, start, keep, env):
    front = start()
    brief, good = issuer.token("indexer", lifetime=3), issuer.token("indexer")
    assert outcome(front, brief) == outcome(front, good) == 200

    header, payload, signature = good.split(".")
    claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    own = RSAKey.import_key(issuer.keys[0])

    def signed(key=own, algorithm="RS256", **changes):
        changed = {name: value for name, value in (claims | changes).items() if value is not None}
        return jwt.encode({"alg": algorithm, "kid": own.kid}, changed, key)

    assert outcome(front, signed(aud=["other", AUDIENCE])) == 200
    refused = {
        "another audience": issuer.token("indexer", audience="urn:other"),
        "another issuer": keep(Issuer(env, CLIENTS)).token("indexer"),
        "edited": f"{header}.{signed(sub='other').split('.')[1]}.{signature}",
        "unsigned": base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=") + f".{payload}.",
        "a shared secret": signed(OctKey.import_key(own.as_dict(private=False)["n"]), "HS256"),
        "another key": signed(RSAKey.generate_key()),
        "no expiry": signed(exp=None),
        "too early": signed(nbf=claims["exp"]),
        "malformed": "eyJ.%%.",
    }
    assert {name: outcome(front, token) for name, token in refused.items()} == dict.fromkeys(
        refused, (401, "invalid_token")
    )
    until(lambda: outcome(front, brief) == (401, "expired_token"))


def test_a_new_key_is_accepted_with_its_first_token_and_a_withdrawn_one_no_longer(issuer, start):
    front = start()
    tokens = [issuer.token("indexer")]
    assert outcome(front, tokens[0]) == 200
    issuer.stop()
    issuer.start(signing_key("ES256"), *issuer.keys)
    tokens.append(issuer.token("indexer"))
    assert [outcome(front, token) for token in reversed(tokens)] == [200, 200]

    issuer.stop()
    issuer.start(signing_key("PS256"), issuer.keys[0])
    tokens.append(issuer.token("indexer"))
    assert [outcome(front, token) for token in reversed(tokens)] == [200, 200, (401, "invalid_token")]


def test_while_the_issuer_is_down_its_known_keys_hold_and_others_are_said_to_be_unknown(
    issuer, start, new_key, keys_file
):
    key = new_key()
    earlier = start()
    used, unused = issuer.token("indexer"), issuer.token("intern")
    assert outcome(earlier, used) == 200
    issuer.stop()
    later = start("--keys", keys_file)
    assert outcome(earlier, used) == outcome(earlier, unused, "small") == later.chat(headers=key).status_code == 200
    assert (outcome(later, used), later.metric("davit_issuer_up")) == ((503, "issuer_unavailable"), 0)
    assert "cannot get the keys of the issuer corp" in later.log()
    issuer.start(*issuer.keys)
    assert (outcome(later, used), later.metric("davit_issuer_up")) == (200, 1)


def test_a_service_account_signs_in_as_its_namespace(tenant, plane, keep, tmp_path):
    rule = {"claims": {"kubernetes.io/serviceaccount/name": "app"}, "team": "{kubernetes.io/namespace}"}
    rules = rules_file(tmp_path, name="cluster", serviceAccounts=True, audience="davit", rules=[rule])
    scope = ["-n", tenant.namespace, "--watch-namespace", tenant.namespace]
    front = keep(Gateway("gateway", *scope, "--sign-in", rules, env=tenant.env))
    for name in ("app", "other"):
        tenant.kubectl("create", "serviceaccount", name)

    def ask(name, *flags):
        return front.http.get("/v1/usage", headers=bearer(tenant.kubectl("create", "token", name, *flags).strip()))

    caller = ask("app", "--audience=davit").json()
    assert (caller["key"], caller["team"]) == (
        f"cluster:system:serviceaccount:{tenant.namespace}:app",
        tenant.namespace,
    )
    assert ask("other", "--audience=davit").status_code == 403
    assert 'its audience is not "davit"' in ask("app").json()["error"]["message"]


@pytest.mark.parametrize(
    ("issuer_fields", "message"),
    [
        ({"url": "http://login.example.com"}, "issuers[0].url: keys from http://login.example.com could be replaced"),
        ({}, "give either a url or serviceAccounts"),
        ({"serviceAccounts": True}, "which only a cluster has"),
        ({"url": "https://localhost", "rules": [{"team": "a", "model": ["b"]}]}, 'did you mean "models"'),
        ({"url": "https://localhost", "rules": [{"team": "a", "models": []}]}, "rules[0].models"),
        ({"url": "https://localhost", "rules": [{"team": "a b"}]}, "rules[0].team: a team's name"),
        ({"url": "https://localhost", "rules": [{"team": "a", "budgets": ["5"]}]}, '"5" is not a budget'),
    ],
)
def test_rules_that_cannot_work_are_refused_by_name(env, tmp_path, issuer_fields, message):
    listen = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--backend", "http://127.0.0.1:9"]
    path = rules_file(tmp_path, **issuer_fields)
    assert message in run("gateway", *listen, "--sign-in", path, env=env, code=2 if "cluster" in message else 1)
