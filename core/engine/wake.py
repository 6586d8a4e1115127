"""Telling this process's engine that there is work, so that it need not wait for its next look."""

import threading

from sqlalchemy import event
from sqlmodel import Session

signal = threading.Event()


def on_commit(session: Session) -> None:
    event.listen(session, "after_commit", lambda _: signal.set(), once=True)
