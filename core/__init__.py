"""Everything but the screens."""

from core import imports

__version__ = "0.1.0"

imports.load_parents_first()
