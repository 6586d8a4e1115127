"""Limits, retention and sign-on for the whole workspace."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from core.model.fields import Frozen, Interval, Text
from core.model.secrets import Secret


class Settings(Frozen):
    parallel_steps: Annotated[int, Field(ge=1, le=64)] = 4
    """In one run, up to 64."""
    keep_runs: Interval = timedelta(days=90)
    """How long runs are kept."""
    keep_runs_per_job: Annotated[int, Field(ge=100, le=1_000_000)] = 3000
    """How many are kept."""
    keep_packages: Interval | None = None
    """A running engine deletes older packages."""
    verify_days: Annotated[int, Field(ge=0, le=366)] = 7
    """A catch-up compares every value once in this many days; 0 is never."""
    package_folder: Text | None = None
    """By default, `packages` in the workspace. No other workspace may share it."""


class SingleSignOn(Frozen):
    """An OpenID Connect provider."""

    issuer: Text | None = None
    """The OpenID Connect provider's URL."""
    client_id: Text | None = None
    """As registered there."""
    client_secret: Secret | None = None
    """As registered there."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({self.issuer is None, self.client_id is None, self.client_secret is None}) > 1:
            raise ValueError("Give issuer, client_id and client_secret together.")
        return self
