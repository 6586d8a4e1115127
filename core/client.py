"""A client for bynine's API: `from bynine.client import Client`.

It needs only the standard library, so this one file can be copied to where bynine is not installed.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Sequence
from datetime import date, datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen
from uuid import uuid4

_TRIES = 5


class ApiError(Exception):
    """`status` is the HTTP status, or None if the server could not be reached."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RunFailedError(Exception):
    def __init__(self, run: dict[str, Any]) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return "Run {run} of {job} is marked {status}. {error}".format_map(self.run)


class Client:
    """The address and token default to BYNINE_URL and BYNINE_TOKEN. Results are the API's JSON."""

    def __init__(
        self, url: str | None = None, token: str | None = None, timeout: float = 30
    ) -> None:
        self.url = (url or os.environ.get("BYNINE_URL", "")).rstrip("/")
        self._token = (token or os.environ.get("BYNINE_TOKEN", "")).strip()
        self.timeout = timeout
        if not (self.url.startswith(("http://", "https://")) and self._token):
            raise ValueError("Give an http(s) address and a token, or BYNINE_URL and BYNINE_TOKEN.")

    def start(
        self,
        job: str,
        *,
        only: Sequence[str] = (),
        start_at: Sequence[str] = (),
        reason: str = "",
        key: str | None = None,
        take_over: bool = False,
    ) -> dict[str, Any]:
        """Queue a run. The same `key` again gives the same run."""
        body: dict[str, Any] = {"only": only, "from": start_at, "reason": reason}
        if take_over:  # an older server would refuse the field
            body["take_over"] = True
        return dict(self.call("POST", f"jobs/{quote(job, safe='')}/runs", body, key))

    def backfill(
        self,
        job: str,
        first: date | str,
        last: date | str,
        *,
        only: Sequence[str] = (),
        reason: str = "",
        key: str | None = None,
    ) -> dict[str, Any]:
        """Queue a backfill of these GMT days, both included."""
        body = {"from": str(first), "to": str(last), "only": only, "reason": reason}
        return dict(self.call("POST", f"jobs/{quote(job, safe='')}/backfill", body, key))

    def wait(self, run: int, *, timeout: float | None = None, poll: float = 2) -> dict[str, Any]:
        """The run once it has succeeded, or RunFailedError. A TimeoutError leaves it running."""
        began = time.monotonic()
        while (found := self.call("GET", f"runs/{run}"))["status"] in ("queued", "running"):
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"Run {run} is still {found['status']} after {timeout} s.")
            time.sleep(poll)
        if found["status"] != "succeeded":
            raise RunFailedError(found)
        return dict(found)

    def record(
        self,
        job: str,
        started: datetime,
        finished: datetime,
        *,
        through: datetime | None = None,
        failed: bool = False,
    ) -> dict[str, Any]:
        """Report a run of an outside job. The instants must have a zone."""
        instants = {"started": started, "finished": finished, "through": through}
        body = {name: at.isoformat() for name, at in instants.items() if at}
        return dict(self.call("POST", "runs", {**body, "job": job, "failed": failed}))

    def remove_run(self, job: str, started: datetime) -> dict[str, Any]:
        """Take back the reported run that has this start."""
        return dict(self.call("POST", "runs/remove", {"job": job, "started": started.isoformat()}))

    def is_ready(self, site: str, statuses: Collection[str] = ("ready",)) -> bool:
        """Whether the site has all of yesterday. Add "partial" or "day_off" to accept those too."""
        (found,) = self.call("GET", "freshness", {"site": site})
        return found["status"] in statuses

    def tables(self, name: str | None = None) -> list[dict[str, Any]]:
        """Every table's state and lineage, worst first, or just the named one's."""
        return list(self.call("GET", "tables", {} if name is None else {"name": name}))

    def problems(self) -> list[dict[str, Any]]:
        """What is wrong, by root cause. It is empty when all is well."""
        return list(self.call("GET", "problems"))

    def forecast(self, site: str | None = None, on: date | None = None) -> list[dict[str, Any]]:
        """Each site's chance of being on time, on that date or at its next deadline."""
        return list(self.call("GET", "forecast", _given(site=site, on=on)))

    def why(self, site: str, on: date | None = None) -> dict[str, Any]:
        """Why the site's day went as it did. By default, its last deadline."""
        return dict(self.call("GET", "why", _given(site=site, on=on)))

    def runtimes(self, job: str | None = None) -> list[dict[str, Any]]:
        """How long jobs take, and where that is heading."""
        return list(self.call("GET", "runtimes", _given(job=job)))

    def call(
        self, method: str, route: str, given: dict[str, Any] | None = None, key: str | None = None
    ) -> Any:
        """Any route under /api. It tries again for half a minute while the server is away."""
        url = f"{self.url}/api/{route}"
        if method == "GET":
            request = Request(f"{url}?{urlencode(given or {})}")
        else:
            headers = {
                "Content-Type": "application/json",
                "Idempotency-Key": quote(key or uuid4().hex),
            }
            request = Request(url, json.dumps(given or {}).encode(), headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        for attempt in range(1, _TRIES):
            try:
                return self._send(request)
            except ApiError as error:
                if error.status not in (None, 502, 503, 504):
                    raise
            time.sleep(2**attempt)
        return self._send(request)

    def _send(self, request: Request) -> Any:
        try:
            with urlopen(request, timeout=self.timeout) as response:
                status, body = response.status, response.read()
        except HTTPError as error:
            with error:
                status, body = error.code, error.read()
        except (OSError, HTTPException) as error:
            raise ApiError(f"{self.url} cannot be reached: {error}") from error
        try:
            answer = json.loads(body)
        except ValueError:
            said = body[:200].decode(errors="replace")
            raise ApiError(
                f"{self.url} did not answer as bynine's API does: {said}", status
            ) from None
        if status >= 400:
            raise ApiError(answer.get("error", str(answer)), status)
        return answer


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
