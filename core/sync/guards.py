"""What stops a catch-up: a key that cannot tell rows apart, and the loss of most rows at once."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from core.errors import BynineError
from core.model.sources import Dataset
from core.store.ledger import EVERY
from core.sync.context import SyncContext
from core.text import counted
from core.warehouse.spool import Spool
from core.warehouse.sql import slice_id

# A destination with fewer rows than this may lose most of them without --allow-drop.
MIN_GUARDED_ROWS = 1000
# Emptying a slice of this size stops the whole step. A smaller one holds up only its own tenant.
MIN_GUARDED_ROWS_OF_A_SLICE = 100
_SORTED_AT_ONCE = 2_000_000


class RowKeyError(BynineError):
    """The dataset's key does not tell its rows apart."""


def repeated_key(dataset: Dataset, values: Sequence[object]) -> RowKeyError:
    pairs = zip(dataset.identity_columns, values, strict=True)
    row = ", ".join(f"{name} = {value}" for name, value in pairs)
    return RowKeyError(
        f"The key ({', '.join(dataset.key)}) is not unique: the source has several rows with "
        f"{row}. Nothing was changed."
    )


def check_key_values(dataset: Dataset, rows: Spool) -> None:
    """Refuse a null key, and a slice column whose type has no single form as text."""
    for name in dataset.own_key:
        if count := rows.nulls[name]:
            raise RowKeyError(
                f"Key column {name} is empty in {count:,} of the source's rows, so they cannot be "
                "merged. Choose another key, or give the dataset none to replace its rows whole."
            )
    kind = rows.schema.field(dataset.slice_column).type if dataset.slice_column else pa.string()
    is_whole = pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0
    if rows.rows and not is_whole and kind not in (pa.string(), pa.bool_()):
        raise RowKeyError(f"Slice column {dataset.slice_column} must be text or a whole number.")


def check_unique(context: SyncContext, rows: Spool) -> None:
    """Refuse a repeated key, in rows that bypass the diff. The diff does this check itself."""
    dataset, names = context.dataset, context.dataset.identity_columns
    if not dataset.key or rows.rows < 2 or _are_distinct_integers(rows, dataset.lookup_column):
        return
    schema = _register_keys(context, rows.schema, rows)
    # An empty text is the same slice as NULL.
    identity = ", ".join(
        slice_id(each.name)
        if name == dataset.slice_column and each.type == pa.string()
        else each.name
        for name, each in zip(names, schema, strict=True)
    )
    query = f"SELECT {identity} FROM listed GROUP BY ALL HAVING count(*) > 1 LIMIT 1"
    for twice in context.database.execute(query).fetchall():
        raise repeated_key(dataset, twice)


def check_moves(
    context: SyncContext, name: str, moved: int, schema: pa.Schema, held: Iterable[pa.RecordBatch]
) -> None:
    """Refuse to remove rows as moved, where deleted rows are kept and tenants share ids.

    Such a row may be one that its tenant deleted, whose id another tenant has now reached.
    """
    dataset = context.dataset
    if context.allow_drop or dataset.deletes == "remove":
        return
    *key, slice_column = _register_keys(context, schema, held).names
    id = slice_id(slice_column)
    query = f"SELECT 1 FROM listed GROUP BY {', '.join(key)} HAVING min({id}) <> max({id}) LIMIT 1"
    if context.database.execute(query).fetchall():
        tenant = ", ".join(dataset.parent.on) if dataset.parent else dataset.slice_column
        raise RowKeyError(
            f"This load would remove {counted(moved, 'row')} of {name} as moved to another slice. "
            f"But tenants share values of the key ({', '.join(dataset.key)}), so these may be "
            f"deleted rows that it should {dataset.deletes}. Nothing was changed. If each tenant "
            f"numbers its own rows, add {tenant} to the dataset's key. If the rows "
            "really have moved, repeat with --allow-drop."
        )


def _register_keys(
    context: SyncContext, schema: pa.Schema, rows: Iterable[pa.RecordBatch]
) -> pa.Schema:
    """Offer the rows' key and slice as the table `listed`, to be read once. Returns its schema."""
    names = context.dataset.identity_columns
    keys = pa.schema((f"key{n}", schema.field(name).type) for n, name in enumerate(names))
    batches = (batch.select(names).rename_columns(keys.names).cast(keys) for batch in rows)
    context.database.register(
        "listed", pa.RecordBatchReader.from_batches(keys, batches).__arrow_c_stream__()
    )
    return keys


def _are_distinct_integers(rows: Spool, column: str) -> bool:
    """A fast check for the usual integer key: sorting needs less time and memory than grouping."""
    if not pa.types.is_integer(rows.schema.field(column).type) or rows.nulls[column]:
        return False
    parts = (rows.rows // _SORTED_AT_ONCE) | 1
    for part in range(parts):
        batches = (batch[column].to_numpy() for batch in rows)
        values = np.concatenate([each[each % parts == part] for each in batches])
        values.sort()
        if (values[1:] == values[:-1]).any():
            return False
    return True


def check_losses(
    context: SyncContext, name: str, before: Counter[str], lost: Counter[str], after: Counter[str]
) -> dict[str, int]:
    """Refuse to empty a destination or remove most of its rows, which usually means a fault.

    The counts are of each recipient's rows by slice, with the total under EVERY. Returns the small
    slices that would be emptied, with the rows that each loses. The step decides about those.
    """
    if context.allow_drop or context.dataset.may_be_empty:
        return {}
    if lost[EVERY] and not after[EVERY]:
        if context.allow_empty:
            return {}
        raise BynineError(
            f"The source has no rows for {name}, which holds {before[EVERY]:,}, so nothing was "
            "changed. If the source really is empty, repeat with --allow-drop, or set "
            "may_be_empty on the dataset."
        )
    for id, count in sorted(lost.items()):  # EVERY comes first
        is_emptied = count >= MIN_GUARDED_ROWS_OF_A_SLICE and not after[id]
        if is_emptied or is_large_removal(before[id], count):
            whose = name if id == EVERY else f"{name} that slice {id} holds"
            raise BynineError(
                f"{large_removal('This load', whose, before[id], count)} If it purges old rows, "
                'set deletes = "keep" on the dataset.'
            )
    return {id: count for id, count in lost.items() if count and not after[id]}


def is_large_removal(before: int, removed: int) -> bool:
    return before >= MIN_GUARDED_ROWS and 2 * removed > before


def large_removal(cause: str, destination: str, before: int, removed: int) -> str:
    return (
        f"{cause} would remove {removed:,} of the {before:,} rows of {destination}, so nothing was "
        "changed. If the source really has lost them, repeat with --allow-drop."
    )
