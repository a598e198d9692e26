"""Edits to an endpoint with two replicas of vLLM. They change what the tests share, so this file's name comes last."""

import uuid

import pytest

from support import until
from support.load import SteadyStreams, open_stream, text_of
from support.programs import metric, metrics_page
from support.real_requests import FRANCE, answered_by, ask, hold, send
from support.vllm import KV_AWARE, START_TIMEOUT, vllm_endpoint, write_adapter


class RealStreams(SteadyStreams):
    def ask(self, client, model, _tokens):
        request_id = str(uuid.uuid4())
        fields = {"content": FRANCE[0]["content"], "temperature": 0, "extra_headers": {"X-Request-Id": request_id}}
        chunks = list(open_stream(client, model, **fields))
        assert {chunk.id for chunk in chunks} == {f"chatcmpl-{request_id}"}
        assert (text_of(chunks), chunks[-1].choices[0].finish_reason) == ("The capital of France is Paris.", "stop")
        self.answered += 1


@pytest.fixture(scope="module")
def revision(tmp_path_factory):
    """The endpoint, with the adapter "sql"."""
    folder = tmp_path_factory.mktemp("adapter")
    write_adapter(folder)
    flags = ["--enable-lora", "--max-lora-rank", "8", "--lora-modules", f"sql={folder}"]
    return lambda **spec: vllm_endpoint(flags=flags, replicas=2, **KV_AWARE, **spec)


def roll_out(pair, manifest):
    pair.apply(manifest)
    pair.await_condition("DeploymentComplete", timeout=2 * START_TIMEOUT)
    pair.await_engines(2)


def test_the_official_client_streams_through_a_rollout_with_no_failed_request(pair, revision):
    def troubles():
        return pair.metric("davit_request_errors_total"), pair.metric("davit_retries_total")

    def all_have_answered():
        return all(metric(url, "vllm:request_success_total") > 0 for url in pair.engine_urls())

    old, before = {pod["metadata"]["name"] for pod in pair.pods()}, troubles()
    with RealStreams(pair.url, clients=3):
        roll_out(pair, revision())
        until(all_have_answered)
    assert not old & {pod["metadata"]["name"] for pod in pair.pods()}
    assert troubles() == before


def test_an_adapter_goes_to_the_replica_that_has_it_loaded_though_that_is_busier(pair, revision, gateway):
    roll_out(pair, revision())
    until(lambda: [model["id"] for model in pair.http.get("/v1/models").json()["data"]] == ["chat", "sql"])
    assert ask(pair.url, "hello", model="sql").json()["model"] == "sql"

    front = gateway("--strategy", "least_outstanding_requests")
    loaded, idle = urls = pair.engine_urls()
    # vLLM lists an adapter as loaded until a step that does not use it.
    ask(idle, "hello").raise_for_status()
    with hold(loaded, model="sql", stream=True):
        until(lambda: 'running_lora_adapters="sql"' in metrics_page(loaded))
        until(lambda: front.metric("davit_replica_foreign_requests") > 0.9)
        for model, url in (("sql", loaded), ("chat", idle)):
            answers = {answered_by(urls, lambda model=model: ask(front.url, "hello", model=model)) for _ in range(3)}
            assert answers == {url}


def test_work_that_only_the_metrics_show_keeps_the_model_awake_and_then_it_sleeps_and_wakes(pair, revision, keep):
    roll_out(pair, revision())
    callers = [keep(hold(url, stream=True)) for url in pair.engine_urls()]
    until(lambda: pair.metric("davit_replica_foreign_requests") > 1.5)
    scaling = {"minReplicaCount": 0, "maxReplicaCount": 2, "cooldownPeriod": 2, "initialCooldownPeriod": 0}
    pair.apply(revision(autoScalingSpec=scaling))
    pair.await_condition("Autoscaling")
    # On a CPU this takes several times the cooldown.
    send(pair.engine_urls()[0], messages=FRANCE, max_tokens=200, ignore_eos=True).raise_for_status()
    assert pair.events("Slept") == []

    for caller in callers:
        caller.close()
    until(lambda: pair.pods() == [], 120)
    assert len(pair.events("Slept")) == 1
    answer = pair.http.post(
        "/v1/chat/completions", json={"model": "chat", "messages": FRANCE, "temperature": 0}, timeout=START_TIMEOUT
    )
    assert "Paris" in answer.json()["choices"][0]["message"]["content"]
    pair.apply(revision())
