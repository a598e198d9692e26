"""Several gateways act as one."""

import hashlib
import hmac
import signal
import threading
import time
from functools import partial

import pytest

from support import IS_SANITIZED, http_client, until
from support.engines import Vllm
from support.ext_proc import Exchange, open_channel
from support.load import official_client, open_stream
from support.peers import TOKEN, address_of, await_fleet, counts
from support.ports import free_port
from support.processes import usage_of
from support.programs import Daemon, Gateway, run


@pytest.fixture
def held(keep):
    """An engine whose answers wait until they are released."""
    engine = keep(Vllm())
    engine.gate = threading.Semaphore(0)
    yield engine
    engine.gate.release(1000)


def await_bookings(front, in_flight, waiting=0):
    front.until(
        lambda: (
            [front.metric(f"davit_peer_requests_{name}") for name in ("in_flight", "waiting")] == [in_flight, waiting]
        )
    )


def test_one_connection_has_a_keys_whole_limit_and_all_gateways_no_more(pair, held, new_key, keys_file, threads):
    at_once, by_minute = new_key("--max-concurrent", 4), new_key("--requests-per-minute", 3)
    first, second = pair([held], "--keys", keys_file)
    calls = [threads.submit(first.chat, headers=at_once) for _ in range(4)]
    until(lambda: len(held.running) == 4)
    await_bookings(second, 4)
    assert [front.chat(headers=at_once).status_code for front in (first, second)] == [429, 429]
    held.gate.release(1000)
    assert {call.result().status_code for call in calls} == {200}
    await_bookings(second, 0)
    assert second.chat(headers=at_once).status_code == 200

    held.gate = threading.Semaphore(0)
    calls = [threads.submit(second.chat, headers=by_minute) for _ in range(3)]
    await_bookings(first, 3)
    assert "3 requests a minute" in first.chat(headers=by_minute).text


def test_a_replicas_limit_and_its_order_of_priority_hold_across_gateways(pair, held, new_key, keys_file, threads):
    low, high = new_key(), new_key("--priority", 5)
    first, second = pair([held], "--keys", keys_file, "--max-concurrent", 1, "--max-queue", 3)
    calls = [threads.submit(first.chat, content="running", headers=low)]
    await_bookings(second, 1)
    for waiting, name in enumerate(("low", "lower"), 1):
        calls.append(threads.submit(first.chat, content=name, headers=low))
        await_bookings(second, 1, waiting)
    calls.append(threads.submit(second.chat, content="high", headers=high))
    await_bookings(first, 0, 1)
    assert second.chat(headers=low).json()["error"]["code"] == "queue_full"
    assert [front.metric("davit_requests_waiting") for front in (first, second)] == [2, 1]

    for started in (2, 3, 4):
        held.gate.release()
        until(lambda count=started: len(held.prompts) >= count)
        assert len(held.running) <= 1
    assert held.prompts == ["running", "high", "low", "lower"]


def test_a_gateway_that_starts_knows_every_prefix_and_the_rates_before_it_is_ready(peered, keep, env, threads):
    flags = ["--listen", "127.0.0.1:0", "--model", "chat", "--prefill-rate", 3000]
    urls = [keep(Daemon("sim-engine", *flags, env=env)).await_log(r"serving on (\S+)")[1] for _ in range(4)]

    def cached_tokens(front, number):
        options = {"content": f"{number} " * 4000, "max_tokens": 1, "stream_options": {"include_usage": True}}
        return list(open_stream(official_client(front.url), **options))[-1].usage.prompt_tokens_details.cached_tokens

    # Sent at once, they go where there is room, which no other gateway could guess.
    old = peered(urls, [])
    assert set(threads.map(partial(cached_tokens, old), range(10))) == {0}
    new = peered(urls, [old])
    learned = [front.metric("davit_replica_prefill_tokens_per_second") for front in (old, new)]
    assert learned[1] == pytest.approx(learned[0], rel=0.5)
    assert old.stop() == 0
    await_fleet([new], 1)
    assert min(cached_tokens(new, number) for number in range(10)) > 1900


