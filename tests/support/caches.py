"""Model caches, and nodes whose agents are processes on loopback."""

import hashlib
import json

from support import until
from support.manifests import merged
from support.programs import Daemon, metric

KSERVE = "serving.kserve.io/v1alpha1"
URI = "hf://acme/tiny"


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != ".davit-model.json"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def key_of(uri=URI):
    return hashlib.sha256(uri.encode()).hexdigest()[:16]


def node_group(name="workers", path="/mnt/models", limit="1Gi", nodes=("node1", "node2")):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": list(nodes)}]}
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local-storage"}
    volume = {"capacity": {"storage": "1Gi"}, "local": {"path": str(path)}}
    spec = {
        "storageLimit": limit,
        "persistentVolumeSpec": common | volume | {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
        "persistentVolumeClaimSpec": common | {"resources": {"requests": {"storage": "1Gi"}}},
    }
    return {"apiVersion": KSERVE, "kind": "LocalModelNodeGroup", "metadata": {"name": name}, "spec": spec}


def cache(name="tiny", uri=URI, groups=("workers",), namespaced=False, **spec):
    return {
        "apiVersion": KSERVE,
        "kind": "LocalModelNamespaceCache" if namespaced else "LocalModelCache",
        "metadata": {"name": name},
        "spec": merged({"sourceModelUri": uri, "modelSize": "1Ki", "nodeGroups": list(groups)}, spec),
    }


def stored(home, manifest):
    """The object as the API has it now, or None."""
    scope = f"namespaces/{home.namespace}/" if "Namespace" in manifest["kind"] else ""
    answer = home.api.get(f"/apis/{KSERVE}/{scope}{manifest['kind'].lower()}s/{manifest['metadata']['name']}")
    return None if answer.status_code == 404 else answer.raise_for_status().json()


def remove(home, *manifests):
    home.davit("delete", "-f", "-", "--wait=false", stdin="\n---\n".join(map(json.dumps, manifests)))


def await_copies(home, manifest, timeout=60, **copies):
    def status():
        found = stored(home, manifest)
        assert found.get("status", {}).get("copies") == copies, (found["metadata"], found.get("status"))
        return found["status"]

    return until(status, timeout)


def await_progress(home, manifest, saying):
    def progress():
        text = stored(home, manifest)["metadata"].get("annotations", {}).get("davit.dev/progress", "")
        assert saying in text
        return text

    return until(progress)


class Node:
    """A Node object with an agent. Each is a group of its own, since each needs a folder of its own."""

    def __init__(self, home, name, folder, *flags, **variables):
        self.home, self.name, self.root = home, name, folder / name
        self.group = node_group(name, self.root, "100Gi", [name])
        self.env = home.env | variables
        (folder / "token").write_text("shared by agents")
        self.arguments = ["--node", name, "--path", self.root, "--admin-listen", "127.0.0.1:0", *flags]
        self.arguments += ["--peer-listen", "127.0.0.1:0", "--peer-token-file", folder / "token"]
        labels = {"kubernetes.io/hostname": name}
        home.api.post("/api/v1/nodes", json={"metadata": {"name": name, "labels": labels}}).raise_for_status()
        self.set_ready(True)
        home.apply(self.group)
        self.start()

    def start(self):
        self.agent = Daemon("agent", *self.arguments, env=self.env)
        self.admin_url = self.agent.await_log(r"admin routes on (\S+)")[1]
        until(lambda: self.report().get("url"))

    def set_ready(self, is_ready):
        status = {"conditions": [{"type": "Ready", "status": str(is_ready)}]}
        self.home.patch(f"/api/v1/nodes/{self.name}/status", {"status": status}).raise_for_status()

    def local(self):
        return stored(self.home, {"kind": "LocalModelNode", "metadata": {"name": self.name}})

    def report(self):
        return json.loads((self.local() or {}).get("metadata", {}).get("annotations", {}).get("davit.dev/report", "{}"))

    def folder(self, uri=URI):
        return self.root / "models" / key_of(uri)

    def received(self, **labels):
        return metric(self.admin_url, "davit_cache_received_bytes_total", **labels)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.agent.__exit__(*details)
        self.home.api.delete(f"/api/v1/nodes/{self.name}")
        self.home.api.delete(f"/apis/{KSERVE}/localmodelnodegroups/{self.name}")
