"""The diff's query, for DuckDB. It gives a row for each key and slice, and says what to do with it.

It reads the tables `source` and `held`. Both have the key and slice as `key0`, `key1` and so on,
then `cursor`, `hash` and `version`. Only `source` has a `position`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from core import sources
from core.model.sources import ALL, Dataset
from core.sources import Selection
from core.sources.versions import VERSION
from core.sync.row_versions import CURSOR, HASH, KEPT, UNKNOWN
from core.warehouse.sql import literal, one_of, slice_id


class Rows(StrEnum):
    """The kinds of row that differ. Each is a column of the query."""

    WRITTEN = "_bynine_written"  # new or changed
    MOVED = "_bynine_moved"  # moved to another slice; listed under the old one
    REMOVED = "_bynine_removed"  # the source no longer has them
    # These two are the parts of WRITTEN that the run's sentence counts.
    CHANGED = "_bynine_changed"  # all but the rows that have moved in
    LATE = "_bynine_late"  # changed, with a new cursor from before the last catch-up


@dataclass(frozen=True)
class Scope:
    """Which differences this run applies. The others wait for a later run."""

    windows: Selection
    is_partial: bool = False  # only the window's rows were read, so none is known to be deleted
    keeps_deleted: bool = False  # rows that the source has deleted stay, and are no difference
    counted_slices: Collection[str] | None = None  # a row that moves in from another counts as new


class DiffQuery:
    def __init__(self, dataset: Dataset, scope: Scope) -> None:
        self._dataset, self._scope = dataset, scope
        self.aliases = [f"key{n}" for n in range(len(dataset.identity_columns))]

    def pairs(self) -> str:
        """Return the query that pairs up the two sides. With no key, rows pair up by their hash."""
        dataset, scope = self._dataset, self._scope
        listed = "".join(f"{each}, " for each in self.aliases)
        identity = ", ".join(self.aliases if dataset.key else [*self.aliases, "hash"])
        sides = ", ".join(
            f"max(both_sides.{name}) FILTER (position >= 0) AS new_{name}, "
            f"max(both_sides.{name}) FILTER (position < 0) AS old_{name}"
            for name in ("cursor", "hash", "version")
        )
        is_complete = not scope.is_partial
        # A row leaves its old slice when it reaches its new one. If the new one is not served in
        # this run, the row leaves when it would have reached it.
        is_taken_elsewhere = self._same_key("in_held = 0 AND in_slices AND in_time")
        is_due_elsewhere = self._same_key("in_held = 0 AND in_time")
        was_counted = self._same_key(f"in_source = 0 AND {self._in_slices(scope.counted_slices)}")
        # A kept row is remembered only to notice its key turning up in another slice.
        remembers_kept = scope.keeps_deleted and dataset.rows_can_move
        stand_in = f"CASE WHEN is_removed THEN {KEPT} WHEN in_held > 1 THEN {UNKNOWN} END"
        return f"""
            WITH paired AS (
                SELECT {listed} max(position) AS position, {sides},
                    count(*) FILTER (position >= 0) AS in_source,
                    count(*) FILTER (position < 0) AS in_held
                FROM (FROM source UNION ALL SELECT *, -1 FROM held) AS both_sides
                GROUP BY {identity}
            ), placed AS (
                SELECT *,
                    coalesce(new_hash = old_hash, FALSE) AS is_equal,
                    {self._in_slices(scope.windows.slices)} AS in_slices,
                    {self._in_time()} AS in_time
                FROM paired
            ), judged AS (
                SELECT *,
                    in_source > 0 AND in_slices AND in_time
                        AND NOT (is_equal AND in_source = in_held) AS is_written,
                    in_source = 0 AND {self._same_key("in_held = 0")} AS has_left,
                    in_held = 0 AND {was_counted} AS has_arrived,
                    has_left AND ({is_taken_elsewhere}
                        OR in_slices AND {is_complete} AND {is_due_elsewhere}) AS is_moved,
                    in_source = 0 AND NOT has_left AND in_slices AND {is_complete}
                        AND old_hash <> {KEPT} AS is_removed,
                    is_written OR is_equal AND in_held = 1 AS takes_new
                FROM placed
            )
            SELECT {listed} position, in_source, in_held, is_equal,
                is_written AS {Rows.WRITTEN},
                is_moved AS {Rows.MOVED},
                is_removed AS {Rows.REMOVED},
                is_written AND NOT has_arrived AS {Rows.CHANGED},
                is_written AND NOT has_arrived AND {self._is_late()} AS {Rows.LATE},
                least(new_cursor, old_cursor) AS oldest,
                (if(in_source > 0, new_cursor, old_cursor) AT TIME ZONE 'UTC')::DATE AS day,
                -- Whether the next version file has the row, and with which values.
                takes_new OR in_held > 0 AND NOT is_moved
                    AND (NOT is_removed OR {remembers_kept}) AS stays,
                if(takes_new, new_cursor, old_cursor) AS {CURSOR},
                if(takes_new, new_hash, coalesce({stand_in}, old_hash)) AS {HASH},
                if(takes_new, new_version, coalesce({stand_in}, old_version)) AS {VERSION}
            FROM judged"""

    def by_slice_and_day(self) -> str:
        """The counts of missing, changed and extra rows in the table `pairs`, newest day first."""
        extra = "0" if self._scope.keeps_deleted else "greatest(in_held - in_source, 0)"
        return f"""
            SELECT slice, day,
                sum(greatest(in_source - in_held, 0)) AS missing,
                count(*) FILTER (NOT is_equal AND least(in_source, in_held) > 0) AS changed,
                sum({extra}) AS extra
            FROM (SELECT *, {self._slice()} AS slice FROM pairs)
            WHERE {self._in_slices(self._scope.counted_slices)}
            GROUP BY slice, day HAVING missing + changed + extra > 0
            ORDER BY day DESC NULLS FIRST, length(slice), slice"""

    def _same_key(self, condition: str) -> str:
        """Whether a row with the same key, in another slice, meets the condition."""
        if not self._dataset.rows_can_move:
            return "FALSE"
        key = ", ".join(self.aliases[: len(self._dataset.key)])
        return f"bool_or({condition}) OVER (PARTITION BY {key})"

    def _slice(self) -> str:
        column = self._dataset.slice_column
        return (
            slice_id(self.aliases[self._dataset.identity_columns.index(column)])
            if column
            else literal(ALL)
        )

    def _in_slices(self, ids: Collection[str] | None) -> str:
        return "TRUE" if ids is None else one_of(self._slice(), sources.either_case(ids))

    def _in_time(self) -> str:
        windows = self._scope.windows
        bounds = [f"new_cursor < {literal(windows.end)}"] if windows.end else []
        if self._scope.is_partial and windows.start and windows.end:
            bounds.append(f"new_cursor >= {literal(windows.start)}")
        return f"coalesce({' AND '.join(bounds)}, {windows.undated})" if bounds else "TRUE"

    def _is_late(self) -> str:
        windows = self._scope.windows
        if windows.start is None:
            return "FALSE"
        in_full = self._in_slices([id for id, start in windows.starts.items() if start is None])
        return (
            f"coalesce(new_cursor < {literal(windows.start)}, FALSE) "
            f"AND new_cursor IS DISTINCT FROM old_cursor AND NOT {in_full}"
        )
