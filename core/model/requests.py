"""Extracts and verifications that a user requests, as opposed to those that a job defines."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, model_validator

from core.model.fields import Frozen, Names, Text, WallTime, Week, Zone
from core.model.sources import Format
from core.timing.dates import zone_city
from core.timing.triggers import cron_starts
from core.timing.weeks import EVERY_DAY, format_week
from core.timing.windows import gmt_days


class ExtractKind(StrEnum):
    FULL = "full"
    DATED = "dated"
    LAST_DAYS = "last_days"
    CATCH_UP = "catch_up"


class ExtractRequest(Frozen):
    """A request for an extract.

    Empty `slices` means every slice. With `load`, rows go to the warehouse and not to packages.
    """

    datasets: Annotated[Names, Field(min_length=1)]
    slices: Names = ()
    kind: ExtractKind = ExtractKind.CATCH_UP
    first: date | None = None
    last: date | None = None
    days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    as_of: AwareDatetime | None = None
    format: Format = Format.PARQUET
    load: bool = False
    allow_empty: bool = False  # the source really is empty, so a full load may empty the table
    allow_drop: bool = False  # the source really has lost most of its rows
    rebuild: bool = False  # also remove the rows that `deletes` would keep
    take_over: bool = False  # load into a table that this workspace did not make
    repeat: int | None = None  # the repeating request that this is one run of
    fills: Text | None = None  # a backfill of gaps: the destination whose ledger it advances

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind is ExtractKind.DATED:
            if self.first is None or self.last is None:
                raise ValueError("A dated delta needs a first and a last date.")
            gmt_days(self.first, self.last)
        if self.kind is ExtractKind.LAST_DAYS and self.days is None:
            raise ValueError("Say how many days.")
        if self.kind is not ExtractKind.DATED and (self.first or self.last):
            raise ValueError("Only a dated delta takes dates.")
        if self.kind is not ExtractKind.LAST_DAYS and (self.days or self.as_of):
            raise ValueError("Only the last N days takes a number of days, or an as-of time.")
        if self.as_of and not 1900 <= self.as_of.year < 9999:
            raise ValueError("The as-of time must be in the years 1900 to 9998.")
        if self.rebuild and not (self.load and self.kind is ExtractKind.FULL and not self.slices):
            raise ValueError("Only a full load of every slice can rebuild a table.")
        if self.allow_empty and not self.load:
            raise ValueError("Only a load into the warehouse can be allowed to empty a table.")
        if self.take_over and not self.load:
            raise ValueError("Only a load into the warehouse can take over a table.")
        return self

    def without_permissions(self) -> Self:
        """Return a copy for a rerun. A permission to remove rows holds for one run only."""
        permissions = ("allow_empty", "allow_drop", "rebuild", "take_over")
        return self.model_copy(update=dict.fromkeys(permissions, False))


class Repeat(Frozen):
    """When a request repeats: at a local time on some weekdays, or on each month's first day."""

    at: WallTime
    zone: Zone
    days: Annotated[Week, Field(min_length=1)] = EVERY_DAY
    monthly: bool = False

    def next_after(self, instant: datetime) -> datetime:
        weekdays = ",".join(str(day + 1) for day in sorted(self.days))
        dates = "1 * *" if self.monthly else f"* * {weekdays}"
        return next(cron_starts(f"{self.at.minute} {self.at.hour} {dates}", self.zone, instant))

    def __str__(self) -> str:
        days = "Every day" if self.days == EVERY_DAY else f"Every {format_week(self.days)}"
        dates = "The first of each month" if self.monthly else days
        return f"{dates} at {self.at:%H:%M} {zone_city(self.zone)}"


class VerifyRequest(Frozen):
    """Compare a dataset's tables with its source. With no dataset, every table and series."""

    dataset: Text | None = None
    repair: bool = False
    allow_drop: bool = False
    allow_empty: bool = False

    def without_permissions(self) -> Self:
        """Return a copy for a rerun. A permission to remove rows holds for one run only."""
        return self.model_copy(update={"allow_empty": False, "allow_drop": False})


Request = ExtractRequest | VerifyRequest


def bounds_text(start: datetime | None, end: datetime | None) -> str:
    """Describe in words which rows these bounds select."""
    if start is None:
        return "Every row, with no time limit"
    if end is None:
        return "The rows that are new, changed or deleted since the last catch-up"
    return f"From {_gmt(start)} up to, but not including, {_gmt(end)}"


def _gmt(instant: datetime) -> str:
    return f"{instant.astimezone(UTC).replace(tzinfo=None).isoformat(' ')} GMT"
