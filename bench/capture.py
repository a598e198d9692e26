"""What capturing every request costs the gateway, with its bucket up and with it down."""

import contextlib
import http.client
import json
import re
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from load import CASES, PEER, PEER_CORE, PROXY_CORE, count_answers, write_body
from measuring import (
    DAVIT,
    command,
    cpu_seconds,
    is_listening,
    print_table,
    resident_bytes,
    running,
    wait_until,
)
from support.ports import free_port

CASE = next(case for case in CASES if case.name == "16 KB")
PACED_REQUESTS = 400
REST_SECONDS = 15


@dataclass
class Machine:
    pid: int
    port: int
    admin_port: int

    def metric(self, name: str) -> float:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        page = opener.open(f"http://127.0.0.1:{self.admin_port}/metrics").read().decode()
        return sum(map(float, re.findall(rf"^davit_capture_{name}\S* (\S+)$", page, re.MULTILINE)))


@contextlib.contextmanager
def bucket(folder: Path) -> Iterator[int]:
    """nginx, which takes every upload over TLS and keeps none."""
    port = free_port()
    request = "req -x509 -nodes -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1 -out s3.crt -keyout s3.key"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    scratch = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "s3.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/s3.pid; error_log stderr; events {{}}
        http {{
            access_log off; client_max_body_size 0; keepalive_requests 100000000; {scratch}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {folder}/s3.crt; ssl_certificate_key {folder}/s3.key;
                return 200;
            }}
        }}""")
    with running(["nginx", "-c", folder / "s3.conf", "-e", "stderr"], folder, PEER_CORE):
        wait_until(lambda: is_listening(port))
        yield port


@contextlib.contextmanager
def machine(folder: Path, bucket_port: int | None) -> Iterator[Machine]:
    """`davit up` on one core, with two engines on the other. Without a bucket, it captures nothing."""
    port, admin = free_port(), free_port()
    spec = {
        "modelName": "m",
        "replicas": 2,
        "intelligentRoutingSpec": {"enabled": True},
        "metrics": {"enabled": False},
        "modelSourceConfig": {"modelSourceType": "kubernetesVolume"},
        "kubernetes": {"volumes": [{"name": "weights", "emptyDir": {}}]},
        "dataCapture": {"s3Uri": "s3://traffic", "modelPod": {"enabled": bucket_port is not None}},
        "worker": {
            "image": "none",
            "command": command([PEER, "engine", "$(POD_IP):8000"], PEER_CORE),
            "modelInvocationPort": {"containerPort": 8000},
            "modelVolumeMount": {"name": "weights"},
            "resources": {},
        },
    }
    kind = {"apiVersion": "inference.sagemaker.aws.amazon.com/v1", "kind": "InferenceEndpointConfig"}
    manifest = folder / f"{port}.json"
    manifest.write_text(json.dumps({**kind, "metadata": {"name": "m"}, "spec": spec}))
    flags = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"127.0.0.1:{admin}", "--threads", "1"]
    amazon = {
        "AWS_ENDPOINT_URL": f"https://127.0.0.1:{bucket_port or 9}",
        "AWS_CA_BUNDLE": f"{folder}/s3.crt",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
    }
    with running(
        [DAVIT, "up", "--data-dir", folder / str(port), "-f", manifest, *flags], folder, PROXY_CORE, **amazon
    ) as pid:
        wait_until(lambda: count_answers(port, write_body(CASE, folder), 200) == 200, interval=0.5)
        yield Machine(pid, port, admin)


def median_latency(port: int, body: Path) -> float:
    """At a pace that leaves the core room, as a gateway has in service."""
    times = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for content in [body.read_bytes()] * PACED_REQUESTS:
            began = time.monotonic()
            connection.request("POST", "/v1/chat/completions", content)
            connection.getresponse().read()
            times.append(time.monotonic() - began)
            time.sleep(0.002)
    return statistics.median(times)


def sample(subject: Machine, body: Path, delivers: bool) -> tuple[float, float, float]:
    """Microseconds of CPU and of waiting for each request, and megabytes afterwards."""
    before = cpu_seconds(subject.pid)
    if count_answers(subject.port, body, CASE.requests) != CASE.requests:
        raise RuntimeError("some requests were not answered")
    # A last batch that is not full waits for its interval.
    wait_until(lambda: not delivers or subject.metric("spool_bytes") < 20 * CASE.body_bytes, interval=0.1)
    cpu = (cpu_seconds(subject.pid) - before) / CASE.requests
    return cpu * 1e6, median_latency(subject.port, body) * 1e6, resident_bytes(subject.pid) / 1e6


def measure_capture(rounds: int, folder: Path) -> None:
    rows = [["Capture", "CPU for each", "latency", "memory: first, middle and last round", "at rest", "dropped"]]
    with contextlib.ExitStack() as stack:
        ports = {"off": None, "on": stack.enter_context(bucket(folder)), "on, bucket down": free_port()}
        subjects = {name: stack.enter_context(machine(folder, port)) for name, port in ports.items()}
        body = write_body(CASE, folder)
        samples = [{name: sample(each, body, name == "on") for name, each in subjects.items()} for _ in range(rounds)]
        time.sleep(REST_SECONDS)
        for name, subject in subjects.items():
            cells = [
                f"{statistics.median(each[name][index] for each in samples):.1f} µs "
                f"({statistics.median(each[name][index] / each['off'][index] for each in samples):.2f})"
                for index in (0, 1)
            ]
            memory = ", ".join(f"{samples[index][name][2]:.0f}" for index in (0, rounds // 2, -1)) + " MB"
            at_rest = f"{resident_bytes(subject.pid) / 1e6:.0f} MB"
            rows.append([name, *cells, memory, at_rest, f"{subject.metric('dropped_total'):.0f}"])
    print("In brackets, the multiple of the figure without capture.\n")
    print_table(rows)
