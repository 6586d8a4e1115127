"""A job and what starts it."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from core.model.fields import Frozen, Interval, Names, Text, Zone
from core.timing.triggers import cron_line

TriggerKind = Literal["manual", "plan", "schedule", "cron", "every", "delay"]
_TIMED: tuple[TriggerKind, ...] = ("schedule", "cron", "every", "delay")


class Trigger(Frozen):
    """At most one of these is set. With none, the job runs only when asked."""

    plan: bool = False
    schedule: Text | None = None
    cron: Annotated[str, AfterValidator(cron_line)] | None = None
    zone: Zone | None = None
    every: Interval | None = None
    delay: Interval | None = None

    @property
    def kind(self) -> TriggerKind:
        return next(iter(self._kinds()), "manual")

    @property
    def interval(self) -> timedelta | None:
        return self.every or self.delay

    @property
    def fingerprint(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def _kinds(self) -> list[TriggerKind]:
        return [kind for kind in ("plan", *_TIMED) if getattr(self, kind)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self._kinds()) > 1:
            raise ValueError("Give only one of schedule, cron, every and delay.")
        if (self.cron is None) != (self.zone is None):
            raise ValueError("A cron line needs a zone, and a zone needs a cron line.")
        return self


def _read_trigger(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value not in ("plan", "manual"):
        raise ValueError(f"'{value}' is not a trigger. Use plan, manual or {{ every = \"2m\" }}.")
    return {"plan": value == "plan"}


class Job(Frozen):
    targets: Names = ()
    """The steps to build, by name or pattern. The job also runs all that they need."""
    trigger: Annotated[Trigger, BeforeValidator(_read_trigger)] = Trigger()
    """What starts the job. By default, `manual`."""
    runtime: Interval | None = None
    """How long a run is expected to take, until runs have been measured."""
    external: bool = False
    """Another scheduler runs the job, and reports its runs."""
    recover: bool | None = None
    """Try again while its data is owed. By default, `true` if a site waits for the job."""

    @property
    def follows_plan(self) -> bool:
        return self.trigger.kind in ("plan", "schedule")

    def written(self) -> dict[str, Any]:
        return super().written() | ({"trigger": "plan"} if self.trigger.plan else {})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.external == bool(self.targets):
            raise ValueError("Give either targets, or external = true for another scheduler's job.")
        if self.external and self.recover:
            raise ValueError("Another scheduler runs this job, so bynine cannot recover it.")
        return self
