"""Changing what starts a job."""

import streamlit as st

from core.errors import InputError
from core.geo.zone_names import zone_choices
from core.model.jobs import Job, Trigger, TriggerKind
from core.services import definitions
from core.timing.durations import format_duration
from core.timing.triggers import cron_line, cron_words
from pages.widgets import forms, viewer
from pages.widgets.error_words import in_page_words
from pages.widgets.forms import Form
from pages.widgets.text import plain

_KINDS: dict[TriggerKind, tuple[str, str]] = {
    "plan": ("The plan", "At every one of the plan's starts."),
    "schedule": ("One schedule", "At that schedule's starts alone."),
    "cron": ("Cron", "At wall times in a zone, once each through clock changes."),
    "every": ("Fixed rate", "It starts at once. A start is skipped while a run is still going."),
    "delay": ("Delay", "It starts at once, then this long after each run ends."),
    "manual": ("Manual", "Only when asked."),
}

_RECOVERY = {
    "If a site waits for the job": None,
    "Always": True,
    "Never": False,
}


@forms.dialog("Change the trigger", live=True)
def dialog(form: Form[None], name: str, job: Job) -> None:
    caller, old = viewer.caller(), job.trigger
    schedules = list(definitions.current(caller).schedules)
    kinds = [kind for kind in _KINDS if schedules or kind != "schedule"]
    kind = form.field(st.radio)(
        f"What starts **{plain(name)}**?",
        kinds,
        kinds.index(old.kind) if old.kind in kinds else 0,
        format_func=lambda each: _KINDS[each][0],
        captions=[_KINDS[each][1] for each in kinds],
    )
    fields: dict[str, object] = {"trigger": _fields(form, kind, old, schedules)}
    if not job.external:
        chosen = form.field(st.selectbox)(
            "Recover by itself",
            list(_RECOVERY),
            list(_RECOVERY.values()).index(job.recover),
            help="After a failure that can pass, such as a source that is down, bynine tries again "
            "after 1, 2, 4 and 8 minutes, and then every 15, until the next start.",
        )
        fields["recover"] = _RECOVERY[chosen]
    st.caption("`bynine apply` sets it back unless you change the workspace file too.")
    if form.button("Save", type="primary"):
        with form.saving(f"Changed the trigger of {name}."):
            definitions.edit(caller, ("jobs", name), job, fields, confirmed=form.confirmed)


def _fields(
    form: Form[None], kind: TriggerKind, old: Trigger, schedules: list[str]
) -> str | dict[str, str]:
    text = form.field(st.text_input, "trigger")
    if kind == "schedule":
        index = schedules.index(old.schedule) if old.schedule in schedules else 0
        return {"schedule": form.field(st.selectbox)("Schedule", schedules, index)}
    if kind == "cron":
        line = text("Minute, hour, day, month, weekday", old.cron or "30 20 * * *", live=True)
        try:
            st.caption(plain(f"{cron_words(cron_line(line))}."))
        except InputError as error:
            st.caption(f":red[{plain(in_page_words(str(error)))}]")
        zone = old.zone or viewer.zone()
        zones = zone_choices(zone)
        return {"cron": line, "zone": form.field(st.selectbox)("Zone", zones, zones.index(zone))}
    if kind in ("every", "delay"):
        given = format_duration(old.interval) if old.interval else "5m"
        return {kind: text("Interval, such as 30s, 15m or 1h30m", given)}
    return kind
