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

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind is ExtractKind.DATED:
            if self.first is None or self.last is None:
                raise ValueError("A dated delta needs a first and a last date.")
            gmt_days(self.first, self.last)
        if self.kind is ExtractKind.LAST_DAYS and self.days is None:
            raise ValueError("Say how many days.")
        return self


class VerifyRequest(Frozen):
    """No `days` means all dates. `reload` mends missing and changed rows; `repair` also removes."""

    dataset: Text
    days: int | None = None
    reload: bool = False
    repair: bool = False


Request = ExtractRequest | VerifyRequest
