"""Facts about a drafted mirror that the user should review before relying on it."""

from collections.abc import Iterable

from core.importers.mirror import sensitive
from core.importers.mirror.proposal import Mirrored


def sensitive_columns(tables: Iterable[Mirrored], kind: str) -> list[str]:
    """Return the sensitive columns of this kind that are copied unmasked, as `TABLE.COLUMN`."""
    return [
        f"{each.table.name}.{column}"
        for each in tables
        for column in each.table.columns
        if each.dataset.reads(column)
        and column not in each.dataset.mask
        and sensitive.kind_of(column) == kind
    ]


def filtered_tables(tables: Iterable[Mirrored]) -> list[str]:
    return [each.table.name for each in tables if each.table.is_filtered]


def without_tenant(tables: Iterable[Mirrored]) -> list[str]:
    return [
        each.table.name for each in tables if not (each.dataset.slice_column or each.dataset.shared)
    ]


def key_of(each: Mirrored) -> str:
    return ", ".join(each.dataset.key) or "none: replaced whole"


def sliced_by(each: Mirrored) -> str:
    if parent := each.dataset.parent:
        return f"its parent {parent.dataset}, by {', '.join(parent.on)}"
    return each.dataset.slice_column or ("shared" if each.dataset.shared else "no tenant")
