"""Each site's chance of being on time and its full days, now and under the draft."""

import numpy as np
import streamlit as st

from core.freshness import forecast_words
from core.freshness.forecast import MIN_STARTS, Forecast
from core.planning.shortfalls import accepted_days, shortfalls
from core.text import counted
from core.timing.durations import about
from pages.planner.plans import Plans
from pages.widgets import cells, lists


def show(plans: Plans) -> None:
    before, after = plans.before, plans.after
    partial = {each.site: each for each in shortfalls(after)}
    agreed, change = accepted_days(after, plans.acceptances), after.full_days - before.full_days
    if plans.is_compared:
        gain, loss = int((change > 0).sum()), int((change < 0).sum())
        st.markdown(
            f"This draft gives more full days to **{counted(gain, 'site')}**, "
            f"and fewer to **{f'{loss:,}' if loss else 'none'}**."
        )
    names, rows = list(after.sites), []
    # Those who still miss days come first, and then those who gain most.
    for at in np.lexsort((-change, after.full_days - after.working_days)).tolist():
        name, own = names[at], partial.get(names[at])
        full, working = int(after.full_days[at]), int(after.working_days[at])
        row: dict[str, object] = {
            "Site": f"{name} (planned)" if after.sites[name].planned else name,
            "Full days": cells.status("partial" if own else "full", f"{full} of {working}"),
        }
        if plans.is_compared:
            row["Change"] = cells.number(int(change[at]) or None, f"{change[at]:+d}")
            row["On time, current plan"] = _chance(plans.chances_before[name])
        row["On time, draft" if plans.is_edited else "On time"] = _chance(plans.chances_after[name])
        row["Most missing"] = about(own.worst) if own else ""
        accepted = np.count_nonzero(agreed.get(name, ()))
        row["Partial days"] = own and own.dates + (f" ({accepted} accepted)" if accepted else "")
        rows.append(row)
    lists.show(
        rows,
        alt=f"Each site's full days in {plans.year}, and its chance of being on time",
        lesser=["Partial days", "Most missing", "Change"],
        sortable=["Site", "Change", "On time", "On time, current plan", "On time, draft"],
    )
    if any(each.chance is not None for each in plans.chances_after.values()):
        st.caption(
            "On time is the chance that the data which the plan promises arrives by the deadline, "
            "on the site's worst working day of the coming week. It comes from past runs, with "
            "their failures and recoveries. A site with a partial day can still be on time."
        )
    else:
        st.caption(
            f"Each site's chance of being on time appears once its jobs have {MIN_STARTS} runs."
        )


def _chance(forecast: Forecast) -> cells.Cell | None:
    if forecast.chance is None:
        return None
    return cells.number(forecast.chance, forecast_words.percent(forecast.chance))
