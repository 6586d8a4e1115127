"""What a mirror was told, which holds for the tables that it adds later."""

from core.model.fields import Frozen, Names, Text


class MirrorOptions(Frozen):
    skip: Names = ()
    """Tables that are left out, by name or pattern."""
    views: bool = False
    """Take views too."""
    slice_column: Text | None = None
    """The column that says whose row it is."""
    cursor: Names = ()
    """Columns that change whenever their row does: `COLUMN` or `TABLE.COLUMN`."""
    exclude: Names = ()
    """Columns that are never read: `COLUMN`, `TABLE.COLUMN` or a pattern."""
