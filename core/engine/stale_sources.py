"""Holding data-through back for a source that answers, but may not have all of its rows.

Its tables may have stopped changing, or it may be a replica whose lag cannot be seen. One quiet
table is normal while other tables of its connection change. So a source is checked as a whole, when
the last of a run's steps that read it has ended.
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

PROBLEM_KINDS = (ProblemKind.STALE, ProblemKind.HIDDEN_LAG)

# A replica with hidden lag is always a little behind. Only a longer lag than this is a problem.
_USUAL_LAG = timedelta(hours=1)
# A table that has not been read for this long is no longer evidence about its source.
_LONGEST_UNREAD = timedelta(days=2)

_UNFINISHED = select(StepRun.step).where(
    StepRun.run_id == bindparam("run"), col(StepRun.status).in_(UNFINISHED)
)


class HeldBack(NamedTuple):
    """Tables that are complete only up to `through`. `hold` is the problem to report, if any."""

    tables: Collection[str]
    through: datetime | None
    hold: Hold | None


# The steps that read one connection, each with its datasets there.
_Readers = dict[str, tuple[str, ...]]


def check(
    session: Session,
    definitions: Definitions,
    run: Run,
    now: datetime,
    tables: Collection[str],
    hidden_lag: Mapping[str, str] | None = None,
) -> list[HeldBack]:
    """Check the sources of tables whose steps have ended, and hold back those that are stale.

    Tables built on them are held back too, and the run gets a warning. `hidden_lag` comes from the
    step's outcome, and is None if the steps did not succeed.
    """
    found: list[HeldBack] = []
    for name, readers in _connections(definitions).items():
        own = [dataset for table in tables for dataset in readers.get(table, ())]
        if not own:
            continue
        if hidden_lag is not None:
            source_activity.set_hidden_lag(session, definitions, own, hidden_lag, now)
        if not _has_more_to_read(session, run, readers):
            found += _check_connection(session, definitions, run, now, name)
    for held_back in found:
        built_on = lineage_of(definitions).downstream(held_back.tables)
        table_state.hold_back(session, built_on, held_back.through)
        if held_back.hold:
            problem = problems.report_hold(
                session, held_back.hold, held_back.tables, now, run.id, run.job
            )
            problem.can_pass = (
                held_back.through is not None
            )  # with no cursor, only a person can help
            run.warn([held_back.hold.text])
    return found


def _has_more_to_read(session: Session, run: Run, readers: _Readers) -> bool:
    session.flush()
    with session.connection().execute(_UNFINISHED, {"run": run.id}) as steps:
        return any(step in readers for step in steps.scalars())


def _check_connection(
    session: Session, definitions: Definitions, run: Run, now: datetime, name: str
) -> list[HeldBack]:
    readers = _connections(definitions)[name]
    states = table_state.of_tables(session, readers)
    in_order = sorted(states.values(), key=lambda state: state.started_at)
    read_at = {dataset: state.started_at for state in in_order for dataset in readers[state.name]}
    seen = source_activity.of_datasets(session, definitions, read_at, now)
    # Tables that earlier runs read keep the result of those runs' checks.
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
) -> Iterator[HeldBack]:
    """Find stale tables. A dataset with its own `stale_after` is checked alone, others together."""
    datasets_of = _connections(definitions)[connection]
    groups: dict[str | None, list[str]] = defaultdict(list)
    for table in tables:
        for name in datasets_of[table]:
            groups[name if definitions.datasets[name].stale_after else None].append(table)
    for dataset, grouped_tables in groups.items():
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
                'is normal, an admin can raise its stale_after, or set it to "never".'
            )
            yield HeldBack(grouped_tables, newest, Hold(ProblemKind.STALE, subject, text))
        elif silent_for > limits.usual:
            table_state.mark_quiet(session, grouped_tables, newest)


def _watched_until(
    activity: Sequence[SourceActivity], read_at: Mapping[str, datetime], now: datetime
) -> datetime:
    """The instant up to which the source is known to have been silent.

    That is the oldest last read among its active tables, since a table that another job reads less
    often may have changed since then.
    """
    first = silence.first_hour([row.hours for row in activity])
    reads = (read_at[row.dataset] for row in activity if row.hours and row.hours[-1] > first)
    return min((at for at in reads if now - at <= _LONGEST_UNREAD), default=now)


def _release(
    session: Session, tables: Sequence[str], found: Sequence[HeldBack], now: datetime
) -> None:
    """Detach these tables from earlier staleness problems that this check did not find again."""
    for problem in problems.open_problems(session, *PROBLEM_KINDS):
        still_held_back = {
            table
            for held_back in found
            if held_back.hold
            and (held_back.hold.kind, held_back.hold.subject) == (problem.kind, problem.subject)
            for table in held_back.tables
        }
        for table in set(tables) - still_held_back:
            problems.detach(session, table, [problem.id], now)


def _silence(
    activity: Sequence[SourceActivity], limit: timedelta | str | None
) -> tuple[datetime | None, silence.Limits]:
    """When the source last changed (None if that is unknown), and how long it may be silent."""
    newest = max((row.newest for row in activity if row.newest), default=None)
    if isinstance(limit, timedelta):
        # With no cursor and no change, all that is known is how long it has been watched.
        watched_since = min(row.first_read_at for row in activity)
        return newest or watched_since, silence.Limits(limit, limit)
    limits = silence.limits([row.hours for row in activity])
    unchanged = [row for row in activity if not row.newest]
    if not unchanged or any(len(row.hours) > 1 for row in activity):
        return newest, limits
    # Nothing has been seen to change. A table with a cursor was filled once, which is no evidence
    # about the others, so the silence counts from their first read.
    watched_since = min(row.first_read_at for row in unchanged)
    return max(newest or watched_since, watched_since), silence.Limits(limits.stale, limits.stale)


def _behind_hidden_lag(
    name: str, seen: Sequence[SourceActivity], tables: list[str], now: datetime
) -> HeldBack:
    newest = max((row.newest for row in seen if row.has_cursor and row.newest), default=None)
    if newest and now - newest <= _USUAL_LAG:
        return HeldBack(tables, newest, None)
    known = (
        f"It is known to be complete only to its newest row, of {show(newest, 'UTC')}."
        if newest
        else "None of its datasets has a cursor that would show how far it has got."
    )
    text = f"The source '{name}' is a replica whose lag cannot be seen. {known}"
    return HeldBack(
        tables, newest, Hold(ProblemKind.HIDDEN_LAG, name, text, seen[0].hidden_lag or "")
    )


@lru_cache(maxsize=4)
def _connections(definitions: Definitions) -> dict[str, _Readers]:
    found: dict[str, _Readers] = {}
    for name, step in definitions.steps_of(ExtractStep).items():
        for dataset in step.extract:
            readers = found.setdefault(definitions.datasets[dataset].connection, {})
            readers[name] = (*readers.get(name, ()), dataset)
    return found
