"""The page's answer, in sentences."""

from core.freshness import forecast_words
from core.model.definitions import Definitions
from core.planning.coverage import Coverage, percent, year_coverage
from core.text import counted
from core.timing.durations import about
from pages.planner.plans import Plans
from pages.widgets.text import plain


def answer_without_draft(current: Definitions, year: int) -> str:
    if not current.schedules:
        return (
            "**There is no plan yet.** bynine can find the daily start times that get all of "
            f"yesterday's data to your {counted(len(current.sites), 'site')} by morning. "
            f"The budget, which is the longest that a run may take, is set to "
            f"{about(current.plan.budget)}."
        )
    return _served("The current plan", year_coverage(current, year), None, year)


def answer(plans: Plans) -> str:
    which = "This draft" if plans.is_edited else "The current plan"
    return _served(which, plans.after, plans.before if plans.is_compared else None, plans.year)


def chances(plans: Plans) -> str:
    """The lowest chance of being on time, if past runs give any."""
    known = {n: f.chance for n, f in plans.chances_after.items() if f.chance is not None}
    if not known:
        return ""
    site = min(known, key=lambda name: known[name])
    shown = forecast_words.percent(known[site])
    if known[site] >= forecast_words.DOUBTFUL and len(known) == len(plans.draft.sites):
        text = f"On past runs, every site has at least a **{shown}** chance of being on time"
        was = min((f.chance or 0 for f in plans.chances_before.values()), default=0) or None
    else:
        text = f"On past runs, {plain(site)} has the lowest chance of being on time: **{shown}**"
        was = plans.chances_before[site].chance if plans.is_compared else None
    if plans.is_compared and was is not None:
        text += _change(forecast_words.percent(was), shown, known[site] > was)
    return f"{text}."


def _served(which: str, after: Coverage, before: Coverage | None, year: int) -> str:
    totals, sites = after.totals, _always_full(after)
    share, user_share = percent(totals.share), percent(totals.user_share)
    changes = ["", "", ""]
    if before:
        old, had = before.totals, _always_full(before)
        changes = [
            _change(f"{had:,}", f"{sites:,}", sites > had),
            _change(percent(old.share), share, totals.share > old.share),
            _change(percent(old.user_share), user_share, totals.user_share > old.user_share),
        ]
    text = (
        f"{which} gets all of yesterday's data to **{sites:,} of "
        f"{counted(len(after.sites), 'site')}** on every working morning of {year}{changes[0]}."
    )
    if totals.share < 1 or (before and before.totals.share < 1):
        text += (
            f" Over all sites, {totals.full_days:,} of {totals.site_days:,} mornings are full: "
            f"**{share}**{changes[1]}."
        )
    if totals.is_weighted and totals.share < 1:
        text += f" Counting each site by its users, that is {user_share}{changes[2]}."
    return text


def _always_full(coverage: Coverage) -> int:
    return int((coverage.full_days == coverage.working_days).sum())


def _change(was: str, now: str, is_higher: bool) -> str:
    return ", as now" if was == now else f", {'up' if is_higher else 'down'} from {was}"
