"""A workspace has an id, under which the warehouse records the tables that it owns."""

from datetime import UTC
from uuid import NAMESPACE_URL, uuid4, uuid5

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_AUDIT = sa.table(
    "audit", sa.column("id"), sa.column("at", sa.DateTime(timezone=True)), sa.column("target")
)
_VALUES = sa.table("workspace_value", sa.column("name"), sa.column("text"))


def upgrade() -> None:
    first = op.get_bind().execute(sa.select(_AUDIT).order_by(_AUDIT.c.id).limit(1)).first()
    if first is None:
        workspace_id = uuid4().hex
    else:
        # From its first audit entry, so that a backup made before the upgrade gets the same id.
        at = first.at.astimezone(UTC) if first.at.tzinfo else first.at.replace(tzinfo=UTC)
        workspace_id = f"upgraded-{uuid5(NAMESPACE_URL, f'{at.isoformat()} {first.target}').hex}"
    op.bulk_insert(_VALUES, [{"name": "workspace_id", "text": workspace_id}])
