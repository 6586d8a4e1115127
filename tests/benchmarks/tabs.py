"""A browser tab without the browser: a websocket that asks a real server to run its pages."""

import time
from contextlib import asynccontextmanager

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.asyncio.client import connect

from core.web.server import cookie_name
from tests.support.browser import new_session


class Tab:
    def __init__(self, socket, path, query, clock):
        self.socket, self.path, self.query, self.clock = socket, path, query, clock
        self.timers = {}
        self.page = self.drawn = ""
        self.answer_seconds = None  # until the last run drew its first sentence

    async def run(self, fragment=""):
        """The seconds that a run of the page, or of one fragment, takes."""
        request = BackMsg()
        request.rerun_script.query_string = self.query
        request.rerun_script.page_name = self.path
        request.rerun_script.page_script_hash = self.page
        request.rerun_script.fragment_id = fragment
        request.rerun_script.is_auto_rerun = bool(fragment)
        began, self.drawn, self.answer_seconds = self.clock(), "", None
        has_title = False  # the demo's notice comes before it
        await self.socket.send(request.SerializeToString())
        while True:
            message = ForwardMsg.FromString(await self.socket.recv())
            kind = message.WhichOneof("type")
            assert kind != "page_not_found", self.path
            if kind == "navigation":
                self.page = message.navigation.page_script_hash
            elif kind == "auto_rerun":
                self.timers[message.auto_rerun.fragment_id] = message.auto_rerun.interval
            elif kind == "delta":
                element = message.delta.new_element
                assert "Something went wrong" not in element.alert.body, self.path
                self.drawn += element.markdown.body + element.html.body
                has_title = has_title or element.heading.tag == "h1"
                if has_title and self.answer_seconds is None and _is_sentence(message):
                    self.answer_seconds = self.clock() - began
            elif kind == "script_finished":
                return self.clock() - began


def _is_sentence(message):
    """Whether it draws plain text in the page's body. Titles and captions are other kinds."""
    markdown = message.delta.new_element.markdown
    is_in_body = message.metadata.delta_path[0] == 0
    return is_in_body and markdown.element_type == markdown.NATIVE and bool(markdown.body)


@asynccontextmanager
async def open_tab(port, cookie, path, query, clock=time.perf_counter):
    address, headers = f"ws://127.0.0.1:{port}/_stcore/stream", {"Cookie": cookie}
    async with connect(address, additional_headers=headers, max_size=None, proxy=None) as socket:
        yield Tab(socket, path, query, clock)


def session_cookie(workspace, name, role, sites=()):
    return f"{cookie_name(workspace)}={new_session(workspace, name, role, sites)}"
