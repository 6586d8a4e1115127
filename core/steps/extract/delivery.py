"""Sending published packages to a step's or a slice's `to`: in order, and until they arrive.

Each slice of a series has a queue, which one sender at a time works on, under a lock file. A
destination that is slow or dead keeps only its own packages waiting.
"""

import hashlib
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from core.errors import InputError, TransientError, log_errors
from core.model.definitions import Definitions
from core.model.destinations import SLICE, Address, Destination, Server
from core.packages import folders, manifest, transfer
from core.packages.transfer.senders import Backlog, work_off
from core.steps.context import StepContext
from core.steps.extract import receipts, staging
from core.store import destination_owners, packages, workers
from core.store.packages import Package
from core.store.workspace import Workspace
from core.text import listed

# With an engine running, a step waits only this long for its packages to be sent. The engine sends
# the rest, so one slow tenant does not delay everyone's next package.
WAIT_SECONDS_WITH_AN_ENGINE = 30
_FAILURES_IN_A_ROW = 3  # after this many, the server counts as down until the next retry

# By lock file, the queues that this process has started on and not finished.
_taken_on: dict[Path, "_Queue"] = {}


@dataclass(frozen=True, eq=False)
class _Queue:
    head: Package  # as it was when the queue's turn came
    to: Destination | None
    address: Address
    lock_file: Path


def send_due(workspace: Workspace) -> list[threading.Thread]:
    """Start sending every queue that is due, without waiting for it."""
    with workspace.store.read() as session:
        heads = [head for head, _ in packages.queues(session)]
    now = workspace.now()
    return _start(workspace, [each for each in heads if (each.retry_at or now) <= now])


def send_now(context: StepContext, name: str) -> tuple[str, ...]:
    """Send a series' packages, and wait. Returns a warning for those that have not been sent."""
    workspace, deadline = context.workspace, float("inf")
    with workspace.store.read() as session:
        heads = [head for head, _ in packages.queues(session) if head.series == name]
        if workers.live_engines(session, workspace.now()):  # the engine retries failures itself
            heads = [each for each in heads if not each.failures]
            deadline = time.monotonic() + WAIT_SECONDS_WITH_AN_ENGINE
    for thread in _start(workspace, heads):
        while thread.is_alive() and time.monotonic() < deadline:
            thread.join(0.2)
            context.stop.check()
    return _warnings(context, name, is_cut_short=time.monotonic() >= deadline)


def claim_destinations(context: StepContext) -> None:
    """Raise if the step would send to the tenants of the workspace that this one is a copy of."""
    found = addresses(context.definitions, context.name).values()
    usable = [str(each) for each in found if isinstance(each, Address)]
    destination_owners.claim(context.workspace, usable, take_over=context.take_over)


def addresses(definitions: Definitions, step: str) -> dict[str, Address | str]:
    """Return each slice's address or, if it has no usable one, the reason as text."""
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


def _warnings(context: StepContext, name: str, *, is_cut_short: bool) -> tuple[str, ...]:
    with context.workspace.store.read() as session:
        heads = [head for head, _ in packages.queues(session) if head.series == name]
        made = packages.of_run(session, context.run_id, context.name)
    slices = defaultdict(list)
    for head in heads:
        if head.error:
            template = "Packages are waiting for slice {}, and will be tried again."
            slices[template, head.error].append(head.slice)
        elif is_cut_short:
            slices["Packages are still being sent to slice {}.", ""].append(head.slice)
    for package in made:
        if package.error and not package.waiting_since:
            slices["Slice {} did not get this package.", package.error].append(package.slice)
    return tuple(
        f"{template.format(listed(ids))} {why}".strip()
        for (template, why), ids in list(slices.items())[:10]
    )


def _start(workspace: Workspace, heads: Collection[Package]) -> list[threading.Thread]:
    if not heads:
        return []
    definitions, known, queues = workspace.definitions(), {}, []
    of_original = destination_owners.of_original(workspace)
    for head in sorted(heads, key=lambda each: each.failures or 0):
        if head.step not in known:
            known[head.step] = addresses(definitions, head.step)
        address = known[head.step].get(head.slice)
        if address is None:
            _give_up(workspace, head, "It was not sent, because its destination was removed.")
        elif isinstance(address, str):
            receipts.failed(workspace, head, address)
        elif str(address) in of_original:
            receipts.failed(workspace, head, destination_owners.refusal([str(address)]))
        else:
            to = definitions.destination_of(head.step, head.slice)
            queues.append(_Queue(head, to, address, _lock_file(workspace, head)))
    backlogs: dict[Server, Backlog[_Queue]] = defaultdict(Backlog)
    for queue in queues:
        if _taken_on.setdefault(queue.lock_file, queue) is queue:
            backlogs[queue.address.server].items.append(queue)
    if not backlogs:
        return []
    work = partial(work_off, list(backlogs.values()), partial(_send, workspace))
    thread = threading.Thread(target=work, name="bynine: senders", daemon=True)
    thread.start()
    return [thread]


