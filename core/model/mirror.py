"""A mirror's saved options, which also apply to the tables that it adds later."""

from core.model.fields import Frozen, Names, Text


class MirrorOptions(Frozen):
    skip: Names = ()
    """Tables that are left out, by name or pattern."""
    views: bool = False
    """Copy views as well as tables."""
    slice_column: Text | None = None
    """The column that names a row's tenant."""
    cursor: Names = ()
    """Cursors to use in place of those chosen by name: `COLUMN` or `TABLE.COLUMN`."""
    exclude: Names = ()
    """Columns that are never read: `COLUMN`, `TABLE.COLUMN` or a pattern."""
