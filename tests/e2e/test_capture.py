"""dataCapture, into folders, SeaweedFS and moto."""

import base64
import gzip
import json
import re
import shlex
import signal

import pytest

from support import until
from support.amazon import Amazon, objects_in
from support.manifests import endpoint
from support.programs import Gateway, run
from support.scripted import serve_scripted
from support.seaweed import KEYS, aws_client

AT_ONCE = {"enabled": True, "bufferConfig": {"batchSize": 1}}
HOUR = r"\d{4}/\d\d/\d\d/\d\d/\d\d-\d\d-\d{3}-[-0-9a-f]{36}\.jsonl"


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.suffix in {".jsonl", ".gz"}
    }


def records_in(files, tier="pod"):
    return [json.loads(line) for name in sorted(files) if f"/{tier}/" in name for line in files[name].splitlines()]


def payload(record, side):
    return base64.b64decode(record["captureData"][side]["data"])


def test_three_tiers_reach_a_bucket_in_sagemakers_layout(up, env, keep, seaweed):
    env.update(KEYS, AWS_ENDPOINT_URL=seaweed[0])
    s3, machine = aws_client("s3", seaweed[0]), up()

    def behave(call):
        call.begin_stream()
        call.token("a")
        call.token("é")
        call.end_stream()

    tiers = {"sagemakerEndpoint": {"enabled": True}, "loadBalancer": {"enabled": True}, "modelPod": AT_ONCE}
    serve_scripted(machine, keep, behave, dataCapture={"s3Uri": "s3://models/my traffic/", **tiers})
    machine.await_condition("DataCaptured", saying="s3://models/my traffic/")
    direct = machine.chat(stream=True, headers={"User-Agent": 'a "b"'})
    everything = bytes(range(256)) * 3 + b"x"
    runtime = aws_client("sagemaker-runtime", machine.url)
    list(runtime.invoke_endpoint_with_response_stream(EndpointName="chat", Body=everything, InferenceId="mine")["Body"])
    machine.stop()

    files = objects_in(s3, "models", "my traffic/")
    layouts = [
        f"sme/chat/AllTraffic/{HOUR}",
        f"pod/AllTraffic/{HOUR}",
        r"alb/AWSLogs/0{12}/elasticloadbalancing/us-east-1/\d{4}/\d\d/\d\d/\S+\.log\.gz",
    ]
    assert all(re.fullmatch(f"my traffic/[0-9a-f]{{12}}/({'|'.join(layouts)})", name) for name in files), list(files)
    first, second = records_in(files)
    assert records_in(files, "sme") == [second]
    assert (payload(first, "endpointInput"), payload(first, "endpointOutput")) == (
        direct.request.content,
        direct.content,
    )
    assert (payload(second, "endpointInput"), payload(second, "endpointOutput")) == (everything, direct.content)
    assert (second["eventMetadata"]["inferenceId"], second["eventVersion"]) == ("mine", "0")
    output = first["captureData"]["endpointOutput"]
    assert (output["mode"], output["encoding"], output["observedContentType"]) == (
        "OUTPUT",
        "BASE64",
        "text/event-stream",
    )

    (log,) = (gzip.decompress(content).decode() for name, content in files.items() if "/alb/" in name)
    fields = shlex.split(log.splitlines()[0])
    assert (len(log.splitlines()), len(fields), fields[0], fields[8:10]) == (2, 30, "http", ["200", "200"])
    assert fields[12:14] == [f"POST {machine.url}/v1/chat/completions HTTP/1.1", r"a \x22b\x22"]
    assert int(fields[10]) > len(direct.request.content) and int(fields[11]) > len(direct.content)


def test_options_choose_what_a_record_holds(machine, keep, tmp_path):
    def serve(name, **options):
        capture = {"s3Uri": f"file://{tmp_path}/{name}", "modelPod": AT_ONCE | options}
        serve_scripted(machine, keep, lambda call: call.answer(call.body), name, dataCapture=capture)

    def send(name, body, media="application/json"):
        answer = machine.http.post(f"/endpoints/{name}/invocations", content=body, headers={"Content-Type": media})
        assert answer.content == body

    types = {"jsonContentTypes": ["application/json"], "csvContentTypes": ["text/csv"]}
    serve(
        "text",
        captureContentTypeHeader=types,
        captureOptions=[{"captureMode": "Input"}],
        payloadConfig={"maxPayloadSizeKB": 1},
    )
    serve("none", initialSamplingPercentage=0)
    serve("half", initialSamplingPercentage=50)
    serve("batches", bufferConfig={"batchSize": 3, "flushIntervalSeconds": 10})
    send("text", b'{"a": "\\n"}', "Application/JSON; charset=utf-8")
    send("text", ("a" + "é" * 600).encode(), "text/csv")
    send("text", b"\xff", "text/csv")
    for name, count in (("none", 20), ("half", 200), ("batches", 3)):
        for _ in range(count):
            send(name, b"{}")
    until(lambda: files_in(tmp_path / "batches"))
    send("batches", b"{}")
    until(lambda: [len(lines.splitlines()) for _, lines in sorted(files_in(tmp_path / "batches").items())] == [3, 1])
    machine.stop()

    records = [record["captureData"] for record in records_in(files_in(tmp_path / "text"))]
    assert all(list(record) == ["endpointInput"] for record in records)
    assert {
        (each["encoding"], each["data"], "truncated" in each)
        for each in (record["endpointInput"] for record in records)
    } == {
        ("JSON", '{"a": "\\n"}', False),
        ("CSV", "a" + "é" * 511, True),
        ("BASE64", "/w==", False),
    }
    assert files_in(tmp_path / "none") == {}
    assert 50 < len(records_in(files_in(tmp_path / "half"))) < 150


