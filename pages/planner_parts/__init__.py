"""The sections of the Planner page."""
