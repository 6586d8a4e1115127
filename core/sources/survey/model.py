"""What a survey learns of each table."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    table: str
    referred: tuple[str, ...]


@dataclass
class Table:
    name: str  # as a dataset names it
    qualified: str = ""  # with its schema, which a dataset may also give
    is_view: bool = False  # or anything else whose rows are kept elsewhere
    is_filtered: bool = False  # by row-level security, for this user
    columns: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # by this user
    required: set[str] = field(default_factory=set)  # NOT NULL
    times: list[str] = field(default_factory=list)  # timestamp columns
    naive: list[str] = field(default_factory=list)  # those of them that carry no zone
    key: tuple[str, ...] = ()
    tracked: list[str] = field(default_factory=list)  # set by the database at every update
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    rows: int | None = None  # an estimate
    part_of: list[str] = field(default_factory=list)  # the tables that show its rows too
    own_rows: str | None = None  # a query, where reading it by name would give other rows
    has_extended_children: bool = False  # which have columns or parents that it lacks

    @property
    def readable(self) -> list[str]:
        """With no right to any column it has them all, so that its load says what is wrong."""
        return [each for each in self.columns if each not in self.unreadable] or self.columns


@dataclass(frozen=True)
class Survey:
    tables: dict[str, Table]
    server_zone: str | None  # None for UTC


def best_key(unique: Iterable[Sequence[str]], required: Collection[str]) -> tuple[str, ...]:
    """The first that cannot be empty. A unique index lets any number of NULLs in."""
    return next((tuple(each) for each in unique if each and set(each) <= set(required)), ())
