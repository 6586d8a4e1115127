"""Runs, steps and triggers in words, the same on every page."""

from datetime import datetime

from core.freshness.recovery import Recovery
from core.model.jobs import Trigger
from core.services.runs import Run, Status, StepRun
from core.timing.dates import show, zone_label
from core.timing.durations import about, format_duration
from core.timing.triggers import cron_words
from pages.widgets import viewer


def when(instant: datetime | None, *, seconds: bool = True) -> str:
    return show(instant, viewer.zone(), seconds=seconds) if instant else ""


def took(work: Run | StepRun, now: datetime) -> str:
    """Return how long a run or step took, or has taken so far."""
    return about((work.finished_at or now) - work.started_at) if work.started_at else ""


def step_state(step: StepRun) -> str:
    """Return the step's status, or the more exact `reused`, `retrying` or `waiting`."""
    if step.reused_from:
        return "reused"
    if step.status is Status.QUEUED and step.attempts:
        return "retrying" if step.failures else "waiting"
    return step.status


def recovery_sentence(recovery: Recovery) -> str:
    if recovery.next_at is None:
        said = f"Try {recovery.tries} is under way."
    else:
        next_try = when(recovery.next_at, seconds=False)
        said = f"{recovery.obstacle.capitalize()}, so bynine tries again on {next_try}."
    return said if recovery.is_enough else f"{said} That alone cannot bring all of the data."


def trigger_words(trigger: Trigger) -> str:
    if trigger.every:
        return f"Every {format_duration(trigger.every)}"
    if trigger.delay:
        return f"{format_duration(trigger.delay)} after each run"
    if trigger.cron and trigger.zone:
        return f"{cron_words(trigger.cron)}, {zone_label(trigger.zone)}"
    if trigger.schedule:
        return f"Schedule {trigger.schedule}"
    return "Follows the plan" if trigger.plan else "Only when asked"
