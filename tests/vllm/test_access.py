"""vLLM behind TLS with a key of its own and an adapter, from a manifest that says nothing of Davit."""

from support import until
from support.control_plane import make_certificate
from support.manifests import core
from support.vllm import START_TIMEOUT, VllmMachine, vllm_endpoint, write_adapter


def test_an_engine_with_tls_a_key_and_an_adapter_serves_only_what_is_granted(keep, env, tmp_path):
    certificate, key = make_certificate(tmp_path, "engine")
    write_adapter(tmp_path)
    flags = ["--host", "0.0.0.0", "--ssl-certfile", str(certificate), "--ssl-keyfile", str(key)]
    flags += ["--enable-lora", "--max-lora-rank", "8", "--lora-modules", f"sql={tmp_path}"]
    variable = {"name": "VLLM_API_KEY", "valueFrom": {"secretKeyRef": {"name": "engine", "key": "key"}}}
    machine = keep(VllmMachine(env=env))
    machine.apply(
        core("Secret", "engine", stringData={"key": "right"}),
        vllm_endpoint(flags=flags, endpointName="chat", worker={"environmentVariables": [variable]}),
    )
    machine.await_condition("DeploymentComplete", timeout=START_TIMEOUT)
    base, adapter = (machine.new_key("--grant-model", model) for model in ("chat", "sql"))
    until(lambda: machine.metric("davit_replica_metrics_known") == 1)

    def invoke(headers, **fields):
        body = {"prompt": "a", "max_tokens": 1, **fields}
        return machine.http.post("/endpoints/chat/invocations", json=body, headers=headers)

    by_header = {"X-Amzn-SageMaker-Adapter-Identifier": "sql"}
    answers = [invoke(base), invoke(adapter | by_header), invoke(adapter, model="sql")]
    assert [answer.json()["model"] for answer in answers] == ["chat", "sql", "sql"]
    assert [invoke(base, model="sql").status_code, invoke(base | by_header).status_code] == [400, 400]
    assert machine.chat("chat", headers=base, max_tokens=2, stream=True).text.endswith("data: [DONE]\n\n")
