"""The plan as crontab lines, for a team that keeps its own scheduler."""

import shlex

from core.model.definitions import Definitions
from core.model.jobs import Job
from core.planning.execution_days import execution_days
from core.planning.runtimes import followers

_OWN_COMMAND = "YOUR_COMMAND"
_HEADER = """\
# The plan, from bynine. Each line is read in the CRON_TZ zone above it.
# Check that your cron honours CRON_TZ: one that does not uses the machine's zone.
"""


def crontab(definitions: Definitions, year: int) -> str:
    """An "auto" schedule gets each weekday that it is ever needed on in `year`."""
    needed = execution_days(definitions, year)
    blocks = [_HEADER]
    for name, schedule in definitions.schedules.items():
        days, note = schedule.days, ""
        if days == "auto":
            days = frozenset(day.weekday for day in needed[name])
            note = f", on the weekdays that sites need in {year}"
        if not days:
            blocks.append(f"# {name}: no site needs it in {year}\n")
            continue
        week = "*" if len(days) == 7 else ",".join(sorted(str((day + 1) % 7) for day in days))
        when = f"{schedule.at.minute} {schedule.at.hour} * * {week}"
        commands = [_command(*each) for each in followers(definitions, name).items()]
        lines = [f"{when} {command}" for command in commands or [_OWN_COMMAND]]
        blocks.append("\n".join([f"# {name}{note}", f"CRON_TZ={schedule.zone}", *lines, ""]))
    return "\n".join(blocks)


def _command(name: str, job: Job) -> str:
    if job.external:
        return _OWN_COMMAND
    arguments = ["--", name] if name.startswith("-") else [name]
    # Cron reads a bare % as the end of the command.
    return shlex.join(["bynine", "run", *arguments]).replace("%", r"\%")
