"""The study index. Times are seconds since the epoch. A change here needs a migration."""

from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

import sqlalchemy as sa
from pydantic import TypeAdapter
from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, Integer, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, validates

from node.index.outcome import Computed, Correction, Result, ResultFile, Withdrawal
from node.index.patient_search import searchable

Verdict: TypeAlias = Literal["delivered", "held", "skipped", "refused", "failed"]
State: TypeAlias = Literal["receiving", "queued", "processing", "settling", "sending", Verdict]
AT_REST = get_args(Verdict)
ACTIVE = tuple(state for state in get_args(State) if state not in AT_REST)
Standing: TypeAlias = Literal["held", "cleared", "superseded", "withdrawn", "rejected"]
Flag: TypeAlias = Literal["superseded", "wrong patient", "withdrawal unfinished"]
Kept: TypeAlias = Literal["all", "results", "nothing"]
SHORT_ID = 12  # characters of a result_id, by which people name it
_ID = BigInteger().with_variant(Integer(), "sqlite")  # whose integers have 64 bits anyway
# Work in flight and open pages hold these numbers, so those of a deleted study are never given to another.
_NEVER_REUSED = {"sqlite_autoincrement": True}
_IS_UPLOAD = sa.text("uploaded_by IS NOT NULL")
# SQLite uses a partial index only if a query has the same words.
IS_CONDEMNED = sa.text("standing IN ('rejected', 'withdrawn')")


