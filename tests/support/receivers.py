"""A mail server and an HTTP server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from tests.support.processes import free_port


@pytest.fixture
def hook():
    """Set `status` to refuse messages, and clear `open` to keep the sender waiting."""
    state = SimpleNamespace(messages=[], status=200, open=threading.Event(), calls=0)
    state.open.set()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.calls += 1
            state.open.wait()
            if state.status == 200:
                state.messages.append(body | {"path": self.path})
            self.send_response(state.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        state.open.set()
        server.shutdown()


@pytest.fixture
def mail():
    state = SimpleNamespace(messages=[])

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            state.messages.append(
                email.message_from_bytes(envelope.content, policy=email.policy.default)
            )
            return "250 OK"

    port = free_port()
    controller = Controller(Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost")
    state.url = f"mailto://127.0.0.1:{port}?from=bynine@example.com&to=bi@example.com"
    controller.start()
    yield state
    controller.stop()
