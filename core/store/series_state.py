"""What each tenant has been sent of a package step's series, and what is still waiting."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from sqlmodel import Session, col, func, select

from core.model.problems import ProblemKind
from core.store import ledger, packages, problems
from core.store.packages import Package
from core.timing.windows import BEGINNING


class Unsent(NamedTuple):
    """A slice's waiting packages. The ledger counts them, but the tenant does not have them yet."""

    waiting: int
    sent_through: datetime  # the tenant's own data-through; BEGINNING if it has had nothing


def unsent(session: Session, series: str) -> dict[str, Unsent]:
    """The queue of each slice that has packages waiting."""
    queues = [(head, count) for head, count in packages.queues(session) if head.series == series]
    last_sent, found = packages.last_sent(session, series) if queues else {}, {}
    for head, count in queues:
        through = head.window_start or BEGINNING  # for when the sent ones have been pruned
        if last := last_sent.get(head.slice):
            through = min(last.data_through, last.window_end or last.data_through)
        found[head.slice] = Unsent(count, through)
    return found


def update_waiting_problems(
    session: Session, step: str, now: datetime, slice_id: str | None = None
) -> None:
    """Open or close the WAITING problem of each of the step's slices, or only of `slice_id`.

    A slice has the problem while its packages are waiting. It also has it if delivery of its newest
    package was given up, until there is a newer package.
    """
    queued = select(Package).where(
        Package.series == ledger.step_destination(step), col(Package.waiting_since).is_not(None)
    )
    if slice_id is None:
        found = problems.open_problems(session, ProblemKind.WAITING)
    else:
        queued = queued.where(Package.slice == slice_id).limit(1)
        found = list(filter(None, [problems.find(session, ProblemKind.WAITING, slice_id, step)]))
    heads: dict[str, Package] = {}
    for package in session.exec(queued.order_by(col(Package.id))):
        heads.setdefault(package.slice, package)
    for package in _given_up(session, step, slice_id):
        heads.setdefault(package.slice, package)
    withheld = {each.subject for each in found if each.variant == step and not each.can_pass}
    for problem in found:
        if problem.variant == step and problem.subject not in heads.keys() | withheld:
            problems.close(session, problem, now)
    for head in heads.values():
        if head.slice in withheld:
            continue
        # After a successful send the sender goes straight on to the next package, so that needs no
        # new problem.
        if head.error or slice_id is None or found:
            _report(session, head, now)


def set_withheld(
    session: Session, step: str, reasons: Mapping[str, str], now: datetime, run_id: int
) -> None:
    """Record the slices that were left out of the step's newest packages, each with its reason.

    Their WAITING problems are the ones that cannot pass by themselves: a person must answer.
    """
    kind = ProblemKind.WAITING
    for problem in problems.open_problems(session, kind):
        if problem.variant == step and not problem.can_pass and problem.subject not in reasons:
            problems.close(session, problem, now)
    for id, text in reasons.items():
        problems.report(session, kind, id, text, now, run_id, variant=step, tables=[step])


def _given_up(session: Session, step: str, slice_id: str | None) -> list[Package]:
    newest = select(func.max(Package.id)).where(Package.series == ledger.step_destination(step))
    if slice_id is not None:
        newest = newest.where(Package.slice == slice_id)
    query = select(Package).where(
        col(Package.id).in_(newest.group_by(Package.slice)),
        col(Package.failures).is_not(None),
        col(Package.sent_at).is_(None),
    )
    return list(session.exec(query))


def _report(session: Session, head: Package, now: datetime) -> None:
    what = f"Packages of {head.step} are waiting for slice {head.slice}."
    if not head.waiting_since:
        what = f"Slice {head.slice} did not get the last package of {head.step}."
    text = f"{what} {head.error or ''}"
    problem = problems.report(
        session,
        ProblemKind.WAITING,
        head.slice,
        text.strip(),
        now,
        head.run_id,
        variant=head.step,
        can_pass=True,
        tables=[head.step],
    )
    problem.opened_at = min(problem.opened_at, head.waiting_since or now)
