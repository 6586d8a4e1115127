"""Why a day was late or partial, and the smallest change that would have saved it.

The sentences use the site's local time. They quote no error, so every role may read them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal, NamedTuple

from core.freshness.outcomes import EARLY
from core.freshness.promises import required_through
from core.freshness.sentences import near
from core.planning.coverage import Promise
from core.text import counted
from core.timing.dates import zone_city
from core.timing.durations import about, in_minutes

_MINUTE = timedelta(minutes=1)


class DayCause(StrEnum):
    FAILED = "failed"
    SLOW = "slow"
    NOT_STARTED = "not_started"
    STALE_INPUT = "stale_input"
    PLAN = "plan"


CAUSE_WORDS = {
    DayCause.FAILED: "A run failed",
    DayCause.SLOW: "A run was slow",
    DayCause.NOT_STARTED: "A run did not start in time",
    DayCause.STALE_INPUT: "An input was out of date",
    DayCause.PLAN: "The plan falls short",
}


class Explanation(NamedTuple):
    cause: DayCause | None
    sentence: str
    job: str | None = None
    run: int | None = None
    step: str | None = None


class RunRecord(NamedTuple):
    id: int
    began: datetime
    ended: datetime | None  # None while it is running
    ending: Literal["succeeded", "failed", "cancelled"] | None
    data_through: datetime | None


class StepRecord(NamedTuple):
    name: str
    took: timedelta
    usual: timedelta | None
    failed: bool
    data_through: datetime | None
    is_critical: bool  # it is on the run's critical path


@dataclass(frozen=True)
class LateDay:
    """What is on record about the job that made a site late."""

    promise: Promise
    zone: str
    job: str
    is_external: bool
    arrived_at: datetime | None
    due: datetime | None  # its first scheduled start that could have kept the promise
    usual: timedelta | None  # how long its runs took until then
    runs: Sequence[RunRecord]  # around the day, oldest first
    steps_of: Callable[[int], Sequence[StepRecord]]  # in the order that they began
    now: datetime

    def clock(self, instant: datetime) -> str:
        return near(instant, self.zone, self.promise.deadline)


def explain_late(day: LateDay) -> Explanation:
    found = _cause(day)
    deadline = f"the deadline of {day.clock(day.promise.deadline)} {zone_city(day.zone)} time"
    if day.arrived_at and day.arrived_at > day.promise.deadline:
        late_by = _rounded_up(day.arrived_at - day.promise.deadline)
        opening = f"The data came {about(late_by)} after {deadline}."
    else:
        opening = f"The data was not there by {deadline}."
    return found._replace(sentence=f"{opening} {found.sentence}", job=day.job)


def explain_partial(promise: Promise, zone: str) -> Explanation:
    """Explain a day on which the runs kept a promise that covered less than the whole day."""

    def clock(instant: datetime) -> str:
        return near(instant, zone, promise.deadline)

    if promise.starts_at is None or promise.ready_at is None:
        return Explanation(DayCause.PLAN, "The plan has no run for this day.")
    said = (
        f"The plan's last run that could meet the deadline started at {clock(promise.starts_at)} "
        f"{zone_city(zone)} time, so the last {in_minutes(promise.shortfall)} of the day before "
        "was not promised."
    )
    budget = promise.ready_at - promise.starts_at
    if promise.cutoff + budget <= promise.deadline:
        remedy = f"A start {in_minutes(promise.shortfall)} later would have held the whole day."
    else:
        room = in_minutes(promise.deadline - promise.cutoff)
        remedy = f"Only a budget of {room} or less lets a run hold the whole day."
    return Explanation(DayCause.PLAN, f"{said} {remedy}")


def _cause(day: LateDay) -> Explanation:
    required, deadline = required_through(day.promise), day.promise.deadline
    before = [run for run in day.runs if run.began < deadline]
    tried = [
        run
        for run in before
        if run.began >= required or (run.data_through and run.data_through >= required)
    ]
    if not tried and day.is_external:
        tried = [run for run in before if run.began >= required - EARLY]
    if not tried:
        return _no_run(day, before[-1] if before else None)
    # Only the first run's cancellation counts as a cause. A later one may be a recovery run that
    # the next start replaced.
    broken = [
        run
        for run in tried
        if run.ending == "failed" or (run.ending == "cancelled" and run is tried[0])
    ]
    if broken and (broken[0] is tried[0] or (tried[0].ended or day.now) <= deadline):
        return _failed(day, broken)
    in_time = [run for run in tried if run.ended and run.ended <= deadline]
    return _too_old(day, in_time[-1]) if in_time else _ended_late(day, tried[0])


def _no_run(day: LateDay, previous: RunRecord | None) -> Explanation:
    last_start = day.promise.deadline - (day.usual or timedelta())
    required = required_through(day.promise)
    remedy = f" A start by {day.clock(last_start)} would have been in time."
    remedy = remedy if day.usual is not None and last_start >= required else ""
    if day.due is None:
        said = f"The job '{day.job}' had no start between {day.clock(required)} and the deadline."
        return Explanation(DayCause.PLAN, said + remedy)
    if previous and not day.is_external and (previous.ended or day.now) > last_start:
        return _held_up(day, previous, day.due)
    missed = "reported no run for" if day.is_external else "did not run at"
    said = f"The job '{day.job}' {missed} its start of {day.clock(day.due)}."
    return Explanation(DayCause.NOT_STARTED, said + remedy)


def _failed(day: LateDay, broken: Sequence[RunRecord]) -> Explanation:
    run, ended = broken[0], broken[0].ended or day.now
    step = next((each.name for each in day.steps_of(run.id) if each.failed), None)
    how = "was cancelled" if run.ending == "cancelled" else "failed"
    said = [f"{_named(day, run)} {how}{f' in {step}' if step else ''} at {day.clock(ended)}."]
    if broken[1:]:
        said.append(f"{counted(len(broken) - 1, 'later run')} fared no better.")
    # The run that brought the data in the end shows how long the remaining work took.
    brought = next((each for each in day.runs if each.ended and each.ended == day.arrived_at), None)
    needed = _took(day, brought) if brought else day.usual
    if needed is not None and (last_start := day.promise.deadline - needed) >= ended:
        by = day.clock(last_start)
        said.append(f"A successful rerun that began by {by} would have been in time.")
    elif needed is not None:
        said.append("That left too little time for a rerun.")
    return Explanation(DayCause.FAILED, " ".join(said), run=run.id, step=step)


def _too_old(day: LateDay, run: RunRecord) -> Explanation:
    """Explain a run that succeeded in time, but whose data did not keep the promise."""
    required, through = required_through(day.promise), run.data_through
    if through and through >= required:
        said = f"{_named(day, run)} brought it in time, but the warehouse then lost its tables."
        return Explanation(DayCause.FAILED, said, run=run.id)
    if through and through >= run.began:
        early = about(_rounded_up(required - through))
        said = (
            f"{_named(day, run)} began before {day.clock(required)}, so it could not hold the data "
            f"up to then. A start {early} later would have been enough."
        )
        return Explanation(DayCause.PLAN, said, run=run.id)
    behind = (s.name for s in day.steps_of(run.id) if s.data_through == through and not s.failed)
    step = next(behind, None)
    reach = f"was complete only to {day.clock(through)}" if through else "had never been loaded"
    said = (
        f"{_named(day, run)} ended in time, but {step or 'its input'} {reach}. "
        f"It needed data up to {day.clock(required)}."
    )
    return Explanation(DayCause.STALE_INPUT, said, run=run.id, step=step)


def _ended_late(day: LateDay, run: RunRecord) -> Explanation:
    took, due = _took(day, run), min(day.due or run.began, run.began)
    delay, overrun = run.began - due, took - (day.usual or took)
    if delay > max(overrun, timedelta()) and due + took <= day.promise.deadline:
        previous = [each for each in day.runs if each.began < run.began][-1:]
        if previous and not day.is_external and (previous[0].ended or day.now) > due + delay / 2:
            return _held_up(day, previous[0], due)
        said = (
            f"{_named(day, run)} was due at {day.clock(due)}, but began {in_minutes(delay)} late."
        )
        return Explanation(DayCause.NOT_STARTED, said + _earlier_start_advice(day, run), run=run.id)
    said, step = _where_the_time_went(day, run)
    return Explanation(DayCause.SLOW, said + _earlier_start_advice(day, run), run=run.id, step=step)


def _held_up(day: LateDay, previous: RunRecord, due: datetime) -> Explanation:
    said, step = _where_the_time_went(day, previous)
    said += f" The start of {day.clock(due)} had to wait for it."
    if day.arrived_at and day.arrived_at > day.promise.deadline:
        sooner = about(_rounded_up(day.arrived_at - day.promise.deadline))
        said += f" Ending {sooner} sooner would have been enough."
    return Explanation(DayCause.SLOW, said, run=previous.id, step=step)


def _where_the_time_went(day: LateDay, run: RunRecord) -> tuple[str, str | None]:
    """Describe a slow run, naming the step on its critical path that overran the most."""
    took = _took(day, run)
    verb = "took" if run.ended else "was still running after"
    said = f"{_named(day, run)} {verb} {in_minutes(took)}"
    critical = [step for step in day.steps_of(run.id) if step.is_critical]
    step = max(critical, key=lambda s: s.took - (s.usual or timedelta()), default=None)
    if step and step.usual is not None and step.took - step.usual < took / 20:
        step = max(critical, key=lambda s: s.took)  # no step overran, so name the longest
    part, usual = (step.took, step.usual) if step else (took, day.usual)
    if step:
        said += f", of which {step.name} took {in_minutes(part)}"
    if usual is not None:
        said += f" against its usual {in_minutes(usual)}" if part > 1.1 * usual else ", as usual"
    return f"{said}.", step.name if step else None


def _earlier_start_advice(day: LateDay, run: RunRecord) -> str:
    if run.ended is None:
        return ""
    sooner = _rounded_up(run.ended - day.promise.deadline)
    said = f" A start {about(sooner)} earlier would have been in time"
    lost = day.promise.cutoff - (run.began - sooner)
    if lost <= timedelta():
        return f"{said}."
    return (
        f"{said}, but without the last {in_minutes(lost)} of the day before. "
        f"A run {about(sooner)} shorter would have lost nothing."
    )


def _named(day: LateDay, run: RunRecord) -> str:
    return f"Run {run.id} of '{day.job}'"


def _took(day: LateDay, run: RunRecord) -> timedelta:
    return (run.ended or day.now) - run.began


def _rounded_up(duration: timedelta) -> timedelta:
    return -(-duration // _MINUTE) * _MINUTE
