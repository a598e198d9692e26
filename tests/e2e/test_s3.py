"""`davit pull s3://`: a real S3 server, signatures as botocore makes them, and every source of credentials."""

import json
import os
from pathlib import Path
from urllib.parse import parse_qs, unquote

import pytest
import yaml
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.caches import files_in
from support.manifests import core, endpoint, merged
from support.programs import Daemon, run
from support.seaweed import KEYS, ODD_NAMES, aws_client


def test_a_prefix_is_pulled_from_seaweedfs(seaweed, env, tmp_path):
    url, files = seaweed
    env |= KEYS | {"AWS_ENDPOINT_URL": url}
    target = tmp_path / "model"
    assert "4 files" in run("pull", "s3://models/my model/", "--to", target, env=env)
    assert {name: (target / name).read_bytes() for name in files} == files
    assert "no file matches" in run("pull", "s3://models/absent", "--to", target, env=env, code=1)
    wrong = env | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "check the credentials" in run("pull", "s3://models/my model", "--to", target, env=wrong, code=1)


def test_folder_markers_are_not_files(seaweed, env, tmp_path):
    client = aws_client("s3", seaweed[0])
    for key in ("marked/shards/0.bin", "marked/shards_$folder$", "marked/empty/", "marked/__init__.py"):
        client.put_object(Bucket="models", Key=key, Body=b"0" if key.endswith(".bin") else b"")
    run("pull", "s3://models/marked", "--to", tmp_path / "model", env=env | KEYS | {"AWS_ENDPOINT_URL": seaweed[0]})
    assert files_in(tmp_path / "model") == {"shards/0.bin": b"0", "__init__.py": b""}


def bucket_of(objects):
    """S3 itself, unlike SeaweedFS, lets a key be both an object and a prefix."""

    def serve(call):
        if "?" not in call.path:
            return call.send_range(objects[unquote(call.path).removeprefix("/models/")], {"ETag": '"1"'})
        entries = [f"<Key>{key}</Key><Size>{len(data)}</Size><ETag>1</ETag>" for key, data in objects.items()]
        listed = "".join(f"<Contents>{entry}</Contents>" for entry in entries)
        return call.answer(f"<ListBucketResult>{listed}</ListBucketResult>".encode())

    return serve


def test_an_empty_object_with_a_folders_name_is_its_marker(engine, env, tmp_path):
    objects = {"llm": b"", "llm/shards": b"", "llm/shards/0.bin": b"0", "llm/void": b"", "llm/void/": b""}
    env["AWS_ENDPOINT_URL"] = engine(bucket_of(objects)).url
    run("pull", "s3://models/llm", "--to", tmp_path / "model", env=env)
    assert files_in(tmp_path / "model") == {"shards/0.bin": b"0"}
    objects["llm/shards"] = b"data"
    assert "both a file and a folder" in run("pull", "s3://models/llm", "--to", tmp_path / "other", env=env, code=1)


def test_a_bucket_that_says_to_slow_down_is_waited_for(engine, env, tmp_path):
    aws = engine(lambda call: call.answer(b"<Error><Code>SlowDown</Code></Error>", 503))
    with Daemon("pull", "s3://models", "--to", tmp_path / "model", env=env | {"AWS_ENDPOINT_URL": aws.url}) as puller:
        puller.await_log("waiting on the rate limit of the bucket models")
        aws.behaviour = bucket_of({"a": b"a"})
        assert puller.process.wait(120) == 0
    assert files_in(tmp_path / "model") == {"a": b"a"}


@pytest.mark.parametrize(
    "mishap",
    [
        lambda call, content: call.answer(content[8 << 20 :], headers={"ETag": '"1"'}),
        lambda call, content: call.send_range(bytes(len(content)), {"ETag": '"stale"'}),
        lambda call, _: call.answer(status=400),
    ],
    ids=["a range as if it were the whole", "another version", "a refusal"],
)
def test_one_wrong_answer_neither_fails_a_pull_nor_reaches_the_file(engine, env, tmp_path, mishap):
    content, mishaps = os.urandom(9 << 20), [mishap]

    def serve(call):
        if mishaps and call.headers.get("Range", "").startswith(f"bytes={8 << 20}-"):
            return mishaps.pop()(call, content)
        return bucket_of({"a": content})(call)

    env["AWS_ENDPOINT_URL"] = engine(serve).url
    run("pull", "s3://models", "--to", tmp_path / "model", env=env)
    assert (mishaps, files_in(tmp_path / "model") == {"a": content}) == ([], True)


