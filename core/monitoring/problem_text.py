"""A problem in words, shared by pages, commands and alerts."""

from collections.abc import Collection

from core.model.problems import ProblemKind
from core.store.problems import Problem
from core.text import counted, listed

_TITLES = {
    ProblemKind.LOST: "Tables are lost",
    ProblemKind.WAREHOUSE: "The warehouse cannot be opened",
    ProblemKind.CONNECTION: "The source '{}' cannot be read",
    ProblemKind.FAILED: "{} failed",
    ProblemKind.JOB_FAILED: "The job '{}' failed",
    ProblemKind.NOT_REBUILT: "Tables are waiting to be rebuilt",
    ProblemKind.STALE: "'{}' is stale",
    ProblemKind.REPLICA: "The replica '{}' is behind",
    ProblemKind.HIDDEN_LAG: "The replica '{}' may be behind",
    ProblemKind.SET_ASIDE: "{} has set files aside",
    ProblemKind.WAITING: "The delivery to slice {} is behind",
    ProblemKind.CHANNEL: "Alerts are not reaching '{}'",
    ProblemKind.REQUEST_FAILED: "The request '{}' failed",
    ProblemKind.CHECK: "The check '{}' failed",
    ProblemKind.DATA_LOST: "Some data of {} is lost",
    ProblemKind.DRIFT: "{} differed from its source",
    ProblemKind.NEW_TABLES: "The source '{}' has new tables",
    ProblemKind.COLUMNS: "The columns of {} have changed",
    ProblemKind.SLOWING: "The job '{}' is getting slower",
}


def title(problem: Problem) -> str:
    return _TITLES[problem.kind].format(problem.subject)


def holding_up(tables: Collection[str], sites: Collection[str] = ()) -> str:
    """`It holds up 2 tables (a and b) and 1 site (Tokyo).`, or nothing."""
    parts = [
        f"{counted(len(names), noun)} ({listed(sorted(names))})"
        for names, noun in ((tables, "table"), (sites, "site"))
        if names
    ]
    return f"It holds up {' and '.join(parts)}." if parts else ""
