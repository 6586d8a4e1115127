"""Checking a source's columns against the dataset's definition, and settling their types."""

from collections import Counter
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from core.errors import InputError, suggestion
from core.model.sources import Dataset
from core.sources.overrides import overridden
from core.sources.reader import Reader, Snapshot, is_whole
from core.sources.values import INSTANT, Column

# A measured scale is rounded up to one of these. There are few, so that a column seldom outgrows
# its scale, which would make its table load again in full.
_SCALES = (0, 2, 4, 6, 9, 12, 16, 20, 24, 28, 32, 37)


def declared(reader: Reader, snapshot: Snapshot) -> list[Column]:
    """Check the columns against the dataset, and return them with its `types` applied."""
    dataset = reader.source.dataset
    names = reader.taken([each.name for each in reader.columns])
    _check_names(names, reader.names, dataset)
    columns = [
        overridden(reader, each, wanted) if (wanted := dataset.types.get(each.name)) else each
        for each in reader.columns
        if dataset.reads(each.name)
    ]
    naive = [each.name for each in columns if each.naive and each.type == INSTANT]
    if naive and reader.source.zone is None and (zone := snapshot.server_zone()):
        raise InputError(
            f"Column '{naive[0]}' holds times with no zone, and the server's clock is on {zone}. "
            f"Give the connection '{dataset.connection}' the `zone` that the application "
            'writes times in: the server\'s, or zone = "UTC".'
        )
    columns = [_as_cursor(each) if each.name in dataset.cursors else each for each in columns]
    cursors = [each for each in columns if each.name in dataset.cursors]
    if len({each.type for each in cursors}) > 1:
        raise InputError(
            f"The cursor's columns, {' and '.join(dataset.cursors)}, must all be times or all be "
            "counters of one type. Make them alike with the dataset's `types`."
        )
    return columns


def measured(reader: Reader) -> list[Column]:
    """Return the columns, giving each unsized decimal the scale that its values need."""
    dataset = reader.source.dataset
    unsized = [
        each
        for each in reader.columns
        if each.is_unsized
        and each.name not in (*dataset.types, *dataset.mask, dataset.slice_column)
    ]
    if not unsized:
        return reader.columns
    asked = [Column(c.name, pa.int32(), _scale_of(reader.reference(c.name))) for c in unsized]
    (partition,) = reader.partitions(asked, "1 = 1")
    with closing(partition):
        (scales,) = partition
    sized = {
        each.name: replace(each, type=pa.decimal128(38, int(scale[0].as_py() or 0)), stored=each)
        for each, scale in zip(unsized, scales, strict=True)
    }
    return [sized.get(each.name, each) for each in reader.columns]


def _scale_of(value: str) -> str:
    cases = " ".join(f"WHEN ROUND({value}, {scale}) THEN {scale}" for scale in _SCALES[:-1])
    scale = f"CASE {value} {cases} ELSE {_SCALES[-1]} END"
    return f"MAX(CASE WHEN {value} IS NOT NULL THEN {scale} END)"


def _check_names(names: list[str], known: list[str], dataset: Dataset) -> None:
    place = f"Table '{dataset.table}'" if dataset.table else "The query"
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{place} has two columns called '{twice[0]}'. Rename one with AS.")
    # A misspelt `exclude` or `mask` would let the real column through.
    if problems := [
        f"{place} has no column '{name}', which is {role}.{suggestion(name, known)}"
        + _if_it_has_gone(name, dataset)
        for name, role in dataset.named_columns.items()
        if name not in known
    ]:
        raise InputError(*problems)
    if known and not names:
        raise InputError(f"{place} has no column that is not excluded.")


def _if_it_has_gone(name: str, dataset: Dataset) -> str:
    if name not in dataset.excluded_names:
        return ""
    return f' If the source no longer has it, write "*.{name}", which also erases what was kept.'


def _as_cursor(column: Column) -> Column:
    """Adapt a column for use as a cursor, which must be a time or a counter."""
    if column.type == pa.date32():
        stored = column.stored or column
        return replace(column, type=INSTANT, naive=True, stored=stored, is_date=True)
    if column.is_unsized:
        return replace(column, type=pa.decimal128(38, 0), stored=column)
    if column.type not in (INSTANT, pa.binary()) and not is_whole(column):
        raise InputError(
            f"The cursor '{column.name}' is {column.native or column.type}, not a time or a whole "
            "number. Choose another column, or say what it holds with the dataset's `types`."
        )
    return column
