"""Asking the server for each bucket's sum of row digests, to find which buckets changed."""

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
    asked = [Column("", pa.int64(), sql) for sql in (versions.bucket(buckets), versions.digest)]
    rows = reader.few_groups_sql.format(
        reader.select(asked, where(reader, fitted(selection, reader)))
    )
    total = reader.integer_sql.format(f"MOD(SUM(c1), {SUM_MODULUS})")
    grouped = copy(reader)
    grouped.relation = f"(SELECT c0, {total} AS c1 FROM ({rows}) digests GROUP BY c0) src"
    grouped.joins = ""
    (partition,) = grouped.partitions([Column("", pa.int64(), f"src.c{n}") for n in (0, 1)], "")
    return list(partition)
