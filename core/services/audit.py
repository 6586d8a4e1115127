"""Reading the audit trail."""

import csv
import io
import json
import re
from collections.abc import Iterator
from datetime import date

from sqlalchemy import ColumnElement, String, cast, or_
from sqlalchemy.orm import aliased
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from core.model.definitions import Definitions
from core.model.fields import Frozen
from core.model.validation import place_name
from core.services.access import Caller, for_admins
from core.store.audit import AuditEntry
from core.timing.windows import gmt_days

_EXPORT_PAGE = 5000


class AuditFilter(Frozen):
    """Dates are GMT and inclusive. `text` is looked for in every column."""

    who: str = ""
    action: str = ""
    text: str = ""
    first: date | None = None
    last: date | None = None


@for_admins
def entries(
    caller: Caller, filters: AuditFilter, *, before: int | None = None, limit: int = 50
) -> list[AuditEntry]:
    """The matching entries, newest first. With `before`, only those with a lower id."""
    return _page(caller, _matching(caller, filters), before, limit)


@for_admins
def choices(caller: Caller) -> tuple[list[str], list[str]]:
    """Everyone who appears in the trail, and every action."""
    with caller.workspace.store.read() as session:
        who, actions = (
            sorted(session.exec(select(column).distinct()))
            for column in (AuditEntry.who, AuditEntry.action)
        )
    return who, actions


@for_admins
def export(caller: Caller, filters: AuditFilter) -> Iterator[str]:
    """The matching entries as CSV, in pieces."""
    return _pieces(caller, _matching(caller, filters))


def _matching(caller: Caller, filters: AuditFilter) -> SelectOfScalar[AuditEntry]:
    query = select(AuditEntry).order_by(col(AuditEntry.id).desc())
    if filters.who:
        query = query.where(AuditEntry.who == filters.who)
    if filters.action:
        query = query.where(AuditEntry.action == filters.action)
    if filters.text:
        query = query.where(_mentions(filters.text.strip(), caller.workspace.definitions()))
    if filters.first or filters.last:
        window = gmt_days(filters.first or date(1970, 1, 1), filters.last or date(9000, 1, 1))
        query = query.where(AuditEntry.at >= window.start, AuditEntry.at < window.end)
    return query


def _page(
    caller: Caller, query: SelectOfScalar[AuditEntry], before: int | None, limit: int
) -> list[AuditEntry]:
    if before is not None:
        query = query.where(col(AuditEntry.id) < before)
    with caller.workspace.store.read() as session:
        return list(session.exec(query.limit(limit)))


def _mentions(text: str, definitions: Definitions) -> ColumnElement[bool]:
    """A filter for the text, which also maps the words that pages show to the stored ones."""
    target, values = col(AuditEntry.target), cast(AuditEntry.details, String)
    text = text.replace("\u2060", "")  # pages put a word joiner in whatever looks like a link
    places, stored = [text], [json.dumps(text)[1:-1]]
    if text.casefold() == "plan":
        places.append("schedules.")
    key, colon, value = text.partition(": ")
    if colon:
        stored += [json.dumps({key: value})[1:-1], f"{json.dumps(key)}: {value}"]
    return or_(
        col(AuditEntry.who).icontains(text, autoescape=True),
        _about_requests_by(text),
        *(target.icontains(each, autoescape=True) for each in places),
        *(values.icontains(each, autoescape=True) for each in stored),
        *map(_about_slice, _slices_meant(text, definitions)),
    )


def _about_requests_by(name: str) -> ColumnElement[bool]:
    """Match every entry about this person's requests. An approval names only its admin."""
    request = aliased(AuditEntry)
    by_them = col(request.who).icontains(name, autoescape=True)
    return col(AuditEntry.target).in_(
        select(request.target).where(request.action == "request", by_them)
    )


def _slices_meant(text: str, definitions: Definitions) -> set[str]:
    """The ids of the slices that the text names. A removed slice is found as `slice: ID`."""
    found = {
        id
        for id, each in definitions.slices.items()
        if text.casefold() in (n.casefold() for n in (id, each.name or id, f"{each.name} ({id})"))
    }
    return found | {*re.findall(r"^slice:? (.+)", text, re.I)}


def _about_slice(id: str) -> ColumnElement[bool]:
    """Match a slice's changes and downloads, and every entry about a request that includes it."""
    request = aliased(AuditEntry)
    slices = col(request.details)["slices"].as_string()
    includes = or_(slices.is_(None), slices.contains(json.dumps(id), autoescape=True))
    return or_(
        col(AuditEntry.target) == place_name(("slices", id)),
        col(AuditEntry.details)["slice"].as_string() == id,
        col(AuditEntry.target).in_(
            select(request.target).where(request.action == "request", includes)
        ),
    )


def _pieces(caller: Caller, query: SelectOfScalar[AuditEntry]) -> Iterator[str]:
    yield "\ufeffat,who,action,target,values\r\n"  # the BOM tells Excel that this is UTF-8
    before = None
    while page := _page(caller, query, before, _EXPORT_PAGE):
        piece = io.StringIO()
        for each in page:
            values = json.dumps(each.details, ensure_ascii=False)
            cells = (each.at.isoformat(), each.who, each.action, each.target, values)
            csv.writer(piece).writerow(map(_never_a_formula, cells))
        yield piece.getvalue()
        before = page[-1].id


def _never_a_formula(cell: str) -> str:
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
