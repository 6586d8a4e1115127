"""Sending published packages to a step's or a slice's `to`: in order, and until they arrive.

Each slice of a series has a queue. The queues of one server are shared between a few senders,
each a thread that holds a lock file, so a server that is slow or dead keeps only its own waiting.
"""

import hashlib
import threading
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from core.errors import BynineError, InputError, log_errors
from core.model.definitions import Definitions
from core.model.destinations import SLICE, Address, Destination, Server
from core.packages import folders
from core.steps.context import StepContext
from core.steps.extract import staging
from core.store import packages, series, series_state, workers
from core.store.packages import Package
from core.store.workspace import Workspace
from core.text import listed

if TYPE_CHECKING:
    from core.packages.upload import Uploader

FIRST_RETRY, MAX_RETRY = timedelta(seconds=15), timedelta(minutes=10)
_SENDERS_PER_SERVER = 4
_MAX_THREADS = 32
_FAILURES_IN_A_ROW = 3  # then the server is taken to be down, until the next try

Queue = tuple[Package, Address]


def send_due(workspace: Workspace) -> list[threading.Thread]:
    """Start on every queue whose turn has come, and do not wait for them."""
    with workspace.store.read() as session:
        heads = [head for head, _ in packages.queues(session)]
    now = workspace.now()
    return _start(workspace, [each for each in heads if (each.retry_at or now) <= now])


def send_now(context: StepContext, name: str) -> tuple[str, ...]:
    """Send a series' packages, and wait. Returns a warning for those that could not be sent."""
    workspace = context.workspace
    with workspace.store.read() as session:
        heads = [head for head, _ in packages.queues(session) if head.series == name]
        if workers.live_engines(session, workspace.now()):  # which retries, and delays no run
            heads = [each for each in heads if not each.failures]
    for thread in _start(workspace, heads):
        while thread.is_alive():
            thread.join(0.2)
            context.stop.check()
    with workspace.store.read() as session:
        failed = [(p, n) for p, n in packages.queues(session) if p.series == name and p.error]
    slices = defaultdict(list)
    for head, _ in failed:
        slices[head.error].append(head.slice)
    return tuple(
        f"Packages are waiting for slice {listed(ids)}, and will be tried again. {error}"
        for error, ids in list(slices.items())[:10]
    )


def addresses(definitions: Definitions, step: str) -> dict[str, Address | str]:
    """Where each slice's packages go, or why that is not known."""
    found: dict[str, Address | str] = {}
    for id, each in definitions.delivered_slices.items():
        if to := definitions.destination_of(step, id):
            try:
                address = to.address()
            except InputError as error:
                found[id] = f"{to}: {error}"
                continue
            path = address.path if each.to or SLICE in address.path else f"{address.path}/{SLICE}"
            found[id] = replace(address, path=path.replace(SLICE, folders.slice_folder(id)))
    places = {id: PurePosixPath(str(a)) for id, a in found.items() if isinstance(a, Address)}
    owners = Counter(places.values())
    for id, place in places.items():
        if owners[place] > 1 or any(parent in owners for parent in place.parents):
            found[id] = (
                f"Another slice's destination holds {found[id]}. Keep them apart with {SLICE}."
            )
    return found


def _start(workspace: Workspace, heads: Iterable[Package]) -> list[threading.Thread]:
    definitions, known = workspace.definitions(), {}
    senders: dict[tuple[str | None, Server, int], list[Queue]] = defaultdict(list)
    for head in sorted(heads, key=lambda each: each.failures or 0):
        if head.step not in known:
            known[head.step] = addresses(definitions, head.step)
        address = known[head.step].get(head.slice)
        if address is None:
            _give_up(workspace, head, "It was not sent, because its destination was removed.")
        elif isinstance(address, str):
            _fail(workspace, head, address)
        else:
            number = zlib.crc32(head.slice.encode()) % _SENDERS_PER_SERVER
            senders[head.series, address.server, number].append((head, address))
    todo = deque(senders.items())

    def work() -> None:
        with suppress(IndexError):
            while True:
                (name, server, number), queues = todo.popleft()
                lock = f"{name} {server} {server.options} {number}"
                with log_errors("Sending packages"), suppress(Timeout), _lock(workspace, lock):
                    _send(workspace, definitions, server, queues)

    count = min(len(todo), _MAX_THREADS)
    threads = [
        threading.Thread(target=work, name="bynine: sender", daemon=True) for _ in range(count)
    ]
    for thread in threads:
        thread.start()
    return threads


