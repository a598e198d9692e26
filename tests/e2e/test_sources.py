"""`davit pull` from web servers, archives and Cloud Storage, and the store that `davit models` looks after."""

import base64
import hashlib
import io
import json
import os
import tarfile
import zipfile
from urllib.parse import parse_qs, parse_qsl, unquote, urlsplit

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.caches import files_in
from support.programs import run

BIG = os.urandom(20 << 20)


@pytest.fixture
def target(tmp_path):
    return tmp_path / "models/tiny"


@pytest.fixture
def pull(env, target):
    return lambda uri, *flags, to=target, **options: run("pull", uri, "--to", to, *flags, env=env, **options)


def chunked(call):
    call.begin(200, {"Transfer-Encoding": "chunked"})
    call.chunk(BIG)
    call.chunk(b"")


@pytest.mark.parametrize(
    "behaviour",
    [
        lambda call: call.send_range(BIG, {"ETag": '"1"'}),
        lambda call: call.answer(BIG, headers={"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}),
        chunked,
    ],
    ids=["ranges", "no ranges", "no length"],
)
def test_a_file_arrives_from_any_kind_of_server(engine, pull, target, behaviour):
    said = pull(f"{engine(behaviour).url}/a/my%20model.gguf?signature=secret")
    assert files_in(target) == {"my model.gguf": BIG}
    assert "secret" not in said + (target / ".davit-model.json").read_text()
    assert hashlib.sha256(BIG).hexdigest() in (target / ".davit-model.json").read_text()


def test_headers_stay_with_their_server_which_is_asked_once_for_all_ranges(engine, env, pull):
    storage = engine(lambda call: call.send_range(BIG, {"ETag": '"1"'}))
    site = engine(lambda call: call.answer(b"", 302, {"Location": f"{storage.url}/signed"}))
    env["DAVIT_SOURCE_HEADERS"] = "X-Token: secret"
    pull(f"{site.url}/model.bin")
    assert [call.headers["X-Token"] for call in site.calls] == ["secret"] * 2
    assert [call.headers["X-Token"] for call in storage.calls] == [None] * 4


def test_a_file_that_changes_or_has_another_hash_is_not_published(engine, pull, target):
    server = engine(lambda call: call.send_range(BIG, {"ETag": f'"{len(call.server.calls) > 1}"'}))
    assert "has changed since it was listed" in pull(f"{server.url}/model.bin", code=1)
    assert "does not match its checksum" in pull(f"{server.url}/model.bin#sha256={'0' * 64}", code=1)
    assert not target.exists()
    pull(f"{server.url}/model.bin#sha256={hashlib.sha256(BIG).hexdigest()}")


def tar_of(*entries, mode="w:gz"):
    """An entry is a name with content, or with a type and a link's target."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=mode) as archive:
        for name, *rest in entries:
            info = tarfile.TarInfo(name)
            if len(rest) == 1:
                info.size = len(rest[0])
            else:
                info.type, info.linkname = rest
            archive.addfile(info, io.BytesIO(rest[0]) if len(rest) == 1 else None)
    return output.getvalue()


def zip_of(*entries):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return output.getvalue()


PLAIN = [("./config.json", b"{}"), ("sub/模型.bin", b"weights"), ("empty", b"")]


@pytest.mark.parametrize(
    ("name", "content"),
    [("m.tar.gz", tar_of(*PLAIN)), ("m.tar", tar_of(*PLAIN, mode="w")), ("m.ZIP", zip_of(*PLAIN))],
    ids=["tar.gz", "tar", "zip"],
)
def test_an_archive_is_unpacked_once_and_again_when_damaged(engine, pull, target, name, content):
    server = engine(lambda call: call.send_range(content, {"ETag": '"1"'}))
    for calls in (2, 3):
        pull(f"{server.url}/{name}")
        assert len(server.calls) == calls
    (target / "config.json").write_bytes(b"[]")
    pull(f"{server.url}/{name}")
    assert files_in(target) == {"config.json": b"{}", "sub/模型.bin": b"weights", "empty": b""}


def test_links_inside_an_archive_become_files(pull, target, tmp_path):
    links = [("a", tarfile.SYMTYPE, "b"), ("b", tarfile.SYMTYPE, "sub"), ("sub/y", tarfile.LNKTYPE, "sub/x")]
    (tmp_path / "m.tgz").write_bytes(tar_of(("sub/x", b"1"), *links))
    pull(f"file://{tmp_path}/m.tgz")
    assert files_in(target) == {f"{folder}/{name}": b"1" for folder in ("a", "b", "sub") for name in "xy"}


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        (tar_of(("../escape", b"x")), "outside the model's folder"),
        (tar_of(("/absolute", b"x")), "outside the model's folder"),
        (tar_of(("a/link", tarfile.SYMTYPE, "../../x")), "outside the model's folder"),
        (tar_of(("link", tarfile.SYMTYPE, "/etc/passwd")), "outside the model's folder"),
        (tar_of(("link", tarfile.LNKTYPE, "../x")), "outside the model's folder"),
        (tar_of(("x", b"1"), ("loop", tarfile.SYMTYPE, "loop")), "leads nowhere"),
        (tar_of(("device", tarfile.CHRTYPE, "")), "not a file"),
        (tar_of(("a", b"1"), ("a/b", b"2")), "both a file and a folder"),
        (tar_of(("a", BIG[:99999]))[:50000], "cannot unpack"),
        (b"<html>Sign in</html>", "cannot unpack"),
    ],
    ids=range(10),
)
def test_a_bad_archive_is_refused_and_leaves_no_model(pull, target, tmp_path, content, saying):
    (tmp_path / "m.tgz").write_bytes(content)
    assert saying in pull(f"file://{tmp_path}/m.tgz", code=1)
    assert not target.exists()


OBJECTS = {
    "my model/a b.bin": BIG,
    "my model/sub": b"",
    "my model/sub/": b"",
    "my model/sub/c": b"c",
    "my model 2/other": b"x",
}


@pytest.fixture
def cloud_storage(engine, env):
    def serve(call):
        url = urlsplit(call.path)
        if call.headers["Authorization"] != "Bearer granted":
            return call.answer({"error": {"message": "no access"}}, 401)
        if name := unquote(url.path.removeprefix("/storage/v1/b/models/o")[1:]):
            return call.send_range(OBJECTS[name], {"x-goog-generation": "7"})
        page = int(parse_qs(url.query).get("pageToken", [0])[0])
        name = list(OBJECTS)[page]
        more = {"nextPageToken": str(page + 1)} if page + 1 < len(OBJECTS) else {}
        return call.answer({"items": [{"name": name, "size": str(len(OBJECTS[name])), "generation": "7"}], **more})

    env["STORAGE_EMULATOR_HOST"] = engine(serve).url


@pytest.mark.usefixtures("cloud_storage")
def test_cloud_storage_is_read_with_a_service_accounts_key(engine, env, pull, target, tmp_path):
    assert "no Google credentials were found" in pull("gs://models/my model", code=1)
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    tokens = engine(lambda call: call.answer({"access_token": "granted", "expires_in": 3600}))
    account = {"type": "service_account", "client_email": "a@b", "private_key": pem.decode(), "token_uri": tokens.url}
    (tmp_path / "key.json").write_text(json.dumps(account))
    env["GOOGLE_APPLICATION_CREDENTIALS"] = str(tmp_path / "key.json")
    pull("gs://models/my model")
    assert files_in(target) == {"a b.bin": BIG, "sub/c": b"c"}

    (call,) = tokens.calls
    signed, signature = parse_qs(call.body.decode())["assertion"][0].rsplit(".", 1)
    key.public_key().verify(
        base64.urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
    )
    assert json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))["iss"] == "a@b"


@pytest.mark.usefixtures("cloud_storage")
def test_cloud_storage_is_read_with_the_machines_identity(engine, env, pull):
    metadata = engine(lambda call: call.answer({"access_token": "granted", "expires_in": 3600}))
    env["GCE_METADATA_HOST"] = metadata.url.removeprefix("http://")
    assert "2 files" in pull("gs://models/my model")
    assert [call.headers["Metadata-Flavor"] for call in metadata.calls] == ["Google"]


@pytest.mark.usefixtures("cloud_storage")
@pytest.mark.parametrize(
    "mishap", [lambda call: call.hang_up(), lambda call: call.answer(status=503)], ids=["silent", "busy"]
)
def test_a_metadata_server_that_fails_once_makes_nobody_anonymous(engine, env, pull, mishap):
    metadata = engine(
        lambda call: call.answer({"access_token": "granted"}) if len(metadata.calls) > 1 else mishap(call)
    )
    env["GCE_METADATA_HOST"] = metadata.url.removeprefix("http://")
    assert "2 files" in pull("gs://models/my model")


@pytest.mark.usefixtures("cloud_storage")
@pytest.mark.parametrize(("source", "impersonates"), [("file", False), ("url", True), ("aws", False)])
def test_cloud_storage_is_read_with_an_external_account(engine, env, pull, tmp_path, source, impersonates):
    def serve(call):
        if call.path == "/subject":
            return call.answer({"id": f"proof for {call.headers['Metadata']}"})
        if call.path == "/impersonate":
            return call.answer({"accessToken": call.headers["Authorization"].replace("Bearer federated", "granted")})
        return call.answer({"access_token": "federated" if impersonates else "granted", "expires_in": 3600})

    google = engine(serve)
    (tmp_path / "token").write_text("proof\n")
    as_json = {"type": "json", "subject_token_field_name": "id"}
    sources = {
        "file": {"file": str(tmp_path / "token")},
        "url": {"url": f"{google.url}/subject", "headers": {"Metadata": "us"}, "format": as_json},
        "aws": {
            "environment_id": "aws1",
            "regional_cred_verification_url": "https://sts.{region}.test/?Action=GetCallerIdentity",
        },
    }
    account = {
        "type": "external_account",
        "audience": "//pool",
        "subject_token_type": "jwt",
        "token_url": f"{google.url}/sts",
    }
    account |= {"credential_source": sources[source]}
    if impersonates:
        account["service_account_impersonation_url"] = f"{google.url}/impersonate"
    (tmp_path / "account.json").write_text(json.dumps(account))
    env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"), "AWS_REGION": "eu-west-1"}
    env |= {"AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "secret"}
    assert "2 files" in pull("gs://models/my model")

    (form,) = [dict(parse_qsl(call.body.decode())) for call in google.calls if call.path == "/sts"]
    assert (form["grant_type"], form["audience"]) == ("urn:ietf:params:oauth:grant-type:token-exchange", "//pool")
    assert form["scope"].endswith("cloud-platform" if impersonates else "read_only")
    if source != "aws":
        assert form["subject_token"] == {"file": "proof", "url": "proof for us"}[source]
        return
    signed = json.loads(unquote(form["subject_token"]))
    headers = {each["key"].lower(): each["value"] for each in signed["headers"]}
    assert (signed["method"], headers["host"], headers["x-goog-cloud-target-resource"]) == (
        "POST",
        "sts.eu-west-1.test",
        "//pool",
    )
    assert (
        "/eu-west-1/sts/aws4_request, SignedHeaders=host;x-amz-date;x-goog-cloud-target-resource"
        in headers["authorization"]
    )


def test_a_glob_picks_among_local_files(pull, target, tmp_path):
    (tmp_path / "c++").mkdir()
    for name in ("a.gguf", "b.bin"):
        (tmp_path / "c++" / name).write_bytes(b"x")
    pull(f"file://{tmp_path}/c++/*.gguf")
    assert list(files_in(target)) == ["a.gguf"]


def test_a_store_is_listed_and_pruned_of_what_nothing_uses(hub, env, pull, tmp_path):
    store = ["--store", tmp_path / "store"]
    pull("hf://acme/tiny/model.bin", *store, to=tmp_path / "gone")
    pull("hf://acme/tiny/gguf", *store, to=tmp_path / "kept")
    (tmp_path / "gone/model.bin").unlink()

    def listed():
        models = json.loads(run("models", "list", "-o", "json", *store, env=env))
        return [(each["model"], each["commit"], each["inUse"]) for each in models]

    assert listed() == [("hf://acme/tiny/gguf", hub.head, True), ("hf://acme/tiny/model.bin", hub.head, False)]
    assert "has no model" in run("models", "prune", "hf://acme/other", *store, env=env, code=1)
    assert "1 MiB freed" in run("models", "prune", *store, env=env)
    assert listed() == [("hf://acme/tiny/gguf", hub.head, True)]
    assert len(list((tmp_path / "store/blobs").iterdir())) == 2
