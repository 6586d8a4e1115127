"""Recovery runs, and each job's episode of recovery."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("run", sa.Column("recovers", sa.Integer()))
    some = sa.text("recovers IS NOT NULL")
    op.create_index(
        "ix_run_recovers", "run", ["recovers"], sqlite_where=some, postgresql_where=some
    )
    op.add_column("job_state", sa.Column("recovers", sa.Integer()))
    op.add_column("job_state", sa.Column("recovery_since", sa.DateTime(timezone=True)))
    op.add_column(
        "job_state", sa.Column("recovery_tries", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("job_state", sa.Column("recover_at", sa.DateTime(timezone=True)))
    op.create_index("ix_job_state_recover_at", "job_state", ["recover_at"])
