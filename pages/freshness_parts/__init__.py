"""The sections of the Freshness page."""
