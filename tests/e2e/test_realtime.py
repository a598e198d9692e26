"""WebSockets to /v1/realtime."""

import pytest
from websockets.exceptions import ConnectionClosed

from support import until
from support.gpus import add_gpus
from support.load import connect, post, read_until
from support.programs import usage_rows
from support.scripted import serve_scripted
from support.websocket import assert_echoes, echo_messages, handshake_status, open_websocket

REALTIME = "/v1/realtime?model=chat"
UPGRADE = (
    b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


def test_a_session_needs_a_key_for_its_model_and_carries_messages_both_ways(engine, gateway, keys_file, new_key):
    mock, key = engine(echo_messages), new_key("--grant-model", "chat")
    url = gateway([mock], "--keys", keys_file).url
    assert handshake_status(url + REALTIME) == 401
    assert handshake_status(f"{url}/v1/realtime?model=other", key) == 404
    with open_websocket(url + REALTIME, key) as session:
        assert_echoes(session)
    assert [(call.path, call.headers["Authorization"]) for call in mock.calls] == [(REALTIME, None)]


def test_the_query_or_the_path_names_the_model(machine, keep):
    chat, voice = (serve_scripted(machine, keep, echo_messages, name) for name in ("chat", "voice"))
    until(lambda: handshake_status(f"{machine.url}/v1/realtime?intent=talk&model=voice") == 101)
    assert (len(chat.calls), len(voice.calls)) == (0, 1)
    until(lambda: handshake_status(f"{machine.url}/namespaces/default/endpoints/chat/v1/realtime") == 101)
    assert handshake_status(f"{machine.url}/v1/realtime?model=unknown") == 404
    assert handshake_status(f"{machine.url}/v1/realtime") == 400
    assert (len(chat.calls), len(voice.calls)) == (1, 1)


def test_a_sessions_gpu_time_goes_to_its_key(up, env, keep):
    add_gpus(env, 1)
    machine = up()
    serve_scripted(machine, keep, echo_messages, worker={"resources": {"limits": {"nvidia.com/gpu": 1}}})
    key = machine.new_key("--team", "voice")
    until(lambda: machine.http.get("/v1/models/chat", headers=key).is_success)
    with open_websocket(machine.url + REALTIME, key) as session:
        assert_echoes(session)
    until(
        lambda: any(
            row["team"] == "voice" and row["gpu_seconds"] > 0 for row in usage_rows(machine.env, "--by", "team")
        )
    )


@pytest.mark.parametrize("closer", ["caller", "engine"])
def test_a_session_holds_a_slot_until_either_side_closes(engine, gateway, closer):
    mock = engine(echo_messages)
    front = gateway([mock], "--max-concurrent", 1)
    with open_websocket(front.url + REALTIME) as session:
        assert session.recv(60) == "welcome"
        assert (front.metric("davit_requests_in_flight"), front.chat().status_code) == (1, 429)
        if closer == "caller":
            session.close()
            until(lambda: mock.hang_ups)
        else:
            session.send("leave")
            with pytest.raises(ConnectionClosed):
                session.recv(60)
        until(lambda: front.metric("davit_requests_in_flight") == 0)
    assert front.chat().is_success


def test_no_other_path_of_an_engine_can_be_upgraded(engine, gateway):
    mock = engine(echo_messages)
    url = gateway([mock]).url
    for path in ("/sleep", "/v1/chat/completions", "/v1/realtime/../../sleep", "/v1/realtime/sessions"):
        assert handshake_status(f"{url}{path}?model=chat") in (400, 404, 405), path
    assert mock.calls == []
    with connect(url, post(headers=UPGRADE)) as caller:
        assert not read_until(caller, b"\r\n").startswith(b"HTTP/1.1 101 ")
    assert not any("Upgrade" in call.headers for call in mock.calls)


def test_an_upgrade_that_the_engine_declines_opens_no_tunnel(engine, gateway):
    mock = engine(lambda call: call.answer(status=403))
    handshake = b"GET %s HTTP/1.1\r\nHost: localhost\r\n%s\r\n" % (REALTIME.encode(), UPGRADE)
    with connect(gateway([mock]).url, handshake + post(headers=b"Connection: close\r\n", path=b"/sleep")) as caller:
        assert read_until(caller).startswith(b"HTTP/1.1 403 ")
    assert [call.path for call in mock.calls] == [REALTIME]
