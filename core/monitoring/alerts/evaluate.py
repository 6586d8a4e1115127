"""Raising alerts: each once, for the channels that want it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sqlmodel import Session

from core.model.definitions import Definitions
from core.monitoring.alerts import clock_rules, failures, problem_rules, rules
from core.monitoring.alerts.rules import AlertCandidate
from core.monitoring.freshness import FreshnessReader
from core.store import alerts, key_values, problems
from core.store.alerts import Alert, Notification
from core.store.workspace import Workspace

# How long alerts are kept. It must be longer than any candidate stays true, or that alert would be
# raised again.
KEPT = timedelta(days=90)

_OUTLOOK = "alerts_outlook"


def look(workspace: Workspace) -> None:
    """Raise the alerts that are due. `send.send_due` sends them."""
    if not workspace.definitions().alerts:
        return
    watched = rules.watched_jobs(workspace)
    with workspace.store.read() as session:
        reader = FreshnessReader(workspace, session)
        definitions, now = reader.definitions, reader.now
        stored, outlook = (
            key_values.get(session, _OUTLOOK),
            clock_rules.outlook(definitions, now.date()),
        )
        found = [
            *rules.about_sites(reader),
            *failures.changes_of_state(reader),
            *problem_rules.about_problems(reader),
            *rules.about_jobs(reader, watched),
            *clock_rules.clock_changes(definitions, now.date()),
            *(clock_rules.new_rules(stored, definitions, now.date()) if stored != outlook else ()),
        ]
        found = _not_raised(
            session, [candidate for candidate in found if _channels(definitions, candidate)]
        )
    if found or stored != outlook:
        with workspace.store.write() as session:
            # Asked again under the write lock, in case another worker looked at the same moment.
            _raise(session, definitions, _not_raised(session, found), now)
            key_values.put(session, _OUTLOOK, outlook)
            alerts.prune(session, now - KEPT)


def _not_raised(session: Session, found: Sequence[AlertCandidate]) -> list[AlertCandidate]:
    raised = alerts.raised(session, [candidate.key for candidate in found])
    return [
        candidate
        for candidate in found
        if candidate.key not in raised and not _is_muted(session, candidate)
    ]


def _is_muted(session: Session, candidate: AlertCandidate) -> bool:
    if candidate.quiet_since is None:
        return False
    last = alerts.last_raised(session, candidate.kind, candidate.subject)
    return last is not None and last > candidate.quiet_since


def _raise(
    session: Session, definitions: Definitions, found: Iterable[AlertCandidate], now: datetime
) -> None:
    rows = {
        candidate: Alert(
            key=candidate.key,
            kind=candidate.kind,
            subject=candidate.subject,
            text=definitions.scrub(candidate.text),
            raised_at=now,
        )
        for candidate in found
    }
    session.add_all(rows.values())
    session.flush()
    for candidate, row in rows.items():
        names = _channels(definitions, candidate)
        session.add_all(Notification(alert_id=row.id, channel=name, due_at=now) for name in names)
        problems.mark_alerted(session, candidate.problems, now)


def _channels(definitions: Definitions, candidate: AlertCandidate) -> list[str]:
    """The channels that get this alert. Only admins' get job alerts, which may quote rows."""
    region = definitions.sites[candidate.subject].region if candidate.is_about_site else None
    return [
        name
        for name, channel in definitions.alerts.items()
        if channel.admins
        or (region and (candidate.subject in channel.sites or region in channel.regions))
    ]
