"""One unit of work in a pipeline."""

from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from core.model.fields import Duration, Frozen, Interval, Names, Text
from core.model.sources import Format

StepKind = Literal["extract", "files", "select", "sql", "command"]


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


# The keys that mean something for one kind of step alone.
_KEYS_OF: dict[StepKind, tuple[str, ...]] = {
    "extract": ("format", "last_days"),
    "files": ("wait", "settle", "marker"),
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
    marker: Text | None = None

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