def test_a_gateway_that_is_cut_off_keeps_its_share_and_its_bookings_expire(pair, held, threads):
    first, second = pair([held], "--max-concurrent", 4, "--max-queue", 0)
    for _ in range(4):
        threads.submit(second.chat)
    await_bookings(first, 4)
    second.process.send_signal(signal.SIGSTOP)
    await_fleet([first], 1, 2)
    await_bookings(first, 0)
    first.await_log(f"not hearing the peer at {address_of(second)}")
    for _ in range(2):
        threads.submit(first.chat)
    until(lambda: len(held.running) == 6)
    assert first.chat().status_code == 429

    second.process.send_signal(signal.SIGCONT)
    await_fleet([first, second], 2)
    await_bookings(first, 4)
    await_bookings(second, 2)
    second.stop(signal.SIGKILL)
    await_fleet([first], 1)


def test_three_gateways_may_each_be_given_any_name_of_the_others(peered, gateway, held, token_file, threads):
    first = peered([held], [])
    second = peered([held], [first])
    twice = ["--peer", address_of(first), "--peer", address_of(first).replace("127.0.0.1", "localhost")]
    third = gateway([held], "--peer-token-file", token_file, *twice, "--peer", address_of(second))
    await_fleet([first, second, third], 3)
    for front in (first, second, third):
        threads.submit(front.chat)
    for front in (first, second, third):
        await_bookings(front, 2)


def test_pickers_share_their_state_too(pair, held, keep):
    fronts = pair([held], "--picker-listen", "127.0.0.1:0", "--max-concurrent", 1, "--max-queue", 0)
    first, second = (keep(open_channel(front)) for front in fronts)
    running = keep(Exchange(first)).submit()
    assert running.outcome() == [address_of(held)]
    await_bookings(fronts[1], 1)
    assert keep(Exchange(second)).submit().outcome() == 429
    running.answer(b"data: [DONE]\n\n")
    await_bookings(fronts[1], 0)
    assert keep(Exchange(second)).submit().outcome() == [address_of(held)]


def test_gateways_on_a_cluster_find_each_other_by_their_registrations(machine, keep):
    other = keep(Gateway("gateway", env=machine.env))
    await_fleet([machine, other], 2)
    assert other.stop() == 0
    await_fleet([machine], 1)


def test_a_wrong_token_is_named_on_both_sides_and_an_older_release_keeps_its_share(peered, engine, held, tmp_path):
    wrong = tmp_path / "wrong"
    wrong.write_text("another")
    older = engine(lambda call: call.answer(status=404))
    first = peered([held], [])
    second = peered([held], [first, older], token=wrong)
    first.await_log("refused a peer at 127.0.0.1: it has the wrong token")
    second.await_log(f"dropped the peer at {address_of(first)}: it refused this gateway's token")
    assert (counts(first), counts(second)) == ((1, 1), (1, 3))
    assert not any("another" in value for call in older.calls for value in call.headers.values())
    assert http_client.get(f"{first.admin_url}/peer/v1").status_code == 401


def test_a_token_file_may_be_saved_by_any_editor(peered, held, tmp_path):
    saved = tmp_path / "saved"
    saved.write_text(TOKEN + "\r\n", encoding="utf-16")
    await_fleet([peered([held], [peered([held], [])], token=saved)], 2)


def framed(message):
    return len(message).to_bytes(4) + message


END_OF_HISTORY = framed(b"\x18\x01")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def nested(field, message):
    return varint(field << 3 | 2) + varint(len(message)) + message


def endless_requests(pool):
    """Dispatches of 512 blocks each, which never end."""
    for number in range(1, 100_000):
        update = b"\x08\x02\x10" + varint(number) + nested(4, bytes(4096)) + b"\x28" + varint(1 << 24)
        yield framed(nested(1, pool + nested(2, update)))


def listening_to(front):
    headers = {"X-Davit-Nonce": "n", "X-Davit-Gateway": "test", "X-Davit-Proof": proof("call\nn\ntest\n")}
    return http_client.stream("GET", f"{front.admin_url}/peer/v1", headers=headers)


def id_of_pool(front):
    """As the field that begins a pool's part of a message."""
    with listening_to(front) as stream:
        first = next(stream.iter_bytes())
    return first[first.index(b"\x09", 6) :][:9]


