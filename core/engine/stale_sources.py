"""Holding data-through back for a source that answers, but may not have all of its rows.

Its tables may have stopped changing, or it may be a replica whose lag cannot be seen. A quiet table
is normal while others of its connection change, so a source is judged when the last of a run's
steps that read it has ended.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from core.freshness import silence
from core.model.definitions import Definitions
from core.model.lineage import lineage_of
from core.model.problems import Hold, ProblemKind
from core.model.steps import ExtractStep
from core.store import problems, source_activity, table_state
from core.store.runs import UNFINISHED, Run, StepRun
from core.store.source_activity import SourceActivity
from core.store.table_state import TableState
from core.timing.dates import show

VERDICTS = (ProblemKind.STALE, ProblemKind.HIDDEN_LAG)

# A replica with hidden lag is always a little behind. It is a problem only beyond this.
_USUAL_LAG = timedelta(hours=1)
# A table that has not been read for longer can no longer speak for its source.
_LONGEST_UNREAD = timedelta(days=2)

_UNFINISHED = select(StepRun.step).where(
    StepRun.run_id == bindparam("run"), col(StepRun.status).in_(UNFINISHED)
)


class Held(NamedTuple):
    """Tables that are complete only to `through`, with the reason if it is worth telling."""

    tables: Collection[str]
    through: datetime | None
    hold: Hold | None


# The steps that read one connection, each with its datasets there.
_Readers = dict[str, tuple[str, ...]]


def judge(
    session: Session,
    definitions: Definitions,
    run: Run,
    now: datetime,
    tables: Collection[str],
    hidden_lag: Mapping[str, str] | None = None,
) -> list[Held]:
    """Judge the sources behind tables whose steps have ended, and warn the run of what is held.

    `hidden_lag` is the outcome's, or None if the steps did not succeed.
    """
    found: list[Held] = []
    for name, readers in _connections(definitions).items():
        own = [dataset for table in tables for dataset in readers.get(table, ())]
        if not own:
            continue
        if hidden_lag is not None:
            source_activity.set_hidden_lag(session, definitions, own, hidden_lag, now)
        if not _has_more_to_read(session, run, readers):
            found += _judge_connection(session, definitions, run, now, name)
    for held in found:
        built_on = lineage_of(definitions).downstream(held.tables)
        table_state.hold_back(session, built_on, held.through)
        if held.hold:
            problem = problems.report_hold(session, held.hold, held.tables, now, run.id, run.job)
            problem.can_pass = held.through is not None  # with no cursor, only a person can help
            run.warn([held.hold.text])
    return found


def _has_more_to_read(session: Session, run: Run, readers: _Readers) -> bool:
    session.flush()
    with session.connection().execute(_UNFINISHED, {"run": run.id}) as steps:
        return any(step in readers for step in steps.scalars())


def _judge_connection(
    session: Session, definitions: Definitions, run: Run, now: datetime, name: str
) -> list[Held]:
    readers = _connections(definitions)[name]
    states = table_state.of_tables(session, readers)
    in_order = sorted(states.values(), key=lambda state: state.started_at)
    read_at = {dataset: state.started_at for state in in_order for dataset in readers[state.name]}
    seen = source_activity.of_datasets(session, definitions, read_at, now)
    # Tables that earlier runs read keep the verdict of those runs.
    tables = [name for name, state in states.items() if _is_of_run(state, run)]
    if not tables:
        return []
    found = list(_stale(session, definitions, name, seen, read_at, tables, now))
    # A subscription feeds only some of a database's tables.
    replicated = {row.dataset: row for row in seen if row.hidden_lag}
    if behind := [table for table in tables if replicated.keys() & readers[table]]:
        found.append(_behind_hidden_lag(name, list(replicated.values()), behind, now))
    _release(session, tables, found, now)
    return found


def _is_of_run(state: TableState, run: Run) -> bool:
    return state.run_id == run.id or state.started_at >= run.due_at


def _stale(
    session: Session,
    definitions: Definitions,
    connection: str,
    seen: Sequence[SourceActivity],
    read_at: Mapping[str, datetime],
    tables: Sequence[str],
    now: datetime,
) -> Iterator[Held]:
    """A dataset with a `stale_after` of its own is judged alone, and the others together."""
    datasets_of = _connections(definitions)[connection]
    groups: dict[str | None, list[str]] = defaultdict(list)
    for table in tables:
        for name in datasets_of[table]:
            groups[name if definitions.datasets[name].stale_after else None].append(table)
    for dataset, judged in groups.items():
        defined = definitions.datasets[dataset] if dataset else definitions.connections[connection]
        if defined.stale_after == "never":
            continue
        activity = [row for row in seen if dataset in (None, row.dataset)]
        newest, limits = _silence(activity, defined.stale_after)
        if newest is None:
            continue
        silent_for = _watched_until(activity, read_at, now) - newest
        if silent_for > limits.stale:
            noun, subject = ("dataset", dataset) if dataset else ("source", connection)
            text = (
                f"The {noun} '{subject}' has had no new row since {show(newest, 'UTC')}. If that "
                "is normal, an admin can raise its stale_after."
            )
            yield Held(judged, newest, Hold(ProblemKind.STALE, subject, text))
        elif silent_for > limits.usual:
            table_state.mark_quiet(session, judged, newest)


def _watched_until(
    activity: Sequence[SourceActivity], read_at: Mapping[str, datetime], now: datetime
) -> datetime:
    """A busy table that another job reads less often may have changed since its last read."""
    first = silence.first_hour([row.hours for row in activity])
    reads = (read_at[row.dataset] for row in activity if row.hours and row.hours[-1] > first)
    return min((at for at in reads if now - at <= _LONGEST_UNREAD), default=now)


def _release(session: Session, tables: Sequence[str], found: Sequence[Held], now: datetime) -> None:
    """Free these tables from earlier verdicts that no longer stand."""
    for problem in problems.open_problems(session, *VERDICTS):
        still_held = {
            table
            for held in found
            if held.hold and (held.hold.kind, held.hold.subject) == (problem.kind, problem.subject)
            for table in held.tables
        }
        for table in set(tables) - still_held:
            problems.detach(session, table, [problem.id], now)


def _silence(
    activity: Sequence[SourceActivity], limit: timedelta | str | None
) -> tuple[datetime | None, silence.Limits]:
    """When the source last changed, or None if nothing can be said, and how long it may rest."""
    newest = max((row.newest for row in activity if row.newest), default=None)
    if isinstance(limit, timedelta):
        # With no cursor and no change, all that is known is how long it has been watched.
        watched_since = min(row.first_read_at for row in activity)
        return newest or watched_since, silence.Limits(limit, limit)
    # A look-up table that was filled once says nothing of tables that have yet to show a change.
    is_static = all(len(row.hours) <= 1 for row in activity)
    if is_static and not all(row.newest for row in activity):
        newest = None
    return newest, silence.limits([row.hours for row in activity])


def _behind_hidden_lag(
    name: str, seen: Sequence[SourceActivity], tables: list[str], now: datetime
) -> Held:
    newest = max((row.newest for row in seen if row.has_cursor and row.newest), default=None)
    if newest and now - newest <= _USUAL_LAG:
        return Held(tables, newest, None)
    known = (
        f"It is known to be complete only to its newest row, of {show(newest, 'UTC')}."
        if newest
        else "None of its datasets has a cursor that would show how far it has got."
    )
    text = f"The source '{name}' is a replica whose lag cannot be seen. {known}"
    return Held(tables, newest, Hold(ProblemKind.HIDDEN_LAG, name, text, seen[0].hidden_lag or ""))


@lru_cache(maxsize=4)
def _connections(definitions: Definitions) -> dict[str, _Readers]:
    found: dict[str, _Readers] = {}
    for name, step in definitions.steps_of(ExtractStep).items():
        for dataset in step.extract:
            readers = found.setdefault(definitions.datasets[dataset].connection, {})
            readers[name] = (*readers.get(name, ()), dataset)
    return found
