"""One row for what each destination holds, in place of its proof, its key file and its verification.

No state names a version file yet, so each table and series is next read in full.
"""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    states = op.create_table(
        "sync_state",
        sa.Column("dataset", sa.String(), nullable=False),
        sa.Column("destination", sa.String(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("slices", sa.JSON(), nullable=False),
        sa.Column("newest_cursor", sa.DateTime(timezone=True), nullable=True),
        sa.Column("hash_sum", sa.BigInteger(), nullable=True),
        sa.Column("version_file", sa.BigInteger(), nullable=True),
        sa.Column("basis", sa.String(), nullable=True),
        sa.Column("table_fence", sa.BigInteger(), nullable=True),
        sa.Column("table_checksum", sa.String(), nullable=True),
        sa.Column("equal_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("until", sa.DateTime(timezone=True), nullable=True),
        sa.Column("found", sa.String(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("verified_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("dataset", "destination", name="pk_sync_state"),
    )
    _move_proofs(states)
    op.drop_table("proof")
    op.drop_table("series_keys")
    op.execute(
        "DELETE FROM workspace_value WHERE name LIKE 'verified %' OR name LIKE 'verifying %'"
    )
    _rewrite_daily_verifications()


def _move_proofs(states: sa.Table) -> None:
    connection = op.get_bind()
    proofs = sa.Table("proof", sa.MetaData(), autoload_with=connection)
    for proof in connection.execute(sa.select(proofs)).mappings().all():
        counts = {word: proof[word] for word in ("changed", "removed")} | {
            "arrived late": proof["late"]
        }
        found = ["read in full"] if proof["changed"] is None else []
        found += [f"{count:,} {word}" for word, count in counts.items() if count]
        kept = {
            name: proof[name] for name in ("dataset", "destination", "rows", "until", "seconds")
        }
        said = ", ".join(found) or "nothing changed"
        connection.execute(
            states.insert().values(**kept, columns={}, slices={}, equal_at=proof["at"], found=said)
        )


def _rewrite_daily_verifications() -> None:
    """They mended what they found, as a repair does."""
    connection = op.get_bind()
    runs = sa.table("run", sa.column("id"), sa.column("kind"), sa.column("request", sa.JSON()))
    stored = sa.select(runs.c.id, runs.c.request).where(runs.c.kind == "verify")
    for id, request in connection.execute(stored).all():
        rewritten = {key: value for key, value in request.items() if key not in ("days", "reload")}
        if request.get("reload"):
            rewritten["repair"] = True
        connection.execute(runs.update().where(runs.c.id == id).values(request=rewritten))
