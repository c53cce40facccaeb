"""What orders the work, publishes a cephalogram at once and lets go of unused images; each series' pipeline."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("series", sa.Column("sop_class", sa.Text(), server_default="", nullable=False))
    op.add_column("series", sa.Column("ended_at", sa.Double(), nullable=True))
    op.add_column("series", sa.Column("priority", sa.Integer(), server_default="0", nullable=False))
    op.add_column("series", sa.Column("is_asked_for", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("series", sa.Column("unused_since", sa.Double(), nullable=True))
    op.create_index("ix_series_turns", "series", ["state", "priority"])
    op.create_index("ix_series_volumes", "series", ["study_id", "is_volume"])
    op.create_index(op.f("ix_series_unused_since"), "series", ["unused_since"])
    op.add_column("study", sa.Column("retained_from", sa.Double(), server_default="0", nullable=False))
    # Earlier releases promised to keep these for ever, so their time begins now.
    unresolved = "SELECT study_id FROM series WHERE state IN ('refused', 'failed')"
    op.execute(sa.text(f"UPDATE study SET retained_from = :now WHERE id IN ({unresolved})").bindparams(now=time.time()))
    op.add_column("series", sa.Column("pipeline", sa.Text(), nullable=True))
    _fill_in_pipelines()


def _fill_in_pipelines() -> None:
    series = sa.table("series", sa.column("id"), sa.column("outcome", sa.JSON), sa.column("pipeline"))
    rows = op.get_bind().execute(sa.select(series.c.id, series.c.outcome).execution_options(yield_per=500))
    kinds = ((number, stored["outcome"].get("kind", "unsupported")) for number, stored in rows if stored)
    if taken := [{"number": number, "pipeline": kind} for number, kind in kinds if kind != "unsupported"]:
        op.get_bind().execute(series.update().where(series.c.id == sa.bindparam("number")), taken)
