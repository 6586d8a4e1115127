"""Hashing or emptying columns in every version of a history, after their source was hidden."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pyarrow as pa

from core.model.typed_text import TEXT_TYPES, is_typed_text
from core.sql import quoted
from core.warehouse import columns, merge
from core.warehouse.base import MASKS, Warehouse
from core.warehouse.column_types import field_of
from core.warehouse.spool import Spool, spool

Hash = Callable[[pa.Array], pa.Array]


def erase(
    warehouse: Warehouse,
    table: str,
    history: str,
    column: str,
    hashed: Hash | None,
    change: str,
    folder: Path,
) -> bool:
    """Hash or empty one column, in a transaction of its own. Returns whether there was one.

    Call it once the table has been rebuilt without the values. The column is hashed only if the
    table now has it as text. Its hashes then match the table's, so no row gains a version.
    `change` names the change that hid the column, so that a repeat hashes nothing twice.
    """
    kinds = warehouse.columns(history)
    spelt = next((name for name in kinds if name.lower() == column), None)
    record = [history.lower(), column, change]
    done = f"FROM {warehouse.name(MASKS)} WHERE table_name = ? AND column_name = ? AND mask = ?"
    if spelt is None or warehouse.rows(f"SELECT 1 {done}", record):
        return False
    clear = field_of("clear", kinds[spelt])
    now = {name.lower(): kind.upper() for name, kind in warehouse.columns(table).items()}
    with ExitStack() as files:
        hashes = None
        if hashed and now.get(column) in TEXT_TYPES and clear.type != pa.null():
            schema = pa.schema([pa.field("clear", clear.type), pa.field("hashed", pa.string())])
            hashes = files.enter_context(spool(folder, schema))
            warehouse.allow_more_memory()
            with warehouse.scan(history, [spelt]) as (_, batches):
                hashes.extend(columns.converted(_with_hashes(batches, hashed), schema))
        with warehouse.transaction(table):
            warehouse.claim(history)
            if hashes is None:
                warehouse.execute(f"UPDATE {warehouse.name(history)} SET {quoted(spelt)} = NULL")
            else:
                _replace(warehouse, history, spelt, hashes)
            warehouse.analyze(history)  # a planner's statistics hold values too
            warehouse.execute(f"INSERT INTO {warehouse.name(MASKS)} VALUES (?, ?, ?)", record)
    return True


def _with_hashes(batches: Iterable[pa.RecordBatch], hashed: Hash) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        values = batch[0].unique()
        yield pa.record_batch({"clear": values, "hashed": hashed(values)})


def _replace(warehouse: Warehouse, history: str, column: str, hashes: Spool) -> None:
    kind, name = warehouse.columns(history)[column], quoted(column)
    is_text = kind.upper() in TEXT_TYPES
    with (
        merge.staged(warehouse, hashes.schema, hashes),
        nullcontext() if is_text else warehouse.altering(history, [column]),
    ):
        if not is_text:
            printed = warehouse.text_forms.printed(name, kind) if is_typed_text(kind) else None
            warehouse.retype(history, column, "TEXT", printed)
        warehouse.execute(
            f"UPDATE {warehouse.name(history)} AS h SET {name} = s.hashed "
            f"FROM {merge.STAGE} AS s WHERE h.{name} = CAST(s.clear AS TEXT)"
        )
