"""What one plan gains over another, in a phrase."""

from core.planning.coverage import Coverage
from core.text import counted, listed


def gains(before: Coverage, after: Coverage) -> str:
    """`end the partial days at Delhi, with 3 starts a day instead of 4`, or "" if no better.

    A plan is better if it serves more user-days, or as many with fewer starts.
    """
    served = after.totals.full_user_days - before.totals.full_user_days
    starts, had = len(after.schedules), len(before.schedules)
    if not had or served < 0 or (not served and starts >= had):
        return ""
    count = counted(starts, "start") + " a day" + (f" instead of {had}" if starts != had else "")
    if not served:
        return f"serve as much with {count}"
    is_mended = (after.full_days == after.working_days) & (before.full_days < before.working_days)
    if mended := [name for name, own in zip(after.sites, is_mended, strict=True) if own]:
        return f"end the partial days at {listed(mended)}, with {count}"
    is_helped = after.full_days > before.full_days
    helped = [name for name, own in zip(after.sites, is_helped, strict=True) if own]
    return f"give more full days to {listed(helped)}, with {count}"
