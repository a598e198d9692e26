"""A picker's side of ext_proc, whose every decision a test can script."""

from concurrent.futures import ThreadPoolExecutor

import grpc
from envoy.service.ext_proc.v3.external_processor_pb2 import ProcessingResponse
from envoy.service.ext_proc.v3.external_processor_pb2_grpc import add_ExternalProcessorServicer_to_server

from support.certificates import KEY_PEM, certificate
from support.ext_proc import DESTINATION, header_map

PICKER_PORT = 9002


def setting(headers):
    return {"set_headers": [{"header": each} for each in header_map(headers)["headers"]]}


def streamed(body, last):
    return {"response": {"body_mutation": {"streamed_response": {"body": body, "end_of_stream": last}}}}


def choosing(*replicas, headers=None, rewrite=bytes):
    """The behaviour of a picker that names these, sets `headers`, and passes the body through `rewrite`."""

    def decide(request):
        destination = {DESTINATION: ",".join(replicas)}
        reply = ProcessingResponse(
            request_headers={"response": {"header_mutation": setting(destination | (headers or {}))}}
        )
        reply.dynamic_metadata.update({"envoy.lb": destination})
        yield reply
        if request.body:
            body = rewrite(request.body)
            yield ProcessingResponse(request_body=streamed(body[:10], False))
            yield ProcessingResponse(request_body=streamed(body[10:], True))

    return decide


def answering(status, body, headers):
    own = {"status": {"code": status}, "body": body, "headers": setting(headers)}
    return lambda _: [ProcessingResponse(immediate_response=own)]


def breaking_off(request):
    request.context.abort(grpc.StatusCode.INTERNAL, "scripted")


class PickedRequest:
    """What the picker has been told of one request."""

    def __init__(self, context):
        self.context = context
        self.headers = {}
        self.body = b""
        self.status = None
        self.served = None
        self.answer = b""
        self.has_ended = False


def fields_of(message):
    return {each.key: each.raw_value.decode() or each.value for each in message.headers.headers}


class ScriptedPicker:
    """`behaviour` gives the replies to a whole request. Every response gains the header X-Picked."""

    def __init__(self, host, behaviour=breaking_off, tls=True):
        self.behaviour = behaviour
        self.requests = []
        self.server = grpc.server(ThreadPoolExecutor(8))
        add_ExternalProcessorServicer_to_server(self, self.server)
        if tls:
            credentials = grpc.ssl_server_credentials([(KEY_PEM, certificate("picker.test"))])
            self.server.add_secure_port(f"{host}:{PICKER_PORT}", credentials)
        else:
            self.server.add_insecure_port(f"{host}:{PICKER_PORT}")
        self.server.start()

    def Process(self, messages, context):
        request = PickedRequest(context)
        self.requests.append(request)
        for message in messages:
            kind = message.WhichOneof("request")
            part = getattr(message, kind)
            if kind == "request_headers":
                request.headers = fields_of(part)
            elif kind == "request_body":
                request.body += part.body
            elif kind == "response_headers":
                request.status = fields_of(part)[":status"]
                request.served = dict(message.metadata_context.filter_metadata["envoy.lb"]).get(f"{DESTINATION}-served")
                yield ProcessingResponse(response_headers={"response": {"header_mutation": setting({"x-picked": "1"})}})
            else:
                request.answer += part.body
                request.has_ended = part.end_of_stream
                yield ProcessingResponse(response_body=streamed(b"the picker's own words", part.end_of_stream))
            if kind.startswith("request_") and part.end_of_stream:
                yield from self.behaviour(request)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop(None).wait()
