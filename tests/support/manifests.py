"""Small valid objects for tests to vary."""

import copy

SIM = ["davit", "sim-engine", "--host", "$(POD_IP)", "--port", "8000"]


def merged(base, changes):
    """As a JSON merge patch: None removes a field."""
    result = copy.deepcopy(base)
    for name, value in changes.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name, {}), value) if isinstance(value, dict) else value
    return result


def endpoint(name="chat", annotations=None, labels=None, **spec):
    """An endpoint on the simulated engine, which knows its model as "sim"."""
    base = {
        "modelName": name,
        "modelSourceConfig": {"modelSourceType": "kubernetesVolume"},
        "kubernetes": {"volumes": [{"name": "weights", "emptyDir": {}}]},
        "worker": {
            "image": "localhost/davit:test",
            "command": SIM,
            "modelInvocationPort": {"containerPort": 8000},
            "modelVolumeMount": {"name": "weights"},
            "resources": {},
        },
    }
    return {
        "apiVersion": "inference.sagemaker.aws.amazon.com/v1",
        "kind": "InferenceEndpointConfig",
        "metadata": merged({"name": name}, {"annotations": annotations, "labels": labels}),
        "spec": merged(base, spec),
    }


def from_hub(name="chat", model="acme/tiny", source=None, **spec):
    config = merged({"modelSourceType": "huggingface", "huggingFaceModel": {"modelId": model}}, source or {})
    return endpoint(name, modelSourceConfig=config, **{"kubernetes": None, **spec})


def core(kind, name, **fields):
    return merged({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}, fields)


def deployment(name="chat", replicas=1, pod=None, **container):
    spec = merged({"containers": [{"name": "main", "image": "none", **container}]}, pod or {})
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": spec}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": merged({"selector": {"matchLabels": labels}, "template": template}, {"replicas": replicas}),
    }


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]
