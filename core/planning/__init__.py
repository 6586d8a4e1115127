"""What a plan promises, and the best plan. Pure functions."""
