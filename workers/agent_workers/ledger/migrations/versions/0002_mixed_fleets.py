"""Keys that outlast a failover."""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        # As a default, it also serves the clients and workers of 0.1.0.
        microseconds = "(date_part('epoch', clock_timestamp()) * 1e6)::bigint"
        key = f"{microseconds} * 1000 + nextval('aw_runs_id_seq') % 1000"
        op.execute(f"ALTER TABLE aw_runs ALTER id SET DEFAULT {key}")
