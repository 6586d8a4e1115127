"""The table that shows every list: jobs, runs, sites, tables and the rest.

    lists.show(
        [{"Job": cells.job(name), "Status": cells.status("failed"), "Rows": 12, "Note": note}],
        alt="Every job, with those that failed first",
        lesser=["Note"],
    )

Text is never cut, and is never read as Markdown or HTML. When the columns do not fit, lists.js
moves the lesser ones to a line under their row. A click anywhere on a row follows the link in its
first cell.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence

import streamlit as st

from pages.widgets import address, cells, component, pager

Row = Mapping[str, object]

_component = component.declare("list", __file__)


def show(
    rows: Sequence[Row],
    *,
    alt: str,
    key: str | None = None,
    lesser: Sequence[str] = (),
    optional: Sequence[str] = (),
    sortable: Sequence[str] = (),
    searchable: bool = False,
    page_size: int = pager.SIZE,
    filters: object = None,
    ticked: Sequence[str] | None = None,
    on_link: Callable[[Mapping[str, str]], None] | None = None,
) -> list[str]:
    """Show the rows, a page at a time. A column that is empty in every row is left out.

    alt: what the list holds, for screen readers and tests.
    key: needed only if `alt` changes, or if two lists on a page share it.
    lesser: the columns that go under their row first, least important first. The others follow
        from the right, with statuses last. The first column always stays.
    optional: columns that are dropped when there is no room, before any is moved.
    sortable: columns whose heading sorts the list.
    searchable: whether it has a search box when it is longer than a page.
    filters: whatever chose the rows. When it changes, the list goes back to its first page.
    ticked: gives each row a checkbox, and names the rows that are ticked at first. A row's name
        is the text of its first cell. The names that are ticked now are returned.
    on_link: a callback that is given a clicked `cells.choice`'s query, in place of the address.
    """
    if not rows:
        return []
    # Streamlit refuses some keys, such as any with two underscores, and ours hold users' names.
    key = f"list-{hashlib.sha256((key or alt).encode()).hexdigest()[:16]}"
    state = st.session_state.get(key, {})
    first, *others = dict.fromkeys(name for row in rows for name in row)
    columns = [first, *(name for name in others if any(cells.parts(r.get(name)) for r in rows))]

    sort = state.get("sort")
    if sort and sort["column"] in sortable:
        rows = _sorted(rows, sort["column"], sort["isDescending"])
    wanted = set(state.get("ticked", ticked) or ())
    chosen = [name for row in rows if (name := _text(row[first])) in wanted] if wanted else []
    words = _search(key) if searchable and len(rows) > page_size else []
    if words:
        rows = [row for row in rows if _has_words(row, words)]
    names = [] if ticked is None else [_text(row[first]) for row in rows]

    def followed() -> None:
        if on_link and (query := st.session_state[key].followed):
            on_link(query)

    shown = pager.cut(key, (filters, sort, words), rows, page_size)
    drawn = [[_drawn(row.get(name)) for name in columns] for row in shown]
    result = _component(
        key=key,
        data={
            "alt": alt,
            "columns": columns,
            "rows": drawn,
            "givingWay": _giving_way(columns, drawn, [*optional, *lesser]),
            "optional": list(optional),
            "sortable": list(sortable),
            "sort": sort,
            "ticks": None if ticked is None else {"names": names, "ticked": chosen},
        },
        on_followed_change=followed,
        # Streamlit passes on only the values that have a callback.
        on_sort_change=lambda: None,
        on_ticked_change=lambda: None,
    )
    if not rows:
        st.caption("Nothing matches the search.")
    pager.buttons(key)
    if result.followed and not on_link:
        _follow(result.followed)
    return chosen


def show_sample(rows: Sequence[Mapping[str, str | None]], *, alt: str) -> None:
    """A few rows of a database table. NULL and empty text are spelt out, so no column is hidden."""
    spelt = {None: "NULL", "": "''"}
    shown = [{name: spelt.get(value, value) for name, value in row.items()} for row in rows]
    show(shown, alt=alt, page_size=5)


def _search(key: str) -> list[str]:
    text = st.text_input(
        "Search the list",
        key=f"{key}-search",
        type="search",
        placeholder="Search the list",
        label_visibility="collapsed",
        live=True,
        width=320,
    )
    return text.casefold().split()


def _has_words(row: Row, words: list[str]) -> bool:
    text = _text(list(row.values())).casefold()
    return all(word in text for word in words)


def _drawn(value: object) -> list[dict[str, object]]:
    return [{"text": part.text, **part.look} for part in cells.parts(value)]


def _text(value: object) -> str:
    return ", ".join(part.text for part in cells.parts(value))


def _sorted(rows: Sequence[Row], column: str, is_descending: bool) -> list[Row]:
    """Rows with an empty cell come last, in either direction."""

    def order(row: Row) -> tuple[float, str]:
        cell = cells.parts(row[column])[0]
        return cell.order or 0, cell.text.casefold()

    filled = [row for row in rows if cells.parts(row.get(column))]
    empty = [row for row in rows if not cells.parts(row.get(column))]
    return sorted(filled, key=order, reverse=is_descending) + empty


def _giving_way(
    columns: list[str], drawn: list[list[list[dict[str, object]]]], lesser: list[str]
) -> list[str]:
    """The order in which columns leave the table as it narrows."""

    def has_status(name: str) -> bool:
        position = columns.index(name)
        return any("badge" in part for row in drawn for part in row[position])

    rest = sorted(columns[:0:-1], key=has_status)
    return [name for name in dict.fromkeys([*lesser, *rest]) if name in rest]


def _follow(query: Mapping[str, str]) -> None:
    """Apply a clicked choice. It comes with the click, since a refresh may have moved the rows."""
    for name, value in query.items():
        address.put(name, value)
    st.rerun()
