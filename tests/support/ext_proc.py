"""A proxy's side of ext_proc, built on Envoy's own message definitions."""

import json
import queue

import grpc
from envoy.extensions.filters.http.ext_proc.v3.processing_mode_pb2 import ProcessingMode
from envoy.service.ext_proc.v3.external_processor_pb2 import ProcessingRequest
from envoy.service.ext_proc.v3.external_processor_pb2_grpc import ExternalProcessorStub

DESTINATION = "x-gateway-destination-endpoint"


def open_channel(picker, authority=None):
    address = picker.await_log(r"the endpoint picker is on (\S+)")[1]
    options = [("grpc.enable_http_proxy", 0), *([("grpc.default_authority", authority)] if authority else [])]
    return grpc.insecure_channel(address, options)


def header_map(headers):
    return {"headers": [{"key": name, "raw_value": value.encode()} for name, value in headers.items()]}


def headers_set(mutation):
    return {each.header.key: each.header.raw_value.decode() for each in mutation.set_headers}


class Exchange:
    """One HTTP request on its way through a proxy."""

    def __init__(self, channel, pool=None):
        self.outbox = queue.SimpleQueue()
        metadata = [("x-davit-pool", pool)] if pool else []
        self.call = ExternalProcessorStub(channel).Process(iter(self.outbox.get, None), timeout=90, metadata=metadata)

    def send(self, metadata=None, **fields):
        message = ProcessingRequest(**fields)
        for namespace, values in (metadata or {}).items():
            message.metadata_context.filter_metadata[namespace].update(values)
        self.outbox.put(message)

    def receive(self):
        return next(self.call)

    def open(self, headers=None, subset=None, mode=None, last=False):
        headers = {":method": "POST", ":path": "/v1/chat/completions", **(headers or {})}
        hint = {} if subset is None else {"envoy.lb.subset_hint": {f"{DESTINATION}-subset": subset}}
        modes = mode and dict.fromkeys(
            ["request_body_mode", "response_body_mode"], ProcessingMode.BodySendMode.Value(mode)
        )
        self.send(hint, request_headers={"headers": header_map(headers), "end_of_stream": last}, protocol_config=modes)

    def submit(self, content="hello", model="chat", **options):
        """Sends a whole request in full duplex."""
        self.body = json.dumps(
            {"model": model, "stream": True, "messages": [{"role": "user", "content": content}]}
        ).encode()
        self.open(**options)
        for start in range(0, len(self.body), 40_000):
            last = start + 40_000 >= len(self.body)
            self.send(request_body={"body": self.body[start : start + 40_000], "end_of_stream": last})
        return self

    def outcome(self):
        """The list of destinations, or the status of a refusal. It keeps the headers and body that came back."""
        reply = self.receive()
        if reply.HasField("immediate_response"):
            self.refusal = reply.immediate_response
            return self.refusal.status.code
        self.headers = headers_set(reply.request_headers.response.header_mutation)
        assert reply.dynamic_metadata["envoy.lb"][DESTINATION] == self.headers[DESTINATION]
        self.chunks = []
        while not (self.chunks and self.chunks[-1].end_of_stream):
            self.chunks.append(self.receive().request_body.response.body_mutation.streamed_response)
        self.returned = b"".join(chunk.body for chunk in self.chunks)
        return self.headers[DESTINATION].split(",")

    def answer(self, *pieces, status=200, served=None):
        """Passes an answer through, and returns what came back."""
        headers = header_map({":status": str(status), "content-type": "text/event-stream"})
        self.send(served and {"envoy.lb": {f"{DESTINATION}-served": served}}, response_headers={"headers": headers})
        assert self.receive().HasField("response_headers")
        returned = b""
        for number, piece in enumerate(pieces, 1):
            self.send(response_body={"body": piece, "end_of_stream": number == len(pieces)})
            returned += self.receive().response_body.response.body_mutation.streamed_response.body
        return returned

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call.cancel()
        self.outbox.put(None)
