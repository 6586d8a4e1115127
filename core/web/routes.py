"""Every route of our own. Streamlit adds the pages and their websocket."""

from starlette.routing import Route

from core.web import address, api, downloads, forecast_api, monitoring, openapi, sign_in, sso
from core.web.endpoint import endpoint
from core.web.openapi import Operation

API = [
    Operation("GET", "api/freshness", api.list_sites),
    Operation("GET", "api/forecast", forecast_api.list_forecasts),
    Operation("GET", "api/why", forecast_api.explain_day),
    Operation("GET", "api/runtimes", forecast_api.list_runtimes),
    Operation("GET", "api/tables", api.list_tables),
    Operation("GET", "api/problems", api.list_problems),
    Operation("POST", "api/problems/{id:int}/dismiss", api.dismiss_problem),
    Operation("GET", "api/jobs", api.list_jobs),
    Operation("GET", "api/jobs/{job:path}/steps", api.list_job_steps),
    Operation("POST", "api/jobs/{job:path}/runs", api.start_job, 202),
    Operation("POST", "api/jobs/{job:path}/backfill", api.start_backfill, 202),
    Operation("POST", "api/jobs/{job:path}/pause", api.pause_job),
    Operation("POST", "api/jobs/{job:path}/resume", api.resume_job),
    Operation("GET", "api/jobs/{job:path}", api.get_job),
    Operation("GET", "api/runs", api.list_runs),
    Operation("POST", "api/runs", api.record_run, 201),
    Operation("POST", "api/runs/remove", api.remove_run),
    Operation("GET", "api/runs/{id:int}", api.get_run),
    Operation("GET", "api/runs/{id:int}/steps", api.list_run_steps),
    Operation("GET", "api/runs/{id:int}/log", api.get_log),
    Operation("POST", "api/runs/{id:int}/cancel", api.cancel_run, 202),
    Operation("POST", "api/runs/{id:int}/rerun", api.rerun, 202),
    Operation("POST", "api/extracts", api.request_extract, 202),
    Operation("GET", "api/extracts/{id:int}", api.get_request),
    Operation("GET", "api/packages", api.list_packages),
    Operation("GET", "api/packages/{id:int}", downloads.download_package),
]

_ROUTES = [
    ("GET", "healthz", monitoring.healthz),
    ("GET POST", "login", sign_in.login),
    ("GET POST", "setup", sign_in.setup),
    ("GET", "sso", sso.start),
    ("GET", "sso/callback", sso.callback),
    ("GET", "download/{id:int}", downloads.link(downloads.download_package)),
    ("GET", "audit.csv", downloads.link(downloads.audit_trail)),
    ("GET", "metrics", endpoint(monitoring.metrics)),
    *((each.method, each.path, endpoint(each.handler, each.status)) for each in API),
    ("GET", "api/openapi.json", endpoint(lambda _: openapi.document(API))),
    # Streamlit would answer these with a page.
    ("GET POST", "api/{rest:path}", endpoint(api.no_such_route)),
]


def all_routes() -> list[Route]:
    return [
        Route(address.path(path), respond, methods=methods.split())
        for methods, path, respond in _ROUTES
    ]
