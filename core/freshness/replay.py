"""One job's chance of meeting a deadline, found by replaying its past starts at the coming ones.

Each past start gives one scenario. The coming start goes as that past start did, and the starts
after it go as the following ones did, so failures stay as clustered as they were. Durations are
first scaled to what is usual now. The chance is the share of scenarios in which the data arrives in
time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache

import numpy as np

from core.freshness.durations import Floats, Start
from core.freshness.outcomes import JobHistory

# A prior: besides the weight of the starts that match the present, this much is spread over all.
_BACKGROUND = 2.0


@dataclass(frozen=True, eq=False)
class StartProgress:
    """What is known of a start whose time has come, but whose data has not arrived."""

    began: datetime | None = None  # None while it is queued, or another scheduler is silent
    failed_at: datetime | None = None  # or when it ended with data that was too old
    step_ended: datetime | None = None  # when its latest successful step ended
    # How many seconds into each past run, by its id, that step ended.
    step_offsets: Mapping[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Conditions:
    """What is known now. The default is to know nothing but the past."""

    now: datetime | None = None
    attempt: StartProgress | None = None  # the run of the first of the starts
    busy_until: datetime | None = None  # an earlier run is expected to hold the job until then
    starts_since_last: int | None = None  # from the newest past start to the first of the starts


@dataclass(frozen=True, eq=False)
class Scenarios:
    """A row for each past start that could happen again, and a column for each delivery."""

    past_starts: Floats  # all instants are epoch seconds
    weights: Floats
    arrived: Floats
    through: Floats

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def evidence(self) -> float:
        """The effective sample size: how many equally weighted scenarios these are worth."""
        return float(self.weights.sum() ** 2 / (self.weights**2).sum())

    def arrivals(self, required: datetime) -> Floats:
        """When each scenario has data through that instant. It is infinite for never."""
        enough = self.through >= required.timestamp()
        return np.asarray(np.where(enough, self.arrived, np.inf).min(axis=1))


# Cached, since the sites that one start serves share its scenarios. Only their cutoffs and
# deadlines differ.
@lru_cache(maxsize=128)
def replay(
    history: JobHistory, starts: tuple[Start, ...], first: int, known: Conditions
) -> Scenarios:
    """Build the scenarios. `starts[first]` should bring the data, and earlier ones may delay it."""
    count, now = len(history), known.now.timestamp() if known.now else -np.inf
    possible = history.comparable(starts[first]).copy()
    free = np.full(count, known.busy_until.timestamp() if known.busy_until else -np.inf)
    arrived, through = [], []
    for place, start in enumerate(starts):
        rows = (np.arange(count) + place - first) % count
        past, usual = history.usual_seconds(start)
        scale = np.where(history.succeeded, usual / past, 1.0)[rows]
        took = history.took[rows] * scale
        # If the first run failed, only the run that finally succeeded is scaled to today's
        # duration.
        extra = np.where(history.succeeded[rows], 0, (usual - past)[rows])
        after = np.maximum(history.deliveries[0][rows] * scale[:, None] + extra[:, None], 0)
        began = start.at.timestamp() + history.delay[rows]
        if history.queues:
            began = np.maximum(np.maximum(start.at.timestamp(), free) + history.delay[rows], now)
        reach = history.deliveries[1][rows]
        if place == first and (attempt := known.attempt):
            if attempt.began:
                began = np.full(count, attempt.began.timestamp())
            shift, fits = _progress(history, attempt, began, took, scale)
            if attempt.failed_at:
                # Keep only the deliveries that followed the failure, and only the scenarios in
                # which they would not have arrived yet.
                after = np.where(after > took[:, None], after, np.inf)
                fits &= began + shift + after.min(axis=1) > now
            else:
                fits &= began + shift + took >= now
            possible &= fits
            reach = reach + np.where(after > took[:, None], shift[:, None], 0)
            took, after = took + shift, after + shift[:, None]
        free = began + took
        arrived.append(began[:, None] + after)
        through.append(began[:, None] + reach)
    weights = _weights(history, possible, known)
    return Scenarios(
        history.times[possible],
        weights,
        np.hstack(arrived)[possible],
        np.hstack(through)[possible],
    )


def _progress(
    history: JobHistory, attempt: StartProgress, began: Floats, took: Floats, scale: Floats
) -> tuple[Floats, np.ndarray]:
    """How far this run is behind each past one, and which past ones went the same way so far."""
    if attempt.failed_at:
        recovered = history.deliveries[0][:, 1] > history.took
        fell_short = (~history.succeeded | history.missed | recovered) & np.isfinite(took)
        return np.where(fell_short, attempt.failed_at.timestamp() - began - took, 0), fell_short
    if attempt.step_ended:
        ids = (runs[0].id if runs else 0 for _, runs in history.outcomes)
        offsets = np.array([attempt.step_offsets.get(run, np.nan) for run in ids]) * scale
        got_that_far = np.isfinite(offsets)
        behind = attempt.step_ended.timestamp() - began - offsets
        return np.where(got_that_far, behind, 0), got_that_far
    return np.zeros(len(history)), np.ones(len(history), dtype=bool)


def _weights(history: JobHistory, possible: np.ndarray, known: Conditions) -> Floats:
    """Weight the scenarios. Outages persist, so starts that followed one like the latest lead."""
    gap = known.starts_since_last
    if gap is None or gap >= len(history) or (known.attempt and known.attempt.step_ended):
        return np.ones(possible.sum())
    is_like_now = np.zeros(len(history))
    is_like_now[gap:] = history.missed[:-gap] == history.missed[-1]
    is_like_now[:gap] = is_like_now[gap:].mean()  # what came before the oldest is not known
    return np.asarray(is_like_now[possible] + _BACKGROUND / max(possible.sum(), 1))
