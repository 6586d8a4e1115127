"""The places outside its folder that a restored workspace would share with the original.

A backup cannot tell whether it is restored after a disaster or as a test, so the admin must say.
"""

from dataclasses import dataclass

from sqlmodel import Session

from core.errors import InputError
from core.model.destinations import Address
from core.model.steps import ExtractStep, PublishStep
from core.steps.extract import delivery
from core.store import destination_owners, instance
from core.store.workspace import Workspace
from core.text import listed


@dataclass(frozen=True)
class SharedPlaces:
    has_warehouse: bool
    addresses: list[str]
    unknown: list[str]  # for each destination whose address cannot be read here, the reason

    @classmethod
    def of(cls, saved: Workspace, *, backup_has_warehouse: bool) -> "SharedPlaces":
        definitions = saved.definitions()
        found: list[Address | str] = []
        for name in definitions.steps_of(ExtractStep):
            found += delivery.addresses(definitions, name).values()
        for step in definitions.steps_of(PublishStep).values():
            try:
                found.append(step.to.address())
            except InputError as error:
                found.append(f"{step.to}: {error}")
        addresses = {str(each) for each in found if isinstance(each, Address)}
        if definitions.settings.package_folder:
            addresses.add(str(saved.package_folder))
        return cls(
            has_warehouse=bool(definitions.warehouse.url) and not backup_has_warehouse,
            addresses=sorted(addresses),
            unknown=sorted({each for each in found if isinstance(each, str)}),
        )

    def refuse_if_any(self) -> None:
        names = ["a warehouse that is not in the backup"] if self.has_warehouse else []
        names += self.addresses
        if self.unknown:
            names.append("a destination whose address cannot be read here")
        if names:
            raise InputError(
                f"The workspace in this backup writes to {listed(names)}. If this one replaces it, "
                "stop the original and give --take-over. For a test, give --copy, which leaves "
                "the tables and destinations to the original."
            )

    def leave_to_original(self, session: Session) -> None:
        """Make the restored store a copy, which owns none of these places."""
        # A backup that records where it has written needs no address to be read again.
        if self.unknown and not destination_owners.has_records(session):
            raise InputError(f"The copy cannot tell where the original writes. {self.unknown[0]}")
        destination_owners.leave_to_original(session, self.addresses)
        instance.branch_off(session, shares_warehouse=self.has_warehouse)
