"""Files in the data folder. Names come from digests and counters, never from DICOM text."""

import hashlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from uuid import uuid4


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Spool:
    def __init__(self, data_dir: Path) -> None:
        self.root = data_dir
        self._partial = data_dir / "partial"
        shutil.rmtree(self._partial, ignore_errors=True)  # nothing in it was ever acknowledged
        for name in ("partial", "images", "results"):
            (data_dir / name).mkdir(exist_ok=True)
        sync(data_dir)

    def keep_image(self, study_uid: str, content: bytes) -> str:
        """Returns the path within the data folder, once the file would survive a power cut.

        Equal content has an equal path, so a file that a worker is reading never changes under it.
        """
        folder = self.root / "images" / hashlib.sha256(study_uid.encode()).hexdigest()[:32]
        path = folder / f"{hashlib.sha256(content).hexdigest()[:32]}.dcm"
        partial = self._partial / uuid4().hex
        try:
            partial.write_bytes(content)
            sync(partial)
            folder.mkdir(exist_ok=True)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        sync(folder)
        sync(folder.parent)
        return str(path.relative_to(self.root))

    def new_result_folder(self, series_id: int) -> str:
        """Each attempt has its own, so a worker that outlives a crashed node harms nothing."""
        return f"results/{series_id}/{uuid4().hex}"

    def sync_result(self, folder: str) -> None:
        path = self.root / folder
        for part in (*path.iterdir(), path, path.parent, path.parent.parent):
            sync(part)

    def drop_results_except(self, series_id: int, kept: Collection[str]) -> None:
        for path in (self.root / "results" / str(series_id)).glob("*"):
            if str(path.relative_to(self.root)) not in kept:
                shutil.rmtree(path, ignore_errors=True)
