"""The one small answer that says whether a table has changed, and where."""

from collections.abc import Sequence
from copy import copy

import pyarrow as pa

from core.sources.conditions import where
from core.sources.reader import Reader
from core.sources.selection import Selection
from core.sources.stream import fitted
from core.sources.values import Column
from core.sources.versions import SUM_MODULUS


def version_sums(reader: Reader, selection: Selection, buckets: int) -> list[Sequence[pa.Array]]:
    versions = reader.versions
    assert versions
    total = reader.integer_sql.format(f"MOD(SUM({versions.digest}), {SUM_MODULUS})")
    asked = [Column("", pa.int64(), sql) for sql in (versions.bucket(buckets), total)]
    grouped = copy(reader)
    rows = reader.select(asked, where(reader, fitted(selection, reader)))
    grouped.relation, grouped.joins = f"({rows} GROUP BY 1) src", ""
    (partition,) = grouped.partitions([Column("", pa.int64(), f"src.c{n}") for n in (0, 1)], "")
    return list(partition)
