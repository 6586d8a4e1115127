"""How fast planning is. Run: python -m tests.benchmarks.planning [--sites N] [--year Y]"""

import argparse
import random
import time
from bisect import bisect_right
from dataclasses import replace
from datetime import timedelta

from core.geo.zone_names import zone_countries
from core.model.plan import Plan
from core.model.sites import Site
from core.planning import starts
from core.planning.admission import admit
from core.planning.coverage import coverage, promise, year_coverage
from core.planning.execution_days import execution_days
from core.planning.exports.report import coverage_report
from core.planning.optimiser.constraints import Constraints
from core.planning.optimiser.search import best_plan, frontier
from core.timing.zones import clock_changes, rules
from tests.support.classic import CLASSIC
from tests.support.plans import parsed, plain_runs, plain_window


def timed(work):
    """CPU seconds, and the result."""
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def plain_full_days(definitions, days):
    """A fair loop: the runs are listed once, and each deadline finds its own by bisection."""
    runs = plain_runs(definitions, days[0] - timedelta(3), days[-1] + timedelta(1))
    ends, full = [end for _, _, end in runs], 0
    for site in definitions.sites.values():
        for day in filter(site.works_on, days):
            cutoff, deadline = plain_window(definitions, site, day)
            full += runs[bisect_right(ends, deadline) - 1][1] >= cutoff
    return full


def coverage_table(world, year):
    for site in world.sites.values():
        rules(site.zone)  # both sides need the zone files, so neither pays for reading them
    plain, expected = timed(lambda: plain_full_days(world, starts.year_days(year)))
    print(f"| A year for {len(world.sites)} zones | CPU seconds | Times faster |")
    print("| --- | --- | --- |")
    print(f"| A plain `zoneinfo` loop | {plain:.3f} | 1 |")
    clock_changes.cache_clear()
    for label in ("first call, finding each zone's clock changes", "later calls, with a new plan"):
        starts.runs.cache_clear()
        seconds, totals = timed(lambda: year_coverage(world, year).totals)
        assert totals.full_days == expected
        print(f"| bynine, {label} | {seconds:.3f} | {plain / seconds:.0f} |")


def many_sites(count):
    chance, zones = random.Random(9), sorted(zone_countries())
    deadlines = ["07:00", "08:00", "08:30", "09:00", "09:15", "10:00"]
    return {
        f"Site {number}": Site(
            zone=chance.choice(zones),
            deadline=chance.choice(deadlines),
            users=chance.randint(1, 5000),
        )
        for number in range(count)
    }


def proven(definitions, constraints):
    assert best_plan(definitions, constraints).proven


def task_table(plans, year):
    day, hour = starts.year_days(year)[70], timedelta(hours=1)
    tasks = {
        "Coverage on a date": lambda d: coverage(d, [day]).on(day),
        "The same, asked site by site": lambda d: [promise(d, s, day) for s in d.sites.values()],
        "Coverage over the year": lambda d: year_coverage(d, year).totals,
        "Execution days": lambda d: execution_days(d, year),
        "The best 3 starts": lambda d: proven(d, Constraints(year, 3)),
        "The best 4 starts": lambda d: proven(d, Constraints(year, 4)),
        "The fewest starts, 5h budget": lambda d: proven(d, Constraints(year)),
        "The fewest starts, 4h budget": lambda d: proven(
            replace(d, plan=Plan(budget="4h")), Constraints(year)
        ),
        "The best for 1 to 7 starts and 5 budgets": lambda d: frontier(
            d, Constraints(year), range(1, 8), [hours * hour for hours in range(2, 7)]
        ),
        "Judging a 6h job": lambda d: admit(d, 6 * hour, year),
        "The XLSX report": lambda d: coverage_report(d, year, {}),
    }
    print("| CPU seconds |", " | ".join(f"{len(each.sites):,} sites" for each in plans), "|")
    print("| --- " * (len(plans) + 1) + "|")
    for label, task in tasks.items():
        seconds = [timed(lambda each=each, task=task: task(each))[0] for each in plans]
        print(f"| {label} |", " | ".join(f"{each:.3f}" for each in seconds), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=10_000, help="the size of the largest case")
    parser.add_argument("--year", type=int, default=2025)
    options = parser.parse_args()
    cities = parsed(CLASSIC)
    world = replace(cities, sites={z: Site(zone=z, workweek="daily") for z in zone_countries()})
    coverage_table(world, options.year)
    print()
    task_table([cities, world, replace(cities, sites=many_sites(options.sites))], options.year)


if __name__ == "__main__":
    main()
