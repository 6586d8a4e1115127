"""Each late or partial day keeps its cause. A worker fills in those of earlier late days."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("verdict", sa.Column("cause", sa.String(20)))
    op.add_column("verdict", sa.Column("why", sa.JSON(none_as_null=True)))
    op.execute("UPDATE verdict SET cause = 'plan' WHERE status = 'partial'")
    unexplained = sa.text("status = 'late' AND why IS NULL")
    op.create_index(
        "ix_verdict_unexplained",
        "verdict",
        ["day"],
        sqlite_where=unexplained,
        postgresql_where=unexplained,
    )
