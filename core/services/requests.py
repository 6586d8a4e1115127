"""Asking for extracts, approving them, and stopping them."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from sqlmodel import Session

from core.engine import submit as engine
from core.errors import InputError, NotFoundError, StaleError, check_confirmed
from core.model.requests import ExtractKind, ExtractRequest, Repeat
from core.services import extracts
from core.services.access import Caller, for_admins, for_users
from core.store import requests, runs
from core.store.database import by_id
from core.store.requests import MAX_REPEATS, State, StoredRequest
from core.store.runs import Run, RunKind, Status, StepRun
from core.timing.dates import show

MAX_TEXT = 500
MAX_AWAITING = 100  # for one super user
_FURTHEST = timedelta(days=366)
_JUST_NOW = timedelta(minutes=1)


@for_users
def submit(
    caller: Caller,
    request: ExtractRequest,
    *,
    reason: str = "",
    due_at: datetime | None = None,
    repeat: Repeat | None = None,
    token: str | None = None,
) -> StoredRequest:
    """An admin's request is queued at once, and a super user's waits for approval."""
    request, reason = extracts.checked(caller, request), _checked_reason(caller, reason)
    with caller.workspace.store.write() as session:
        if earlier := requests.with_token(session, caller.name, token):
            return earlier
        return _add(caller, session, request, reason, due_at, repeat, token)


@for_users
def change(
    caller: Caller,
    request_id: int,
    request: ExtractRequest,
    *,
    reason: str = "",
    due_at: datetime | None = None,
    repeat: Repeat | None = None,
    confirmed: Collection[str] | None = None,
) -> StoredRequest:
    """Change a request that repeats, awaits approval or has not started. Returns the result.

    A repeating request keeps its series of packages if only its times or reason change. Any other
    change ends the request and makes a new one, so an approval never covers what nobody saw.
    """
    request, reason = extracts.checked(caller, request), _checked_reason(caller, reason)
    with caller.workspace.store.write() as session:
        old = _own(caller, session, request_id)
        run = session.get(Run, old.run_id or 0)
        is_queued = old.state is State.APPROVED and run is not None and run.status is Status.QUEUED
        if not (is_queued or old.state in (State.AWAITING_APPROVAL, State.REPEATING)):
            raise StaleError(f"Request {old.id}")
        keeps_series = old.state is State.REPEATING and repeat is not None and request == old.wanted
        if keeps_series and (repeat, reason) == (old.repeat, old.reason):
            return old

        effects = []
        if old.repeat and (old.state is State.REPEATING or run) and not keeps_series:
            effects.append(f"Request {old.id} stops, and a new request of yours takes its place.")
            if repeat:
                effects.append("The new request starts with a full package.")
        if not caller.is_admin and old.state is not State.AWAITING_APPROVAL:
            effects.append("Nothing runs until an admin approves the change.")
        _check_timing(request, caller.workspace.now(), due_at, repeat)
        check_confirmed(effects, confirmed)

        if repeat and keeps_series:
            _reschedule(caller, session, old, repeat, reason)
            return old
        old.state = old.state.ended
        if run and is_queued:
            engine.cancel(caller.workspace, session, run.id, by=caller.name)
        new = _add(caller, session, request, reason, due_at, repeat, token=None)
        old.note = f"Request {new.id} by {caller.name} took its place."
        _audit(caller, session, "cancel", old, note=old.note)
        return new


@for_users
def again(caller: Caller, request_id: int, token: str | None = None) -> StoredRequest:
    """Submit a copy of a request. It is due now, or at its original time if that is ahead."""
    with caller.workspace.store.read() as session:
        old = _own(caller, session, request_id)
    due_at = None if old.repeat else _if_to_come(caller, old.due_at)
    request = _as_new(old.wanted)
    return submit(caller, request, reason=old.reason, due_at=due_at, token=token)


@for_admins
def repeat_run(caller: Caller, run_id: int, token: str | None = None) -> Run:
    """Queue a new run of the extract that a past run made."""
    with caller.workspace.store.read() as session:
        old = runs.get(session, run_id)
    if old.kind is not RunKind.EXTRACT:
        raise InputError(f"Run {run_id} is not an extract.")
    request = _as_new(ExtractRequest.model_validate(old.request))
    reason, due_at = f"Repeat of run {run_id}", _if_to_come(caller, old.due_at)
    stored = submit(caller, request, reason=reason, due_at=due_at, token=token)
    with caller.workspace.store.read() as session:
        return runs.get(session, stored.run_id or 0)


@for_admins
def approve(caller: Caller, request_id: int, note: str = "") -> StoredRequest:
    with caller.workspace.store.write() as session:
        stored = _own(caller, session, request_id)
        if stored.state not in (State.APPROVED, State.REPEATING):
            _decide(caller, stored, note)
            extracts.checked(caller, stored.wanted)
            _start(caller, session, stored)
            _audit(caller, session, "approve", stored, note=stored.note, run=stored.run_id)
        return stored


@for_admins
def decline(caller: Caller, request_id: int, note: str = "") -> StoredRequest:
    with caller.workspace.store.write() as session:
        stored = _own(caller, session, request_id)
        if stored.state is not State.DECLINED:
            _decide(caller, stored, note)
            stored.state = State.DECLINED
            _audit(caller, session, "decline", stored, note=stored.note)
        return stored


@for_users
def cancel(caller: Caller, request_id: int) -> StoredRequest:
    """Withdraw a request or stop its repeats, and cancel its run if that has not ended."""
    with caller.workspace.store.write() as session:
        stored = _own(caller, session, request_id)
        run = session.get(Run, stored.run_id or 0)
        is_under_way = run is not None and not (run.status.is_over or run.cancelled_by)
        if run and is_under_way:
            engine.cancel(caller.workspace, session, run.id, by=caller.name)
        if is_under_way or stored.state is not stored.state.ended:
            stored.state = stored.state.ended
            _audit(caller, session, "cancel", stored, run=stored.run_id)
        return stored


@for_admins
def run_here(
    caller: Caller,
    request: ExtractRequest,
    reason: str = "",
    on_progress: Callable[[list[StepRun]], object] | None = None,
) -> Run:
    """Submit an extract and see it to its end, with or without a server."""
    from core.engine import in_process

    stored = submit(caller, request, reason=reason)
    assert stored.run_id
    return in_process.finish(caller.workspace, stored.run_id, on_progress)


def _add(
    caller: Caller,
    session: Session,
    request: ExtractRequest,
    reason: str,
    due_at: datetime | None,
    repeat: Repeat | None,
    token: str | None,
) -> StoredRequest:
    now = caller.workspace.now()
    _check_timing(request, now, due_at, repeat)
    _check_room_to_wait(caller, session)
    if request.kind is ExtractKind.LAST_DAYS and not (request.as_of or repeat):
        # Fix the days now, so that they are the ones shown however long the request waits.
        request = request.model_copy(update={"as_of": due_at or now})
    stored = StoredRequest(
        requested_by=caller.name,
        requested_at=now,
        token=_short("token", token or "") or None,
        extract=request.model_dump(mode="json"),
        reason=reason,
        state=State.AWAITING_APPROVAL,
        due_at=due_at,
        repetition=repeat.written() if repeat else None,
    )
    session.add(stored)
    session.flush()
    if caller.is_admin:
        _start(caller, session, stored)
    timing = {"due_at": due_at, "repeats": repeat, "run": stored.run_id}
    _audit(caller, session, "request", stored, **request.written(), reason=reason, **timing)
    return stored


def _reschedule(
    caller: Caller, session: Session, stored: StoredRequest, repeat: Repeat, reason: str
) -> None:
    stored.repetition, stored.reason = repeat.written(), reason
    if caller.is_admin:
        stored.due_at = repeat.next_after(caller.workspace.now())
    else:
        _check_room_to_wait(caller, session)
        stored.state, stored.due_at = State.AWAITING_APPROVAL, None
        stored.decided_by, stored.note = None, ""
    _audit(caller, session, "change", stored, repeats=repeat, reason=reason)


def _check_room_to_wait(caller: Caller, session: Session) -> None:
    if requests.count(session, caller.name, State.AWAITING_APPROVAL) >= MAX_AWAITING:
        raise InputError(f"You have {MAX_AWAITING} requests awaiting approval, the limit.")


def _checked_reason(caller: Caller, reason: str) -> str:
    reason = _short("reason", reason)
    if not reason and not caller.is_admin:
        raise InputError("Give a reason. The admin who approves the request will read it.")
    return reason


def _if_to_come(caller: Caller, due_at: datetime | None) -> datetime | None:
    """`due_at` if it is still ahead, since a request's days may not be over until then."""
    return due_at if due_at and due_at > caller.workspace.now() else None


