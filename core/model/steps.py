"""One unit of work in a pipeline."""

from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from core.model.fields import Duration, Frozen, Interval, Names, Text, Zone
from core.model.sources import Format

StepKind = Literal["extract", "files", "select", "sql", "command"]
ColumnKind = Literal["text", "number", "float", "date", "timestamp", "boolean"]


class Layer(StrEnum):
    ODS = "ods"
    DIMENSION = "dimension"
    FACT = "fact"
    MART = "mart"
    CUBE = "cube"

    @property
    def rank(self) -> int:
        return list(Layer).index(self)


class Wait(Frozen):
    tries: Annotated[int, Field(ge=1, le=10_000)]
    pause: Duration


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding. Use one like utf-8 or cp1250.") from None
    return name


# The keys that say how to read a file. Changing one gives files that were set aside another try.
READING_KEYS = (
    "dates", "decimal", "zone", "types", "nulls", "encoding", "sheet", "header_row", "footer_rows",
)  # fmt: skip

# The keys that mean something for one kind of step alone.
_KEYS_OF: dict[StepKind, tuple[str, ...]] = {
    "extract": ("format", "last_days"),
    "files": ("wait", "settle", "marker", *READING_KEYS),
    "select": ("indicator",),
    "command": ("since", "folder"),
}


class Step(Frozen):
    layer: Layer
    needs: Names = ()
    timeout: Interval | None = None
    retries: Annotated[int, Field(ge=0, le=100)] = 0

    extract: Text | None = None
    format: Format | None = None
    last_days: Annotated[int, Field(ge=1, le=36_500)] | None = None

    files: Text | None = None
    wait: Wait | None = None
    settle: Duration = timedelta(seconds=10)
    marker: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal[".", ","] | None = None
    zone: Zone = "UTC"
    types: dict[Text, ColumnKind] = Field(default={})
    nulls: Names = ()
    encoding: Annotated[Text, AfterValidator(_known_encoding)] | None = None
    sheet: Text | None = None
    header_row: Annotated[int, Field(ge=1, le=10_000)] | None = None
    footer_rows: Annotated[int, Field(ge=0, le=100)] | None = None

    select: Text | None = None
    indicator: bool = False

    sql: Text | None = None

    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    since: Text | None = None
    folder: Text | None = None

    @property
    def kind(self) -> StepKind:
        return self._kinds()[0]

    def _kinds(self) -> list[StepKind]:
        return [kind for kind in get_args(StepKind) if getattr(self, kind) is not None]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self._kinds()) != 1:
            raise ValueError("Give exactly one of extract, files, select, sql and command.")
        for kind, keys in _KEYS_OF.items():
            for key in keys:
                if kind != self.kind and getattr(self, key) != Step.model_fields[key].default:
                    raise ValueError(f"'{key}' goes with '{kind}', not with '{self.kind}'.")
        return self
