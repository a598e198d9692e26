"""Stand-ins whose every answer a test can script."""

import contextlib
import hashlib
import json
import select
import socket
import ssl
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from support import as_host, until


class Call(BaseHTTPRequestHandler):
    """One request, and ways of answering it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self.server.unauthorized += 1
            return self.answer(status=401)
        if self.command == "GET" and self.path == "/metrics":
            self.server.scrapes += 1
            page = self.server.metrics
            return self.answer(status=404) if page is None else self.answer(page.encode())
        if self.command == "GET" and self.path == "/v1/models" and self.server.listing is not None:
            return self.answer({"data": self.server.listing})
        self.server.calls.append(RecordedRequest(self))
        try:
            self.server.serve(self)
        except OSError:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_request

    def log_message(self, *_):
        pass

    def begin(self, status=200, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, body=None, status=200, headers=None):
        data = body if isinstance(body, bytes) else json.dumps({"ok": True} if body is None else body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_range(self, content, headers=None):
        if "Range" not in self.headers:
            return self.answer(content, headers=headers)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        place = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
        return self.answer(content[first : last + 1], 206, place | (headers or {}))

    def begin_stream(self):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def token(self, text):
        self.chunk(b"data: %s\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]}).encode())

    def end_stream(self):
        self.chunk(b"data: [DONE]\n\n")
        self.chunk(b"")

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def await_hang_up(self):
        if select.select([self.connection], [], [], 120)[0]:
            self.server.hang_ups.append(self.path)
        self.close_connection = True


def using(prompt, output, cached=0):
    """The behaviour of an engine whose every answer reports these tokens."""
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}
    return lambda call: call.answer({"usage": usage})


class Flood:
    """The behaviour of an engine that streams a gigabyte, and stops when nothing has been taken for a second."""

    def __init__(self):
        self.megabytes = 0
        self.has_stopped = False

    def __call__(self, call):
        call.begin_stream()
        call.connection.settimeout(1)
        try:
            while self.megabytes < 1024:
                call.chunk(b"x" * (1 << 20))
                self.megabytes += 1
        finally:
            self.has_stopped = True

    def await_stall(self):
        """The megabytes that it got out."""
        until(lambda: self.has_stopped)
        return self.megabytes


class RecordedRequest:
    def __init__(self, call):
        self.method, self.path, self.headers, self.body = call.command, call.path, call.headers, call.body
        self.peer = call.client_address


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, behaviour=Call.answer, host="127.0.0.1", port=0, listing=(), tls=None):
        """`listing` is for /v1/models; with None, `behaviour` answers that too. `tls` is a certificate and its key."""
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Call)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.listing = listing
        self.behaviour = behaviour
        self.calls = []
        self.hang_ups = []
        # The page for /metrics, whose readings are counted apart from other calls.
        self.metrics = None
        self.scrapes = 0
        # What it wants as a bearer token, and how many calls have lacked that.
        self.key = None
        self.unauthorized = 0
        self.url = f"{'https' if tls else 'http'}://{as_host(host)}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def serve(self, call):
        self.behaviour(call)

    def handle_error(self, request, client_address):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            raise

    def await_calls(self, count):
        until(lambda: len(self.calls) >= count)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def git_hash(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class Cdn(Server):
    """Serves only links that were signed, until they expire. One that was signed for a range serves no other."""

    def __init__(self, behaviour, host):
        super().__init__(behaviour, host)
        self.ranges_by_signature = {}
        self.refused = []

    def sign(self, call):
        signature = uuid.uuid4().hex
        self.ranges_by_signature[signature] = call.headers["Range"]
        return f"{self.url}/{signature}{urlsplit(call.path).path}"

    def expire_links(self):
        self.ranges_by_signature = {}

    def serve(self, call):
        signature = urlsplit(call.path).path.split("/")[1]
        if self.ranges_by_signature.get(signature, "expired") in (None, call.headers["Range"]):
            return self.behaviour(call)
        self.refused.append(RecordedRequest(call))
        return call.answer(status=403)


class Hub(Server):
    """The Hugging Face hub with one repository. Files over a kilobyte redirect to a second server, as LFS files do."""

    def __init__(self, files, host="127.0.0.1"):
        super().__init__(self.route, host)
        self.storage = Cdn(self.send_file, host)
        self.repository = "acme/tiny"
        self.commits = {}
        self.token = None
        self.has_tree = True
        self.push(files)

    def push(self, files):
        self.head = hashlib.sha1(repr((len(self.commits), sorted(files))).encode()).hexdigest()
        self.commits[self.head] = files

    def downloads(self, name):
        calls = [call for call in self.calls if call.method == "GET" and "/resolve/" in call.path]
        return [call for call in calls if unquote(call.path).endswith(f"/{name}")]

    def route(self, call):
        path = unquote(urlsplit(call.path).path)
        if f"/{self.repository}/" not in path or (
            self.token and call.headers["Authorization"] != f"Bearer {self.token}"
        ):
            return call.answer(status=401, headers={"X-Error-Code": "RepoNotFound"})
        action, revision, name = (path.split(f"/{self.repository}/")[1] + "/").split("/", 2)
        commit = self.head if revision == "main" else revision
        if commit not in self.commits:
            return call.answer(status=404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            return call.answer({"sha": commit, "siblings": [{"rfilename": name} for name in self.commits[commit]]})
        if action == "tree":
            return self.send_tree(call, self.commits[commit]) if self.has_tree else call.answer(status=404)
        content = self.commits[commit][name[:-1]]
        if len(content) <= 1024:
            return call.answer(content, headers={"ETag": f'"{git_hash(content)}"'})
        linked = {"X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Linked-Size": len(content)}
        return call.answer(b"", 302, {"Location": self.storage.sign(call), **linked})

    def send_tree(self, call, files):
        """One file to a page."""
        page = int(call.path.partition("&page=")[2] or 0)
        name, content = list(files.items())[page]
        entry = {"type": "file", "path": name, "size": len(content), "oid": git_hash(content)}
        if len(content) > 1024:
            entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest()}
        link = f'<{self.url}{call.path.partition("&page=")[0]}&page={page + 1}>; rel="next"'
        call.answer([entry], headers={"Link": link} if page + 1 < len(files) else {})

    def content_of(self, call):
        commit, name = unquote(call.path).split("/resolve/")[1].split("/", 1)
        return self.commits[commit][name]

    def send_file(self, call):
        call.send_range(self.content_of(call))

    def send_half(self, call):
        content = self.content_of(call)
        call.begin(200, {"Content-Length": len(content)})
        call.wfile.write(content[: len(content) // 2])

    def __exit__(self, *details):
        self.storage.__exit__(*details)
        super().__exit__(*details)
