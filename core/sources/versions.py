"""Row versions that a server works out, so that unchanged rows need not be sent.

A version is one number. Its low 16 bits come from the row's key, and sort rows into buckets. The
rest is a digest that changes whenever the row does. The sum of a bucket's digests therefore says
whether any of its rows has changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from core.sources.values import Column

VERSION = "_bynine_version"
KEY_BITS, DIGEST_BITS = 16, 46
MAX_BUCKETS = 2**KEY_BITS
SUM_MODULUS = 2**62


@dataclass(frozen=True)
class BucketChoice:
    count: int  # a power of two
    chosen: Sequence[int]


@dataclass(frozen=True)
class RowVersions:
    key_hash: str  # SQL for a number that depends only on the key
    digest: str  # SQL for a number from 0 up to 2 ** DIGEST_BITS
    # A fingerprint of everything else that decides a row's values, such as the column definitions.
    # Versions are comparable only while it stays the same.
    basis: str

    @property
    def column(self) -> Column:
        sql = f"({self.digest}) * {MAX_BUCKETS} + {self.bucket(MAX_BUCKETS)}"
        return Column(VERSION, pa.int64(), sql, "integer")

    def bucket(self, count: int) -> str:
        return f"(({self.key_hash}) & {count - 1})"

    def in_buckets(self, buckets: BucketChoice) -> str:
        if len(buckets.chosen) == buckets.count:
            return ""
        return f"{self.bucket(buckets.count)} IN ({', '.join(map(str, buckets.chosen))})"

    def among(self, versions: pa.Array) -> str:
        return f"{self.column.sql} IN ({', '.join(map(str, versions.to_pylist()))})"
