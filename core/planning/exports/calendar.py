"""The plan as iCalendar."""

from datetime import datetime
from uuid import NAMESPACE_URL, uuid5

from icalendar import Calendar, Event

from core.model.definitions import Definitions
from core.planning.starts import year_starts
from core.timing.durations import format_duration


def icalendar(definitions: Definitions, year: int, now: datetime) -> bytes:
    """An event in UTC for every start. A repeating rule would leave clock changes to the reader."""
    calendar = Calendar(version="2.0", prodid="-//bynine//plan//EN")
    calendar.add("x-wr-calname", f"bynine plan, {year}")
    budget = definitions.plan.budget
    for start in year_starts(definitions, year):
        schedule = definitions.schedules[start.schedule]
        event = Event()
        # Derived, so that importing the file twice makes no duplicates.
        event.add("uid", str(uuid5(NAMESPACE_URL, f"bynine:{start.schedule}:{start.at}")))
        event.add("dtstamp", now)
        event.add("dtstart", start.at)
        event.add("dtend", start.at + budget)
        event.add("summary", f"bynine: {start.schedule}")
        event.add("description", f"Starts at {schedule}. Budget: {format_duration(budget)}.")
        event.add("transp", "TRANSPARENT")
        calendar.add_component(event)
    return bytes(calendar.to_ical())
