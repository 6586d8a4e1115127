"""What a job's recovery is doing at one instant."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


class Obstacle(StrEnum):
    """What recovery is waiting for, in words that every site's viewers may read."""

    SOURCE = "a source could not be read"
    WAREHOUSE = "the warehouse could not be opened"
    FILE = "a file has not come"
    REPLICA = "a replica is behind"
    STALE = "a source has no new rows"
    STEP = "a step could not finish"
    INPUTS = "some tables are behind"


@dataclass(frozen=True)
class Recovery:
    run: int  # the run that fell short
    since: datetime  # when that run began; recovery brings the data that it should have brought
    obstacle: Obstacle
    problems: tuple[int, ...]  # the ids of the open problems behind it
    tries: int  # so far, including one that is under way
    next_at: datetime | None  # None while a try is under way
    ends_at: datetime  # when the data should arrive, if that try works
    is_enough: bool  # False if some of the data also needs a person

    def brings(self, required: datetime) -> bool:
        return self.is_enough and required <= self.since