def _as_new(request: ExtractRequest) -> ExtractRequest:
    return request.without_permissions().model_copy(update={"repeat": None})


def _start(caller: Caller, session: Session, stored: StoredRequest) -> None:
    now = caller.workspace.now()
    if repeat := stored.repeat:
        if requests.count(session, None, State.REPEATING) >= MAX_REPEATS:
            raise InputError(f"{MAX_REPEATS:,} requests are repeating, the limit. Stop one first.")
        stored.state, stored.due_at = State.REPEATING, repeat.next_after(now)
        return
    run = engine.request(
        caller.workspace,
        session,
        stored.wanted,
        requested_by=stored.requested_by,
        reason=stored.reason,
        due_at=max(stored.due_at or now, now),
    )
    stored.state, stored.run_id = State.APPROVED, run.id


def _check_timing(
    request: ExtractRequest, now: datetime, due_at: datetime | None, repeat: Repeat | None
) -> None:
    if due_at and repeat:
        raise InputError("Give either one time to run at, or the times to repeat at.")
    if due_at and due_at < now - _JUST_NOW:
        raise InputError(f"{show(due_at, 'UTC')} has passed. Choose a later time, or run it now.")
    if due_at and due_at > now + _FURTHEST:
        raise InputError(f"{show(due_at, 'UTC')} is more than a year away.")
    if repeat and (request.kind is ExtractKind.DATED or request.as_of or request.fills):
        raise InputError("Fixed dates would repeat the same days. Choose last N days or catch-up.")
    if repeat and request != request.without_permissions():
        raise InputError(
            "A request that may rebuild, empty, take over or drop most of a table cannot repeat. "
            "That permission is good for one run."
        )


def _decide(caller: Caller, stored: StoredRequest, note: str) -> None:
    if stored.state is not State.AWAITING_APPROVAL:
        raise InputError(f"Request {stored.id} no longer awaits approval: it is {stored.state}.")
    stored.decided_by, stored.note = caller.name, _short("note", note)


def _own(caller: Caller, session: Session, request_id: int) -> StoredRequest:
    stored = by_id(session, StoredRequest, request_id)
    if stored is None or not (caller.is_admin or stored.requested_by == caller.name):
        raise NotFoundError(f"There is no request {request_id}.")
    return stored


def _short(what: str, text: str) -> str:
    if len(text := text.replace("\x00", "").strip()) > MAX_TEXT:
        raise InputError(f"The {what} has {len(text):,} characters. The limit is {MAX_TEXT}.")
    return text


def _audit(
    caller: Caller, session: Session, action: str, stored: StoredRequest, /, **details: object
) -> None:
    given = {name: value for name, value in details.items() if value not in (None, "")}
    caller.audit(session, action, f"request {stored.id}", **given)
