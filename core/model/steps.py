"""The definitions of steps, the units of work in a pipeline, with a class for each kind."""

from collections.abc import Callable
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, JsonValue, PlainSerializer, model_validator

from core.model.checks import Checks
from core.model.destinations import SLICE, Destination
from core.model.fields import Duration, Frozen, Interval, Names, Text, Zone, known_encoding
from core.model.sources import Format
from core.text import listed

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
    """How many times to look for a new file."""
    pause: Duration
    """The time between two looks."""


# The keys that say how to read a file. Changing one gives files that were set aside another try.
READING_KEYS = (
    "dates", "decimal", "zone", "types", "nulls", "encoding", "sheet", "header_row", "footer_rows",
)  # fmt: skip


class Step(Frozen):
    """The keys that every kind of step has.

    Validating an entry as `Step` returns the subclass whose key it has, such as `select`.
    """

    kind: ClassVar[str]  # the key that marks this kind in the workspace file
    # Whether the step reports its own data-through. If not, it is derived from the step's inputs.
    reports_data_through: ClassVar[bool] = False
    # Whether the step's inputs are just its `needs` and the tables in its query. If so, it can
    # still run after an unrelated step has failed.
    shows_its_inputs: ClassVar[bool] = False

    layer: Layer
    """`ods`, `dimension`, `fact`, `mart` or `cube`."""
    needs: Names = ()
    """The steps that must run first. By default, those whose tables this step reads."""
    timeout: Interval | None = None
    """An attempt that takes longer than this fails."""
    retries: Annotated[int, Field(ge=0, le=100)] = 0
    """More attempts after a failure, within the same run: up to 100."""

    @property
    def is_indicator(self) -> bool:
        return False

    @property
    def takes_window(self) -> bool:
        """Whether the step is given the time window in which its inputs' rows changed."""
        return False

    @property
    def query(self) -> str | None:
        """The SQL whose tables are its inputs."""
        return None

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_kind(cls, given: Any, validate: Callable[[Any], "Step"]) -> "Step":
        if cls is not Step or not isinstance(given, dict):
            return validate(given)
        found = [model for model in KINDS if given.get(model.kind) is not None]
        if len(found) != 1:
            if unknown := given.keys() - {key for model in KINDS for key in model.model_fields}:
                validate({key: given[key] for key in ("layer", *unknown) if key in given})
            kinds = listed((model.kind for model in KINDS), len(KINDS))
            raise ValueError(f"Give exactly one of {kinds}.")
        [model], own = found, dict(given)
        for other in KINDS:
            for key in (own.keys() & other.model_fields.keys()) - model.model_fields.keys():
                if own.pop(key) != other.model_fields[key].default:
                    kinds = " or ".join(f"'{k.kind}'" for k in KINDS if key in k.model_fields)
                    raise ValueError(f"'{key}' goes with {kinds}, not with '{model.kind}'.")
        return model.model_validate(own)


def _one_or_list(names: tuple[str, ...]) -> object:
    return names[0] if len(names) == 1 else list(names)


class ExtractStep(Step):
    kind = "extract"
    reports_data_through = shows_its_inputs = True

    extract: Annotated[Names, Field(min_length=1), PlainSerializer(_one_or_list)]
    """The dataset to read. A step with a `format` may have a list of datasets."""
    format: Format | None = None
    """Make packages in place of a table: `parquet`, `csv`, `sqlite`, `xlsx` or `mdb`."""
    last_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    """Take the last N complete GMT days, and leave later rows for a later run."""
    to: Destination | None = None
    """Where packages are sent."""
    checks: Checks = Checks()
    """What must be true of the new rows before they are committed."""

    @model_validator(mode="after")
    def _check(self) -> "ExtractStep":
        if not self.format and (self.to or len(self.extract) > 1):
            what = "`to`" if self.to else "several datasets"
            raise ValueError(f"A step with {what} makes packages, so it needs a format.")
        if self.format and self.checks.names:
            raise ValueError("Checks judge a table, and a step with a format makes packages.")
        return self


