"""Whether forecasts come true as often as they say, on simulated histories.

python -m tests.benchmarks.calibration [--first-seed 1000] [--seeds 20]
"""

import argparse
from itertools import pairwise

from core.freshness.outcomes import JobHistory
from tests.support.simulated_runs import KINDS, band, calls, simulate

EDGES = (0, 0.05, 0.2, 0.4, 0.6, 0.75, 0.85, 0.95, 0.99, 1)


def row(label, found, low, high):
    count, said, true = band(found, low, high)
    print(f"| {label} | {count:,} | {said:.1%} | {true:.1%} |")


def main(seeds):
    by_kind = {kind: [call for seed in seeds for call in calls(kind, seed)] for kind in KINDS}
    ahead = [call for found in by_kind.values() for call in found]
    during = [c for kind in KINDS for seed in seeds for c in calls(kind, seed, 19, under_way=True)]
    for title, found in (("Before the run", ahead), ("During the run", during)):
        print(f"\n| {title} | Forecasts | Mean chance | Came true |\n| --- | --- | --- | --- |")
        for low, high in pairwise(EDGES):
            row(f"{low:.0%} to {high:.0%}", found, low, high)
    print("\n| 85% to 95% | Forecasts | Mean chance | Came true |\n| --- | --- | --- | --- |")
    for kind, found in by_kind.items():
        row(kind, found, 0.85, 0.95)
    print("\n| History | Looks | Called growing |\n| --- | --- | --- |")
    for kind in KINDS:
        histories = [simulate(kind, seed) for seed in seeds]
        looks = [JobHistory(each[:end], False) for each in histories for end in range(60, 451, 65)]
        growing = sum(look.durations.growth is not None for look in looks)
        print(f"| {kind} | {len(looks)} | {growing} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    main(range(given.first_seed, given.first_seed + given.seeds))