@pytest.fixture
def scripted_peer(engine):
    """It streams these pieces to its first caller, and then heartbeats for a minute."""

    def start(pieces, token=TOKEN):
        first_call = threading.Semaphore(1)

        def stream(call):
            if not first_call.acquire(blocking=False):
                return call.answer(status=503)
            answer = proof(f"answer\n{call.headers['X-Davit-Nonce']}\nscripted", token)
            call.begin(200, {"X-Davit-Gateway": "scripted", "X-Davit-Proof": answer, "Transfer-Encoding": "chunked"})
            for piece in pieces:
                call.chunk(piece)
            for _ in range(300):
                call.chunk(framed(b""))
                time.sleep(0.2)
            return call.await_hang_up()

        return engine(stream)

    return start


def proof(text, token=TOKEN):
    return hmac.new(token.encode(), text.encode(), hashlib.sha256).hexdigest()


@pytest.mark.parametrize(
    ("token", "stream", "complaint"),
    [
        ("a guess", lambda _: [framed(b"")], "it does not know the token"),
        (TOKEN, lambda _: [framed(b"\xff\xff")], "it sent a malformed message"),
        (TOKEN, lambda _: [b"\x7f\0\0\0"], "it sent a message of more than 1 MiB"),
        (TOKEN, lambda _: [framed(b"") * 10_000] * 100, "it sent a flood"),
        (TOKEN, endless_requests, "its open requests take more than 128 MiB"),
    ],
    ids=["token", "malformed", "large", "flood", "memory"],
)
def test_a_bad_peer_is_dropped_and_named_and_leaves_nothing(peered, scripted_peer, keep, token, stream, complaint):
    engines = [keep(Vllm())]
    good = peered(engines, [])
    good.chat().raise_for_status()
    bad = scripted_peer(stream(id_of_pool(good)), token)
    front = peered(engines, [bad])
    front.await_log(f"dropped the peer at {address_of(bad)}: {complaint}")
    assert front.metric("davit_peer_faults_total", peer=address_of(bad)) == 1
    await_bookings(front, 0)
    assert front.chat().status_code == 200


def test_messages_of_many_shapes_leave_no_memory_behind(peered, scripted_peer, held):
    shapes = (framed(nested(1, b"") * before + nested(1, nested(2, b"") * 30_000)) for before in range(100))
    front = peered([held], [scripted_peer([*shapes, END_OF_HISTORY])])
    await_fleet([front], 2)
    assert IS_SANITIZED or usage_of(front.process.pid)["MB"] < 150


def test_a_gateway_is_not_ready_until_its_peer_has_told_all(env, keep, token_file, scripted_peer, held):
    has_told_all, admin = threading.Event(), f"127.0.0.1:{free_port()}"

    def history():
        while not has_told_all.wait(0.1):
            yield framed(b"")
        yield END_OF_HISTORY

    peer = scripted_peer(history())
    flags = ["--listen", "127.0.0.1:0", "--admin-listen", admin, "--peer-token-file", token_file]
    front = keep(Daemon("gateway", *flags, "--backend", held.url, "--peer", address_of(peer), env=env))
    peer.await_calls(1)
    assert http_client.get(f"http://{admin}/readyz").text == "starting\n"
    has_told_all.set()
    front.await_log("(?s)hearing the peer.*serving on")


def test_a_caller_that_cannot_be_called_back_keeps_its_share(peered, held):
    front = peered([held], [])
    with listening_to(front):
        await_fleet([front], 1, 2)
    await_fleet([front], 1)


def test_flags_that_cannot_work_are_refused(env, tmp_path, token_file):
    (tmp_path / "empty").touch()
    backend = ["gateway", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--backend", "127.0.0.1:9"]
    assert "needs --peer-token-file" in run(*backend, "--peer", "127.0.0.1:9", env=env, code=2)
    assert "--peer: " in run(*backend, "--peer", "nowhere", "--peer-token-file", token_file, env=env, code=2)
    assert "is empty" in run(*backend, "--peer-token-file", tmp_path / "empty", env=env, code=1)
    assert "go with --backend" in run("gateway", "--peer", "127.0.0.1:9", env=env, code=2)
