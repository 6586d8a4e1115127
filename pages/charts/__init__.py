"""Functions from data to figures."""
