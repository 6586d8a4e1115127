"""The coming clock changes, and whom each one hurts."""

from collections.abc import Sequence
from datetime import date

import streamlit as st

from core.model.definitions import Definitions
from core.planning.seasons import ComingChange, Effect, Shift, in_words
from core.text import counted, listed
from core.timing.durations import about
from pages.widgets import cells, lists
from pages.widgets.plan_days import full_date, long_date, short_date
from pages.widgets.text import plain

_MAX_NAMED = 8


def answer(definitions: Definitions, changes: Sequence[ComingChange], today: date) -> str:
    if not changes:
        return "No site or schedule changes its clocks in the next twelve months."
    ahead = ([effect for effect in each.hurt if effect.day >= today] for each in changes)
    if not (hurting := list(filter(None, ahead))):
        return "**No clock change in the next twelve months hurts any site.**"
    # A change that takes full days away matters more than an earlier one that adds to a gap.
    hurt = next((each for each in hurting if not each[0].before and not each[0].once), hurting[0])
    worst, is_next = hurt[0], hurt is hurting[0]
    lasts = f", for {counted(worst.days, 'working day')}" if worst.days > 1 else ""
    text = (
        f"The next change that {'hurts' if is_next else 'costs a site its full days'}: "
        f"{plain(_cause(definitions, worst.causes))} "
        f"**{plain(worst.site)}** will miss {about(worst.after)} of yesterday "
        f"{'from' if lasts else 'on'} **{long_date(worst.day)}**{lasts}."
    )
    if others := len(hurt) - 1:
        text += f" {counted(others, 'other site')} will also miss more."
    if not is_next:
        earlier = hurting[0][0]
        text += (
            f" Before that, {plain(earlier.site)} will miss "
            f"{about(earlier.after - earlier.before)} more "
            f"{'from' if earlier.days > 1 else 'on'} {long_date(earlier.day)}."
        )
    return text


def show(definitions: Definitions, changes: Sequence[ComingChange]) -> None:
    if not changes:
        st.caption("There is nothing to prepare for.")
    for change in changes:
        with st.container(border=True):
            when, what = st.columns([1, 4])
            verdict = f":orange-badge[▼ Hurts {counted(len(change.hurt), 'site')}]"
            when.markdown(
                f"**{_dates(change)}**  \n"
                + (verdict if change.hurt else ":green-badge[✓ Hurts nobody]")
            )
            what.markdown(plain(f"{in_words(change.shifts, definitions)}."))
            by_cause: dict[tuple[Shift, ...], list[Effect]] = {}
            for effect in change.hurt:
                by_cause.setdefault(effect.causes, []).append(effect)
            for causes, effects in sorted(by_cause.items()):
                what.caption(plain(f"The cause: {_cause(definitions, causes)}"))
                with what:
                    alt = f"The sites hurt by the change on {full_date(causes[0].day)}"
                    lists.show([_row(effect) for effect in effects], alt=alt, key=repr(causes))
            if change.helped:
                names = [plain(effect.site) for effect in change.helped]
                what.caption(f"It helps {listed(names, _MAX_NAMED)}.")


def _dates(change: ComingChange) -> str:
    last = change.shifts[-1].day
    return f"{'' if change.day == last else f'{short_date(change.day)} to '}{full_date(last)}"


def _cause(definitions: Definitions, causes: Sequence[Shift]) -> str:
    zones = {shift.zone for shift in causes}
    moved = [name for name, each in definitions.schedules.items() if each.zone in zones]
    what = f"the {'starts' if moved[1:] else 'start'} {listed(moved)}"
    if not moved:
        what = "midnight and the deadline there"
    elif len(moved) == len(definitions.schedules) > 1:
        what = "every start"
    text = in_words(causes, definitions)
    return f"{text[0].lower()}{text[1:]}, which moves {what}."


def _row(effect: Effect) -> dict[str, object]:
    when = "From" if effect.days > 1 else "Only on"
    return {
        "Site": effect.site,
        "Missing before": about(effect.before) if effect.before else "Nothing",
        "Missing after": cells.status("partial", about(effect.after)),
        "When": f"{when} {effect.day:%a} {full_date(effect.day)}",
        "Working days": effect.days,
    }
