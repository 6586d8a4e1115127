"""Noting when a source's rows changed, so that the engine can tell when it has gone stale."""

from collections.abc import Iterable
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from core.freshness.silence import EPOCH, HISTORY_HOURS, HOUR, recent
from core.steps.context import StepContext
from core.store import source_activity

# A cursor up to this far ahead is a wrong clock or zone. One further ahead is a placeholder.
_MAX_AHEAD = timedelta(days=1)


def note(
    context: StepContext, dataset: str, rows: Iterable[pa.RecordBatch], *, changed: bool = False
) -> None:
    """Record when the source's rows changed.

    The times are added to those of earlier reads, because updates overwrite cursor values.
    `changed` says that the source differs from the destination's last catch-up, which is the only
    sign of activity for a dataset with no cursor.
    """
    definitions, now = context.definitions, context.workspace.now()
    cursors = definitions.datasets[dataset].cursors
    newest, hours = None, list[int]()
    if cursors:
        newest, hours = _activity((batch[name] for batch in rows for name in cursors), now)
    if newest is None and not changed:
        return
    with context.workspace.store.write() as session:
        (seen,) = source_activity.of_datasets(session, definitions, [dataset], now)
        seen.has_cursor = seen.has_cursor or newest is not None
        if not seen.has_cursor:
            # The time from the first read to the first change counts as a quiet period too.
            began = [] if seen.hours else [(seen.first_read_at - EPOCH) // HOUR]
            newest, hours = now, [*began, (now - EPOCH) // HOUR]
        seen.newest = max(filter(None, (newest, seen.newest)), default=None)
        seen.hours = recent([*hours, *seen.hours])


def _activity(cursors: Iterable[pa.Array], now: datetime) -> tuple[datetime | None, list[int]]:
    """Return the newest cursor value, and the recent hours in which rows changed.

    A cursor that is not a date or a timestamp gives neither.
    """
    hour, horizon = HOUR // timedelta.resolution, now + _MAX_AHEAD - EPOCH
    newest, hours = 0, list[int]()
    for values in cursors:
        if not (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
            break
        micros = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        micros = micros.filter(pc.less(micros, horizon // timedelta.resolution))
        if len(micros):
            low, high = (each.as_py() for each in pc.min_max(micros).values())
            newest = max(newest, high)
            lately = micros.filter(pc.greater(micros, newest - HISTORY_HOURS * hour))
            hours = recent([*hours, low // hour, *pc.unique(pc.divide(lately, hour)).to_pylist()])
    return (min(EPOCH + newest * timedelta.resolution, now), hours) if newest else (None, [])
