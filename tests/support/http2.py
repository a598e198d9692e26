"""Both ends of HTTP/2 without TLS: a caller that works frame by frame, and a server that speaks nothing else."""

import contextlib
import json
import socket
import socketserver
import threading

import h2.config
import h2.connection
import h2.events
import hpack
from hyperframe import frame as frames

from support.load import connect

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_SIZE = 16384
FIRST_WINDOW = 65535
CHAT = b'{"model":"chat"}'


class Stream:
    def __init__(self, number):
        self.number = number
        self.status = None
        self.headers = {}
        self.body = b""
        self.is_whole = False
        # The error code, if the gateway has reset it.
        self.reset = None
        # What the gateway has allowed beyond its first window, less what has been sent.
        self.credit = 0
        # While this is false, the gateway gets no more window for the answer.
        self.is_read = True

    def has_ended(self):
        return self.is_whole or self.reset is not None


class Http2Caller:
    """Unlike a library's client, it can exceed a limit, leave one stream unread, and go on after a GOAWAY."""

    def __init__(self, url, authority="localhost"):
        self.authority = authority
        self.socket = connect(url, PREFACE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.unparsed = b""
        self.streams = {}
        self.settings = {}
        self.credit = FIRST_WINDOW
        self.goaway = None
        self.is_closed = False
        # Only the streams' own windows hold answers back.
        self.write(frames.SettingsFrame(), frames.WindowUpdateFrame(0, 1 << 30))

    def write(self, *sent):
        # A gateway that has closed the connection may have said why, which is yet to be read.
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(b"".join(each.serialize() for each in sent))

    def open(self, path="/v1/chat/completions", method="POST", headers=None, frame_size=FRAME_SIZE):
        """Sends a request's headers."""
        number = 2 * len(self.streams) + 1
        target = {":method": method, ":scheme": "http", ":authority": self.authority, ":path": path}
        block = self.encoder.encode([*target.items(), *(headers or {}).items()], huffman=False)
        first, *others = (block[start : start + frame_size] for start in range(0, len(block), frame_size))
        sent = [frames.HeadersFrame(number, first), *(frames.ContinuationFrame(number, each) for each in others)]
        sent[-1].flags.add("END_HEADERS")
        if method == "GET":
            sent[0].flags.add("END_STREAM")
        self.write(*sent)
        return self.streams.setdefault(number, Stream(number))

    def window(self, stream):
        first = self.settings.get(frames.SettingsFrame.INITIAL_WINDOW_SIZE, FIRST_WINDOW)
        return min(self.credit, first + stream.credit)

    def send(self, stream, data, last=False):
        """One frame of the body, once there is room for it."""
        self.until(lambda: self.window(stream) >= len(data))
        self.credit -= len(data)
        stream.credit -= len(data)
        self.write(frames.DataFrame(stream.number, data, flags=["END_STREAM"] * last))

    def post(self, body=CHAT, **options):
        stream = self.open(**options)
        self.send(stream, body, last=True)
        return stream

    def cancel(self, stream):
        self.write(frames.RstStreamFrame(stream.number, error_code=8))

    def finish(self, stream):
        self.until(stream.has_ended)
        return stream

    def until(self, condition):
        """Reads frames until the condition holds."""
        while not condition():
            assert not self.is_closed, f"the connection was closed, with the GOAWAY {self.goaway}"
            self.receive()

    def receive(self):
        try:
            received = self.socket.recv(1 << 16)
        except ConnectionResetError:
            received = b""
        self.is_closed = not received
        self.unparsed += received
        while len(self.unparsed) >= 9:
            frame, size = frames.Frame.parse_frame_header(memoryview(self.unparsed[:9]))
            if len(self.unparsed) < 9 + size:
                break
            frame.parse_body(memoryview(self.unparsed[9 : 9 + size]))
            self.unparsed = self.unparsed[9 + size :]
            self.handle(frame)

    def handle(self, frame):
        stream = self.streams.get(frame.stream_id)
        match frame:
            case frames.SettingsFrame() if "ACK" not in frame.flags:
                self.settings |= frame.settings
                self.write(frames.SettingsFrame(flags=["ACK"]))
            case frames.PingFrame() if "ACK" not in frame.flags:
                self.write(frames.PingFrame(0, frame.opaque_data, flags=["ACK"]))
            case frames.GoAwayFrame():
                self.goaway = frame
            case frames.WindowUpdateFrame():
                (stream or self).credit += frame.window_increment
            case frames.RstStreamFrame():
                stream.reset = frame.error_code
            case frames.HeadersFrame():
                stream.headers = dict(self.decoder.decode(frame.data))
                stream.status = int(stream.headers[":status"])
            case frames.DataFrame():
                stream.body += frame.data
                if frame.data and stream.is_read:
                    self.write(frames.WindowUpdateFrame(stream.number, len(frame.data)))
        if "END_STREAM" in frame.flags:
            stream.is_whole = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class H2cConnection(socketserver.BaseRequestHandler):
    def handle(self):
        self.session = h2.connection.H2Connection(h2.config.H2Configuration(False, header_encoding="utf-8"))
        self.session.initiate_connection()
        self.requests = {}
        with contextlib.suppress(ConnectionError, h2.exceptions.ProtocolError):
            while received := self.request.recv(1 << 16):
                for event in self.session.receive_data(received):
                    self.handle_event(event)
                self.request.sendall(self.session.data_to_send())

    def handle_event(self, event):
        match event:
            case h2.events.RequestReceived():
                self.requests[event.stream_id] = dict(event.headers) | {"size": 0}
            case h2.events.DataReceived():
                self.requests[event.stream_id]["size"] += len(event.data)
                self.session.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case h2.events.StreamEnded():
                request = self.requests.pop(event.stream_id)
                is_listing = request[":path"] == "/v1/models" and self.server.listing is not None
                body = json.dumps({"data": self.server.listing} if is_listing else request).encode()
                self.session.send_headers(event.stream_id, [(":status", "200"), ("content-type", "application/json")])
                self.session.send_data(event.stream_id, body, end_stream=True)


class H2cServer(socketserver.ThreadingTCPServer):
    """Answers with the request's headers and the `size` of its body. With a `listing`, it is a model server."""

    daemon_threads = True

    def __init__(self, host, port, listing=None):
        super().__init__((host, port), H2cConnection)
        self.listing = listing
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
