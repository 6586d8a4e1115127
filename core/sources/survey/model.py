"""What a survey records of each table, and the interface to each database's catalogue."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from core.sources.reader import TableName


class Kind(Enum):
    """A column's type, in just enough detail to suggest a cursor."""

    INSTANT = auto()
    NAIVE_TIME = auto()  # a timestamp that carries no zone
    DATE = auto()
    INTEGER = auto()
    OTHER = auto()


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    table: str
    referred: tuple[str, ...]


@dataclass
class SourceTable:
    name: str  # as a dataset names it
    qualified: str = ""  # with its schema, which a dataset may also give
    place: TableName | None = None  # as SQL names it, if that is more than `name`
    is_view: bool = False  # or anything else whose rows are kept elsewhere
    is_filtered: bool = False  # by row-level security, for this user
    kinds: dict[str, Kind] = field(default_factory=dict)  # of each column, in order
    unreadable: list[str] = field(default_factory=list)  # by this user
    hides_columns: bool = False  # it also has columns that are not listed for this user
    required: set[str] = field(default_factory=set)  # NOT NULL
    unique: list[tuple[str, ...]] = field(default_factory=list)  # the primary key first
    indexed: set[str] = field(default_factory=set)  # the columns that an index starts with
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    rows: int | None = None  # an estimate
    # the parent tables whose reads include its rows
    part_of: list[str] = field(default_factory=list)
    own_rows: str | None = None  # a query for its own rows, if its name gives others too
    has_extended_children: bool = False  # its children have extra columns or other parents

    @property
    def columns(self) -> list[str]:
        return list(self.kinds)

    @property
    def readable(self) -> list[str]:
        """The columns that the user may read. If none, all are given, so that the load explains."""
        return [each for each in self.kinds if each not in self.unreadable] or self.columns

    @property
    def is_partly_readable(self) -> bool:
        return self.hides_columns or self.readable != self.columns

    @property
    def naive(self) -> list[str]:
        return self.of_kind(Kind.NAIVE_TIME)

    @property
    def key(self) -> tuple[str, ...]:
        """The first unique index on readable NOT NULL columns. A nullable one may repeat NULL."""
        usable = self.required.intersection(self.readable)
        return next((each for each in self.unique if usable.issuperset(each)), ())

    def of_kind(self, *kinds: Kind) -> list[str]:
        """The readable columns of these kinds."""
        return [each for each in self.readable if self.kinds[each] in kinds]

    def add_column(self, name: str, kind: Kind, *, is_required: bool) -> None:
        self.kinds[name] = kind
        if is_required:
            self.required.add(name)

    def add_index(self, columns: Sequence[str | None], *, is_unique: bool) -> None:
        """Add an index that is not partial, the likeliest key first. An expression is None."""
        if columns and columns[0]:
            self.indexed.add(columns[0])
        if is_unique and columns and all(columns):
            self.unique.append(tuple(filter(None, columns)))


@dataclass(frozen=True)
class Survey:
    tables: dict[str, SourceTable]
    server_zone: str | None  # None for UTC


class Catalogue(ABC):
    """One database's catalogue, over an open connection."""

    create_index = "CREATE INDEX"

    @abstractmethod
    def names(self) -> list[str]:
        """List every table and view, without the cost of describing them."""

    @abstractmethod
    def tables(self) -> list[SourceTable]:
        """Describe every table. One that cannot be described has no columns; its load says why."""

    @abstractmethod
    def table(self, name: str) -> SourceTable:
        """Describe one table, or raise if it does not exist. Foreign keys may be left out."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    def index_statement(self, table: SourceTable, column: str) -> str:
        place = table.place or TableName(None, table.name)
        index = self.quote(f"{place.name[:30]}_{column[:28]}_idx")
        return f"{self.create_index} {index} ON {place.sql(self.quote)} ({self.quote(column)});"
