"""The sections of the Run history page."""
