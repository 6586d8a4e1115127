"""The sections of the Seasons page."""
