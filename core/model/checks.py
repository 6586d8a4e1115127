"""What must be true of a step's table before its rows are committed."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from core.errors import unknown
from core.model.fields import Frozen, Names, Text


def _read_percent(value: object) -> float:
    found = re.fullmatch(r"\s*(\d{1,3}(?:\.\d{1,6})?)\s*%\s*", str(value))
    if not found or float(found[1]) > 100:
        raise ValueError('Give a percentage from 0 to 100, such as "20%".')
    return float(found[1])


def _read_keys(value: object) -> object:
    is_several = isinstance(value, list | tuple) and all(isinstance(v, list | tuple) for v in value)
    return value if is_several else [value]


Percent = Annotated[
    float, BeforeValidator(_read_percent), PlainSerializer(lambda n: f"{n:g}%", when_used="json")
]
# One list of columns that are unique together, or several such lists.
Keys = Annotated[
    tuple[Annotated[Names, Field(min_length=1)], ...],
    BeforeValidator(_read_keys),
    PlainSerializer(lambda keys: keys[0] if len(keys) == 1 else keys, when_used="json"),
]


class Checks(Frozen):
    unique: Keys = ()
    """Columns that are unique together, or several such lists. A row passes if one is null."""
    not_null: Names = ()
    """Columns that are never empty."""
    min_rows: Annotated[int, Field(ge=0)] | None = None
    """The fewest rows that the table may have."""
    max_drop: Percent | None = None
    """The largest fall in rows, such as `20%`. `--allow-drop` lets one run through."""
    sql: dict[Text, Text] = Field(default={})
    """Named queries that must give no row. `{table}` has the new rows."""
    warn: Names = ()
    """The names of the checks that warn, and do not fail the step."""

    @property
    def names(self) -> list[str]:
        built_in = ("unique", "not_null", "min_rows", "max_drop")
        return [*(name for name in built_in if getattr(self, name) not in (None, ())), *self.sql]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.sql.keys() & type(self).model_fields.keys():
            raise ValueError(f"Give the query another name than '{name}'.")
        for name in self.warn:
            if name not in self.names:
                raise ValueError(f"warn: {unknown('check', name, self.names)}")
        return self
