"""An OTLP collector that reads what it is sent with OpenTelemetry's own message classes."""

import base64
import gzip
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc

from support import unavailable, until
from support.servers import Server

# Envoy's definitions bring old ones under the same names, so these are in an environment of their own.
DECODE = """
import sys
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
message = ExportTraceServiceRequest.FromString(sys.stdin.buffer.read())
size = message.ByteSize()
message.DiscardUnknownFields()
assert message.ByteSize() == size
print(MessageToJson(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True))
"""


def value_of(value):
    ((kind, content),) = value.items()
    if kind == "array_value":
        return [value_of(each) for each in content["values"]]
    return int(content) if kind == "int_value" else content


def simplified(fields):
    """Ids in hex, times as numbers and attributes as a dictionary."""
    for name, value in fields.items():
        if name.endswith("_id"):
            fields[name] = base64.b64decode(value).hex()
        elif name.endswith("_nano"):
            fields[name] = int(value)
        elif name == "attributes":
            fields[name] = {each["key"]: value_of(each["value"]) for each in value}
    return SimpleNamespace(**fields) if "attributes" in fields else fields


class Collector(Server):
    def __init__(self, **options):
        if "COLLECTOR_PYTHON" not in os.environ:
            unavailable("needs opentelemetry-proto; scripts/test installs it")
        super().__init__(self.take, **options)
        self.spans, self.resource = [], None
        self.grpc = grpc.server(ThreadPoolExecutor(1))
        export = {"Export": grpc.unary_unary_rpc_method_handler(lambda body, _context: self.add(body))}
        self.grpc.add_registered_method_handlers("opentelemetry.proto.collector.trace.v1.TraceService", export)
        self.grpc_url = f"http://127.0.0.1:{self.grpc.add_insecure_port('127.0.0.1:0')}"
        self.grpc.start()

    def take(self, call):
        call.answer(self.add(gzip.decompress(call.body) if call.headers["Content-Encoding"] == "gzip" else call.body))

    def add(self, body):
        text = subprocess.check_output([os.environ["COLLECTOR_PYTHON"], "-c", DECODE], input=body)
        for part in json.loads(text, object_hook=simplified)["resource_spans"]:
            self.resource = part["resource"].attributes
            self.spans += [span for scope in part["scope_spans"] for span in scope["spans"]]
        return b""

    def await_spans(self, count):
        until(lambda: len(self.spans) == count)
        return self.spans

    def __exit__(self, *details):
        self.grpc.stop(0)
        super().__exit__(*details)