class FilesStep(Step):
    kind = "files"
    reports_data_through = shows_its_inputs = True

    files: Text
    """A folder, or a pattern with `*`, `?` and `**`, in any letter case."""
    wait: Wait | None = None
    """Wait for a new file, and fail if none comes."""
    settle: Duration = timedelta(seconds=10)
    """How long a file must be unchanged before it is loaded."""
    marker: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    """The ending of a marker file. With `.done`, `a.csv` waits for `a.csv.done` or `a.done`."""
    dates: Literal["day-first", "month-first"] | None = None
    """How to read a date such as `03/04/2025`: `day-first` or `month-first`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark: `.` or `,`."""
    zone: Zone = "UTC"
    """The zone of times with no offset."""
    types: dict[Text, ColumnKind] = Field(default={})
    """Types for named columns: `text`, `number`, `float`, `date`, `timestamp` or `boolean`."""
    nulls: Names = ()
    """Values that mean empty, such as `n/a`."""
    encoding: Annotated[Text, AfterValidator(known_encoding)] | None = None
    """The encoding of files with no byte order mark, such as `cp1250`. By default, UTF-8."""
    sheet: Text | None = None
    """The sheet to read, if several of a workbook's sheets have tables."""
    header_row: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The number of the row that names the columns, counting from 1."""
    footer_rows: Annotated[int, Field(ge=0, le=100)] | None = None
    """How many rows to leave out at the end of each file."""
    checks: Checks = Checks()
    """What must be true of each file."""


class SelectStep(Step):
    kind = "select"
    shows_its_inputs = True

    select: Text
    """A query, whose rows replace the table atomically."""
    indicator: bool = False
    """The query gives one figure, whose trend the Indicators page shows."""
    key: Names = ()
    """Columns that must be unique and never empty."""
    history: bool = False
    """Keep every version of each row. Needs a key."""
    checks: Checks = Checks()
    """What must be true of the new rows before they are committed."""

    def history_of(self, name: str) -> str | None:
        return f"{name}_history" if self.history else None

    @model_validator(mode="after")
    def _check(self) -> "SelectStep":
        if self.history and not self.key:
            raise ValueError("A history needs a key, to tell which versions are of one row.")
        return self

    @property
    def is_indicator(self) -> bool:
        return self.indicator

    @property
    def query(self) -> str:
        return self.select


class SqlStep(Step):
    kind = "sql"

    sql: Text
    """Statements, run in one transaction: leave out `BEGIN` and `COMMIT`."""

    @property
    def takes_window(self) -> bool:
        return "{start}" in self.sql or "{end}" in self.sql

    @property
    def query(self) -> str:
        return self.sql


class CommandStep(Step):
    kind = "command"

    command: Annotated[tuple[str, ...], Field(min_length=1)]
    """A program and its arguments. No shell reads them."""
    since: Text | None = None
    """A query on the warehouse that gives the start of the step's window."""
    folder: Text | None = None
    """The program's working folder. By default, the workspace file's folder."""

    @property
    def takes_window(self) -> bool:
        return True


class Dbt(Frozen):
    project: Text
    """The folder with `dbt_project.yml`."""
    select: Text | None = None
    """What to build, as dbt's option of this name."""
    exclude: Text | None = None
    """What to leave out, as dbt's option of this name."""
    vars: dict[Text, JsonValue] = Field(default={})
    """A table of dbt variables."""
    program: Text = "dbt"
    """The dbt program: a name on the PATH, or a path from the project such as `.venv/bin/dbt`."""
    target: Text | None = None
    """A target in your own `profiles.yml` to build in, in place of the warehouse."""


class DbtStep(Step):
    kind = "dbt"

    dbt: Dbt
    """The dbt project, and how to run it."""

    @property
    def takes_window(self) -> bool:
        return True


class PublishStep(Step):
    kind = "publish"
    shows_its_inputs = True

    publish: Annotated[Names, Field(min_length=1)]
    """The tables to write, by name or pattern. The step needs the steps that build them."""
    format: Literal["delta", "parquet"] = "parquet"
    """`parquet` or `delta`."""
    to: Destination
    """A folder or other destination."""

    @model_validator(mode="after")
    def _check(self) -> "PublishStep":
        if SLICE in self.to.given:
            raise ValueError(f"Tables are published whole, so `to` cannot have {SLICE}.")
        if self.format == "delta" and self.to.given.lower().startswith("sftp:"):
            raise ValueError("A Delta table cannot be written over SFTP. Use parquet.")
        return self


# Each has a module in `core.steps.MODULES`.
KINDS: tuple[type[Step], ...] = (
    ExtractStep,
    FilesStep,
    SelectStep,
    SqlStep,
    CommandStep,
    DbtStep,
    PublishStep,
)
