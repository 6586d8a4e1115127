"""Each tenant's receipts: what was sent, when and where, and what is waiting."""

from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from posixpath import dirname
from secrets import token_hex

from core.errors import BynineError, InputError, NotFoundError
from core.model.definitions import named
from core.model.destinations import SLICE, Address, Destination
from core.model.steps import ExtractStep
from core.packages import folders, manifest, transfer
from core.services.access import Caller, for_admins
from core.steps.extract import delivery
from core.steps.extract.receipts import give_up, why_stranded
from core.store import ledger, packages, series
from core.store.database import by_id
from core.store.packages import Package as Package


@dataclass(frozen=True)
class Receipt:
    """One slice of one package step."""

    step: str
    slice: str
    to: str | None  # with no secret in it. None: its packages stay in the package folder
    sequence: int  # of the last package made
    last_sent: Package | None
    waiting: int
    waiting_since: datetime | None
    retry_at: datetime | None
    error: str | None

    @property
    def series(self) -> str:
        return ledger.step_destination(self.step)


@for_admins
def receipts(caller: Caller) -> list[Receipt]:
    """A receipt for each slice of each package step. Those with waiting packages come first."""
    definitions, found = caller.workspace.definitions(), []
    steps = [name for name, step in definitions.steps_of(ExtractStep).items() if step.format]
    with caller.workspace.store.read() as session:
        queues = {(head.step, head.slice): (head, n) for head, n in packages.queues(session)}
        for step in steps:
            name, addresses = ledger.step_destination(step), delivery.addresses(definitions, step)
            heads, sent = series.heads(session, name), packages.last_sent(session, name)
            for id in definitions.delivered_slices:
                head, count = queues.get((step, id), (None, 0))
                to = addresses.get(id)
                shown = to if isinstance(to, Address) else definitions.destination_of(step, id)
                found.append(
                    Receipt(
                        step=step,
                        slice=id,
                        to=str(shown) if shown else None,
                        sequence=heads.get(id, (0, 0))[0],
                        last_sent=sent.get(id),
                        waiting=count,
                        waiting_since=head.waiting_since if head else None,
                        retry_at=head.retry_at if head else None,
                        error=head.error if head else None,
                    )
                )
    return sorted(found, key=lambda each: not each.waiting)


@for_admins
def history(
    caller: Caller, series_name: str, slice_id: str, before: int | None = None, limit: int = 50
) -> list[Package]:
    with caller.workspace.store.read() as session:
        return packages.of_series(session, series_name, slice_id, before, limit)


@for_admins
def resend(caller: Caller, package_id: int) -> str:
    """Put a package back in its queue. One that is waiting already is tried again at once.

    Returns what will happen, in a sentence.
    """
    workspace = caller.workspace
    with workspace.store.write() as session:
        if (package := by_id(session, Package, package_id)) is None:
            raise NotFoundError(f"There is no package {package_id}.")
        definitions = workspace.definitions(session)
        to = definitions.destination_of(package.step, package.slice)
        if not to or package.series != ledger.step_destination(package.step):
            raise InputError(f"Package {package_id} has no destination to be sent to.")
        if not (workspace.home / package.folder / manifest.FILE).exists():
            raise InputError("That package's files were moved or deleted. Start again from full.")
        address = delivery.addresses(definitions, package.step).get(package.slice)
        details = {"slice": package.slice, "sequence": package.sequence, "to": to}
        if isinstance(address, Address) and (
            why := why_stranded(workspace, session, package, address)
        ):
            if not package.waiting_since:
                raise InputError(
                    f"That package holds only changes, and {address} lacks the packages before "
                    "it. Resend in order from the last full one, or start again from full."
                )
            give_up(workspace, session, package, why)
            caller.audit(session, "start again", package.series, **details)
            return why
        package.waiting_since, package.retry_at = package.waiting_since or workspace.now(), None
        caller.audit(session, "resend", f"package {package_id}", **details)
    return "The package is in the queue."


@for_admins
def check_destination(caller: Caller, to: Destination, slice_id: str | None = None) -> str:
    """Test a destination by writing a small hidden file and removing it. Returns a sentence.

    With no slice, the file goes in the parent of the slices' folders.
    """
    if caller.workspace.is_demo:
        raise InputError("The demo cannot send anything. Use `bynine up` for your own.")
    address = to.address()
    folder = address.path.replace(SLICE, folders.slice_folder(slice_id) if slice_id else SLICE)
    if SLICE in folder:
        folder = dirname(folder.partition(SLICE)[0])
    place, name = Address(address.server, folder), f".bynine-test.{token_hex(4)}.txt"
    with caller.workspace.store.write() as session:
        caller.audit(session, "test", "destination", to=str(place))
    path = f"{folder.rstrip('/')}/{name}"
    try:
        with transfer.connected(address.server) as transfers:
            transfers.put_file(BytesIO(b"A test by bynine. It can be deleted.\n"), path)
            try:
                transfers.remove(path)
            except transfer.TransferError:  # a delivery to a bucket needs no right to delete
                return f"A test file was written to {place}. It could not be removed: {name}."
    except transfer.TransferError as error:
        raise BynineError(to.scrub(f"Nothing could be written to {place}. {error}")) from None
    return f"It works: a test file was written to {place}, and removed again."


@for_admins
def start_again(caller: Caller, series_name: str, slice_id: str) -> None:
    """Make the slice's next package full, for a recipient who has lost their copy."""
    named("slice", caller.workspace.definitions().delivered_slices, slice_id)
    with caller.workspace.store.write() as session:
        series.start_again(session, series_name, [slice_id])
        caller.audit(session, "start again", series_name, slice=slice_id)
