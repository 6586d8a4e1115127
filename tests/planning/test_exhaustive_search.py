"""The optimiser against trying every plan, on cases small enough for that."""

from datetime import date, time, timedelta
from functools import cache, cached_property
from itertools import combinations

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from core.model.definitions import Definitions
from core.model.plan import Plan
from core.model.sites import Site
from core.planning.optimiser.constraints import Constraints
from core.planning.optimiser.search import best_plan
from core.planning.starts import year_days
from core.timing.zones import instant_at
from tests.support.plans import plain_window

DAYS = [date(2024, 12, 28) + timedelta(step) for step in range(372)]
GRID = [time(hour, minute) for hour in range(24) for minute in (0, 15, 30, 45)]
ZONES = [
    *("Europe/London", "America/New_York", "America/Los_Angeles", "America/Santiago"),
    *("Asia/Kathmandu", "Asia/Tokyo", "Australia/Lord_Howe", "Africa/Cairo", "Pacific/Auckland"),
]
SITES = st.builds(
    Site,
    zone=st.sampled_from(ZONES),
    deadline=st.sampled_from([None, time(6), time(8, 10), time(13)]),
    users=st.sampled_from([None, 2, 7, 300, 100_000]),
)


@cache
def instants(at, zone):
    return np.array([int(instant_at(day, at, zone).timestamp()) for day in DAYS])


class Judge:
    """Scores every plan that can be made from the given starts. Lower is better."""

    def __init__(self, definitions, margin, starts):
        self.zones = np.unique([zone for _, zone in starts], return_inverse=True)[1]
        days = [
            (*(int(at.timestamp()) for at in plain_window(definitions, site, day)), site.users or 1)
            for site in definitions.sites.values()
            for day in year_days(2025)
            if site.works_on(day)
        ]
        cutoff, deadline, users = np.array(days).T
        self.plan, self.starts = definitions.plan, [instants(*start) for start in starts]
        last = deadline - int(self.plan.budget.total_seconds())
        safe = last - int(margin.total_seconds())
        facts = [cutoff - self.latest(last), cutoff - self.latest(safe), safe - self.latest(safe)]
        # Site-days on which every start does the same are counted together.
        cells, alike = np.unique(np.vstack(facts), axis=1, return_inverse=True)
        self.missing, self.unsafe, self.slack = np.split(cells, 3)
        self.users = np.bincount(alike, users).astype(np.int64)

    @cached_property
    def clashes(self):
        """For each pair of starts, whether one ever has to wait for the other."""
        if self.plan.overlap:
            return np.zeros((len(self.starts),) * 2, dtype=bool)
        every = np.array(self.starts)
        near = [np.roll(every, days, axis=1) for days in (-1, 0, 1)]
        gaps = [[np.abs(other - own).min(axis=1) for other in near] for own in every]
        return np.min(gaps, axis=1) < self.plan.budget.total_seconds()

    def allowed(self, chosen):
        every = np.sort(np.concatenate([self.starts[each] for each in chosen]))
        return self.plan.overlap or np.diff(every).min() >= self.plan.budget.total_seconds()

    def latest(self, limits):
        return np.array([each[np.searchsorted(each, limits, "right") - 1] for each in self.starts])

    def scores(self, plans):
        missing = np.maximum(self.missing[plans].min(axis=1), 0)
        safe = self.unsafe[plans] <= 0
        slack = np.where(safe, self.slack[plans], 0).max(axis=1)
        full = safe.any(axis=1)
        tightest = np.where(full, slack, 10**9).min(axis=1)
        clocks = (np.diff(np.sort(self.zones[plans])) > 0).sum(axis=1)
        columns = ~full @ self.users, missing @ self.users, clocks, -tightest, -slack @ self.users
        return np.column_stack(columns).tolist()

    def best(self, count):
        plans = np.array(list(combinations(range(len(self.starts)), count)))
        for pair in map(list, combinations(range(count), 2)):
            plans = plans[~self.clashes[tuple(plans[:, pair].T)]]
        return min(score for some in np.array_split(plans, 50) for score in self.scores(some))


def judged(sites, minutes, overlap, margin, anchors, starts):
    definitions = Definitions(
        plan=Plan(budget=timedelta(minutes=minutes), overlap=overlap),
        sites={str(i): site for i, site in enumerate(sites)},
    )
    found = best_plan(definitions, Constraints(2025, starts, anchors, margin))
    every = [(at, zone) for zone in anchors for at in GRID]
    judge = Judge(definitions, margin, every)
    chosen = [every.index((each.at, each.zone)) for each in found.draft.schedules.values()]
    assert found.optimal
    assert judge.allowed(chosen)
    return judge, judge.scores(np.array([chosen]))[0], len(chosen)


CASES = (
    st.lists(SITES, min_size=2, max_size=5),
    st.integers(20, 470),
    st.booleans(),
    st.sampled_from([timedelta(), timedelta(minutes=40)]),
)


@settings(max_examples=12, phases=[Phase.generate])
@given(
    *CASES,
    st.sampled_from([("UTC",), ("UTC", "Europe/London"), ("America/New_York", "Australia/Sydney")]),
    st.sampled_from([2, 1]),
)
def test_no_plan_of_that_size_is_better(sites, minutes, overlap, margin, anchors, starts):
    judge, score, count = judged(sites, minutes, overlap, margin, anchors, starts)
    assert (count, score) == (starts, judge.best(starts))


@settings(max_examples=4, phases=[Phase.generate])
@given(*CASES)
def test_no_smaller_plan_serves_as_much_and_none_of_three_serves_more(
    sites, minutes, overlap, margin
):
    judge, score, count = judged(sites, minutes, overlap, margin, ("Europe/London",), None)
    for size in (1, 2, 3):
        other = judge.best(size)
        if size == count:
            assert other == score
        assert other[0] > score[0] if size < count else other[0] >= score[0]
