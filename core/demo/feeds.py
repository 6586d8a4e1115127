"""What arrives from outside the demo: files in its inbox, and another scheduler's runs."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from random import Random

from core.model.definitions import Definitions
from core.planning.starts import plan_starts
from core.timing.windows import Window
from core.timing.zones import local

OUTSIDE_JOB = "legacy_etl"

_HALF_HOUR = 1800
_ACCOUNTS = {f"{code:05}": f"Sample account {code}" for code in range(100, 1300, 100)}
_USUAL_RUN = timedelta(minutes=245)
_DAILY_GROWTH = timedelta(minutes=3)
_SLOW_RUN = timedelta(hours=7, minutes=30)
_SLOW_SCHEDULE = "americas"


def deliver_files(inbox: Path, window: Window) -> None:
    """A transactions file for each half hour in the window, and a ledger at 20:00 in London."""
    inbox.mkdir(exist_ok=True)
    start, end = (-(-int(edge.timestamp()) // _HALF_HOUR) for edge in (window.start, window.end))
    for half_hour in range(start, end):
        due, random = datetime.fromtimestamp(half_hour * _HALF_HOUR, UTC), Random(half_hour)
        sales = (
            f"{due:%Y-%m-%dT%H:%M:%SZ},{account},{random.uniform(5, 400):.2f}"
            for account in random.choices(list(_ACCOUNTS), k=200)
        )
        _write(inbox / f"transactions_{due:%Y%m%d_%H%M}.csv", due, "paid_at,account,amount", *sales)
        if local(due, "Europe/London").time() == time(20):
            accounts = (f"{due:%Y-%m-%d},{code},{name}" for code, name in _ACCOUNTS.items())
            _write(inbox / f"ledger_{due:%Y%m%d}.csv", due, "day,account,name", *accounts)


def outside_runs(definitions: Definitions, ending: Window, opened: datetime) -> bytes:
    """As CSV, the other scheduler's runs that end in a window.

    In the month before the demo was `opened`, the job grows steadily, and has an outage and one
    very slow run.
    """
    return "\n".join(["job,started,finished,status", *_rows(definitions, ending, opened)]).encode()


def _rows(definitions: Definitions, ending: Window, opened: datetime) -> Iterator[str]:
    for start in plan_starts(definitions, Window(ending.start - _SLOW_RUN, ending.end)):
        days_ago = max((opened - start.at) / timedelta(days=1), 0)
        took = (_USUAL_RUN - days_ago * _DAILY_GROWTH) * Random(str(start.at)).uniform(0.9, 1.1)
        failed = 8.5 < days_ago <= 10
        if failed:
            took /= 20
        elif 5 < days_ago <= 6 and start.schedule == _SLOW_SCHEDULE:
            took = _SLOW_RUN
        finished = (start.at + took).replace(microsecond=0)
        if ending.start <= finished < ending.end:
            status = "failed" if failed else "succeeded"
            yield f"{OUTSIDE_JOB},{start.at.isoformat()},{finished.isoformat()},{status}"


def _write(path: Path, arrived: datetime, *lines: str) -> None:
    path.write_text("\n".join(lines) + "\n", "utf-8")
    os.utime(path, (arrived.timestamp(), arrived.timestamp()))
