"""A step that runs the user's own dbt, and keeps a state for each model."""
