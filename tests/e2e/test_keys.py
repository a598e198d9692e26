"""A key's life: its name, expiry and last use, edits, rotation, and declaring one by its hash."""

import hashlib
import json
import subprocess
from datetime import UTC, datetime

from botocore.exceptions import ClientError

from support import DAVIT, until
from support.manifests import core, endpoint
from support.programs import run, usage_rows
from support.seaweed import aws_client


def status(machine, token):
    return machine.http.get("/v1/models", headers={"X-Api-Key": token}).status_code


def keys(machine, *words):
    return run("keys", *words, env=machine.env).strip()


def listed(machine):
    return {key["id"]: key for key in json.loads(keys(machine, "list", "-o", "json"))}


def signer(machine, key_id):
    """Whether the gateway takes the credentials that the key has now."""
    secret = json.loads(keys(machine, "aws", key_id, "-o", "json"))["SecretAccessKey"]

    def is_accepted():
        try:
            return bool(aws_client("sagemaker", machine.url, key_id, secret).list_endpoints())
        except ClientError:
            return False

    return is_accepted


def test_a_key_expires_and_an_edit_changes_only_what_it_names(machine):
    made = json.loads(keys(machine, "create", "--name", "nightly job", "--max-concurrent", 3, "-o", "json"))
    assert listed(machine)[made["id"]]["lastUsed"] is None
    until(lambda: status(machine, "wrong") == 401 and status(machine, made["token"]) == 200)
    signs = signer(machine, made["id"])
    keys(machine, "edit", made["id"], "--expires-in", "1s")
    until(lambda: "expired_api_key" in machine.chat(headers={"X-Api-Key": made["token"]}).text)
    assert " expired " in keys(machine, "list") and not signs()

    keys(machine, "edit", made["id"], "--expires-in", "90d", "--grant-model", "chat")
    until(lambda: status(machine, made["token"]) == 200)
    key = listed(machine)[made["id"]]
    assert (key["name"], key["maxConcurrency"], key["models"]) == ("nightly job", 3, ["chat"])
    assert (datetime.fromisoformat(key["expires"]) - datetime.fromisoformat(key["created"])).days == 90
    assert signs()


def test_rotation_keeps_the_id_and_its_history_and_ends_the_old_token_and_signature(machine):
    machine.serve(endpoint())
    first = machine.new_key()["Authorization"].split()[1]
    (key_id,) = listed(machine)
    first_signs = signer(machine, key_id)
    assert machine.chat(headers={"X-Api-Key": first}).is_success

    second = keys(machine, "rotate", key_id, "--grace", "1h")
    until(lambda: status(machine, second) == 200)
    second_signs = signer(machine, key_id)
    assert (status(machine, first), first_signs(), second_signs()) == (200, True, True)

    third = keys(machine, "rotate", key_id, "--grace", "1s")
    until(lambda: [status(machine, token) for token in (first, second, third)] == [401, 401, 200])
    assert (first_signs(), second_signs(), signer(machine, key_id)()) == (False, False, True)
    before = datetime.now(UTC).replace(microsecond=0)
    assert machine.chat(headers={"X-Api-Key": third}).is_success
    until(lambda: [(row["key"], row["requests"]) for row in usage_rows(machine.env, "--by", "key")] == [(key_id, 2)])
    assert before <= datetime.fromisoformat(listed(machine)[key_id]["lastUsed"]) <= datetime.now(UTC)

    keys(machine, "revoke", key_id)
    assert "is revoked" in run("keys", "rotate", key_id, env=machine.env, code=1)


def test_a_key_can_be_declared_by_its_hash_under_any_name_and_still_be_revoked(machine):
    digests = {token: hashlib.sha256(token.encode()).hexdigest() for token in ("by hand", "printed")}
    entry = f"id: ci-prod\nteam: tools\ntokenSha256: {digests['by hand']}\nexpires: 2099-01-01T00:00:00+01:00\n"
    metadata = {"namespace": "davit-system", "labels": {"davit.dev/key": "true"}}
    by_hand = core("Secret", "any-name", metadata=metadata, stringData={"format": "1", "key": entry})
    printed = keys(machine, "create", "--manifest", "--token-sha256", digests["printed"], "--budget", "1usd/day")
    assert listed(machine) == {}
    for manifest in (json.dumps(by_hand), printed):
        run("apply", "-f", "-", stdin=manifest, env=machine.env)
    until(lambda: [status(machine, token) for token in (*digests, "other")] == [200, 200, 401])
    rotated = keys(machine, "rotate", "ci-prod")
    until(lambda: [status(machine, token) for token in ("by hand", rotated)] == [401, 200])
    keys(machine, "revoke", rotated)
    until(lambda: status(machine, rotated) == 401)
    assert len(listed(machine)) == 2


def test_a_grant_that_names_no_model_is_warned_of(machine):
    machine.serve(endpoint())

    def warning_for(model):
        words = [DAVIT, "keys", "create", "--grant-model", model]
        return subprocess.run(words, env=machine.env, capture_output=True, text=True, check=True).stderr

    assert "warning" not in warning_for("chat")
    assert 'serves the model "chta"; did you mean "chat"?' in warning_for("chta")
    machine.await_log('is granted "chta", which names no model')
    assert machine.log().count("names no model") == 1