def with_loader(name, nvme, script, **spec):
    """Weights that come from a node's disk, or else from the bucket, by an init container of the user's."""
    mounts = {"weights": "/s3-model", "nvme": "/nvme", "model-weights-copy": "/model"}
    loader = {
        "name": "loader",
        "image": "none",
        "command": ["sh", "-ec", script],
        "volumeMounts": [{"name": volume, "mountPath": path} for volume, path in mounts.items()],
    }
    source = {
        "modelSourceType": "s3",
        "s3Storage": {"bucketName": "models", "region": "us-east-1"},
        "prefetchEnabled": True,
    }
    volumes = [{"name": "nvme", "hostPath": {"path": str(nvme), "type": "DirectoryOrCreate"}}]
    base = endpoint(name, modelSourceConfig=source, kubernetes={"initContainers": [loader], "volumes": volumes})
    return merged(base, {"spec": spec})


def test_a_loader_falls_back_to_the_bucket_only_until_the_nodes_disk_has_the_model(engine, env, up, tmp_path):
    model = {"config.json": b"{}", "shards/0.bin": b"weights"}
    aws = engine(bucket_of(model | {".gitattributes": b"*"}))
    env["AWS_ENDPOINT_URL"] = aws.url
    machine = up()
    script = 'test -z "`ls -A /model`"; test -e /nvme/config.json || cp -r /s3-model/* /nvme/; cp -r /nvme/* /model/'
    machine.serve(with_loader("first", tmp_path / "nvme", script))
    assert files_in(tmp_path / "nvme") == model
    machine.serve(with_loader("second", tmp_path / "nvme", script))
    assert [files_in(ram.readlink()) for ram in machine.data.glob("pods/*/volumes/model-weights-copy")] == [model] * 2
    assert sorted(len(files_in(source)) for source in machine.data.glob("pods/*/volumes/weights")) == [0, 3]

    volumes = [{"name": "weights", "hostPath": {"path": str(tmp_path / "nvme")}}]
    machine.serve(with_loader("third", None, "", kubernetes={"initContainers": None, "volumes": volumes}))
    assert len([call for call in aws.calls if "?" not in call.path]) == 3
    machine.davit("delete", "iec", "--all")


@pytest.mark.parametrize(
    ("folders", "code"), [(["lost+found"], 1), ([".davit-partial", "shards"], 1), (["shards"], 0)], ids=str
)
def test_while_the_bucket_is_down_only_a_folder_with_a_model_stands_in(engine, env, tmp_path, folders, code):
    env["AWS_ENDPOINT_URL"] = engine(lambda call: call.answer(status=500)).url
    for folder in folders:
        (tmp_path / "model" / folder).mkdir(parents=True)
    run("pull", "s3://models", "--to", tmp_path / "model", "--unless-in", tmp_path / "model", env=env, code=code)


@pytest.mark.parametrize("source", ["s3", "huggingface"])
def test_a_source_volume_that_the_user_mounts_is_not_the_one_in_ram(env, source):
    config = {"modelSourceType": source, "huggingFaceModel": {"modelId": "acme/tiny"}}
    without_disk = with_loader("chat", "/nvme", "true", modelSourceConfig=config)
    without_disk["spec"]["kubernetes"]["volumes"] = [{"name": "nvme", "emptyDir": {}}]
    in_worker = merged(without_disk, {"spec": {"kubernetes": None}})
    in_worker["metadata"]["annotations"] = {"davit.dev/worker-mounts": "weights:/source"}
    for manifest in (without_disk, in_worker):
        rendered = yaml.safe_load(run("render", "-f", "-", env=env, stdin=json.dumps(manifest)))
        pod = rendered["items"][0]["spec"]["template"]["spec"]
        assert [container["name"] for container in pod["initContainers"][:2]] == ["fetch-model", "prefetch-model"]
        for container in pod["initContainers"] + pod["containers"]:
            mounted = [mount["name"] for mount in container["volumeMounts"]]
            assert len(set(mounted)) == len(mounted) and set(mounted) <= {each["name"] for each in pod["volumes"]}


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


