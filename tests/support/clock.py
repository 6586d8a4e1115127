from datetime import UTC, datetime, timedelta


def at(text):
    """An instant from ISO text, such as `2025-03-12T12:00Z`."""
    return datetime.fromisoformat(text).astimezone(UTC)


class SetClock:
    """A clock that moves only when told."""

    def __init__(self, start):
        self.set(start)

    def __call__(self):
        return self.now

    def set(self, instant):
        self.now = at(instant) if isinstance(instant, str) else instant

    def advance(self, **duration):
        self.now += timedelta(**duration)
