"""Two real replicas that hang, die and are replaced, and what the gateway counts and learns of them."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support import until
from support.load import official_client, open_stream, text_of
from support.programs import metric
from support.vllm import ENDLESS, START_TIMEOUT, signal_part


def new_prompt(sentences=30):
    return f"{uuid.uuid4()} " + "The river runs past the old mill. " * sentences


def ask(machine, content, stream=True, max_tokens=4):
    """The access log's record of an answer that the official client has read to its end."""
    request_id = str(uuid.uuid4())
    answer = official_client(machine.url).chat.completions.create(
        model="chat",
        messages=[{"role": "user", "content": content}],
        stream=stream,
        max_tokens=max_tokens,
        extra_body={"ignore_eos": True},
        extra_headers={"X-Request-Id": request_id},
    )
    assert text_of(answer) if stream else answer.choices[0].message.content
    return machine.record_of(request_id)


def signal_replica(machine, name, title, how):
    signal_part(machine.engine_pid(machine.get("pods", name)["status"]["podIP"]), title, how)


def test_streams_that_the_official_client_reads_to_done_are_successes(pair):
    records = [ask(pair, "Hello", max_tokens=2) for _ in range(40)]
    assert {(record["status"], record.get("error")) for record in records} == {(200, None)}


def test_first_token_time_and_prefill_rate_agree_with_the_engines(pair, gateway):
    def engines_total(name):
        return sum(metric(url, f"vllm:{name}") for url in pair.engine_urls())

    names = ["time_to_first_token_seconds_sum", "request_prefill_time_seconds_sum", "prompt_tokens_total"]
    front = gateway()
    streams, both = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    for turn in range(16):
        stream, before = turn % 2 == 0, {name: engines_total(name) for name in names}
        front.chat(content=new_prompt(20 + 15 * (turn % 3)), stream=stream, max_tokens=12, ignore_eos=True)
        for name in names:
            growth = engines_total(name) - before[name]
            both[name] += growth
            streams[name] += growth * stream
    first_tokens, prefill, tokens = names
    assert front.metric("davit_time_to_first_token_seconds_count") == 8
    assert front.metric("davit_time_to_first_token_seconds_sum") == pytest.approx(streams[first_tokens], rel=0.1)
    learned = front.metric("davit_replica_prefill_tokens_per_second") / 2
    assert 2 / 3 < learned / (both[tokens] / both[prefill]) < 3 / 2


def test_repeats_sent_two_at_a_time_go_to_their_idle_holders(pair):
    def replicas_for(prompts):
        with ThreadPoolExecutor(2) as threads:
            return [record["replica"] for record in threads.map(lambda prompt: ask(pair, prompt), prompts)]

    rounds = [[new_prompt(), new_prompt()] for _ in range(4)]
    holders = [replicas_for(prompts) for prompts in rounds]
    assert all(first != second for first, second in holders)
    assert [replicas_for(prompts) for prompts in rounds] == holders


def test_a_killed_engine_core_costs_only_the_answer_that_it_had_begun(pair):
    prompt, request_id = new_prompt(), str(uuid.uuid4())
    victim = ask(pair, prompt)["replica"]
    begun = open_stream(
        official_client(pair.url), content=prompt, extra_headers={"X-Request-Id": request_id}, **ENDLESS
    )
    next(begun)
    signal_replica(pair, victim, "VLLM::EngineCore", signal.SIGKILL)
    with ThreadPoolExecutor(6) as threads:
        later = list(threads.map(lambda turn: ask(pair, prompt, stream=turn % 2 == 0), range(6)))
    with pytest.raises(openai.APIError):
        text_of(begun)

    broken = pair.record_of(request_id)
    assert (broken["replica"], broken["error"]) == (victim, "engine_failed")
    assert victim not in {record["replica"] for record in later}
    assert {record.get("error") for record in later} == {None}
    (said,) = until(lambda: pair.events("EngineFailed"))
    assert said.startswith(f"{victim} stopped: ") and "engine core exited unexpectedly" in said
    assert not any("exited with code 0" in each["message"] for each in pair.list("events"))


def test_traffic_leaves_a_hung_worker_whose_replacement_then_gets_work(pair):
    prompt = new_prompt()
    victim = ask(pair, prompt)["replica"]
    signal_replica(pair, victim, "VLLM::Worker", signal.SIGSTOP)
    records = [ask(pair, prompt) for _ in range(20)]
    assert victim not in {record["replica"] for record in records}
    assert [record["attempts"] for record in records] == [2] + [1] * 19
    for reason in ("Unresponsive", "Stalled"):
        until(lambda reason=reason: any(victim in message for message in pair.events(reason)), 180)

    until(lambda: pair.get("pods", victim) is None, START_TIMEOUT)
    pair.await_engines(2)
    assert len({ask(pair, new_prompt())["replica"] for _ in range(12)}) == 2
