"""Alerts for problems as they open and close, except failures, which are in `failures`."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from core.model.alerts import AlertKind
from core.model.problems import ProblemKind
from core.monitoring import problem_text
from core.monitoring.alerts.blips import is_blip
from core.monitoring.alerts.rules import LEAST_QUIET, AlertCandidate, first_line
from core.monitoring.freshness import FreshnessReader
from core.store import alerts, packages, set_aside
from core.store.problems import Problem
from core.text import shortened
from core.timing.dates import show


class _Episode(NamedTuple):
    """Problem kinds that are alerted once they have lasted `delay`, and again when they end."""

    kinds: tuple[ProblemKind, ...]
    opening: AlertKind
    closing: AlertKind
    closing_text: str
    delay: timedelta = timedelta()


_EPISODES = (
    _Episode((ProblemKind.LOST,), AlertKind.LOST, AlertKind.RESTORED, "No table is lost any more."),
    _Episode(
        (ProblemKind.STALE, ProblemKind.REPLICA, ProblemKind.HIDDEN_LAG),
        AlertKind.SOURCE_BEHIND,
        AlertKind.SOURCE_RECOVERED,
        "It no longer holds any table back.",
    ),
    _Episode(
        (ProblemKind.WAITING,),
        AlertKind.DELIVERY_BEHIND,
        AlertKind.DELIVERY_RECOVERED,
        "No package is waiting.",
        packages.BEHIND,
    ),
)
# A replica that is slightly behind in one run has usually caught up by the next.
_REPLICA_DELAY = timedelta(minutes=30)
# Whoever ran `doctor` has read its findings, and a failed request is alerted as a failure.
_UNALERTED_NOTICES = (ProblemKind.CHECK, ProblemKind.REQUEST_FAILED)


def about_problems(reader: FreshnessReader) -> Iterator[AlertCandidate]:
    for episode in _EPISODES:
        yield from _episode_alerts(reader, episode)
    for problem in reader.health.problems:
        if problem.kind is ProblemKind.SET_ASIDE:
            yield from _set_aside(reader, problem)
        elif problem.kind.is_notice and not (
            problem.alerted_at or problem.kind in _UNALERTED_NOTICES
        ):
            yield _notice(problem)


def _episode_alerts(reader: FreshnessReader, episode: _Episode) -> Iterator[AlertCandidate]:
    open_alerts = alerts.open_by_subject(reader.session, [episode.opening], episode.closing)
    found = {_subject(each): each for each in reader.health.problems if each.kind in episode.kinds}
    for subject, problem in found.items():
        is_news = subject not in open_alerts and _has_lasted(reader, problem, episode.delay)
        if is_news and not is_blip(reader, problem):
            yield AlertCandidate(episode.opening, subject, problem.id, _text(reader, problem))
    for subject in open_alerts.keys() - found.keys():
        event = f"from alert {open_alerts[subject]}"
        yield AlertCandidate(episode.closing, subject, event, episode.closing_text)


def _has_lasted(reader: FreshnessReader, problem: Problem, delay: timedelta) -> bool:
    if problem.kind is ProblemKind.REPLICA:
        return problem.seen_at - problem.opened_at >= _REPLICA_DELAY
    return reader.now - problem.opened_at >= delay


def _subject(problem: Problem) -> str:
    if problem.kind is ProblemKind.WAITING:
        return f"{problem.variant} to slice {problem.subject}"
    return problem.subject


def _text(reader: FreshnessReader, problem: Problem) -> str:
    if problem.kind is ProblemKind.WAITING:
        return f"Since {show(problem.opened_at, 'UTC')}. {problem.text}"
    return f"{problem.text} {problem_text.holding_up(reader.health.held_up_by(problem))}".strip()


def _set_aside(reader: FreshnessReader, problem: Problem) -> Iterator[AlertCandidate]:
    """Alert about set-aside files, and again for each further file, at most once an hour."""
    files = set_aside.of_step(reader.session, problem.subject).values()
    newest = max((each.found_at for each in files), default=problem.opened_at)
    if problem.alerted_at is None or newest > problem.alerted_at:
        yield AlertCandidate(
            AlertKind.SET_ASIDE,
            problem.subject,
            f"{problem.id} {newest}",
            f"Run {problem.run_id}: {first_line(problem.text, 400)}",
            quiet_since=reader.now - LEAST_QUIET,
            problems=(problem.id,),
        )


def _notice(problem: Problem) -> AlertCandidate:
    kind, text = AlertKind.NOTICE, shortened(problem.text, 1000)
    if problem.kind is ProblemKind.DRIFT:
        kind, text = AlertKind.DRIFT, f"Run {problem.run_id}: {text}"
    event = f"problem {problem.id}"
    return AlertCandidate(kind, problem.subject, event, text, problems=(problem.id,))
