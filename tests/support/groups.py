"""Replicas on several nodes, in either home."""

import os
import signal

from support import until
from support.manifests import endpoint
from support.processes import family_of

RANK = "leaderworkerset.sigs.k8s.io/worker-index"
GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}


def spread(name="chat", nodes=2, annotations=None, **spec):
    return endpoint(name, {"davit.dev/nodes-per-replica": str(nodes)} | (annotations or {}), **spec)


def name_of(pod):
    return pod["metadata"]["name"]


def condition_of(pod, kind):
    return next((each for each in pod.get("status", {}).get("conditions", []) if each["type"] == kind), {})


def is_ready(pod):
    return condition_of(pod, "Ready").get("status") == "True" and "deletionTimestamp" not in pod["metadata"]


def groups_of(home, name="chat"):
    """The pods of each group that has been let through to the scheduler, by rank."""
    groups = {}
    for pod in sorted(home.pods(name), key=lambda pod: pod["metadata"]["labels"][RANK]):
        if group := pod["metadata"]["labels"].get("davit.dev/group"):
            groups.setdefault(group, []).append(pod)
    return list(groups.values())


def uids_of(*groups):
    return {pod["metadata"]["uid"] for group in groups for pod in group}


def await_groups(home, count, name="chat", size=2, without=(), timeout=120):
    """Until there are just that many, all ready, and no pod is left of the groups in `without`."""

    def whole():
        groups = groups_of(home, name)
        assert [[is_ready(pod) for pod in group] for group in groups] == [[True] * size] * count
        assert not uids_of(*groups) & uids_of(*without)
        return groups

    return until(whole, timeout)


def kill_engine(pod, *ancestors):
    address = pod["status"]["podIP"]
    family = {pid: words for ancestor in ancestors for pid, words in family_of(ancestor).items()}
    os.kill([pid for pid, words in family.items() if "sim-engine" in words and address in words][-1], signal.SIGKILL)
