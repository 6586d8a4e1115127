"""Limits, retention and sign-on for the whole workspace."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, model_validator

from core.model.fields import Frozen, Interval, Text
from core.model.secrets import Secret


class Settings(Frozen):
    parallel_steps: Annotated[int, Field(ge=1, le=64)] = 4
    keep_runs: Interval = timedelta(days=90)
    keep_runs_per_job: Annotated[int, Field(ge=100, le=1_000_000)] = 3000
    keep_packages: Interval | None = None
    verify_days: Annotated[int, Field(ge=0, le=366)] = 7
    package_folder: Text | None = None


class SingleSignOn(Frozen):
    """An OpenID Connect provider."""

    issuer: Text | None = None
    client_id: Text | None = None
    client_secret: Secret | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({self.issuer is None, self.client_id is None, self.client_secret is None}) > 1:
            raise ValueError("Give issuer, client_id and client_secret together.")
        return self
