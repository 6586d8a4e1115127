"""Work that is asked for, rather than defined as a job."""

from datetime import date
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, model_validator

from core.model.fields import Frozen, Names, Text
from core.model.sources import Format
from core.timing.windows import gmt_days


class ExtractKind(StrEnum):
    FULL = "full"
    DATED = "dated"
    LAST_DAYS = "last_days"
    CATCH_UP = "catch_up"


class ExtractRequest(Frozen):
    """No slices means every slice. With `load`, rows go to the warehouse and not to packages."""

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
    rebuild: bool = False  # make the table anew, for a column that changed its type
    repeat: int | None = None  # the repeating request that this is one run of
    fills: Text | None = None  # the destination whose holes this fills, in place of its own

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind is ExtractKind.DATED:
            if self.first is None or self.last is None:
                raise ValueError("A dated delta needs a first and a last date.")
            gmt_days(self.first, self.last)
        if self.kind is ExtractKind.LAST_DAYS and self.days is None:
            raise ValueError("Say how many days.")
        if self.rebuild and not (self.load and self.kind is ExtractKind.FULL and not self.slices):
            raise ValueError("Only a full load of every slice can rebuild a table.")
        if self.allow_empty and not self.load:
            raise ValueError("Only a load into the warehouse can be allowed to empty a table.")
        return self


class VerifyRequest(Frozen):
    """No `days` means all dates. `reload` mends missing and changed rows; `repair` also removes."""

    dataset: Text
    days: int | None = None
    reload: bool = False
    repair: bool = False
    allow_empty: bool = False


Request = ExtractRequest | VerifyRequest
