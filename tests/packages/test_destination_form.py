"""A destination's fields, and where their errors are shown. The browser test uploads a key."""

import json
from base64 import urlsafe_b64decode
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from streamlit.testing.v1 import AppTest

from core.errors import BynineError, InputError
from core.model.destinations import Address, Destination, Server
from core.model.sources import Dataset
from core.model.validation import validated
from core.services import deliveries
from pages.extracts.destination import TypedDestination
from pages.widgets.error_words import parsed

AWKWARD = "a/b@c:d?e&f=g%2 +#\n"


def draw(url):
    import streamlit as st

    from core.model.destinations import Destination
    from pages.extracts import destination
    from pages.widgets import forms

    form = forms.on_page("to", None)
    typed = destination.fields(form, Destination(url), "Nowhere")
    with form.errors_shown():
        st.session_state["to"] = typed.destination()


def opened(url):
    app = AppTest.from_function(draw, args=(url,), default_timeout=60).run()
    assert not app.exception
    return app


def fill(app, label, value):
    return next(each for each in app.text_input if each.label == label).set_value(value).run()


def test_any_secret_survives_the_url_and_is_masked_in_it():
    options = (("private_key", f"KEY{AWKWARD}"), ("passphrase", f"PHRASE{AWKWARD}"))
    server = Server("sftp", "::1", 2222, "me@acme", f"WORD{AWKWARD}", options)
    address = Address(server, "/~/in @?/{slice}")
    to = Destination(address.url())
    assert to.address() == address
    assert not any(secret in str(to) for secret in ("KEY", "PHRASE", "WORD"))


@pytest.mark.parametrize(
    "url, saved",
    [
        (
            "sftp://me:hunter2@host:22/~/in?key_file=/k",
            "sftp://me:hunter2@host:22/~/new?key_file=/k",
        ),
        ("s3://id:hunter2@bucket/in?region=eu", "s3://id:hunter2@bucket/new?region=eu"),
        ("az://acme@box/in?sas_token=hunter2", "az://acme@box/new?sas_token=hunter2"),
        ("gs://bucket?access_token=hunter2", "gs://bucket/new?access_token=hunter2"),
    ],
)
def test_a_stored_secret_is_kept_and_never_shown(url, saved):
    app = opened(url)
    assert app.session_state["to"].given == url
    assert not any("hunter2" in str(each.proto) for each in app.text_input)
    assert fill(app, "Folder", "new").session_state["to"].given == saved


def test_a_stored_secret_is_not_sent_to_another_server():
    app = fill(opened("sftp://me:hunter2@host/in?private_key=KEY"), "Host", "other")
    assert app.session_state["to"].given == "sftp://me@other/in"
    assert "Give them again" in app.warning[0].value


def test_an_error_is_shown_under_its_field():
    app = fill(opened("sftp://me@host/in"), "Port", "ssh")
    [column] = [each for each in app.columns if each.error]
    assert column.text_input[0].label == "Port" and "from 1 to 65535" in column.error[0].value
    assert not fill(app, "Port", "22").error


@pytest.mark.parametrize(
    "problem, key, said",
    [
        ("slices.2.to: It is taken.", "to", "Slice 2, destination: It is taken."),
        ('sites."St. John\'s": Too few.', "", "Site St. John's: Too few."),
        ("stale_after: Too short.", "stale_after", "Stale after: Too short."),
        ("Give the site a name.", "name", "Name: Give the site a name."),
        ("warehouse.lock_timeout: Too short.", "lock_timeout", "Lock timeout: Too short."),
        ("warehouse: A schema's name is long.", "schema", "Schema: A schema's name is long."),
        ("It failed: [Errno 111] Connection refused", "", "It failed: Connection refused"),
    ],
)
def test_a_problem_is_put_in_the_words_of_a_page(problem, key, said):
    assert (parsed(problem).key, str(parsed(problem))) == (key, said)


@pytest.mark.parametrize(
    "fields, key",
    [
        ({"deletes": "mark"}, "deletes"),
        ({"key": ["id"], "exclude": ["id"]}, "exclude"),
        ({"key": ["id"], "mask": {"id": "blank"}}, "mask"),
        ({"cursor": "at", "mask": {"at": "hash"}}, "mask"),
    ],
)
def test_a_dataset_s_real_messages_find_their_fields(fields, key):
    with pytest.raises(InputError) as refused:
        validated(Dataset, {"connection": "shop", "table": "orders", **fields})
    problem = parsed(refused.value.problems[0])
    assert problem.key == key and " = " not in problem.message


def test_a_test_leaves_no_file_and_says_why_it_failed(admin, tmp_path):
    to = Destination(f"{tmp_path}/out/tenant-{{slice}}/in")
    assert "It works" in deliveries.check_destination(admin, to)
    assert not list((tmp_path / "out").iterdir())
    (tmp_path / "out/tenant-7").touch()
    with pytest.raises(BynineError, match=r"Nothing could be written to .*tenant-7/in"):
        deliveries.check_destination(admin, to, "7")


class RecordingBucket(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.tokens.append(self.headers["Authorization"].removeprefix("Bearer "))
        self.send_response(200)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_DELETE = do_PUT

    def log_message(self, *_):
        pass


def test_a_service_account_key_signs_the_requests_and_is_masked(admin, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    private = rsa.generate_private_key(65537, 2048)
    pem = private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    key = {"client_email": "sender@example.com", "private_key_id": "1", "private_key": pem}
    with HTTPServer(("127.0.0.1", 0), RecordingBucket) as server:
        server.tokens = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        values = {"host": "bucket", "endpoint": endpoint, "service_account_key": json.dumps(key)}
        to = TypedDestination("gs", values, None).destination()
        assert "It works" in deliveries.check_destination(admin, to)
        server.shutdown()
    signed, _, signature = server.tokens[0].rpartition(".")
    private.public_key().verify(
        urlsafe_b64decode(f"{signature}=="), signed.encode(), PKCS1v15(), SHA256()
    )
    assert str(to).endswith("&service_account_key=***")
    with pytest.raises(BynineError, match="service_account_key: This is not"):
        TypedDestination("gs", values | {"service_account_key": pem}, None).destination()
