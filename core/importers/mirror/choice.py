"""Deciding which of a database's tables and columns a mirror takes, from the user's options."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from core.errors import InputError, suggestion
from core.model.fields import Frozen, Names, Text
from core.model.graph import is_pattern
from core.model.mirror import MirrorOptions
from core.model.sources import Dataset
from core.sources.survey import SourceTable


class Options(Frozen):
    """What one run of the mirror is asked for, as names or patterns.

    A column is written `COLUMN` or `TABLE.COLUMN`.
    """

    tables: Names = ()  # if empty, the tables that are new since the last mirror
    skip: Names = ()
    views: bool = False
    slice_column: Text | None = None
    cursors: Names = ()  # columns that the user says change whenever their row does
    exclude: Names = ()


class Earlier(Options):
    """The options of earlier runs of the mirror. They also apply to tables that appear later."""

    seen: tuple[str, ...] = ()  # the tables that this workspace's last mirror knew of

    @classmethod
    def of(cls, stored: MirrorOptions | None, seen: Collection[str]) -> "Earlier":
        stored = stored or MirrorOptions()
        return cls(
            skip=tuple(each for each in stored.skip if each not in seen),
            views=stored.views,
            slice_column=stored.slice_column,
            cursors=stored.cursor,
            exclude=stored.exclude,
            seen=tuple(seen),
        )

    def stored(self) -> MirrorOptions | None:
        """Return these options as the workspace file stores them, or None if all are defaults."""
        options = MirrorOptions(
            skip=self.skip,
            views=self.views,
            slice_column=self.slice_column,
            cursor=self.cursors,
            exclude=self.exclude,
        )
        return options if options.written() else None

    def updated(self, options: Options) -> "Earlier":
        return Earlier(
            skip=(*self.skip, *options.skip),
            views=self.views or options.views,
            slice_column=options.slice_column or self.slice_column,
            cursors=(*self.cursors, *options.cursors),
            exclude=(*self.exclude, *options.exclude),
            seen=self.seen,
        )

    def after_loading(
        self, tables: Mapping[str, SourceTable], loaded: Collection[str]
    ) -> "Earlier":
        """Update `skip` so that it matches every table that was left out, and no loaded table.

        Patterns stay, since they also apply to future tables.
        """
        skip = [
            each
            for each in self.skip
            if (is_pattern(each) and each not in tables)
            or matching_tables(tables, [each]).isdisjoint(loaded)
        ]
        unseen = self.model_copy(update={"skip": tuple(skip), "seen": tuple(loaded)})
        return unseen.model_copy(update={"skip": (*skip, *appeared(tables, unseen))})


def chosen(tables: Mapping[str, SourceTable], options: Options, earlier: Earlier) -> list[str]:
    """Return the tables to add: those that `options` names, or else those that are new.

    Views and partitions are taken only on request. A table that was skipped before stays out unless
    it is named.
    """
    skipped = matching_tables(tables, options.skip)
    if not options.tables:
        views = [name for name, table in tables.items() if table.is_view and options.views]
        wanted = {*appeared(tables, earlier), *(views if not earlier.views else ())}
        skipped |= matching_tables(tables, earlier.skip)
        return [name for name in tables if name in wanted - skipped]
    wanted = set()
    for pattern in options.tables:
        found = matching_tables(tables, [pattern])
        if is_pattern(pattern) and pattern not in tables:
            found = {name for name in found if options.views or not tables[name].is_view}
            found -= {name for name in found if skipped & whole_parents(tables, name)}
        if not found:
            raise InputError(f"No table matches '{pattern}'.{suggestion(pattern, tables)}")
        wanted |= found
    return [name for name in tables if name in wanted - skipped]


def appeared(tables: Mapping[str, SourceTable], earlier: Earlier) -> list[str]:
    known = {*earlier.seen, *matching_tables(tables, earlier.skip)}
    return [
        name
        for name, table in tables.items()
        if name not in known
        and (earlier.views or not table.is_view)
        and not whole_parents(tables, name)
    ]


def whole_parents(tables: Mapping[str, SourceTable], name: str) -> set[str]:
    """Return the parent tables whose copy includes all of this table's rows and columns.

    A partitioned table is such a parent for each of its partitions.
    """
    parents = (tables[each] for each in tables[name].part_of if each in tables)
    return {each.name for each in parents if not each.has_extended_children}


def matching_tables(tables: Mapping[str, SourceTable], patterns: Iterable[str]) -> set[str]:
    found = set()
    for pattern in patterns:
        if pattern in tables:
            found.add(pattern)
        else:
            found.update(n for n, t in tables.items() if _fits(pattern, n, t.qualified))
    return found


def matching_columns(table: SourceTable, patterns: Collection[str]) -> list[str]:
    return [
        column
        for column in table.columns
        if any(
            _fits(each, column)
            or (
                "." in each and _fits(each, f"{table.name}.{column}", f"{table.qualified}.{column}")
            )
            for each in patterns
        )
    ]


def future_column_patterns(table: SourceTable, patterns: Iterable[str]) -> list[str]:
    """Turn `exclude` options into a dataset's patterns, to cover columns that are added later."""
    found = []
    for each in patterns:
        owner, _, column = each.rpartition(".")
        if column not in table.columns and _fits(owner or "*", table.name, table.qualified):
            found.append(column if "*" in column else f"*.{column}")
    return found


def check_names(tables: Mapping[str, SourceTable], options: Options, gone: Collection[str]) -> None:
    """Refuse names that match nothing, since a typo would copy what was meant to be left out."""
    for name in options.skip:
        if not (is_pattern(name) or name in gone or matching_tables(tables, [name])):
            raise InputError(f"There is no table '{name}' to skip.{suggestion(name, tables)}")
    for name in (*options.cursors, *options.exclude, *filter(None, [options.slice_column])):
        if not any(matching_columns(table, [name]) for table in tables.values()):
            known = {
                f"{table.name}.{column}" if "." in name else column
                for table in tables.values()
                for column in table.columns
            }
            raise InputError(f"No table has a column '{name}'.{suggestion(name, known)}")


def check_partitions(
    tables: Mapping[str, SourceTable], skip: Iterable[str], read_whole: Collection[str]
) -> None:
    """Refuse to skip a partition whose rows would still be copied through its parent table."""
    for name in sorted(matching_tables(tables, skip)):
        if parents := [each for each in tables[name].part_of if each in read_whole]:
            raise InputError(
                f"{name} cannot be skipped, since its rows are copied as part of {parents[0]}. "
                f"Skip {parents[0]}, and name the parts that you want with --tables."
            )


def existing_datasets(
    tables: Mapping[str, SourceTable], datasets: Mapping[str, Dataset], loaded: Collection[str]
) -> dict[str, str]:
    """Map each table to the dataset that already reads it. Of several, a `loaded` one is chosen."""
    spellings = {name.lower(): name for name in tables}
    spellings |= {each: n for n, t in tables.items() for each in (t.own_rows, t.qualified) if each}
    spellings |= {name: name for name in tables}
    found: dict[str, str] = {}
    for name in sorted(datasets, key=lambda each: each not in loaded):
        source = datasets[name].table or datasets[name].query or ""
        table = spellings.get(source) or spellings.get(source.lower()) or datasets[name].table
        if table:
            found.setdefault(table, name)
    return found


def _fits(pattern: str, *names: str) -> bool:
    return any(n == pattern or fnmatchcase(n.lower(), pattern.lower()) for n in names if n)
