"""An endpoint on one machine whose replica is a scripted server in the test's own process."""

from support.manifests import endpoint, merged
from support.servers import Server


def serve_scripted(machine, keep, behaviour, name="chat", listing=(), tls=None, **spec):
    """The pod only holds an address, on which the server then listens. Returns the server. `listing` is as for that."""
    worker = {
        "command": ["sleep", "3600"],
        "probes": {"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}},
    }
    machine.serve(endpoint(name, **merged({"endpointName": name, "worker": worker}, spec)))
    (pod,) = machine.pods(name)
    return keep(Server(behaviour, pod["status"]["podIP"], 8000, [{"id": name}] if listing == () else listing, tls))
