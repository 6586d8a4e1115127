"""The scheduler loop, run execution and recovery."""
