"""Erasing newly excluded or masked columns from a dataset's table and its removed rows.

Rows that the source no longer has cannot be read again, so they are masked in place. The warehouse
records which columns are masked, so that none is ever hashed twice.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from core.model.sources import Dataset
from core.warehouse import columns, merge, removed
from core.warehouse.base import MASKS, Warehouse
from core.warehouse.postgres import in_place
from core.warehouse.spool import Spool, spool
from core.warehouse.sql import literal
from core.warehouse.target import DELETED_AT

Masks = Mapping[str, Callable[[pa.Array], pa.Array]]


class Erasure:
    """Compares a table with its dataset's masks and exclusions, ignoring letter case."""

    def __init__(self, warehouse: Warehouse, table: str, dataset: Dataset) -> None:
        self._table, self._dataset = table, dataset
        self._mine = f"table_name = {literal(table.lower())}"
        self._wanted = {name.lower(): mask for name, mask in dataset.mask.items()}
        found = warehouse.rows(
            f"SELECT column_name, mask FROM {warehouse.name(MASKS)} WHERE {self._mine}"
        )
        self._recorded: dict[str, str] = dict(found)
        unmasked = {name for name, mask in found if mask == "hash"} - self._wanted.keys()
        self.loses_hashed_key = bool(
            unmasked & {*map(str.lower, dataset.key)} and warehouse.columns(table)
        )
        self._columns: dict[str, dict[str, str]] = {}
        if dataset.columns or dataset.exclude or dataset.mask:
            self._columns[table] = {name: name for name in warehouse.columns(table)}
            self._columns[removed.table_for(table)] = removed.kept_columns(warehouse, table)

    @property
    def has_other_masks(self) -> bool:
        return self._recorded != self._wanted

    @property
    def is_needed(self) -> bool:
        names = (name for each in self._columns.values() for name in each.values())
        return any(self._is_excluded(name, ()) or self._is_in_clear(name) for name in names)

    def warnings(self, read: Collection[str]) -> list[str]:
        """Point out kept columns that may be a hidden one under the name that it used to have.

        Nothing tells a renamed column from a dropped one, so only the user can say. `read` are
        the columns that arrive. Each is named as it leaves the table, and whenever a load hides
        another column.
        """
        hides_more = self.is_needed or self._wanted.keys() - self._recorded.keys()
        tables = [each for each in self._columns if hides_more or each == self._table]
        names = {name for table in tables for name in self._columns[table].values()}
        accounted_for = {*map(str.lower, read), *self._recorded, *self._wanted, DELETED_AT}
        return [
            f"The source no longer has the column {name}, and {removed.table_for(self._table)} "
            "keeps its values in clear for 30 days. If it was renamed to a column that you mask "
            f'or exclude, erase them: add "*.{name}" to the dataset\'s `exclude`, and run again.'
            for name in sorted(names)
            if name.lower() not in accounted_for and not self._is_excluded(name, read)
        ]

    def erase(
        self, warehouse: Warehouse, read: Collection[str], masks: Masks, folder: Path
    ) -> list[str]:
        """Erase the columns, in a transaction of its own, and return their names.

        `read` are the columns that the source gives now.
        """
        masks, erased = {name.lower(): mask for name, mask in masks.items()}, set()
        rewrites: list[tuple[str, list[str], list[str], Spool | None]] = []
        with ExitStack() as files:
            for table, names in self._columns.items():
                dropped = [each for each, name in names.items() if self._is_excluded(name, read)]
                clear = {c: masks[n.lower()] for c, n in names.items() if self._is_in_clear(n)}
                if dropped or clear:
                    hashed = [c for c in clear if self._wanted[names[c].lower()] == "hash"]
                    rows = _masked_rows(warehouse, table, dropped, clear, hashed, files, folder)
                    rewrites.append((table, dropped, list(clear), rows))
                    erased |= {names[each] for each in (*dropped, *clear)}
            if rewrites:
                with warehouse.transaction(self._table):
                    for rewrite in rewrites:
                        _rewrite(warehouse, *rewrite)
                    self._record(warehouse, self._recorded | self._wanted)
        return sorted(erased)

    def record(self, warehouse: Warehouse) -> None:
        """Record the dataset's masks. Call it in the transaction of the load that applies them."""
        self._record(warehouse, self._wanted)

    def _record(self, warehouse: Warehouse, masks: Mapping[str, str]) -> None:
        if self.has_other_masks:
            warehouse.execute(f"DELETE FROM {warehouse.name(MASKS)} WHERE {self._mine}")
            for name, mask in masks.items():
                row = [self._table.lower(), name, mask]
                warehouse.execute(f"INSERT INTO {warehouse.name(MASKS)} VALUES (?, ?, ?)", row)

    def _is_excluded(self, name: str, read: Collection[str]) -> bool:
        dataset, name = self._dataset, name.lower()
        if name in map(str.lower, [*read, dataset.slice_column or "", DELETED_AT]):
            return False
        if dataset.columns:
            return name not in map(str.lower, dataset.columns)
        return name in map(str.lower, dataset.exclude) or dataset.matches_excluded_pattern(name)

    def _is_in_clear(self, name: str) -> bool:
        return self._wanted.get(name.lower()) not in (None, self._recorded.get(name.lower()))


def _masked_rows(
    warehouse: Warehouse,
    table: str,
    dropped: Collection[str],
    masks: Masks,
    hashed: Collection[str],
    files: ExitStack,
    folder: Path,
) -> Spool | None:
    """Spool the table's rows with the masks applied. Return None if no column is left."""
    kept = [each for each in columns.schema_of(warehouse, table) or () if each.name not in dropped]
    if not kept:
        return None

    def masked(name: str, values: pa.Array) -> pa.Array:
        return masks[name](values) if name in masks else values

    def masked_field(field: pa.Field) -> pa.Field:
        kind = masked(field.name, pa.array([], field.type)).type
        is_same = kind == field.type and field.name not in hashed
        return field if is_same else pa.field(field.name, kind)

    schema = pa.schema(map(masked_field, kept))
    rows = files.enter_context(spool(folder, columns.storable(warehouse, schema)))
    warehouse.allow_more_memory()
    with warehouse.scan(table, schema.names) as (_, batches):
        each = (pa.record_batch({n: masked(n, b[n]) for n in schema.names}) for b in batches)
        rows.extend(columns.converted(each, rows.schema))
    return rows


def _rewrite(
    warehouse: Warehouse, table: str, dropped: list[str], masked: list[str], rows: Spool | None
) -> None:
    """Write every row again, since dropping a column only hides its values on disk."""
    if rows and warehouse.is_referenced(table):  # deleting its rows could delete other tables'
        with (
            merge.staged(warehouse, rows.schema, rows, like=table),
            columns.reshaped(warehouse, table, rows.schema, dropped, overwritten=True),
        ):
            in_place.rewrite(warehouse, table, merge.STAGE, masked)
        warehouse.analyze(table)
        return
    warehouse.execute(f"DELETE FROM {warehouse.name(table)}")
    if rows:
        with columns.reshaped(warehouse, table, rows.schema, dropped):
            warehouse.insert(table, rows.schema, rows)
        warehouse.analyze(table)  # a planner's statistics hold values too
