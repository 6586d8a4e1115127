"""Every service, as nobody and as each role. A new service is tried here without being listed."""

import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from importlib import import_module

import pytest

import core.services
from core.errors import ForbiddenError, InputError
from core.model.destinations import Destination
from core.model.requests import ExtractRequest, VerifyRequest
from core.model.roles import Grants, Role
from core.services import audit, freshness, jobs, mirror, runs, sites
from core.store.ledger import REQUESTS
from tests.support.clock import at
from tests.support.company import TENANTS, two_tenants

# Opening another service to super users takes a change here too.
FOR_SUPER_USERS = {
    "accounts": "change_own_password",
    "coverage": "on over",
    "definitions": "plan_and_sites",
    "extracts": "choices destinations checked preview never_full",
    "freshness": "sites site_names detail",
    "indicators": "listing trends",
    "ledger": "by_slice fill_holes",
    "on_time": "days months tallies report causes late_days why",
    "forecast": "sites",
    "packages": "newest download",
    "request_progress": "newest get tally",
    "requests": "submit change again cancel",
    "shortfalls": "acceptances statuses accept withdraw",
    "tables": "awaited",
    "maintenance": "scheduler_is_alive",
}
# The other tenant's row, the company's indicator, and the source's address.
NOT_THEIRS = (TENANTS["2"], "987654", "helpdesk.sqlite")


def services():
    for found in pkgutil.iter_modules(core.services.__path__):
        module = import_module(f"core.services.{found.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            is_own = function.__module__ == module.__name__ and not name.startswith("_")
            if (
                is_own
                and found.name not in ("access", "dependents", "sessions")
                and name != "restore"
            ):
                yield found.name, name, function


@pytest.fixture
def call(admin, define, tmp_path):
    """Calls a service with arguments that point at London's things, after a run that failed."""
    two_tenants(admin, define, tmp_path)
    leak = "select subject::int as value from ods_tickets where slice_id = 2"
    step = f'layer = "mart", needs = "ods_tickets", indicator = true, select = "{leak}"'
    define(f"steps.total = {{ {step} }}")
    assert TENANTS["2"] in runs.finish(admin, jobs.start(admin, "global").id).error

    defined, day, listing = admin.workspace.definitions(), date(2025, 3, 12), b"name,zone\nOslo,UTC"
    source = mirror.look(admin, "helpdesk")
    by_type = {
        "Source": source,
        "Destination": Destination(str(tmp_path / "out")),
        "Options": mirror.Options(),
        "Proposal": mirror.propose(admin, source, mirror.Options()),
        "ExtractRequest": ExtractRequest(datasets=("tickets",), slices=("2",), kind="full"),
        "VerifyRequest": VerifyRequest(dataset="tickets"),
        "AuditFilter": audit.AuditFilter(),
        "Dataset": defined.datasets["tickets"],
        "Definitions": defined,
        "WarehouseSettings": defined.warehouse,
        "Grants": Grants(role=Role.ADMIN),
        "SiteImport": sites.preview(admin, listing, {}),
        "SiteFreshness": freshness.sites(admin, site="London")[0],
        "Mapping": {},
        "Path": tmp_path / "saved",
        "Iterable": [],
        "list": [],
        "Sequence": [],
        "bool": False,
        "date": day,
        "datetime": at("2025-03-01T00:00Z"),
        "timedelta": timedelta(days=1),
        "int": 1,
    }
    by_name = {
        "connection": "helpdesk",
        "data": listing,
        "database_url": "sqlite://",
        "dataset": "tickets",
        "destination": REQUESTS,
        "file": listing,
        "job": "outside",
        "kind": "every",
        "names": ["total"],
        "opened": {},
        "package_id": 2,
        "path": tmp_path / "saved",
        "place": ("sites", "Oslo"),
        "sql": "select 1",
        "year": 2025,
    }

    def argument(parameter):
        kind = getattr(parameter.annotation, "__name__", "")
        if kind in by_type and kind != "int":
            return by_type[kind]
        return by_name.get(parameter.name, by_type.get(kind, "London"))

    def call_as(caller, service):
        _, *parameters = inspect.signature(service).parameters.values()
        given = {each.name: argument(each) for each in parameters if each.default is each.empty}
        result = service(caller, **given)
        return list(result) if isinstance(result, Iterator) else result

    return call_as


def test_nobody_is_refused_everything(call, admin):
    for _, _, service in services():
        with pytest.raises(ForbiddenError, match="Sign in"):
            call(replace(admin, role=None), service)


def test_an_admin_is_refused_nothing(call, admin):
    answered = 0
    for _, _, service in services():
        try:
            call(admin, service)
            answered += 1
        except InputError:
            continue
    assert answered > len(list(services())) / 2


def test_a_super_user_gets_their_services_and_nothing_of_other_sites(call, super_user):
    refused = set()
    for module, name, service in services():
        if name not in FOR_SUPER_USERS.get(module, "").split():
            with pytest.raises(ForbiddenError, match="Only an admin"):
                call(super_user("Singapore"), service)
            continue
        try:
            answer = repr(call(super_user("Singapore"), service))
        except (ForbiddenError, InputError) as error:
            answer = str(error)
            refused.add(f"{module}.{name}")
        assert not any(each in answer for each in NOT_THEIRS), (module, name)
    assert refused >= {
        "extracts.preview",
        "indicators.listing",
        "indicators.trends",
        "packages.download",
        "request_progress.get",
        "requests.again",
        "requests.cancel",
        "requests.change",
        "requests.submit",
        "shortfalls.accept",
        "shortfalls.withdraw",
    }
