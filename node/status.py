"""Whether a node is serving from a data folder, and on which runtimes."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from dicom_io.errors import JawnodeError
from models.files import replacing

_STATUS_NAME, _LOCK_NAME = "status.json", "serving.lock"


class WorkerStatus(BaseModel):
    runtime: str
    description: str
    passed_over: dict[str, str]  # the latest reason, by runtime


class Status(BaseModel):
    workers: dict[int, WorkerStatus]

    def save(self, data_dir: Path) -> None:
        with replacing(data_dir / _STATUS_NAME) as file:
            file.write(self.model_dump_json().encode())


@contextmanager
def serving_lock(data_dir: Path) -> Iterator[None]:
    """The kernel releases it however the process ends."""
    with (data_dir / _LOCK_NAME).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise JawnodeError(f"Another jawnode is already serving from {data_dir}.") from error
        (data_dir / _STATUS_NAME).unlink(missing_ok=True)
        yield


def read_status(data_dir: Path) -> Status | None:
    """None if no node is serving. A node that is still starting has no workers yet."""
    try:
        with (data_dir / _LOCK_NAME).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return None
    except BlockingIOError:
        path = data_dir / _STATUS_NAME
        return Status.model_validate_json(path.read_bytes()) if path.exists() else Status(workers={})
    return None
