"""Everything but the screens."""
