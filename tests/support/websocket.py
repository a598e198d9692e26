"""Both ends of a WebSocket."""

from websockets.exceptions import InvalidStatus
from websockets.frames import Opcode
from websockets.server import ServerProtocol
from websockets.sync.client import connect


def open_websocket(url, headers=None, **options):
    return connect(
        url.replace("http", "ws", 1), additional_headers=headers, proxy=None, max_size=None, open_timeout=60, **options
    )


def handshake_status(url, headers=None, **options):
    try:
        with open_websocket(url, headers, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def echo_messages(call):
    """A scripted server's behaviour. It speaks first, sends each message back, and hangs up when told "leave"."""
    if "Upgrade" not in call.headers:
        return call.answer()
    call.close_connection = True
    protocol = ServerProtocol(max_size=None)
    head = "".join(f"{name}: {value}\r\n" for name, value in call.headers.items())
    protocol.receive_data(f"{call.requestline}\r\n{head}\r\n".encode())
    protocol.send_response(protocol.accept(*protocol.events_received()))
    protocol.send_text(b"welcome")
    while True:
        call.wfile.write(b"".join(protocol.data_to_send()))
        if protocol.close_rcvd or not (received := call.rfile.read1(1 << 16)):
            return call.server.hang_ups.append(call.path)
        protocol.receive_data(received)
        for frame in protocol.events_received():
            if frame.data == b"leave":
                return call.hang_up()
            if frame.opcode in (Opcode.TEXT, Opcode.BINARY):
                (protocol.send_text if frame.opcode is Opcode.TEXT else protocol.send_binary)(frame.data)


def assert_echoes(session):
    assert session.recv(60) == "welcome"
    for message in ("hello", bytes(range(256)) * 4096, "again"):
        session.send(message)
        assert (session.recv(60) == message) is True
