"""A small company with two tenants, whose job and first extract have run."""

import sqlite3
from contextlib import closing

from core.model.requests import ExtractRequest
from core.services import jobs, requests, runs

# Each slice's one row.
TENANTS = {"1": "seen in Singapore alone", "2": "seen in London alone"}

DEFINITIONS = """
[schedules]
night = { at = "00:00", zone = "UTC" }

[sites]
Singapore = { zone = "Asia/Singapore", workweek = "Mon-Sun" }
London = { zone = "Europe/London", workweek = "Mon-Sun" }

[connections.helpdesk]
url = "sqlite:///helpdesk.sqlite"

[slices]
1 = { zone = "Asia/Singapore", sites = ["Singapore"] }
2 = { zone = "Europe/London", sites = ["London"] }

[datasets.tickets]
connection = "helpdesk"
table = "tickets"
key = ["id"]
cursor = "modified_at"
slice_column = "slice_id"

[steps.ods_tickets]
layer = "ods"
extract = "tickets"

[steps.total]
layer = "mart"
needs = ["ods_tickets"]
select = "select 987654 as value"
indicator = true

[jobs]
global = { targets = ["total"], trigger = "plan" }
outside = { external = true }
"""


def two_tenants(admin, define, folder):
    with closing(sqlite3.connect(folder / "helpdesk.sqlite")) as source, source:
        source.execute(
            "CREATE TABLE tickets "
            "(id INTEGER PRIMARY KEY, slice_id INTEGER, subject TEXT, modified_at TIMESTAMP)"
        )
        source.executemany(
            "INSERT INTO tickets VALUES (NULL, ?, ?, '2025-03-11 10:00:00')", TENANTS.items()
        )
    define(DEFINITIONS)
    extract = requests.run_here(admin, ExtractRequest(datasets=("tickets",), kind="full"))
    job = runs.finish(admin, jobs.start(admin, "global").id)
    assert (extract.error, job.error) == (None, None)
