"""SeaweedFS as a real S3 server, with a model in the bucket "models"."""

import contextlib
import json
import os
import shutil

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support import sealed_environment, unavailable
from support.ports import free_port
from support.programs import Daemon

ODD_NAMES = ["a b.bin", "é 模型.bin", "a+b=c&d%20~$(x).bin"]
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}


def aws_client(service, url, key="dummy", secret="dummy-secret"):
    config = Config(proxies={}, retries={"max_attempts": 0})
    return boto3.client(
        service, "us-east-1", endpoint_url=url, aws_access_key_id=key, aws_secret_access_key=secret, config=config
    )


@contextlib.contextmanager
def seaweed_server(folder):
    if not shutil.which("weed"):
        unavailable("needs SeaweedFS's weed on PATH; scripts/test installs it")
    identity = {
        "name": "test",
        "actions": ["Admin"],
        "credentials": [{"accessKey": "dummy", "secretKey": "dummy-secret"}],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    flags = [f"-{name}={port}" for name, port in ports.items()]
    flags += ["-s3", f"-s3.config={folder}/s3.json", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0", "-s3.port.iceberg=0"]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    client = aws_client("s3", url)

    def is_serving():
        with contextlib.suppress(BotoCoreError, ClientError):
            return client.list_buckets()

    with Daemon("server", *flags, program="weed", env=sealed_environment(folder)) as weed:
        weed.until(is_serving, timeout=120)
        client.create_bucket(Bucket="models")
        files = {name: os.urandom(3 << 20) for name in ODD_NAMES} | {"sub/empty": b""}
        for name, content in files.items():
            client.put_object(Bucket="models", Key=f"my model/{name}", Body=content)
        client.put_object(Bucket="models", Key="my model 2/other", Body=b"x")
        yield url, files
