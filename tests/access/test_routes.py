"""Every route, as nobody and as each role, on a server that no browser has warmed up."""

import io
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
import streamlit
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from core.model.roles import Grants, Role
from core.services import accounts
from core.web import routes
from tests.support.company import TENANTS, two_tenants
from tests.support.processes import wait_for

PASSWORD = "correct horse"
RUN = {"job": "outside", "started": "2025-03-01T00:00Z", "finished": "2025-03-01T01:00Z"}
EXTRACT = {"datasets": ["tickets"], "slices": ["1"], "kind": "full", "reason": "A review"}

# What nobody, a super user of slice 1 and an admin get. Package 1 is slice 1's, and 2 is not.
EXPECTED = [
    ("GET", "healthz", None, (200, 200, 200)),
    ("GET", "login", None, (200, 200, 200)),
    ("POST", "login", None, (401, 401, 401)),
    ("GET", "setup", None, (400, 400, 400)),
    ("POST", "setup", None, (400, 400, 400)),
    ("GET", "sso", None, (303, 303, 303)),
    ("GET", "sso/callback", None, (303, 303, 303)),
    ("GET", "", None, (303, 200, 200)),
    ("GET", "settings", None, (303, 200, 200)),
    ("GET", "map/zones.json", None, (303, 200, 200)),
    ("GET", "media/anything.png", None, (303, 404, 404)),
    ("GET", "_stcore/host-config", None, (401, 200, 200)),
    ("GET", "static/js/%2e%2e/%2e%2e/download/1", None, (401, 400, 400)),
    ("GET", "download/1", None, (303, 200, 200)),
    ("GET", "download/2", None, (303, 404, 200)),
    ("GET", "audit.csv", None, (303, 403, 200)),
    ("GET", "audit.csv?first=2025-02-02&last=2025-02-01", None, (303, 403, 400)),
    ("GET", "metrics", None, (401, 403, 200)),
    ("GET", "api/freshness", None, (401, 200, 200)),
    ("GET", "api/tables", None, (401, 403, 200)),
    ("GET", "api/tables?name=nothing", None, (401, 403, 404)),
    ("GET", "api/problems", None, (401, 403, 200)),
    ("POST", "api/problems/99/dismiss", {}, (401, 403, 404)),
    ("GET", "api/forecast", None, (401, 200, 200)),
    ("GET", "api/why?site=London", None, (401, 200, 200)),
    ("GET", "api/runtimes", None, (401, 403, 200)),
    ("GET", "api/runs", None, (401, 403, 200)),
    ("POST", "api/runs", RUN, (401, 403, 201)),
    ("POST", "api/runs/remove", {"job": "outside", "started": RUN["started"]}, (401, 403, 200)),
    ("GET", "api/runs/1", None, (401, 403, 200)),
    ("POST", "api/jobs/global/runs", {}, (401, 403, 202)),
    (
        "POST",
        "api/jobs/global/backfill",
        {"from": "2025-03-02", "to": "2025-03-01"},
        (401, 403, 400),
    ),
    ("GET", "api/openapi.json", None, (401, 200, 200)),
    ("GET", "api/jobs", None, (401, 403, 200)),
    ("GET", "api/jobs/global", None, (401, 403, 200)),
    ("GET", "api/jobs/nothing", None, (401, 403, 404)),
    ("GET", "api/jobs/global/steps", None, (401, 403, 200)),
    ("POST", "api/jobs/global/pause", {}, (401, 403, 200)),
    ("POST", "api/jobs/global/resume", {}, (401, 403, 200)),
    ("GET", "api/runs/1/steps", None, (401, 403, 200)),
    ("GET", "api/runs/1/log", None, (401, 403, 200)),
    ("POST", "api/runs/1/cancel", {}, (401, 403, 400)),
    ("POST", "api/runs/1/rerun", {}, (401, 403, 400)),
    ("POST", "api/runs/99999999999999999999/rerun", {}, (401, 403, 404)),
    ("GET", "api/packages", None, (401, 200, 200)),
    ("POST", "api/extracts", EXTRACT, (401, 202, 202)),
    ("POST", "api/extracts", EXTRACT | {"slices": ["2"]}, (401, 403, 202)),
    ("GET", "api/extracts/1", None, (401, 404, 200)),
    ("GET", "api/packages/1", None, (401, 200, 200)),
    ("GET", "api/packages/2", None, (401, 404, 200)),
    ("GET", "api/other", None, (401, 404, 404)),
    ("POST", "api/other", {}, (401, 404, 404)),
]


@pytest.fixture
def server(admin, define, tmp_path, serve):
    two_tenants(admin, define, tmp_path)
    accounts.add(admin, "super", Grants(role=Role.SUPER_USER, sites=("Singapore",)), PASSWORD)
    accounts.add(admin, "admin", Grants(role=Role.ADMIN), PASSWORD)
    return serve()


