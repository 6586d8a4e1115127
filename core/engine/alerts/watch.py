"""Turning news into alerts: each once, for the channels that want it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sqlmodel import Session

from core.engine.alerts import about_clocks, about_jobs, about_sites
from core.engine.alerts.news import News
from core.engine.freshness import Snapshot
from core.model.definitions import Definitions
from core.store import alerts, values
from core.store.alerts import Alert, Sending
from core.store.workspace import Workspace

# Well past the longest time for which any news stays true, or it would be raised again.
KEPT = timedelta(days=90)

_OUTLOOK = "alerts_outlook"


def look(workspace: Workspace) -> None:
    """Raise the alerts that are due. Sending them is a chore of its own."""
    if not workspace.definitions().alerts:
        return
    watched = about_jobs.watched_jobs(workspace)
    with workspace.store.read() as session:
        snapshot = Snapshot(workspace, session)
        definitions, now = snapshot.definitions, snapshot.now
        stored, outlook = (
            values.get(session, _OUTLOOK),
            about_clocks.outlook(definitions, now.date()),
        )
        found = [
            *about_sites.news(snapshot),
            *about_jobs.news(snapshot, watched),
            *about_clocks.clock_changes(definitions, now.date()),
            *(about_clocks.new_rules(stored, definitions, now.date()) if stored != outlook else ()),
        ]
        found = _untold(session, [news for news in found if _channels(definitions, news)])
    if found or stored != outlook:
        with workspace.store.write() as session:
            # Asked again under the write lock, in case another worker looked at the same moment.
            _raise(session, definitions, _untold(session, found), now)
            values.put(session, _OUTLOOK, outlook)
            alerts.prune(session, now - KEPT)


def _untold(session: Session, found: Sequence[News]) -> list[News]:
    told = alerts.raised(session, [news.key for news in found])
    return [news for news in found if news.key not in told and not _is_held(session, news)]


def _is_held(session: Session, news: News) -> bool:
    if news.quiet_since is None:
        return False
    last = alerts.last_raised(session, news.kind, news.subject)
    return last is not None and last > news.quiet_since


def _raise(
    session: Session, definitions: Definitions, found: Iterable[News], now: datetime
) -> None:
    rows = {
        news: Alert(
            key=news.key,
            kind=news.kind,
            subject=news.subject,
            text=definitions.scrub(news.text),
            raised_at=now,
        )
        for news in found
    }
    session.add_all(rows.values())
    session.flush()
    for news, row in rows.items():
        names = _channels(definitions, news)
        session.add_all(Sending(alert_id=row.id, channel=name, due_at=now) for name in names)


def _channels(definitions: Definitions, news: News) -> list[str]:
    """News of a job may quote an error, and an error may quote rows, so only admins get it."""
    region = definitions.sites[news.subject].region if news.is_about_site else None
    return [
        name
        for name, channel in definitions.alerts.items()
        if channel.admins
        or (region and (news.subject in channel.sites or region in channel.regions))
    ]