def storable(text: str) -> str:
    """PostgreSQL takes no NUL, and neither database takes half a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


class Typed(sa.TypeDecorator[Any]):
    """A JSON column that holds values of one type. To change a value, assign another."""

    impl, cache_ok = JSON, True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind, self._adapter = kind, TypeAdapter(kind)

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        return None if value is None else self._adapter.dump_python(value, mode="json", warnings="error")

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return None if value is None else self._adapter.validate_python(value)


class Base(DeclarativeBase):
    # SQLite can alter only constraints that have names.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_label)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {str: Text, float: Double}  # noqa: RUF012
    id: Mapped[int] = mapped_column(_ID, primary_key=True, sort_order=-1)


class Study(Base):
    __tablename__ = "study"
    __table_args__ = (
        Index("ix_study_kept", "kept", "last_received_at"),
        Index("ix_study_uploads", "last_received_at", sqlite_where=_IS_UPLOAD, postgresql_where=_IS_UPLOAD),
        _NEVER_REUSED,
    )

    uid: Mapped[str] = mapped_column(unique=True)  # an upload's has a random ending, so that it meets no other study
    uploaded_by: Mapped[str | None]
    last_received_at: Mapped[float] = mapped_column(index=True)
    image_count: Mapped[int] = mapped_column(server_default="0")
    kept: Mapped[Kept] = mapped_column(Text, server_default="all")  # which files retention has left
    retained_from: Mapped[float] = mapped_column(server_default="0")  # retention counts from no earlier time
    series: Mapped[list["Series"]] = relationship(back_populates="study", order_by="Series.id")


class Series(Base):
    """The patient is recorded here, not on the study: two patients can arrive under one Study UID."""

    __tablename__ = "series"
    __table_args__ = (
        UniqueConstraint("study_id", "uid"),
        Index("ix_series_by_state", "state", "study_id"),
        Index("ix_series_search", "study_id", "state", "search_text"),
        Index("ix_series_turns", "state", "priority"),
        Index("ix_series_volumes", "study_id", "is_volume"),
        _NEVER_REUSED,
    )

    study_id: Mapped[int] = mapped_column(ForeignKey("study.id"))
    uid: Mapped[str] = mapped_column(index=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    patient_name: Mapped[str]
    accession_number: Mapped[str]
    modality: Mapped[str]
    description: Mapped[str]
    # These four are as DICOM has them. They are None where the series is older than they are, and could not be read.
    study_date: Mapped[str | None]
    birth_date: Mapped[str | None]
    sex: Mapped[str | None]
    issuer: Mapped[str | None]  # of the patient's ID
    file_name: Mapped[str] = mapped_column(default="", server_default="")  # of the upload or picture that it came as
    senders: Mapped[list[str]] = mapped_column(JSON)
    sop_class: Mapped[str] = mapped_column(server_default="")  # of all its images; empty if they differ, or unknown
    last_received_at: Mapped[float]
    ended_at: Mapped[float | None]  # what `last_received_at` was when a sender last ended its transfer in good order
    priority: Mapped[int] = mapped_column(server_default="0")  # its latest place in the queue; the lowest goes first
    is_asked_for: Mapped[bool] = mapped_column(server_default=sa.false())  # by a person, so its age does not count
    unused_since: Mapped[float | None] = mapped_column(index=True)  # it was skipped from its headers, and has images
    revision: Mapped[int]  # grows whenever earlier work on the series stops counting
    state: Mapped[State] = mapped_column(Text)
    reason: Mapped[str]
    outcome: Mapped[Computed | None] = mapped_column(Typed(Computed))  # the latest, published or not
    pipeline: Mapped[str | None]  # that took it, by the outcome, which is too large for a list to read
    is_volume: Mapped[bool] = mapped_column(server_default=sa.false())  # an outcome has shown it to be a reconstruction
    is_postponed: Mapped[bool] = mapped_column(server_default=sa.false())  # until the disk works again
    moved_to: Mapped[int | None] = mapped_column(_ID)  # the study in which it has since come under another patient
    search_text: Mapped[str] = mapped_column(server_default="")
    verdict_at: Mapped[float | None]  # the first one on its latest images
    turnaround_seconds: Mapped[float | None]  # from the last image until then
    forced: Mapped[str | None]  # the pipeline that a rerun chose
    corrections: Mapped[dict[str, Correction] | None] = mapped_column(Typed(dict[str, Correction]))  # by image UID

    study: Mapped[Study] = relationship(back_populates="series")
    instances: Mapped[list["Instance"]] = relationship()
    results: Mapped[list["PublishedResult"]] = relationship(back_populates="series", order_by="PublishedResult.id")
    changes: Mapped[list["StateChange"]] = relationship(back_populates="series", order_by="StateChange.id")

    @validates("outcome")
    def _note_pipeline(self, _: str, computed: Computed | None) -> Computed | None:
        self.pipeline = computed.outcome.kind if computed and computed.outcome.kind != "unsupported" else None
        return computed

    @property
    def stage_seconds(self) -> dict[str, float]:
        return self.outcome.outcome.seconds if self.outcome else {}

    @property
    def current_results(self) -> list["PublishedResult"]:
        """Those of the latest published outcome, whatever has been decided about them."""
        return [result for result in self.results if result.is_latest]

    @property
    def patient(self) -> tuple[str, str]:
        return self.patient_id, self.patient_name

    @property
    def former_patients(self) -> list[tuple[str, str]]:
        """Those in whose records a destination may still hold a result of this series."""
        others = [result for result in self.results if result.patient != self.patient]
        patients = dict.fromkeys(result.patient for result in others if result.is_out)
        return [patient for patient in patients if any(patient)]

    def words_to_find_it(self) -> str:
        """For `search_text`."""
        former = [text for patient in self.former_patients for text in patient]
        return searchable(self.patient_id, self.accession_number, self.patient_name, self.file_name, *former)


class Instance(Base):
    __tablename__ = "instance"
    __table_args__ = (UniqueConstraint("series_id", "uid"),)

    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"))
    uid: Mapped[str]
    path: Mapped[str]  # within the data folder


class PublishedResult(Base):
    __tablename__ = "result"
    __table_args__ = (
        Index("ix_result_standing", "series_id", "standing", "is_latest"),
        Index("ix_result_condemned", "series_id", "standing", sqlite_where=IS_CONDEMNED, postgresql_where=IS_CONDEMNED),
        _NEVER_REUSED,
    )

    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), index=True)
    folder: Mapped[str]  # within the data folder
    content: Mapped[Result] = mapped_column(Typed(Result))
    patient_id: Mapped[str] = mapped_column(server_default="")  # whom its objects name
    patient_name: Mapped[str] = mapped_column(server_default="")
    standing: Mapped[Standing] = mapped_column(Text, server_default="superseded")
    is_latest: Mapped[bool] = mapped_column(server_default=sa.false())  # it is of its series' latest published outcome
    holds: Mapped[list[str] | None] = mapped_column(JSON)  # why it is or was held
    released_by: Mapped[str | None]
    flag: Mapped[Flag | None] = mapped_column(Text, index=True)  # why it should be withdrawn
    withdrawal: Mapped[Withdrawal | None] = mapped_column(Typed(Withdrawal))

    series: Mapped[Series] = relationship(back_populates="results")
    deliveries: Mapped[list["Delivery"]] = relationship(back_populates="result", order_by="Delivery.id")

    @property
    def short_id(self) -> str:
        return self.content.result_id[:SHORT_ID]

    @property
    def patient(self) -> tuple[str, str]:
        return self.patient_id, self.patient_name

    @property
    def stands(self) -> bool:
        return self.standing in ("held", "cleared")

    @property
    def is_out(self) -> bool:
        """A destination may hold an object of it."""
        return any(delivery.may_be_held for delivery in self.deliveries)

    @property
    def is_sent(self) -> bool:
        """Every destination has stored all of it that it needs."""
        states = {item.state for item in self.deliveries if item.is_required or item.state != "cancelled"}
        return "stored" in states and states <= {"stored", "left out"}

    @property
    def withdrawal_words(self) -> str | None:
        if not (decision := self.withdrawal):
            return None
        reason = decision.reason + "." * decision.reason[-1:].isalnum()
        return f"Result {self.short_id} was {decision.standing} by {decision.by}: {reason}"

    def has_files(self, data_dir: Path) -> bool:
        return all((data_dir / self.folder / name).exists() for name in self.content.file_names)


class Delivery(Base):
    """One object on its way to one destination."""

    __tablename__ = "delivery"
    __table_args__ = (UniqueConstraint("result_id", "destination", "file_name"), _NEVER_REUSED)

    result_id: Mapped[int] = mapped_column(ForeignKey("result.id"))
    destination: Mapped[str]
    file_name: Mapped[str]
    state: Mapped[Literal["pending", "stored", "rejected", "left out", "cancelled"]] = mapped_column(Text, index=True)
    is_required: Mapped[bool] = mapped_column(server_default=sa.true())  # else it is left out when it is rejected
    was_stored: Mapped[bool] = mapped_column(server_default=sa.false())  # before it was queued again
    # From just before the object is sent, until it is known not to have arrived or to have been removed.
    may_be_held: Mapped[bool] = mapped_column(default=False, server_default=sa.false())
    attempts: Mapped[int] = mapped_column(default=0)
    rejections: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[float] = mapped_column(default=0)  # this and the deadline are on the steady clock
    detail: Mapped[str] = mapped_column(default="")
    commitment: Mapped[Literal["due", "asked", "committed", "unconfirmed"] | None] = mapped_column(Text, index=True)
    transaction_uid: Mapped[str | None] = mapped_column(index=True)
    commitment_deadline: Mapped[float | None]

    result: Mapped[PublishedResult] = relationship(back_populates="deliveries")

    @property
    def has_arrived(self) -> bool:
        return self.state == "stored" or self.was_stored

    @property
    def file(self) -> ResultFile:
        return next(file for file in self.result.content.files if file.name == self.file_name)


class Remnant(Base):
    """What outlives the deletion of a result that was rejected or withdrawn. It holds no patient data."""

    __tablename__ = "remnant"

    job: Mapped[str] = mapped_column(index=True)  # a digest of its job_id; another row has that of its result_id
    source: Mapped[str | None] = mapped_column(index=True)  # a digest of what it was a wrong result for
    is_rejection: Mapped[bool]
    at: Mapped[float]


class Leftover(Base):
    """The series that a destination may still hold of a withdrawn result whose study has been deleted."""

    __tablename__ = "leftover"
    __table_args__ = (_NEVER_REUSED,)

    study_uid: Mapped[str]
    patient_id: Mapped[str]
    patient_name: Mapped[str]
    result_id: Mapped[str]
    destination: Mapped[str]
    series_uids: Mapped[list[str]] = mapped_column(JSON)
    at: Mapped[float]  # of the deletion


class StateChange(Base):
    __tablename__ = "state_change"

    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), index=True)
    at: Mapped[float]
    state: Mapped[State] = mapped_column(Text)
    reason: Mapped[str]

    series: Mapped[Series] = relationship(back_populates="changes")
