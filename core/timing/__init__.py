"""Zones, windows, triggers, working weeks and the clock. Pure functions."""