def test_records_outlast_an_outage_and_a_kill_and_drops_are_shown(up, env, keep, seaweed):
    front = keep(Amazon(seaweed[0]))
    front.refuses, front.refusal = lambda call: True, 503
    env.update(front.variables)
    machine = up("--spool-size", "64Ki")
    machine.serve(endpoint(dataCapture={"s3Uri": "s3://models/outage", "modelPod": AT_ONCE}))
    for number in range(40):
        assert machine.chat(content=f"{number} " * 1000, max_tokens=1).status_code == 200
    machine.await_condition("DataCaptured", status="False", saying="503")
    machine.await_condition("DataCaptured", status="False", saying="--spool-size")
    until(lambda: machine.metric("davit_capture_records_total") == 40)
    dropped = machine.metric("davit_capture_dropped_total", endpoint="chat")
    assert 0 < dropped < 40 and 0 < machine.metric("davit_capture_spool_bytes") <= 64 << 10
    machine.stop(signal.SIGKILL)

    front.refuses = lambda call: False
    machine = up()
    until(lambda: len(records_in(objects_in(front.client("s3"), "models", "outage/"))) == 40 - dropped)
    machine.await_condition("DataCaptured")
    assert machine.metric("davit_capture_spool_bytes") == 0


def test_a_missing_bucket_or_a_denied_write_is_a_condition_until_it_is_mended(up, amazon):
    machine, s3 = up(), amazon.client("s3")
    machine.serve(endpoint(dataCapture={"s3Uri": "s3://late", "modelPod": AT_ONCE | {"kmsKeyId": "alias/mine"}}))
    machine.await_condition("DataCaptured", status="False", saying="there is no bucket late")
    amazon.refuses = lambda call: call.command == "PUT"
    assert machine.chat().status_code == 200
    s3.create_bucket(Bucket="late")
    machine.await_condition("DataCaptured", status="False", saying="AccessDenied: not you")
    amazon.refuses = lambda call: False
    (name,) = until(lambda: objects_in(s3, "late"))
    stored = s3.head_object(Bucket="late", Key=name)
    assert (stored["ServerSideEncryption"], stored["SSEKMSKeyId"]) == ("aws:kms", "alias/mine")


@pytest.mark.parametrize(
    ("uri", "saying"),
    [("s3://theirs", "grants.{}.buckets"), ("s3://ours/../theirs", "not a bucket"), ("file:///tmp", "only `davit up`")],
)
def test_on_a_cluster_only_a_granted_bucket_is_written_to(tenant, operator, keep, amazon, tmp_path, uri, saying):
    (tmp_path / "grants").write_text('"*": {buckets: [ours]}')
    operator()
    tenant.apply(endpoint(replicas=0, dataCapture={"s3Uri": uri, "modelPod": AT_ONCE}))
    tenant.await_condition("DataCaptured", status="False", saying="no gateway")
    scope = ["-n", tenant.namespace, "--watch-namespace", tenant.namespace, "--grants", tmp_path / "grants"]
    keep(Gateway("gateway", *scope, env=tenant.env | amazon.variables))
    tenant.await_condition("DataCaptured", status="False", saying=saying.format(tenant.namespace))
    assert amazon.calls == []


def test_simulate_replays_what_was_captured(machine, env):
    tiers = {"sagemakerEndpoint": {"enabled": True}, "modelPod": {"enabled": True}}
    machine.serve(endpoint(endpointName="chat", invocationEndpoint="v1/chat/completions", dataCapture=tiers))
    for turn in range(12):
        messages = [{"role": "user", "content": f"story {turn % 3} " * 1500 + str(turn)}]
        body = {"messages": messages, "max_tokens": 2, "stream": turn % 2 == 0}
        machine.http.post("/endpoints/chat/invocations", json=body).raise_for_status()
    machine.stop()

    strategies = ["--strategy", "prefixaware", "--strategy", "roundrobin"]
    flags = ["--replicas", 4, "--speed", 0.01, *strategies, "-o", "json"]
    report = json.loads(run("simulate", "--trace", machine.data / "captures", *flags, env=env))
    assert (report["requests"], report["skipped_rows"]) == (12, 0)
    aware, blind = (each["hit_ratio"] for each in report["strategies"])
    assert blind == 0 and aware > 0.5
