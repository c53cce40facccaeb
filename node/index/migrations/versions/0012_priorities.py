"""What the dispatcher needs to order the work, to publish a cephalogram at once, and to let go of unused images."""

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
