"""An endpoint on one machine whose replica is a scripted server in the test's own process."""

from support.manifests import endpoint
from support.servers import Server


def serve_scripted(machine, keep, behaviour, name="chat", **spec):
    """The pod only holds an address, on which the server then listens. Returns the server."""
    worker = {
        "command": ["sleep", "3600"],
        "probes": {"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}},
    }
    machine.serve(endpoint(name, **{"endpointName": name, "worker": worker, **spec}))
    (pod,) = machine.pods(name)

    def route(call):
        return call.answer({"data": [{"id": name}]}) if call.path == "/v1/models" else behaviour(call)

    return keep(Server(route, pod["status"]["podIP"], 8000))