def aws_error(name, **more):
    return f"<Error><Code>{name}</Code>{''.join(f'<{k}>{v}</{k}>' for k, v in more.items())}</Error>".encode()


@pytest.mark.parametrize(
    ("location", "allowed", "files"),
    [("llm", "llm/", {"a": b"a"}), ("llm/a", "llm/", {"a": b"a"}), ("lone.gguf", "lone.gguf", {"lone.gguf": b"l"})],
)
def test_a_policy_for_one_folder_or_file_is_enough(engine, env, tmp_path, location, allowed, files):
    objects = {"llm/a": b"a", "llm-other/b": b"b", "lone.gguf": b"l"}

    def serve(call):
        prefix = parse_qs(call.path).get("prefix", [None])[0]
        if prefix is None:
            return bucket_of(objects)(call)
        if not (prefix.startswith(allowed) if allowed.endswith("/") else prefix == allowed):
            return call.answer(aws_error("AccessDenied"), 403)
        return bucket_of({key: data for key, data in objects.items() if key.startswith(prefix)})(call)

    run(
        "pull",
        f"s3://models/{location}",
        "--to",
        tmp_path / "model",
        env=env | KEYS | {"AWS_ENDPOINT_URL": engine(serve).url},
    )
    assert files_in(tmp_path / "model") == files


@pytest.mark.parametrize(
    "redirect",
    [
        lambda call: call.answer(aws_error("PermanentRedirect"), 301, {"x-amz-bucket-region": "eu-north-1"}),
        lambda call: call.answer(aws_error("AuthorizationHeaderMalformed", Region="eu-north-1"), 400),
    ],
    ids=["in a header", "in the body"],
)
def test_a_bucket_is_followed_to_its_region(engine, env, tmp_path, redirect):
    aws = engine(
        lambda call: (bucket_of({"a": b"a"}) if "/eu-north-1/s3/" in call.headers["Authorization"] else redirect)(call)
    )
    run("pull", "s3://models", "--to", tmp_path / "model", env=env | KEYS | {"AWS_ENDPOINT_URL": aws.url})
    assert (files_in(tmp_path / "model"), len(aws.calls)) == ({"a": b"a"}, 3)


def test_a_timeout_that_comes_as_a_400_is_tried_again(engine, env, tmp_path):
    aws = engine(
        lambda call: (
            bucket_of({"a": b"a"})(call) if len(aws.calls) > 3 else call.answer(aws_error("RequestTimeout"), 400)
        )
    )
    run("pull", "s3://models", "--to", tmp_path / "model", env=env | {"AWS_ENDPOINT_URL": aws.url})
    assert files_in(tmp_path / "model") == {"a": b"a"}


@pytest.mark.parametrize(
    "mishap", [lambda call: call.hang_up(), lambda call: call.answer(status=503)], ids=["silent", "busy"]
)
def test_a_metadata_service_that_fails_once_makes_nobody_anonymous(engine, env, tmp_path, mishap):
    metadata = engine(lambda call: (imitate_aws if len(metadata.calls) > 1 else mishap)(call))
    aws = engine(
        lambda call: imitate_aws(call) if call.headers["Authorization"] else call.answer(aws_error("AccessDenied"), 403)
    )
    env |= {
        "AWS_ENDPOINT_URL": aws.url,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.url,
        "AWS_EC2_METADATA_DISABLED": "false",
    }
    assert "3 files" in run("pull", "s3://models", "--to", tmp_path / "model", env=env)
