"""The API through the client, on a real server, with every answer held to the OpenAPI document."""

import re
from datetime import timedelta

import jsonschema
import pytest

from core import client
from core.client import ApiError, Client, RunFailedError
from core.model.problems import ProblemKind
from core.model.roles import Grants, Role
from core.services import accounts, runs
from core.store import problems
from core.timing.clock import system_clock
from core.web import routes
from tests.support.company import two_tenants
from tests.support.engine import gated, job, python, step
from tests.support.processes import free_port

PIPELINE = (
    step("a", 'select = "select 1 as x"')
    + step(
        "b",
        python("import os, sys; print('Hello'); sys.exit(not os.path.exists('fixed'))"),
        "mart",
        "a",
    )
    + step("slow", gated("slow"))
    + '[jobs."night / ly"]\ntargets = ["b"]\ntrigger = { cron = "0 0 29 2 *", zone = "UTC" }\n'
    + job("slow", "slow")
)
JOB = "jobs/night%20%2F%20ly"


class CheckedClient(Client):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.document, self.used = super().call("GET", "openapi.json"), set()

    def call(self, method, route, given=None, key=None):
        answer = super().call(method, route, given, key)
        [operation] = (
            operations[method.lower()]
            for path, operations in self.document["paths"].items()
            if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), f"/api/{route}")
            if method.lower() in operations
        )
        success = next(iter(operation["responses"].values()))
        self._check(answer, success)
        if "requestBody" in operation:
            self._check(
                {k: list(v) if v == () else v for k, v in (given or {}).items()},
                operation["requestBody"],
            )
        self.used.add(operation["operationId"])
        return answer

    def _check(self, value, described):
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": self.document["components"]})


@pytest.fixture
def api(admin, define, clock, tmp_path, serve, monkeypatch):
    clock.set(system_clock())
    two_tenants(admin, define, tmp_path)
    define(PIPELINE)
    accounts.add(admin, "robot", Grants(role=Role.ADMIN), None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return CheckedClient(serve(), accounts.add_token(admin, "robot", days=1))


def tried(api, run):
    return [each["step"] for each in api.call("GET", f"runs/{run}/steps") if each["attempts"]]


def test_the_api_covers_the_work(api, admin, tmp_path):
    first = api.start("night / ly", key="täsk")["run"]
    with pytest.raises(RunFailedError, match=f"Run {first} of night / ly is marked failed. b: "):
        api.wait(first, poll=0.1)
    assert api.start("night / ly", key="täsk")["run"] == first
    assert api.call("GET", f"runs/{first}/log", {"step": "b"})[0]["text"] == "Hello"
    found = api.call("GET", f"runs/{first}/log", {"search": "hELLo"})
    assert found and all("Hello" in line["text"] for line in found)
    assert api.call("GET", f"runs/{first}/log", {"search": "H%o"}) == []
    assert api.call("GET", JOB).items() >= {"is_failing": True, "health": "failed"}.items()
    assert [(each["kind"], each["subject"]) for each in api.problems()] == [
        ("failed", "b"),
        ("stale", "helpdesk"),
    ]
    assert [(each["status"], each["inputs"]) for each in api.tables("b")] == [("failed", ["a"])]
    with pytest.raises(ApiError, match="stays open until it is mended"):
        api.call("POST", f"problems/{api.problems()[0]['id']}/dismiss")
    assert [each["needs"] for each in api.call("GET", f"{JOB}/steps")] == [[], ["a"]]

    (tmp_path / "fixed").touch()
    again = api.wait(api.call("POST", f"runs/{first}/rerun", key="once")["run"], poll=0.1)
    assert (again["rerun_of"], tried(api, again["run"])) == (first, ["b"])
    assert api.call("POST", f"runs/{first}/rerun", key="once")["run"] == again["run"]
    whole = api.wait(api.call("POST", f"runs/{first}/rerun", {"from": ["a"]})["run"], poll=0.1)
    part = api.wait(api.start("night / ly", only=["a"], take_over=True)["run"], poll=0.1)
    assert runs.detail(admin, part["run"]).run.takes_over
    assert (tried(api, whole["run"]), tried(api, part["run"])) == (["a", "b"], ["a"])
    assert api.call("GET", "runs", {"job": "night / ly", "n": 1}) == [part]

    days = api.wait(api.backfill("night / ly", "2025-03-01", "2025-03-02")["run"], poll=0.1)
    assert (days["kind"], tried(api, days["run"])) == ("backfill", ["b"])

    slow = api.start("slow")["run"]
    with pytest.raises(TimeoutError):
        api.wait(slow, timeout=0)
    api.call("POST", f"runs/{slow}/cancel")
    with pytest.raises(RunFailedError, match="cancelled"):
        api.wait(slow, poll=0.1)

    assert api.call("POST", f"{JOB}/pause")["next_start"] is None
    assert "-02-29T00:00" in api.call("POST", f"{JOB}/resume")["next_start"]
    assert "slow" in [each["job"] for each in api.call("GET", "jobs")]

    now = system_clock()
    assert api.record("outside", now - timedelta(hours=1), now, failed=True)["status"] == "failed"
    with admin.workspace.store.write() as session:
        notice = problems.report(session, ProblemKind.CHECK, "disk", "It is full.", now)
    left = api.call("POST", f"problems/{notice.id}/dismiss")
    assert [each["kind"] for each in left] == ["job_failed", "stale"]
    assert api.remove_run("outside", now - timedelta(hours=1))["removed"] == 1
    assert [each["kind"] for each in api.problems()] == ["stale"]
    [london] = api.call("GET", "freshness", {"site": "London"})
    assert api.is_ready("London", [london["status"]]) and not api.is_ready("London", [])
    assert {each["site"] for each in api.forecast()} >= {"London"}
    monday = now.date() + timedelta(14 - now.weekday())
    [coming] = api.forecast("London", monday)
    assert (coming["date"], coming["chance"], coming["basis"]) == (str(monday), 0, "blocked")
    assert api.why("London", monday)["status"] == "pending"
    assert [each["runs"] for each in api.runtimes("night / ly")] == [1]

    request = api.call("POST", "extracts", {"datasets": ["tickets"], "kind": "full"})
    api.wait(request["run"], poll=0.1)
    made = api.call("GET", "packages", {"run": request["run"]})
    assert len(made) == 2 and made[::-1] == api.call("GET", f"extracts/{request['id']}")["packages"]

    with pytest.raises(ApiError, match="has no step 'c'") as refusal:
        api.start("night / ly", start_at=["c"])
    assert refusal.value.status == 400
    assert {each.handler.__name__ for each in routes.API} - api.used == {"download_package"}


def test_the_client_tries_again_while_the_server_is_away(monkeypatch):
    pauses = []
    monkeypatch.setattr(client.time, "sleep", pauses.append)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(ApiError, match="cannot be reached"):
        Client(f"http://127.0.0.1:{free_port()}", "token").start("j")
    assert sum(pauses) == 30
