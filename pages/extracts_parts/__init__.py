"""The sections of the Extracts page."""
