"""Limits, retention and sign-on for the whole workspace."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from core.model.fields import Frozen, Interval, Text
from core.model.secrets import Secret


class Settings(Frozen):
    parallel_steps: Annotated[int, Field(ge=1, le=64)] = 4
    """How many steps of one run may go at once, up to 64."""
    keep_runs: Interval = timedelta(days=90)
    """How long runs are kept."""
    keep_runs_per_job: Annotated[int, Field(ge=100, le=1_000_000)] = 3000
    """How many runs of each job are kept."""
    keep_packages: Interval | None = None
    """How long packages are kept before a running engine deletes them. By default, for ever."""
    verify_days: Annotated[int, Field(ge=0, le=366)] = 7
    """A catch-up compares every value once in this many days. 0 turns that off."""
    package_folder: Text | None = None
    """Where packages are kept, which no other workspace may share. By default, `packages` in the
    workspace.
    """


class SingleSignOn(Frozen):
    """An OpenID Connect provider."""

    issuer: Text | None = None
    """The OpenID Connect provider's URL."""
    client_id: Text | None = None
    """The client id that you registered with the provider."""
    client_secret: Secret | None = None
    """The client secret that the provider gave you."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({self.issuer is None, self.client_id is None, self.client_secret is None}) > 1:
            raise ValueError("Give issuer, client_id and client_secret together.")
        return self
