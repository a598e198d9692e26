"""moto as ACM, Route 53, CloudWatch and S3 with KMS, behind a front that can be told to refuse calls."""

import contextlib
import sys
import uuid

import httpx

from support import http_client, sealed_environment
from support.ports import free_port
from support.programs import Daemon
from support.seaweed import KEYS, aws_client
from support.servers import Server


def is_up(url):
    with contextlib.suppress(httpx.TransportError):
        return http_client.get(url).is_success


class Amazon(Server):
    """Davit is given `variables`. A call for which `refuses` is true is answered with `refusal`."""

    def __init__(self, target):
        super().__init__(self.relay)
        self.target = target
        self.variables = KEYS | {"AWS_ENDPOINT_URL": self.url}
        self.refuses = lambda call: False
        self.refusal = 403

    def relay(self, call):
        if self.refuses(call):
            return call.answer(b"<Error><Code>AccessDenied</Code><Message>not you</Message></Error>", self.refusal)
        url, headers = self.target + call.path, list(call.headers.items())
        answer = http_client.request(call.command, url, headers=headers, content=call.body, timeout=60)
        return call.answer(answer.content, answer.status_code)

    def client(self, service):
        return aws_client(service, self.target)

    def create_zone(self, name):
        """Its id. moto draws them at random, where AWS's begin with Z."""
        route53 = self.client("route53")
        made = (route53.create_hosted_zone(Name=name, CallerReference=str(uuid.uuid4())) for _ in range(2000))
        return next(id for each in made if (id := each["HostedZone"]["Id"].rpartition("/")[2]).startswith("Z"))


@contextlib.contextmanager
def moto_server(folder):
    port = free_port()
    with Daemon(
        "-m", "moto.server", "-H", "127.0.0.1", "-p", port, program=sys.executable, env=sealed_environment(folder)
    ) as moto:
        moto.until(lambda: is_up(f"http://127.0.0.1:{port}/moto-api/"))
        yield f"http://127.0.0.1:{port}"


def objects_in(s3, bucket, prefix=""):
    listed = s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
    return {each["Key"]: s3.get_object(Bucket=bucket, Key=each["Key"])["Body"].read() for each in listed}
