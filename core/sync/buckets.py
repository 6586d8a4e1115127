"""Narrowing a comparison down in bounded memory, by summing row hashes into buckets.

Only the buckets whose sums differ between the two sides need comparing row by row.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from core.sources.versions import KEY_BITS, MAX_BUCKETS, SUM_MODULUS
from core.sync.row_versions import KEPT

_MAX_SCATTERED = 2**21


@dataclass(frozen=True)
class Buckets:
    """A way to assign the hashes or versions in `column` to `count` buckets.

    By default a row's bucket comes from its key bits, so it stays the same when the row changes.
    With a `multiplier` it comes from all the bits, which spreads out the rows that share a key
    bucket.
    """

    column: str
    count: int
    multiplier: int = 0

    @classmethod
    def by_key(cls, column: str, wanted: int) -> "Buckets":
        return cls(column, min(_power_of_two(wanted), MAX_BUCKETS))

    @classmethod
    def scattered(cls, column: str, wanted: int, multiplier: int) -> "Buckets":
        return cls(column, min(_power_of_two(max(wanted, MAX_BUCKETS)), _MAX_SCATTERED), multiplier)

    def sums(self, batches: Iterable[pa.RecordBatch]) -> NDArray[np.uint64]:
        """Sum each bucket's digests, in the same way as a server does."""
        sums = np.zeros(self.count, np.uint64)
        for batch in batches:
            values = self.values(batch)
            np.add.at(sums, self.places(values), values >> np.uint64(KEY_BITS))
        return sums & np.uint64(SUM_MODULUS - 1)

    def differing(self, one: Iterable[pa.RecordBatch], other: Iterable[pa.RecordBatch]) -> "Chosen":
        return Chosen(self, self.sums(one) != self.sums(other))

    def values(self, batch: pa.RecordBatch) -> NDArray[np.uint64]:
        values: NDArray[np.uint64] = batch[self.column].to_numpy().view(np.uint64)
        return values

    def places(self, values: NDArray[np.uint64]) -> NDArray[np.int64]:
        if not self.multiplier:
            return (values & np.uint64(self.count - 1)).view(np.int64)
        unused_bits = np.uint64(65 - self.count.bit_length())
        return ((values * np.uint64(self.multiplier)) >> unused_bits).view(np.int64)


@dataclass(frozen=True)
class Chosen:
    """A subset of the buckets, such as those whose sums differ."""

    buckets: Buckets
    is_chosen: NDArray[np.bool_]

    def __bool__(self) -> bool:
        return bool(self.is_chosen.any())

    def mask(self, batch: pa.RecordBatch) -> NDArray[np.bool_]:
        """Return which rows are in these buckets. A KEPT row has no bucket, so it always is."""
        values = self.buckets.values(batch)
        mask: NDArray[np.bool_] = self.is_chosen[self.buckets.places(values)] | (values == KEPT)
        return mask

    def rows(self, batches: Iterable[pa.RecordBatch]) -> Iterable[pa.RecordBatch]:
        return (batch.filter(self.mask(batch)) for batch in batches)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
