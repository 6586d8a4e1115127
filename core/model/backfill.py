"""A backfill: a request to rebuild a job's tables for a range of days."""

from datetime import date

from core.errors import InputError, suggestion
from core.model.definitions import Definitions, named
from core.model.fields import Frozen, Names
from core.model.graph import matching
from core.model.lineage import lineage_of
from core.model.steps import CommandStep, DbtStep, SqlStep
from core.timing.windows import Window, gmt_days

KINDS = (SqlStep, CommandStep, DbtStep)


def label(job: str) -> str:
    """Name a backfill's run. The name differs from the job's, so it never counts as a job run."""
    return f"backfill {job}"


def choices(definitions: Definitions, job: str) -> list[str]:
    """Where a backfill may start: the job's `sql`, `command` and dbt steps, and dbt's models."""
    named("job", definitions.jobs, job)
    lineage = lineage_of(definitions)
    return [
        table
        for table in lineage.tables_of_job[job]
        if isinstance(definitions.steps[lineage.step_of[table]], KINDS)
    ]


class Backfill(Frozen):
    job: str
    first: date
    last: date
    only: Names = ()  # the steps, models or patterns to start from; by default, all

    @property
    def window(self) -> Window:
        return gmt_days(self.first, self.last)

    def tables(self, definitions: Definitions) -> set[str]:
        """Return the job's tables to rebuild: the chosen ones, and everything downstream."""
        lineage, possible = lineage_of(definitions), choices(definitions, self.job)
        if not possible:
            raise InputError(
                f"The job '{self.job}' has no sql, command or dbt step, so it has nothing to "
                "backfill. Each run already brings its other tables up to date for all days."
            )
        for name in self.only:
            if not matching([name], possible):
                raise InputError(
                    f"The job '{self.job}' has no sql, command or dbt step '{name}'."
                    f"{suggestion(name, possible)}"
                )
        chosen = set(matching(self.only, possible) or possible)
        for step in list(chosen):
            chosen.update(definitions.graph.models_of.get(step, ()))
        return {
            table
            for table in lineage.downstream(chosen).intersection(lineage.tables_of_job[self.job])
            if not definitions.steps[lineage.step_of[table]].reports_data_through
        }

    def steps(self, definitions: Definitions) -> set[str]:
        return {table for table in self.tables(definitions) if table in definitions.steps}
