"""One endpoint that uses a hub, a bucket, Prometheus and a certificate, kept under load while things go wrong."""

import base64
import collections
import contextlib
import functools
import json
import os
import random
import re
import secrets
import shutil
import signal
import time

from support import unavailable, until
from support.certificates import KEY_PEM, ask, certificate, tls_secret
from support.load import SteadyStreams, named_client
from support.manifests import core, from_hub, variables
from support.ports import free_port
from support.processes import family_of, usage_of
from support.programs import Daemon, usage_rows
from support.seaweed import KEYS

DOMAIN = "chat.test"


class FaultRun:
    """A home's own class adds its faults, and gives `roots`, `logs` and `servers`. Each fault ends converged."""

    def __init__(self, home, hub, bucket, url, tls_url, token, host="127.0.0.1"):
        if not shutil.which("prometheus"):
            unavailable("needs prometheus on PATH")
        self.home, self.hub, self.bucket, self.token, self.tls_url = home, hub, bucket, token, tls_url
        self.random = random.Random()
        self.size, self.edits, self.probes = 2, 0, 0
        self.prometheus_address = f"{host}:{free_port()}"
        self.chains = collections.deque(certificate(f"{number}.test", DOMAIN) for number in range(3))
        self.captured = set()
        self.faults = [self.rollout, self.scaling, self.renewal, self.engine_killed]
        self.faults += [self.hub_down, self.bucket_down, self.prometheus_down]
        over_tls = functools.partial(named_client, domain=DOMAIN, trusted=b"".join(self.chains).decode())
        self.loads = [
            SteadyStreams(url, token, clients=6, tokens=60),
            SteadyStreams(tls_url, token, clients=2, tokens=60, make_client=over_tls),
        ]

    def run(self, config):
        """Each fault once, in the seed's order, and again until the time is up."""
        self.random.seed(config.getoption("fault_seed"))
        done = collections.Counter()
        with self.serving():
            first = self.usage()
            end = time.monotonic() + 60 * config.getoption("fault_minutes")
            while not done or time.monotonic() < end:
                for fault in self.random.sample(self.faults, len(self.faults)):
                    print(time.strftime("%X"), fault.__name__, flush=True)
                    fault()
                    self.await_requests()
                    self.check_secrets()
                    done[fault.__name__] += 1
            last = self.usage()
        counts = {name: sum(getattr(load, name) for load in self.loads) for name in ("answered", "broken")}
        print(json.dumps({**counts, "faults": done, "at the start": first, "at the end": last}, indent=1))
        until(self.check_usage)
        return first, last

    def check_usage(self):
        """The stored totals are the clients' own."""
        rows = usage_rows(self.home.env, "--by", "namespace,model")
        (row,) = [each for each in rows if (each["namespace"], each["model"]) == (self.home.namespace, "chat")]
        answered, broken = (sum(getattr(load, name) for load in self.loads) for name in ("answered", "broken"))
        assert (row["requests"], row["errors"]) == (answered + broken + self.probes, broken)
        assert row["output_tokens"] == sum(sum(load.tokens) for load in self.loads) + self.probes
        return True

    @contextlib.contextmanager
    def serving(self):
        self.hub.repository, self.hub.token = "acme/tiny", secrets.token_hex()
        self.hub.push({"model.bin": os.urandom(1 << 20)})
        self.bucket.behaviour = self.take_records
        self.start_prometheus()
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: self.prometheus.__exit__())
            stack.callback(setattr, self.hub, "token", None)
            self.home.apply(core("Secret", "hub", stringData={"token": self.hub.token}))
            self.renewal()
            for load in self.loads:
                stack.enter_context(load)
            yield

    def apply(self):
        trigger = {"serverAddress": f"http://{self.prometheus_address}", "query": f"vector({self.size})"}
        manifest = from_hub(
            source={"huggingFaceModel": {"tokenSecretRef": {"name": "hub", "key": "token"}}},
            annotations={"davit.dev/tls-secret": "mine", "davit.dev/tls-domain": DOMAIN},
            worker={"environmentVariables": variables(EDIT=str(self.edits))},
            dataCapture={"s3Uri": "s3://granted", "modelPod": {"enabled": True, "bufferConfig": {"batchSize": 1}}},
            autoScalingSpec={
                "minReplicaCount": 2,
                "pollingInterval": 1,
                "scaleDownStabilizationTime": 0,
                "prometheusTrigger": trigger | {"targetValue": 1},
            },
        )
        self.home.apply(manifest)

    def engines(self):
        """The addresses of the pods that are ready and staying."""
        return sorted(
            pod["status"]["podIP"]
            for pod in self.home.pods()
            if "deletionTimestamp" not in pod["metadata"]
            and [each["ready"] for each in pod["status"].get("containerStatuses", [])] == [True]
        )

    def converge(self):
        for kind in ("DeploymentComplete", "Autoscaling", "CertificateReady"):
            self.home.await_condition(kind)
        until(lambda: len(self.engines()) == len(self.home.pods()) == self.size, timeout=180)

    def await_requests(self, rounds=2):
        for load in self.loads:
            load.await_more(rounds)

    def resize(self):
        self.size = self.random.choice([size for size in (2, 3, 4) if size != self.size])
        self.apply()

    def rollout(self):
        self.edits += 1
        self.apply()
        self.converge()

    def scaling(self):
        """Up and then down."""
        for self.size in (4, 2):
            self.apply()
            self.converge()

    def renewal(self):
        self.chains.rotate()
        self.home.apply(tls_secret(self.chains[0]))
        self.apply()
        self.converge()
        address = self.tls_url.removeprefix("https://")
        until(lambda: ask(address, DOMAIN, self.chains[0], {"X-Api-Key": self.token}) == 200)
        self.probes += 1

    @contextlib.contextmanager
    def allowing_failures_of(self, engines):
        for load in self.loads:
            load.may_fail = set(engines)
        yield
        self.await_requests()
        for load in self.loads:
            load.may_fail = set()

    def engine_killed(self):
        victim = self.random.choice(self.engines())
        (pid,) = [pid for pid, words in self.processes().items() if words[1:4] == ["sim-engine", "--host", victim]]
        with self.allowing_failures_of([victim]):
            os.kill(pid, signal.SIGKILL)
        self.converge()

    def hub_down(self):
        self.hub.behaviour = lambda call: call.hang_up()
        self.edits += 1
        self.apply()
        self.await_requests(4)
        self.hub.behaviour = self.hub.route
        self.converge()

    def take_records(self, call):
        self.bucket.calls.clear()
        for line in call.body.splitlines() if call.path.endswith(".jsonl") else []:
            answer = base64.b64decode(json.loads(line)["captureData"]["endpointOutput"]["data"]).decode()
            self.captured.update(re.findall(r'"chatcmpl-([-0-9a-f]+)"', answer))
        call.answer()

    def bucket_down(self, *meanwhile):
        self.bucket.behaviour = lambda call: call.hang_up()
        self.await_requests()
        missed = {load.last_id for load in self.loads}
        self.home.await_condition("DataCaptured", status="False", saying="records wait")
        for fault in meanwhile:
            fault()
        self.bucket.behaviour = self.take_records
        until(lambda: missed <= self.captured, timeout=120)
        until(lambda: "records go to" in json.dumps(self.home.endpoint()["status"]))

    def start_prometheus(self):
        flags = ["--config.file=/dev/null", f"--storage.tsdb.path={self.home.env['HOME']}/prometheus"]
        flags.append(f"--web.listen-address={self.prometheus_address}")
        self.prometheus = Daemon(*flags, program="prometheus", env=self.home.env)

    def prometheus_down(self):
        before = self.engines()
        self.prometheus.stop(signal.SIGKILL)
        self.home.await_condition("Autoscaling", status="False", saying="cannot connect")
        self.resize()
        self.await_requests()
        assert self.engines() == before
        self.start_prometheus()
        self.converge()

    def processes(self):
        return {pid: words for root in self.roots() for pid, words in family_of(root).items()}

    def usage(self):
        return {name: usage_of(pid) for name, pid in self.servers().items()}

    def check_secrets(self):
        shown = {"arguments": json.dumps(self.processes())}
        for plural in ("events", "pods", "deployments", "configmaps", "inferenceendpointconfigs"):
            shown[plural] = json.dumps(self.home.list(plural))
        for path in self.logs():
            with contextlib.suppress(FileNotFoundError):
                shown[path] = path.read_text(errors="replace")
        hidden = [self.hub.token, self.token, KEYS["AWS_SECRET_ACCESS_KEY"], KEY_PEM.decode().splitlines()[2]]
        assert [(place, secret) for place, text in shown.items() for secret in hidden if secret in text] == []