def _lock_file(workspace: Workspace, head: Package) -> Path:
    """Return a queue's lock file. The system frees it if the process dies, unlike a lease."""
    name = hashlib.sha256(f"{head.series}\0{head.slice}".encode()).hexdigest()[:16]
    return workspace.package_folder / folders.SERIES / f"{name}.lock"


def _send(workspace: Workspace, backlog: Backlog[_Queue], queues: Iterator[_Queue]) -> None:
    with closing(_Sender(workspace, backlog)) as sender:
        for queue in queues:
            is_handed_back = False
            with log_errors("Sending packages"), suppress(Timeout):
                queue.lock_file.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(queue.lock_file, timeout=0):
                    is_handed_back = not sender.send(queue)
            if is_handed_back:
                backlog.items.appendleft(queue)
                return
            del _taken_on[queue.lock_file]


class _Sender:
    """One connection to a server, kept from queue to queue."""

    def __init__(self, workspace: Workspace, backlog: Backlog[_Queue]) -> None:
        self._workspace, self._backlog = workspace, backlog
        self._connection = ExitStack()
        self._transfers: transfer.Transfers | None = None

    def send(self, queue: _Queue) -> bool:
        """Send the queue's packages until it is empty or one fails.

        Returns False if the server refused an extra connection, so another sender must take it.
        """
        workspace, backlog, address = self._workspace, self._backlog, queue.address
        while package := _next(workspace, queue):
            if address.server.scheme and backlog.failures_in_a_row >= _FAILURES_IN_A_ROW:
                receipts.failed(workspace, package, f"{address}: {backlog.last_failure}")
                break
            try:
                self._send_one(package, address)
            except (OSError, ValueError, KeyError) as error:
                receipts.failed(workspace, package, f"The package cannot be read: {error}")
                break
            except transfer.TransferError as error:
                was_connected = self._transfers is not None
                self.close()
                if not was_connected and backlog.connected:
                    backlog.is_full = True
                    return False
                # A folder that one tenant has locked or filled says nothing about the others.
                if not was_connected or isinstance(error, TransientError):
                    backlog.failures_in_a_row += 1
                    backlog.last_failure = str(error)
                receipts.failed(workspace, package, f"{address}: {error}")
                break
        return True

    def close(self) -> None:
        self._backlog.connected.discard(threading.current_thread())
        self._transfers = None
        self._connection.close()

    def _send_one(self, package: Package, address: Address) -> None:
        workspace = self._workspace
        folder = workspace.home / package.folder
        if not folder.exists():
            staging.recover(workspace)
        if staging.is_gone(workspace, package.id, package.folder):
            why = "It was deleted before it was sent, so the next one is full."
            _give_up(workspace, package, why)
            return
        with workspace.store.read() as session:
            stranded = receipts.why_stranded(workspace, session, package, address)
        if stranded:
            _give_up(workspace, package, stranded)
            return
        names = manifest.file_names(folder)
        self._connected(address.server).put_folder(folder, names, f"{address.path}/{folder.name}")
        self._backlog.failures_in_a_row = 0
        receipts.sent(workspace, package, address)

    def _connected(self, server: Server) -> transfer.Transfers:
        if self._transfers is None:
            self._transfers = self._connection.enter_context(transfer.connected(server))
            self._backlog.connected.add(threading.current_thread())
        return self._transfers


def _next(workspace: Workspace, queue: _Queue) -> Package | None:
    seen = queue.head
    with workspace.store.read() as session:
        # A long backlog may still be sending after an admin has corrected its destination.
        if workspace.definitions(session).destination_of(seen.step, seen.slice) != queue.to:
            return None
        package = packages.waiting(session, str(seen.series), seen.slice)
    # Another process may have tried it since it was seen.
    if package and package.id == seen.id and package.retry_at != seen.retry_at:
        return None
    return package


def _give_up(workspace: Workspace, package: Package, why: str) -> None:
    with workspace.store.write() as session:
        receipts.give_up(workspace, session, package, why)
