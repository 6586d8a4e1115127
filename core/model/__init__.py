"""Validated, frozen definitions."""
