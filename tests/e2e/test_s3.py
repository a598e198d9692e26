"""`davit pull s3://`: a real S3 server, signatures as botocore makes them, and every source of credentials."""

import json
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.manifests import core, endpoint
from support.programs import run
from support.seaweed import KEYS, ODD_NAMES


def test_a_prefix_is_pulled_from_seaweedfs(seaweed, env, tmp_path):
    url, files = seaweed
    env |= KEYS | {"AWS_ENDPOINT_URL": url}
    target = tmp_path / "model"
    assert "4 files" in run("pull", "s3://models/my model/", "--to", target, env=env)
    assert {name: (target / name).read_bytes() for name in files} == files
    assert "no file matches" in run("pull", "s3://models/absent", "--to", target, env=env, code=1)
    wrong = env | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "check the credentials" in run("pull", "s3://models/my model", "--to", target, env=wrong, code=1)


def test_an_endpoint_fetches_with_its_own_credentials(seaweed, machine):
    source = {
        "modelSourceType": "s3",
        "s3Storage": {"bucketName": "models", "region": "us-east-1"},
        "modelLocation": "my model",
    }
    machine.serve(
        endpoint("chat", {"davit.dev/source-credentials": "bucket"}, kubernetes=None, modelSourceConfig=source),
        core("Secret", "bucket", stringData=KEYS | {"AWS_ENDPOINT_URL": seaweed[0]}),
    )
    (weights,) = machine.data.glob("pods/*/volumes/weights")
    assert (weights / ODD_NAMES[0]).read_bytes() == seaweed[1][ODD_NAMES[0]]


def issued(name):
    return {
        "AccessKeyId": name,
        "SecretAccessKey": "secret",
        "SessionToken": f"{name}-token",
        "Expiration": "2999-01-01T00:00:00Z",
    }


def imitate_aws(call):
    """S3 with one file to a page, STS, the container's agent and instance metadata."""
    if call.path.startswith("/models/?"):
        page = int(parse_qs(call.path).get("continuation-token", ["+0"])[0])
        entry = f"<Key>{ODD_NAMES[page].replace('&', '&amp;')}</Key><Size>1</Size><ETag>&quot;1&quot;</ETag>"
        more = f"<IsTruncated>{str(page < 2).lower()}</IsTruncated>"
        more += f"<NextContinuationToken>+{page + 1}</NextContinuationToken>"
        return call.answer(f"<ListBucketResult><Contents>{entry}</Contents>{more}</ListBucketResult>".encode())
    if call.path.startswith("/models/"):
        return call.answer(b"x", headers={"ETag": '"1"'})
    if call.command == "POST":
        form = parse_qs(call.body.decode())
        fields = issued(form["RoleArn"][0] + form.get("WebIdentityToken", [""])[0])
        return call.answer(
            f"<R><Credentials>{''.join(f'<{k}>{v}</{k}>' for k, v in fields.items())}</Credentials></R>".encode()
        )
    if call.path == "/agent":
        return call.answer(issued(f"agent-{call.headers['Authorization']}"))
    if call.command == "PUT":
        return call.answer(b"session")
    if call.headers["X-aws-ec2-metadata-token"] != "session":
        return call.answer(status=401)
    return call.answer(b"node" if call.path.endswith("/") else issued(f"instance-{call.path.rpartition('/')[2]}"))


def assert_signed_like_botocore(url, call, signer):
    names = call.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest(call.method, url + call.path, {name: call.headers[name] for name in names}, call.body)
    request.context["timestamp"] = call.headers["X-Amz-Date"]
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert call.headers["Authorization"].endswith(f"Signature={expected}")


PROFILES = """
[profile plain]
aws_access_key_id = plain\r
aws_secret_access_key=secret
; a comment
[profile assumed]
role_arn = role
source_profile = plain
[profile process]
credential_process = cat "$HOME/issued.json"
"""


@pytest.mark.parametrize(
    ("variables", "access_key"),
    [
        ({"AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_PROFILE": "plain"}, "given"),
        ({"AWS_PROFILE": "plain"}, "plain"),
        ({"AWS_PROFILE": "assumed"}, "role"),
        ({"AWS_PROFILE": "process"}, "process"),
        ({"AWS_ROLE_ARN": "web-", "AWS_WEB_IDENTITY_TOKEN_FILE": "{home}/token"}, "web-proof"),
        (
            {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": "{url}/agent",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "{home}/token",
            },
            "agent-proof",
        ),
        ({"AWS_EC2_METADATA_SERVICE_ENDPOINT": "{url}", "AWS_EC2_METADATA_DISABLED": "false"}, "instance-node"),
        ({"AWS_EC2_METADATA_SERVICE_ENDPOINT": "{url}"}, None),
    ],
)
def test_credentials_are_found_and_sign_as_botocore_does(engine, env, variables, access_key):
    aws, home = engine(imitate_aws), Path(env["HOME"])
    (home / ".aws").mkdir()
    (home / ".aws/config").write_text(PROFILES)
    (home / "token").write_text("proof\n")
    (home / "issued.json").write_text(json.dumps(issued("process")))
    env |= {name: value.format(home=home, url=aws.url) for name, value in variables.items()}
    assert "3 files" in run(
        "pull",
        "s3://models",
        "--to",
        home / "model",
        env=env | {"AWS_ENDPOINT_URL": aws.url, "AWS_REGION": "eu-west-1"},
    )

    to_s3 = [call for call in aws.calls if call.path.startswith("/models/")]
    assert len(to_s3) == 6
    if access_key is None:
        assert {call.headers["Authorization"] for call in aws.calls} == {None}
        return
    for call in to_s3:
        assert f"Credential={access_key}/" in call.headers["Authorization"]
        assert call.headers["X-Amz-Security-Token"] == (
            None if access_key in ("given", "plain") else f"{access_key}-token"
        )
        assert_signed_like_botocore(aws.url, call, S3SigV4Auth(Credentials(access_key, "secret"), "s3", "eu-west-1"))
    if access_key == "role":
        assert_signed_like_botocore(
            aws.url, aws.calls[0], SigV4Auth(Credentials("plain", "secret"), "sts", "eu-west-1")
        )


def test_an_object_that_changes_during_a_pull_is_not_published(engine, env, tmp_path):
    aws = engine(lambda call: imitate_aws(call) if "?" in call.path else call.answer(b"y", headers={"ETag": '"2"'}))
    assert "has changed since" in run(
        "pull", "s3://models", "--to", tmp_path / "model", env=env | {"AWS_ENDPOINT_URL": aws.url}, code=1
    )
    assert not (tmp_path / "model").exists()