def client(server, **options):
    return httpx2.Client(base_url=server, timeout=60, **options)


def sign_in(session, name, path="login"):
    csrf = re.search(r'name="csrf" value="(\w+)"', session.get(path).text)[1]
    return session.post(path, data={"csrf": csrf, "name": name, "password": PASSWORD})


def bearer(admin, name):
    return {"Authorization": f"Bearer {accounts.add_token(admin, name, days=3650)}"}


def test_the_table_leaves_out_no_route():
    for route in routes.all_routes():
        for method in route.methods - {"HEAD"}:
            tried = (
                f"/{path.partition('?')[0]}" for each, path, _, _ in EXPECTED if each == method
            )
            assert any(map(route.path_regex.match, tried)), (method, route.path)


def test_every_route_as_nobody_and_as_each_role(server, admin):
    for column, name in enumerate([None, "super", "admin"]):
        with client(server, headers=bearer(admin, name) if name else {}) as session:
            if name:
                assert sign_in(session, name).status_code == 303
            for method, path, body, statuses in EXPECTED:
                answer = session.request(method, path, json=body)
                assert answer.status_code == statuses[column], (name, path, answer.text)
                if name != "admin":
                    assert TENANTS["2"] not in answer.text


def test_streamlits_own_files_need_no_session(server):
    folder = Path(streamlit.__file__).with_name("static")
    with client(server) as nobody:
        for file in folder.glob("static/*/*"):
            assert nobody.head(file.relative_to(folder).as_posix()).status_code == 200, file.name


def test_the_gate_refuses_other_hosts_origins_and_cookies_on_the_api(server):
    with client(server) as session:
        socket = server.replace("http", "ws") + "/_stcore/stream"
        with pytest.raises(InvalidStatus):
            connect(socket)
        forged = session.post("login", data={"name": "admin", "password": PASSWORD})
        assert "form had expired" in forged.text

        back = sign_in(session, "admin", "login?next=//elsewhere.example/x")
        assert back.headers["location"] == "/elsewhere.example/x"
        assert "HttpOnly" in back.headers["set-cookie"]
        cookies = {"Cookie": "; ".join(f"{k}={v}" for k, v in session.cookies.items())}
        with connect(socket, additional_headers=cookies, origin=server) as opened:
            assert opened.response.status_code == 101
        with pytest.raises(InvalidStatus):
            connect(socket, additional_headers=cookies, origin="http://127.0.0.1:1")
        assert session.get("api/runs").status_code == 401
        for path in ("", "healthz", "login", "api/runs"):
            assert session.get(path, headers={"Host": "elsewhere.example"}).status_code == 400


def test_the_api_requests_follows_and_downloads_an_extract(server, admin, tmp_path):
    with client(server, headers=bearer(admin, "admin") | {"Idempotency-Key": "k"}) as api:
        asked = EXTRACT | {"format": "sqlite"}
        first, second = (api.post("api/extracts", json=asked).json() for _ in range(2))
        assert first["id"] == second["id"]
        path = f"api/extracts/{first['id']}"
        (package,) = wait_for(lambda: api.get(path).json()["packages"], "the package")
        zipfile.ZipFile(io.BytesIO(api.get(package["download"]).content)).extractall(tmp_path / "p")
        with closing(sqlite3.connect(next((tmp_path / "p").rglob("*.sqlite")))) as database:
            assert database.execute("SELECT subject FROM tickets").fetchall() == [(TENANTS["1"],)]

        recorded = api.post("api/runs", json=RUN).json()
        assert api.get("api/runs?job=outside").json() == [recorded]
        assert {row["site"] for row in api.get("api/freshness").json()} == {"Singapore", "London"}
        assert (
            'bynine_job_last_run_duration_seconds{job_name="outside"} 3600'
            in api.get("metrics").text
        )

        for path, body, cause in [
            ("api/extracts", b"{", "not JSON"),
            ("api/extracts", b'{"dataset": ["tickets"]}', "Did you mean 'datasets'"),
            ("api/runs", b'{"job": "outside", "started": "2025-03-01 00:00"}', "timezone"),
            ("api/runs", b" " * 2**21, "over the limit"),
        ]:
            refused = api.post(path, content=body)
            assert (refused.status_code, cause in refused.json()["error"]) == (400, True), cause


def test_health_is_not_ok_without_a_scheduler(workspace, serve):
    answer = httpx2.get(serve("up", "--no-worker") + "/healthz")
    assert answer.status_code == 503
    assert answer.json() == {"status": "down", "store": True, "scheduler": False}
