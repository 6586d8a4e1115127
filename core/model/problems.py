"""The kinds of problem, and the statuses that they give to tables and jobs."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class ProblemKind(StrEnum):
    """The kinds of problem, most urgent first. Each comment names the problem's subject."""

    LOST = "lost"  # the warehouse, which no longer has some tables
    WAREHOUSE = "warehouse"  # the warehouse, which cannot be opened
    CONNECTION = "connection"  # a connection that cannot be opened
    FAILED = "failed"  # a table whose step failed
    JOB_FAILED = "job_failed"  # a job that failed with no step to blame, such as an outside one
    NOT_REBUILT = "not_rebuilt"  # a fixed cause whose blocked tables are not yet rebuilt
    STALE = "stale"  # a connection or dataset that has stopped getting rows
    REPLICA = "replica"  # a connection to a replica that is behind
    HIDDEN_LAG = "hidden_lag"  # a connection to a replica that may be behind, and cannot say
    SET_ASIDE = "set_aside"  # a table that lacks the rows of a file
    WAITING = "waiting"  # a slice whose packages have not been sent
    CHANNEL = "channel"  # an alert channel that refuses messages
    REQUEST_FAILED = "request_failed"  # an extract or a verification, by its label
    CHECK = "check"  # one of doctor's checks
    DATA_LOST = "data_lost"  # a table or the warehouse, whose rows only a backup can bring back
    DRIFT = "drift"  # a table that was edited outside bynine, and that a load repaired
    NEW_TABLES = "new_tables"  # a connection whose database has gained tables
    COLUMNS = "columns"  # a table or dataset whose source's columns have changed
    SLOWING = "slowing"  # a job that is on course to outgrow the budget

    @property
    def is_notice(self) -> bool:
        """Whether an admin may dismiss the problem. A notice never makes a table or site late."""
        return self in _NOTICES

    @property
    def breaks_tables(self) -> bool:
        """Whether its tables are failed, blocked or lost, and not merely behind."""
        return self in (*STEP_FAILURES, ProblemKind.LOST, ProblemKind.NOT_REBUILT)


_NOTICES = {
    ProblemKind.REQUEST_FAILED,
    ProblemKind.CHECK,
    ProblemKind.DATA_LOST,
    ProblemKind.DRIFT,
    ProblemKind.NEW_TABLES,
    ProblemKind.COLUMNS,
    ProblemKind.SLOWING,
}
STEP_FAILURES = (ProblemKind.WAREHOUSE, ProblemKind.CONNECTION, ProblemKind.FAILED)


class TableStatus(StrEnum):
    """A table's status, worst first."""

    LOST = "lost"
    FAILED = "failed"
    BLOCKED = "blocked"  # by an input that failed or is lost
    STALE = "stale"  # it was built, but its data-through or an input's is held back
    WAITING = "waiting"  # a package step whose packages have not all been sent
    NEVER = "never"
    OK = "ok"

    @property
    def is_broken(self) -> bool:
        return self in (TableStatus.LOST, TableStatus.FAILED, TableStatus.BLOCKED)


def worst(statuses: Iterable[TableStatus]) -> TableStatus:
    given = set(statuses)
    return next((each for each in TableStatus if each in given), TableStatus.OK)


class Hold(NamedTuple):
    """Why a step that succeeded has a data-through that is earlier than its read."""

    kind: ProblemKind
    subject: str
    text: str  # viewers of every site can read this, so it must not quote data
    detail: str = ""  # for admins
