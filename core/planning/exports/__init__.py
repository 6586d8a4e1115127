"""The plan in the forms that other tools and people read."""
