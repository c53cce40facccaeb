"""`jawnode run`: the service's processing on files, with a report in place of the index."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dicom_io.errors import InputError
from dicom_io.files import find_series
from dicom_io.headers import text
from node.config import Config
from node.outcome import Outcome
from node.processing import load_models, process_series

log = logging.getLogger(__name__)


def run_batch(
    paths: Sequence[Path], out: Path, config: Config, *, forced: str | None, on_entry: Callable[[dict[str, Any]], None]
) -> None:
    entries: list[dict[str, Any]] = []
    with TemporaryDirectory(prefix="jawnode-") as scratch:
        found = find_series(paths, Path(scratch))
        if not found.series and not found.unreadable:
            raise InputError(f"No DICOM file was found in {', '.join(map(str, paths))}.")
        out.mkdir(parents=True, exist_ok=True)
        for problem in found.unreadable:
            entries.append(_entry(Outcome(status="failed", reason=problem)))
            on_entry(entries[-1])
        models = load_models(config)
        for headers in found.series:
            study_uid, series_uid = text(headers[0], "StudyInstanceUID"), text(headers[0], "SeriesInstanceUID")
            folder = hashlib.sha256(f"{study_uid} {series_uid}".encode()).hexdigest()[:12]
            try:
                outcome = process_series(headers, models, out / folder, forced=forced)
            except OSError:  # a full or read-only disk fails every series alike
                raise
            except Exception as error:
                log.exception("A series could not be processed")
                outcome = Outcome(status="failed", reason=f"An internal error stopped this series: {error!r}")
            entries.append(_entry(outcome, folder, study_uid, series_uid, text(headers[0], "SeriesDescription")))
            on_entry(entries[-1])
    (out / "report.json").write_text(json.dumps({"series": entries}, indent=2) + "\n", encoding="utf-8")


def _entry(
    outcome: Outcome, folder: str = "", study_uid: str = "", series_uid: str = "", description: str = ""
) -> dict[str, Any]:
    result = outcome.result
    details = result.model_dump(include={"measurements", "caveats", "confidence", "model", "runtime"}) if result else {}
    return {
        "study_uid": study_uid,
        "series_uid": series_uid,
        "description": description,
        **outcome.model_dump(include={"kind", "status", "reason", "seconds"}),
        "files": [f"{folder}/{file.name}" for file in result.files] if result else [],
        "landmarks": {},
        "measurements": {},
        **details,
    }