def _lock(workspace: Workspace, sender: str) -> FileLock:
    """The system frees it when its process dies, so no send waits out a lease."""
    folder = workspace.package_folder / folders.SERIES
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{hashlib.sha256(sender.encode()).hexdigest()[:16]}.lock", timeout=0)


def _send(
    workspace: Workspace, definitions: Definitions, server: Server, queues: list[Queue]
) -> None:
    from core.packages import upload

    failures, uploader = 0, None
    with ExitStack() as connection:
        for seen, address in queues:
            to = definitions.destination_of(seen.step, seen.slice)
            while failures < _FAILURES_IN_A_ROW and (package := _next(workspace, seen, to)):
                try:
                    uploader = uploader or connection.enter_context(upload.connected(server))
                    _send_one(workspace, uploader, package, address)
                    failures = 0
                except Exception as error:  # each library has kinds of its own
                    why = str(error) or type(error).__name__
                    _fail(
                        workspace,
                        package,
                        why if isinstance(error, BynineError) else f"{address}: {why}",
                    )
                    connection.close()
                    failures, uploader = failures + 1, None
                    break


def _next(workspace: Workspace, seen: Package, to: Destination | None) -> Package | None:
    with workspace.store.read() as session:
        # A backlog takes long, and its destination may have been changed for being wrong.
        if workspace.definitions(session).destination_of(seen.step, seen.slice) != to:
            return None
        package = packages.waiting(session, str(seen.series), seen.slice)
    # Another sender may have tried it since it was seen.
    return (
        None if package and package.id == seen.id and package.retry_at != seen.retry_at else package
    )


def _send_one(
    workspace: Workspace, uploader: "Uploader", package: Package, address: Address
) -> None:
    folder = workspace.home / package.folder
    if not folder.exists():
        staging.recover(workspace)
    if staging.is_gone(workspace, package.id, package.folder):
        _give_up(workspace, package, "It was deleted before it was sent, so the next one is full.")
        return
    uploader.put(folder, address.path)
    with workspace.store.write() as session:
        if row := session.get(Package, package.id):
            row.waiting_since = row.retry_at = row.failures = row.error = None
            row.sent_at, row.sent_to = workspace.now(), str(address)
            series_state.follow_queues(session, row.step, workspace.now(), row.slice)


def _fail(workspace: Workspace, package: Package, why: str) -> None:
    why = " ".join(workspace.definitions().scrub(why).replace("\0", "").split())[:500]
    with workspace.store.write() as session:
        if (row := session.get(Package, package.id)) and row.waiting_since:
            pause = min(FIRST_RETRY * 2 ** min(row.failures or 0, 10), MAX_RETRY)
            row.failures, row.retry_at, row.error = (
                (row.failures or 0) + 1,
                workspace.now() + pause,
                why,
            )
            series_state.follow_queues(session, row.step, workspace.now(), row.slice)


def _give_up(workspace: Workspace, package: Package, why: str) -> None:
    with workspace.store.write() as session:
        if (row := session.get(Package, package.id)) and row.waiting_since:
            row.waiting_since, row.retry_at, row.failures, row.error = None, None, None, why
            series.start_again(session, str(row.series), [row.slice])
            series_state.follow_queues(session, row.step, workspace.now(), row.slice)
