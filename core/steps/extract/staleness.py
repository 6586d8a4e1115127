"""A source that answers, but has stopped getting rows, holds its extracts' data-through back."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlmodel import Session, col, select, update

from core.freshness.data_through import oldest
from core.model.definitions import Definitions
from core.model.steps import ExtractStep
from core.steps.context import Outcome, StepContext
from core.store import runs, source_activity
from core.store.database import upsert
from core.store.job_state import TableState
from core.store.runs import UNFINISHED, StepRun
from core.store.source_activity import SourceActivity
from core.timing.dates import show

MIN_SILENCE = timedelta(days=2)

_HOUR = timedelta(hours=1)
_HISTORY_HOURS = 4 * 7 * 24
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A cursor this far ahead is a wrong clock or zone. One further ahead is a placeholder.
_MAX_AHEAD = timedelta(days=1)


class _Source(NamedTuple):
    """The datasets that are judged together."""

    name: str
    datasets: tuple[str, ...]
    limit: timedelta | str


def note(
    context: StepContext, dataset: str, rows: Iterable[pa.RecordBatch], *, changed: bool = False
) -> None:
    """Remember when these rows changed. Earlier reads count too, as updates overwrite cursors.

    `changed` says that the source has changed since the destination's last catch-up. That is how
    a dataset with no cursor shows life.
    """
    definitions, now = context.definitions, context.workspace.now()
    cursors = definitions.datasets[dataset].cursors
    if not (cursors or changed):
        return
    newest, hours = _activity((batch[name] for batch in rows for name in cursors), now)
    if changed and newest is None:
        newest, hours = now, [(now - _EPOCH) // _HOUR]
    origin = _origin(definitions, dataset)
    with context.workspace.store.write() as session:
        if before := _seen(session, definitions, [dataset]).get(dataset):
            newest = max(filter(None, (newest, before.newest)), default=None)
            hours = _recent([*hours, *before.hours])
        seen = {"origin": origin, "read_at": now, "newest": newest, "hours": hours}
        upsert(session, SourceActivity, dataset=dataset, **seen)


def judged(context: StepContext, datasets: Iterable[str], outcome: Outcome) -> Outcome:
    """The outcome, held back to the newest row of any of these datasets' stale sources."""
    definitions, store = context.definitions, context.workspace.store
    if context.job not in definitions.jobs:
        return outcome
    for source in dict.fromkeys(filter(None, (_source(definitions, name) for name in datasets))):
        with store.read() as session:
            newest = _stale_since(context, session, source)
        if newest is None:
            continue
        said = (
            f"The {source.name} has had no new row since {show(newest, 'UTC')}. If that is "
            "normal, an admin can raise its stale_after."
        )
        with store.write() as session:
            _hold_back_tables(context, session, source, newest, said)
        through = oldest([outcome.data_through, newest])
        outcome = replace(outcome, data_through=through, held_back=outcome.held_back or said)
    return outcome


def _source(definitions: Definitions, name: str) -> _Source | None:
    """A quiet table is normal while others of its connection change."""
    dataset = definitions.datasets[name]
    limit = dataset.stale_after or definitions.connections[dataset.connection].stale_after
    if limit == "never" or not dataset.cursors:
        return None
    if dataset.stale_after:
        return _Source(f"dataset '{name}'", (name,), limit)
    others = definitions.datasets.items()
    names = tuple(n for n, each in others if each.connection == dataset.connection and each.cursors)
    return _Source(f"source '{dataset.connection}'", names, limit)


def _stale_since(context: StepContext, session: Session, source: _Source) -> datetime | None:
    definitions, now = context.definitions, context.workspace.now()
    if source_activity.has_changed(session, source.datasets, now - _allowed(source.limit, [])):
        return None
    # While another step of the run may yet find a new row, it is for the last of them to judge.
    began = runs.get(session, context.run_id).started_at or now
    for name in _coming(context, session):
        if name in source.datasets:
            read = _seen(session, definitions, [name]).get(name)
            if not read or read.read_at < began:
                return None
    seen = _seen(session, definitions, source.datasets)
    newest = max(filter(None, (each.newest for each in seen.values())), default=None)
    hours = _recent(hour for each in seen.values() for hour in each.hours)
    return newest if newest and now - newest > _allowed(source.limit, hours) else None


def _coming(context: StepContext, session: Session) -> list[str]:
    """The datasets of the run's other steps that are not over."""
    extracts = context.definitions.steps_of(ExtractStep)
    unfinished = select(StepRun.step).where(
        StepRun.run_id == context.run_id, col(StepRun.status).in_(UNFINISHED)
    )
    steps = [each for each in session.exec(unfinished).all() if each != context.name]
    return [name for step in steps if step in extracts for name in extracts[step].extract]


def _hold_back_tables(
    context: StepContext, session: Session, source: _Source, newest: datetime, said: str
) -> None:
    """The source's other tables, before later layers are built from them."""
    definitions = context.definitions
    steps = [
        name
        for name, step in definitions.steps_of(ExtractStep).items()
        if any(_source(definitions, each) == source for each in step.extract)
    ]
    ahead = col(TableState.step).in_(steps) & (col(TableState.data_through) > newest)
    mine = update(TableState).where(ahead).filter_by(run_id=context.run_id)
    session.exec(mine.values(data_through=newest, held_back=said))


def _allowed(limit: timedelta | str, hours: list[int]) -> timedelta:
    """How long the source may be silent."""
    if isinstance(limit, timedelta):
        return limit
    longest = max((later - earlier for earlier, later in pairwise(hours)), default=0)
    return max(MIN_SILENCE, 2 * longest * _HOUR)


def _activity(cursors: Iterable[pa.Array], now: datetime) -> tuple[datetime | None, list[int]]:
    """The newest cursor, and the recent hours that have one. A counter tells no time."""
    hour, horizon = _HOUR // timedelta.resolution, now + _MAX_AHEAD - _EPOCH
    newest, hours = 0, list[int]()
    for values in cursors:
        if not (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
            break
        micros = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        micros = micros.filter(pc.less(micros, horizon // timedelta.resolution))
        if len(micros):
            low, high = (each.as_py() for each in pc.min_max(micros).values())
            newest = max(newest, high)
            recent = micros.filter(pc.greater(micros, newest - _HISTORY_HOURS * hour))
            hours = _recent([*hours, low // hour, *pc.unique(pc.divide(recent, hour)).to_pylist()])
    return (min(_EPOCH + newest * timedelta.resolution, now), hours) if newest else (None, [])


def _recent(hours: Iterable[int]) -> list[int]:
    """The four weeks up to the last. Earlier hours count as their first, where a silence began."""
    given = set(hours)
    first = max(given, default=0) - _HISTORY_HOURS
    return sorted({max(hour, first) for hour in given})


def _seen(
    session: Session, definitions: Definitions, datasets: Collection[str]
) -> dict[str, SourceActivity]:
    found = source_activity.of_datasets(session, datasets)
    return {s.dataset: s for s in found if s.origin == _origin(definitions, s.dataset)}


def _origin(definitions: Definitions, dataset: str) -> str:
    return sha256(repr(definitions.origin_of(dataset)).encode()).hexdigest()[:16]
