"""The sections of the Coverage map page."""
