"""The best plan, found exactly: a grid of possible starts, costs over it, and HiGHS."""
