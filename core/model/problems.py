"""The kinds of problem, and the statuses that they give to tables and jobs."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class ProblemKind(StrEnum):
    """Most urgent first. Each comment says what the problem's subject is."""

    LOST = "lost"  # the warehouse, which no longer has some tables
    WAREHOUSE = "warehouse"  # the warehouse, which cannot be opened
    CONNECTION = "connection"  # a connection that cannot be opened
    FAILED = "failed"  # a table whose step failed
    JOB_FAILED = "job_failed"  # a job that failed with no step to blame, such as an outside one
    NOT_REBUILT = "not_rebuilt"  # a cause that is mended, while the tables it blocked still wait
    STALE = "stale"  # a connection or dataset that has stopped getting rows
    REPLICA = "replica"  # a connection to a replica that is behind
    HIDDEN_LAG = "hidden_lag"  # a connection to a replica that may be behind, and cannot say
    SET_ASIDE = "set_aside"  # a table that lacks the rows of a file
    WAITING = "waiting"  # a slice whose packages have not been sent
    CHANNEL = "channel"  # an alert channel that refuses messages
    REQUEST_FAILED = "request_failed"  # an extract or a verification, by its label
    CHECK = "check"  # one of doctor's checks
    DATA_LOST = "data_lost"  # a table or the warehouse, whose rows only a backup can bring back
    DRIFT = "drift"  # a table that something else had edited, and that its load has mended
    NEW_TABLES = "new_tables"  # a connection whose database has gained tables
    COLUMNS = "columns"  # a table or dataset whose source's columns have changed
    SLOWING = "slowing"  # a job that is on course to outgrow the budget

    @property
    def is_notice(self) -> bool:
        """Whether an admin may dismiss it. A notice holds no table or site back."""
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
    """Worst first."""

    LOST = "lost"
    FAILED = "failed"
    BLOCKED = "blocked"  # by an input that failed or is lost
    STALE = "stale"  # it was built, but it or an input is held back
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
    text: str  # every site's viewers read it, so it quotes no values
    detail: str = ""  # for admins
