"""Made-up histories of a job on a three-start plan, and forecasts checked against what came next.

Each kind of history draws its own sizes from the seed, so no two are alike.
"""

import math
from dataclasses import dataclass
from datetime import timedelta
from random import Random

from core.freshness.durations import Start
from core.freshness.forecast import job_forecast, site_forecast
from core.freshness.outcomes import JobHistory, PastRun, StartOutcome
from core.freshness.replay import Conditions, StartProgress
from core.planning.coverage import Promise
from tests.support.clock import at

FIRST = at("2025-01-06T00:00Z")
SPACING = timedelta(hours=8)
KINDS = (
    "steady",
    "growing",
    "shrinking",
    "weekdays",
    "failures",
    "outages",
    "step change",
    "two speeds",
    "wandering",
    "heavy tail",
    "everything",
)


def simulate(kind, seed, days=150):
    """An outcome for each start."""
    random = Random(f"{kind} {seed}")

    def has(name):
        return kind in (name, "everything")

    base, noise = random.uniform(70, 170), random.uniform(0.08, 0.3)
    slope = random.uniform(0.3, 1.2) if has("growing") else 0
    slope = -random.uniform(0.2, 0.45) * base / days if kind == "shrinking" else slope
    grows_from = random.choice([0, random.uniform(0, days / 2)])
    weekdays = [random.choice([1, 1, 1, 0.6, 1.3, 1.8]) if has("weekdays") else 1 for _ in range(7)]
    hours = [random.uniform(0.8, 1.25) if has("weekdays") else 1 for _ in range(3)]
    fails = random.uniform(0.03, 0.2) if has("failures") else 0.005
    changes_on, change = random.uniform(40, days - 10), random.choice([0.6, 1.5])
    slow_share = random.uniform(0.1, 0.4) if kind == "two speeds" else 0
    outcomes, is_down, drift = [], False, 0
    for number in range(3 * days):
        due, day = FIRST + number * SPACING, number / 3
        drift = 0.9 * drift + random.gauss(0, 0.07) if kind == "wandering" else 0
        usual = (base + slope * max(day - grows_from, 0)) * math.exp(drift)
        usual *= weekdays[due.weekday()] * hours[number % 3]
        usual *= change if kind == "step change" and day > changes_on else 1
        minutes = usual * random.lognormvariate(0, noise)
        minutes *= 2.2 if random.random() < slow_share else 1
        minutes *= min(random.paretovariate(4), 4) if kind == "heavy tail" else 1
        is_down = has("outages") and random.random() < (0.7 if is_down else 0.03)
        took, runs = timedelta(minutes=minutes), []
        if is_down or random.random() < fails:
            failed_at = due + took * random.random()
            runs.append(PastRun(2 * number, due, due, failed_at, False, None))
            again = failed_at + timedelta(minutes=random.expovariate(1 / 45))
            if not is_down and random.random() < 0.7:
                runs.append(PastRun(2 * number + 1, again, again, again + took, True, again))
        else:
            runs.append(PastRun(2 * number, due, due, due + took, True, due))
        outcomes.append(StartOutcome(Start(due, f"{due:%H:%M}", due.weekday()), tuple(runs)))
    return outcomes


@dataclass(frozen=True)
class Call:
    chance: float
    came_true: bool


def calls(kind, seed, every=7, *, under_way=False):
    """Forecasts for four deadlines after every so many starts, each from earlier starts alone.

    With `under_way`, each is made at a random moment while the start's first run is going.
    """
    outcomes, random = simulate(kind, seed), Random(seed)
    for number in range(30, len(outcomes), every):
        history = JobHistory(outcomes[max(number - 360, 0) : number], queues=False)
        start, runs = outcomes[number]
        known = Conditions(starts_since_last=1)
        if under_way:
            now = start.at + timedelta(minutes=random.uniform(0, 240))
            if runs[0].ended <= now:
                continue
            known = Conditions(now, StartProgress(start.at), starts_since_last=1)
        arrived = min((run.ended for run in runs if run.succeeded), default=None)
        for _ in range(4):
            deadline = start.at + timedelta(minutes=random.uniform(100, 420))
            if known.now and deadline <= known.now:
                continue
            promise = Promise("full", "", start.at, deadline, start.at, deadline, timedelta())
            job = job_forecast("job", history, [start], promise, known)
            if (chance := site_forecast(promise, [job]).chance) is not None:
                yield Call(chance, arrived is not None and arrived <= deadline)


def band(found, low, high):
    """How many calls had a chance in that range, their mean chance, and how many came true."""
    chosen = [call for call in found if low <= call.chance < high]
    count = max(len(chosen), 1)
    said, true = sum(c.chance for c in chosen), sum(c.came_true for c in chosen)
    return len(chosen), said / count, true / count
