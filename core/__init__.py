"""Everything but the screens."""

from core import imports

__version__ = "0.2.0"

imports.load_parents_first()
