"""Uses an endpoint through Amazon's SDK and its `hyp` command. It runs in an environment of its own, and only inside
the test cluster's closed network, since the client sends telemetry."""

import subprocess
import sys
from pathlib import Path

from sagemaker.hyperpod.common.config.metadata import Metadata
from sagemaker.hyperpod.inference.hp_endpoint import HPEndpoint

namespace, repository = sys.argv[1:]


def hyp(*arguments, scoped=True):
    command = [Path(sys.executable).with_name("hyp"), *arguments, *(["--namespace", namespace] if scoped else [])]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


HPEndpoint(
    metadata=Metadata(name="amazon", namespace=namespace),
    endpointName="amazon",
    modelName="amazon",
    modelSourceConfig={"modelSourceType": "huggingface", "huggingFaceModel": {"modelId": repository}},
    invocationEndpoint="v1/chat/completions",
    autoScalingSpec={},
    tlsConfig={},
    worker={
        "image": "localhost/davit:test",
        "command": ["davit", "sim-engine", "--host", "$(POD_IP)"],
        "modelInvocationPort": {"containerPort": 8000},
        "modelVolumeMount": {"name": "weights"},
        "resources": {},
    },
).create()
wait = ["kubectl", "wait", "-n", namespace, "iec/amazon", "--for=condition=DeploymentComplete", "--timeout=120s"]
subprocess.run(wait, check=True)

# The SDK drops a status that has any field it does not know, and `refresh` raises on one.
(endpoint,) = HPEndpoint.list(namespace=namespace)
endpoint.refresh()
assert endpoint.status.state == "DeploymentComplete", endpoint.status
assert "DeploymentComplete" in hyp("list", "hyp-custom-endpoint")
assert "DeploymentComplete" in hyp("describe", "hyp-custom-endpoint", "--name", "amazon")
assert endpoint.status.tlsCertificate.certificateHealth == "Valid", endpoint.status
assert endpoint.status.endpoints.sagemaker.state == "CreationCompleted", endpoint.status
body = '{"messages": [{"role": "user", "content": "hello"}], "max_tokens": 2}'
assert "chat.completion" in hyp(
    "invoke", "hyp-custom-endpoint", "--endpoint-name", "amazon", "--body", body, scoped=False
)
(pod,) = HPEndpoint.list_pods(namespace=namespace)
assert "simulating sim" in hyp("get-logs", "hyp-custom-endpoint", "--pod-name", pod)
hyp("delete", "hyp-custom-endpoint", "--name", "amazon")
