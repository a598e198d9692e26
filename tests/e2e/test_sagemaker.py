"""Unmodified boto3 against the gateway."""

import datetime
import json

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError, EventStreamError

from support import http_client, until
from support.manifests import endpoint
from support.programs import run
from support.scripted import serve_scripted
from support.seaweed import aws_client

CHAT = json.dumps({"messages": [{"role": "user", "content": "hello"}], "max_tokens": 3})


def make_key(machine, *flags):
    key = json.loads(run("keys", "create", "-o", "json", *flags, env=machine.env))
    signing = json.loads(run("keys", "aws", key["id"], "-o", "json", env=machine.env))
    return signing["AccessKeyId"], signing["SecretAccessKey"]


def fault(call, **arguments):
    try:
        call(**arguments)
    except ClientError as error:
        return error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]["Code"]
    return None


def test_boto3_describes_invokes_and_streams_with_a_key(machine):
    tags = [{"name": "team", "value": "a b"}]
    machine.serve(
        endpoint(endpointName="Public", invocationEndpoint="v1/chat/completions", modelVersion="7", tags=tags)
    )
    key = make_key(machine)
    control, runtime = (aws_client(service, machine.url, *key) for service in ("sagemaker", "sagemaker-runtime"))
    until(lambda: fault(aws_client("sagemaker", machine.url).list_endpoints) and not fault(control.list_endpoints))

    control.get_waiter("endpoint_in_service").wait(EndpointName="Public", WaiterConfig={"Delay": 1})
    described = control.describe_endpoint(EndpointName="Public")
    status = machine.endpoint()["status"]["endpoints"]["sagemaker"]
    assert (status["state"], status["endpointArn"]) == ("CreationCompleted", described["EndpointArn"])
    assert status["modelArn"] == "arn:aws-local:sagemaker:davit:000000000000:model/chat/7"
    assert described["ProductionVariants"][0]["CurrentInstanceCount"] == 1
    assert {"Key": "team", "Value": "a b"} in control.list_tags(ResourceArn=described["EndpointArn"])["Tags"]
    assert fault(control.describe_endpoint, EndpointName="other") == (400, "ValidationException")
    assert fault(control.delete_endpoint, EndpointName="Public") == (400, "UnknownOperationException")

    answer = runtime.invoke_endpoint(EndpointName="Public", Body=CHAT, ContentType="application/json")
    assert (answer["InvokedProductionVariant"], answer["ContentType"]) == ("AllTraffic", "application/json")
    assert json.load(answer["Body"])["usage"]["completion_tokens"] == 3
    streamed = json.dumps(json.loads(CHAT) | {"stream": True})
    answer = runtime.invoke_endpoint_with_response_stream(
        EndpointName="Public", Body=streamed, ContentType="application/json"
    )
    text = b"".join(event["PayloadPart"]["Bytes"] for event in answer["Body"])
    assert answer["ContentType"].startswith("text/event-stream")
    assert text.count(b'"content"') >= 3 and text.endswith(b"data: [DONE]\n\n")
    assert fault(runtime.invoke_endpoint, EndpointName="other", Body=CHAT) == (400, "ValidationError")
    assert fault(runtime.invoke_endpoint, EndpointName="Public", Body=CHAT, TargetVariant="B") == (
        400,
        "ValidationError",
    )

    machine.apply(endpoint("late", endpointName="Public", replicas=0))
    machine.await_condition("NamesClaimed", "late", "False")
    assert machine.endpoint("late")["status"]["endpoints"] == {"sagemaker": {"state": "CreationFailed"}}


def test_only_a_fresh_signature_of_a_granted_key_gets_through(machine, keep):
    engine = serve_scripted(machine, keep, lambda call: call.answer(call.body))
    key, narrow = make_key(machine, "--team", "search"), make_key(machine, "--grant-model", "other")

    def invoke(*credentials):
        return fault(
            aws_client("sagemaker-runtime", machine.url, *credentials).invoke_endpoint, EndpointName="chat", Body=b"x"
        )

    until(lambda: invoke(*narrow) == (400, "ValidationError") and invoke(*key) is None)
    assert aws_client("sagemaker", machine.url, *narrow).list_endpoints()["Endpoints"] == []
    served = len(engine.calls)
    assert invoke(key[0], narrow[1]) == (403, "InvalidSignatureException")
    assert invoke("unknown", key[1]) == (403, "UnrecognizedClientException")
    url = f"{machine.url}/endpoints/chat/invocations"
    assert machine.http.post(url).headers["X-Amzn-ErrorType"] == "MissingAuthenticationTokenException"

    request = AWSRequest("POST", url, data=b"signed")
    SigV4Auth(Credentials(*key, "session"), "sagemaker", "anywhere").add_auth(request)
    headers = dict(request.headers)
    assert machine.http.post(url, headers=headers, content=b"change").status_code == 403
    long_ago = f"{datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=16):%Y%m%dT%H%M%SZ}"
    assert "clock" in machine.http.post(url, headers=headers | {"X-Amz-Date": long_ago}, content=b"signed").text
    assert len(engine.calls) == served
    assert http_client.post(url, headers=headers, content=b"signed").content == b"signed"
    assert not {"authorization", "x-amz-security-token"} & {name.lower() for name in engine.calls[-1].headers}
    assert machine.metric("davit_requests_total", team="search", code="403") == 0

    assert len(json.loads(run("keys", "list", "-o", "json", env=machine.env))) == 2
    run("keys", "revoke", key[0], env=machine.env)
    until(lambda: invoke(*key) == (403, "UnrecognizedClientException"))


def test_an_engines_faults_take_sagemakers_shapes(machine, keep):
    def behave(call):
        if call.body == b"refuse":
            return call.answer(b'{"error": "too long \xff"}' + b" " * 100_000, 422)
        if call.body == b"whole":
            return call.answer(call.headers["Accept"].encode(), headers={"X-Amzn-SageMaker-Custom-Attributes": "a=b"})
        call.begin_stream()
        call.chunk(b"half an ev")
        return call.hang_up()

    serve_scripted(machine, keep, behave)
    runtime = aws_client("sagemaker-runtime", machine.url)
    stream = runtime.invoke_endpoint_with_response_stream
    for call in (runtime.invoke_endpoint, stream):
        with pytest.raises(runtime.exceptions.ModelError) as caught:
            call(EndpointName="chat", Body=b"refuse")
        assert caught.value.response["OriginalStatusCode"] == 422
        assert caught.value.response["OriginalMessage"].startswith('{"error": "too long')
    assert machine.metric("davit_requests_total", code="422") == 2

    answer = stream(EndpointName="chat", Body=b"whole", Accept="text/csv")
    assert (list(answer["Body"]), answer["CustomAttributes"]) == ([{"PayloadPart": {"Bytes": b"text/csv"}}], "a=b")
    events = iter(stream(EndpointName="chat", Body=b"break")["Body"])
    assert next(events) == {"PayloadPart": {"Bytes": b"half an ev"}}
    with pytest.raises(EventStreamError, match=r"ModelStreamError.*broke off"):
        next(events)
