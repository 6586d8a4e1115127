"""Each job's current state, which is kept when its run history is pruned."""

from datetime import datetime

from sqlmodel import Field, Session, SQLModel, select

from core.model.jobs import Trigger


class JobState(SQLModel, table=True):
    __tablename__ = "job_state"

    job: str = Field(primary_key=True)
    paused: bool = False
    trigger: str | None = None  # the fingerprint of the trigger that `next_at` came from
    next_at: datetime | None = Field(default=None, index=True)
    data_through: datetime | None = None  # of its last success
    succeeded_at: datetime | None = None
    lost_at: datetime | None = None  # when the warehouse was last found to have lost its tables

    # The open recovery episode, if any: the id of the run that fell short, and when that run began.
    recovers: int | None = None
    recovery_since: datetime | None = None
    recovery_tries: int = Field(default=0, sa_column_kwargs={"server_default": "0"})
    # When the scheduler next queues a recovery try, or cancels one that is delaying a scheduled
    # start.
    recover_at: datetime | None = Field(default=None, index=True)

    def end_recovery(self) -> None:
        self.recovers = self.recovery_since = self.recover_at = None
        self.recovery_tries = 0

    def booked_for(self, trigger: Trigger) -> datetime | None:
        """The next start, or None if the scheduler has not yet worked it out for this trigger."""
        return self.next_at if self.trigger == trigger.fingerprint else None


def of_job(session: Session, job: str) -> JobState:
    """The stored state, or a blank one that the caller may add."""
    return session.get(JobState, job) or JobState(job=job)


def of_jobs(session: Session) -> dict[str, JobState]:
    return {state.job: state for state in session.exec(select(JobState))}
