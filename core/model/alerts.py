"""What alerts are about, and where they go."""

import re
from enum import StrEnum
from typing import Self

from pydantic import model_validator

from core.model.fields import Frozen, Names
from core.model.secrets import Secret


class AlertKind(StrEnum):
    """The kinds of alert, in the order in which a message lists them."""

    LATE = "late"
    AT_RISK = "at_risk"
    FAILED = "failed"
    LOST = "lost"
    SOURCE_BEHIND = "source_behind"
    NEVER_STARTED = "never_started"
    OVER_BUDGET = "over_budget"
    SET_ASIDE = "set_aside"
    DELIVERY_BEHIND = "delivery_behind"
    DRIFT = "drift"
    NOTICE = "notice"
    CLOCK_CHANGE = "clock_change"
    ZONE_RULES = "zone_rules"
    RECOVERED = "recovered"
    JOB_RECOVERED = "job_recovered"
    RESTORED = "restored"
    SOURCE_RECOVERED = "source_recovered"
    DELIVERY_RECOVERED = "delivery_recovered"


class Channel(Frozen):
    """An Apprise URL, and whose alerts it gets. The admins' channels get every alert."""

    url: Secret
    """An Apprise URL."""
    sites: Names = ()
    """Send these sites' alerts."""
    regions: Names = ()
    """Send these regions' alerts."""
    admins: bool = False
    """Send every alert, including those for admins, which may quote errors."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.url.variable is None and not re.match(r"\w+://", self.url.given):
            raise ValueError("The url must be an Apprise URL, such as mailtos://..., or env:NAME.")
        if not (self.sites or self.regions or self.admins):
            raise ValueError("Say whose alerts it gets: give sites, regions or admins = true.")
        return self
