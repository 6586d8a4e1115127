"""The parts of the Sites section."""
