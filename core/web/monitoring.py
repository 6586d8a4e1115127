"""The health check, and metrics for Prometheus."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from core.engine import liveness
from core.errors import BynineError
from core.model.problems import ProblemKind
from core.services import freshness, jobs, maintenance, problems, runs, tables
from core.services.access import Caller
from core.store.runs import Status
from core.web import server
from core.web.endpoint import Call


def healthz(_: Request) -> Response:
    """The health check. It needs no sign-in, so it says only if the store and scheduler are up."""
    try:
        store, scheduler = True, liveness.scheduler_is_alive(server.workspace())
    except BynineError:
        store = scheduler = False
    body = {"status": "ok" if scheduler else "down", "store": store, "scheduler": scheduler}
    return JSONResponse(body, 200 if scheduler else 503, {"Cache-Control": "no-store"})


def metrics(call: Call) -> object:
    return Response(generate_latest(_Snapshot(call.caller)), media_type=CONTENT_TYPE_LATEST)


@dataclass(frozen=True)
class _Snapshot:
    """Read from the store at each scrape, so every dashboard gives the same figures."""

    caller: Caller

    def collect(self) -> Iterator[Metric]:
        caller = self.caller
        engines = sum(each.is_engine and each.is_alive for each in maintenance.workers(caller))
        yield GaugeMetricFamily("bynine_workers", "Engines that are alive.", engines)
        alive = maintenance.scheduler_is_alive(caller)
        yield GaugeMetricFamily("bynine_scheduler_up", "1 while triggers are being fired.", alive)
        counts = {(status.value,): count for status, count in runs.last_day(caller).items()}
        yield _gauge("runs_last_day", "Runs of the last 24 hours.", ["status"], counts)
        yield from self._sites()
        yield from self._jobs()
        yield from self._tables()

    def _sites(self) -> Iterator[Metric]:
        sites = [freshness.Report.of(each) for each in freshness.sites(self.caller)]
        yield _gauge(
            "site_status",
            "1 for each site's present status.",
            ["site", "status"],
            {(each.site, str(each.status)): 1 for each in sites},
        )
        yield _gauge(
            "site_data_through_timestamp_seconds",
            "The instant up to which a site's data is complete.",
            ["site"],
            {(each.site,): each.data_through.timestamp() for each in sites if each.data_through},
        )

    def _jobs(self) -> Iterator[Metric]:
        found = jobs.statuses(self.caller)
        yield _gauge(
            "job_health",
            "1 for the worst status among each job's tables.",
            ["job_name", "health"],
            {(each.name, str(each.health)): 1 for each in found},
        )
        last = {(each.name,): each.last for each in found if each.last}
        yield _gauge(
            "job_last_run_succeeded",
            "1 if a job's latest finished run succeeded.",
            ["job_name"],
            {job: run.status is Status.SUCCEEDED for job, run in last.items()},
        )
        yield _gauge(
            "job_last_run_duration_seconds",
            "How long a job's latest finished run took.",
            ["job_name"],
            {
                job: (run.finished_at - run.started_at).total_seconds()
                for job, run in last.items()
                if run.started_at and run.finished_at
            },
        )

    def _tables(self) -> Iterator[Metric]:
        found = tables.listing(self.caller)
        yield _gauge(
            "table_status",
            "1 for each table's present status.",
            ["table", "status"],
            {(each.table, str(each.status)): 1 for each in found},
        )
        yield _gauge(
            "table_data_through_timestamp_seconds",
            "The instant up to which a table is complete.",
            ["table"],
            {(each.table,): each.data_through.timestamp() for each in found if each.data_through},
        )
        counts = Counter(each.kind for each in problems.listing(self.caller))
        by_kind = {(str(kind),): counts[kind] for kind in ProblemKind}
        yield _gauge("problems", "Open problems.", ["kind"], by_kind)


def _gauge(
    name: str, meaning: str, labels: list[str], values: Mapping[Any, float]
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"bynine_{name}", meaning, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge
