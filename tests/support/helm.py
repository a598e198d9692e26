"""The chart, installed."""

import base64
import json

from support import ROOT, as_host, until
from support.home import Home
from support.manifests import merged
from support.programs import run

CHART = ROOT / "deploy/chart"
DEFAULTS = {
    "image": {"repository": "localhost/shipped", "tag": "test"},
    # The test cluster gives each node a /var/lib of its own.
    "cache": {"path": "/var/lib/models"},
}


class Release:
    def __init__(self, cluster, values, namespace="davit-system"):
        self.home = Home(cluster.kubeconfig, cluster.env, namespace)
        self.values = merged(DEFAULTS, values)
        # The strictest profile, which Davit's own pods must meet.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.api.post("/api/v1/namespaces", json={"metadata": {"name": namespace, "labels": labels}})

    def helm(self, *arguments, **options):
        return run(*arguments, "-n", self.home.namespace, program="helm", env=self.home.env, **options)

    def install(self, *flags, chart=CHART):
        self.helm("upgrade", "--install", "davit", chart, "--wait", *flags, "-f", "-", stdin=json.dumps(self.values))
        # The operator sets the number of gateways, so Helm may have waited for the first alone.
        wanted = json.loads(self.helm("get", "values", "davit", "--all", "-o", "json"))["gateway"]["replicas"]
        until(lambda: self.home.get("deployments", "davit-gateway")["status"].get("readyReplicas", 0) >= wanted)
        self.connect()

    def connect(self):
        service = self.home.get("services", "davit-gateway")["spec"]
        self.url = f"http://{as_host(service['clusterIP'])}:{service['ports'][0]['port']}"
        self.token = base64.b64decode(self.home.get("secrets", "davit-first-token")["data"]["token"]).decode()

    def pods(self, component):
        return self.home.list("pods", labelSelector=f"app.kubernetes.io/component={component}")

    def __enter__(self):
        self.install()
        return self

    def __exit__(self, *_):
        self.helm("uninstall", "davit")
        until(lambda: self.home.list("pods") == [], timeout=120)
