"""An HTTP server on loopback that records requests, and answers some itself."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    size: int
    authorization: str


class Link(ThreadingHTTPServer):
    """`answer` gives a request's status, or None to pass it on to the server at `port`."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.onward_port, self.requests, self.answer = port, [], lambda request: None
        self.endpoint = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, len(body), self.headers.get("Authorization", ""))
        self.server.requests.append(request)
        if status := self.server.answer(request):
            headers, content = [("Content-Length", "0"), ("ETag", '"1"')], b""
        else:
            onward = HTTPConnection("127.0.0.1", self.server.onward_port)
            onward.request(self.command, self.path, body, self.headers)
            response = onward.getresponse()
            status, headers, content = response.status, response.getheaders(), response.read()
            onward.close()
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _handle

    def log_message(self, *_):
        pass


@contextmanager
def link_to(port=None):
    with Link(port) as link:
        threading.Thread(target=link.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield link
        finally:
            link.shutdown()
