"""Making a warehouse table or a series equal to its source. Start at `catch_up.py`."""
