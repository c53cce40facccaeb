"""The verdict on one series. It crosses process boundaries and is stored, so it is plain JSON."""

from typing import Literal

from pydantic import BaseModel


class Value(BaseModel):
    value: float
    unit: str


class ResultFile(BaseModel):
    name: str
    sop_uid: str
    series_uid: str


class Result(BaseModel):
    job_id: str  # the same input and model always give the same one
    result_id: str  # the job, and what it replaces; every UID in the files derives from this
    replaces: str | None
    model: str
    runtime: str
    confidence: float
    caveats: tuple[str, ...]
    measurements: dict[str, Value]
    files: tuple[ResultFile, ...]


class Outcome(BaseModel):
    kind: str = "unsupported"
    status: Literal["done", "held", "skipped", "refused", "failed"]
    reason: str = ""
    more_may_arrive: bool = False
    seconds: dict[str, float] = {}
    result: Result | None = None
