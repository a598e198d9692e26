"""How the gateway chooses a replica, and who goes first when all are busy."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import until
from support.engines import Vllm, load_page
from support.load import official_client, open_stream
from support.programs import Daemon, metric, run


@pytest.fixture
def engines(keep):
    return [keep(Vllm()) for _ in range(3)]


def served_by(answer):
    return answer.raise_for_status().json()["engine"]


def test_conversations_return_to_their_caches_whose_size_is_learned(keep, env, gateway):
    flags = ["--listen", "127.0.0.1:0", "--model", "chat", "--cache-tokens", 64000, "--prefill-rate", 10000]
    urls = [keep(Daemon("sim-engine", *flags, env=env)).await_log(r"serving on (\S+)")[1] for _ in range(3)]
    front = gateway(urls, strategy="prefixaware")
    client = official_client(front.url)

    def cached_tokens(content):
        stream = open_stream(client, content=content, max_tokens=1, stream_options={"include_usage": True})
        return list(stream)[-1].usage.prompt_tokens_details.cached_tokens

    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(cached_tokens, [f"{number} " * 4000 for number in range(9)])) == {0}
    assert min(cached_tokens(f"{number} " * 4100) for number in range(9)) > 1900
    assert min(metric(url, "vllm:request_success_total") for url in urls) > 0
    until(lambda: 3 * 50_000 < front.metric("davit_replica_cache_tokens") < 3 * 80_000)


def test_gateways_that_know_nothing_of_each_other_send_a_new_prefix_to_one_replica(engines, gateway):
    for number in range(4):
        fronts = [gateway(order, strategy="prefixaware") for order in (engines, engines[::-1])]
        assert len({served_by(front.chat(content=f"{number} " * 500)) for front in fronts}) == 1


@pytest.mark.parametrize("strategy", ["prefixaware", "least_outstanding_requests"])
def test_load_from_elsewhere_is_avoided_and_a_broken_page_is_not_read_as_idle(engines, gateway, strategy):
    busy, also_busy, idle = engines
    front = gateway(engines, strategy=strategy)
    front.chat()
    also_busy.metrics = "sglang:num_running_reqs 40\nsglang:num_queue_reqs 9\n"
    for each, page in ((busy, load_page(40, 9)), (also_busy, also_busy.metrics)):
        each.report(page)
    assert {served_by(front.chat(content=f"{number} " * 500)) for number in range(6)} == {idle.url}

    busy.metrics = load_page("NaN")
    front.await_log('vllm:num_requests_running has the value "NaN"')
    assert {served_by(front.chat(content=f"{number}," * 500)) for number in range(6)} == {idle.url}
    assert front.metric("davit_replica_faults_total", kind="metrics") >= 1
    assert front.metric("davit_replica_metrics_known") == 2


def test_an_adapter_goes_where_it_is_loaded(engines, gateway):
    info = 'vllm:lora_requests_info{{max_lora="1",running_lora_adapters="{}",waiting_lora_adapters=""}} 9\n'
    for each, loaded in zip(engines, ("other", "sql", "other"), strict=True):
        each.adapters, each.metrics = ["sql", "other"], load_page(more=info.format(loaded))
    front = gateway(engines, strategy="prefixaware")
    until(lambda: front.metric("davit_replica_metrics_known") == 3)
    assert {served_by(front.chat("sql")) for _ in range(6)} == {engines[1].url}
    until(lambda: len({served_by(front.chat("chat")) for _ in range(6)}) == 3)


def test_a_session_is_named_by_a_header_then_by_user_or_by_its_own_key(engines, gateway, env):
    front = gateway(engines, strategy="session")
    homes = {name: served_by(front.chat(user=name)) for name in map(str, range(20))}
    assert len(set(homes.values())) == 3
    env["SESSION_KEY"] = "user_id"
    keyed = gateway(engines[::-1], strategy="session")
    for name, home in homes.items():
        assert served_by(front.chat(user="other", headers={"X-Session-Id": name})) == home
        assert served_by(keyed.chat(user="other", user_id=int(name))) == home
        assert served_by(keyed.chat(user_id="other", headers={"user_id": name})) == home


def test_a_saturated_engine_is_fed_by_priority_and_then_teams_in_turn(keep, gateway, env, tmp_path):
    def key(team, priority):
        made = run("keys", "create", "--keys", tmp_path / "keys", "--team", team, "--priority", priority, env=env)
        return {"Authorization": f"Bearer {made.strip()}"}

    bulk, small, urgent = key("bulk", 0), key("small", 0), key("urgent", 5)
    engine = keep(Vllm())
    engine.gate = threading.Semaphore(0)
    front = gateway([engine], "--keys", tmp_path / "keys", strategy="least_outstanding_requests")
    with ThreadPoolExecutor(9) as threads:
        answers = [threads.submit(front.chat, content="first", headers=bulk) for _ in range(2)]
        until(lambda: len(engine.prompts) == 2)
        for _ in range(2):
            engine.report(load_page(1, 1))
        for count, (content, headers) in enumerate([("b", bulk)] * 3 + [("s", small)] * 2 + [("!", urgent)], 1):
            answers.append(threads.submit(front.chat, content=content, headers=headers))
            until(lambda count=count: front.metric("davit_requests_waiting") == count)
        for count in range(3, 9):
            engine.gate.release()
            until(lambda count=count: len(engine.prompts) == count)
        engine.gate.release(2)
        assert {answer.result().status_code for answer in answers} == {200}
    assert "".join(engine.prompts[2:]) == "!bsbsb"


def test_a_request_id_is_a_uuid_as_some_engines_insist(engines, gateway, tmp_path):
    front = gateway(engines, "--access-log", tmp_path / "log", strategy="prefixaware")
    ids = [front.chat(content="a" * 999).headers["x-request-id"] for _ in range(2)]
    assert [str(uuid.UUID(each)) for each in ids] == ids
    assert ids[0] != ids[1]
    lines = until(lambda: (found := (tmp_path / "log").read_text().splitlines())[1:] and found)
    assert [json.loads(line)["reason"] for line in lines] == ["least_delay", "cached_prefix"]


@pytest.mark.parametrize("strategy", ["prefixaware", "least_outstanding_requests"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_burst_spreads_though_one_fresh_replica_reports_a_waiting_request(keep, gateway, strategy, stream):
    engines = [keep(Vllm()) for _ in range(2)]
    front = gateway(engines, strategy=strategy)
    for engine, waiting in zip(engines, (1, 0), strict=True):
        engine.gate = threading.Semaphore(0)
        engine.report(load_page(running=0, waiting=waiting, more="# fixed"))
    with ThreadPoolExecutor(32) as threads:
        for _ in range(32):
            threads.submit(front.chat, content=uuid.uuid4().hex, stream=stream)
        until(lambda: front.metric("davit_requests_in_flight") + front.metric("davit_requests_waiting") == 32)
        for engine in engines:
            engine.gate.release(32)
    assert min(len(engine.prompts) for engine in engines) >= 12
