"""The dataset that the form starts from: the survey's suggestions, refined by the first rows."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from core.sources import profiling
from core.sources.selection import Source
from core.sources.survey import describe, suggestions
from core.sources.survey.model import Kind, SourceTable

_EPOCH_SECONDS = range(6 * 10**8, 5 * 10**9)  # from 1989 on


@dataclass(frozen=True)
class DatasetSuggestion:
    """A table's columns, with suggestions for a dataset's key, cursor, slice column and types."""

    columns: list[str]
    key: tuple[str, ...]
    cursor: str | tuple[str, ...] | None
    slice_column: str | None
    types: dict[str, str] = field(default_factory=dict)
    is_partial: bool = False  # it has other columns too, which the user may not read


def outline(source: Source) -> DatasetSuggestion:
    assert source.dataset.table, "a query has no catalogue"
    table = describe(source.url, source.dataset.table)
    names = table.readable
    # A nullable unique column often has no nulls. If it does, the first load reports that.
    key = table.key or next((each for each in table.unique if set(each) <= set(names)), ())
    cursor, types = _cursor_and_types(source, table)
    slice_column = suggestions.likely_slice_column([name for name in names if (name,) != key])
    return DatasetSuggestion(names, key, cursor, slice_column, types, table.is_partly_readable)


def _cursor_and_types(
    source: Source, table: SourceTable
) -> tuple[str | tuple[str, ...] | None, dict[str, str]]:
    times = table.of_kind(Kind.INSTANT, Kind.NAIVE_TIME, Kind.DATE)
    changed = suggestions.likely_cursor(table, times) or suggestions.possible_cursor(times)
    is_sqlite = source.url.get_backend_name() == "sqlite"
    if is_sqlite:  # which keeps times in text and numbers too
        changed = changed or suggestions.likely_cursor(table, table.readable)
    numbered = None if changed else suggestions.likely_cursor(table, table.of_kind(Kind.INTEGER))
    created = suggestions.likely_creation_time(times)
    naive = table.of_kind(Kind.INSTANT) if is_sqlite else table.naive

    # Reading as UTC leaves naive times as the source has them.
    sampled = {*naive, *filter(None, [changed, numbered, created])}
    sample = profiling.first_values(replace(source, zone="UTC"), sampled)
    types = {name: "date" for name in naive if name != changed and _are_midnights(sample[name])}
    if changed and created:
        pairs = zip(sample[changed], sample[created], strict=True)
        if any(creation and not change for change, creation in pairs):
            types.pop(created, None)
            return (changed, created), types
    if numbered and _are_epochs(sample[numbered]):
        return numbered, types | {numbered: "epoch"}
    return changed, types


def _are_midnights(values: list[datetime | None]) -> bool:
    times = {each.time() for each in values if each and 1 < each.year < 9999}
    return times == {datetime.min.time()}


def _are_epochs(values: list[int | None]) -> bool:
    given = list(filter(None, values))
    return bool(given) and all(
        any(each // 1000**n in _EPOCH_SECONDS for n in range(4)) for each in given
    )
