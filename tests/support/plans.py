"""Plans without a workspace, and coverage worked out the slow, obvious way."""

import tomllib
from datetime import timedelta

from core.model.definitions import SECTIONS, Definitions
from core.timing.zones import day_start, instant_at


def parsed(text):
    """The definitions in TOML text that has only a plan and sections of named entries."""
    sections = tomllib.loads(text)
    plan = SECTIONS["plan"](**sections.pop("plan", {}))
    entries = {
        section: {name: SECTIONS[section](**given) for name, given in named.items()}
        for section, named in sections.items()
    }
    return Definitions(plan=plan, **entries)


def plain_runs(definitions, first, last):
    """(schedule, start, end) of each run on those dates, in order. "auto" is taken as daily."""
    days = [first + timedelta(step) for step in range((last - first).days + 1)]
    starts = [
        (instant_at(day, schedule.at, schedule.zone), name)
        for name, schedule in definitions.schedules.items()
        for day in days
        if schedule.days == "auto" or day.weekday() in schedule.days
    ]
    runs = []
    for start, name in sorted(starts, key=lambda pair: pair[0]):
        begins = start if definitions.plan.overlap or not runs else max(start, runs[-1][2])
        runs.append((name, start, begins + definitions.plan.budget))
    return runs


def plain_window(definitions, site, day):
    return day_start(day, site.zone), instant_at(day, definitions.deadline_of(site), site.zone)


def plain_promise(definitions, runs, site, day):
    """(status, schedule, start, end, shortfall)"""
    cutoff, deadline = plain_window(definitions, site, day)
    name, start, end = next(run for run in reversed(runs) if run[2] <= deadline)
    if not site.works_on(day):
        return "day_off", name, start, end, timedelta()
    shortfall = max(cutoff - start, timedelta())
    return "partial" if shortfall else "full", name, start, end, shortfall
