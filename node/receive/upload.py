"""From an uploaded file to DICOM files in the spool. What unpacks or decodes runs in a child process."""

import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, cast
from zipfile import is_zipfile

from pydicom import Dataset

from dicom_io.errors import InputError
from dicom_io.reading.discovery import find_series
from dicom_io.reading.headers import read_header
from dicom_io.reading.radiograph.from_picture import is_picture
from node.index.tables import storable
from node.receive.indexing import TEXTS, index_values
from node.receive.pictures import wrap_picture
from node.storage.spool import sync

_PREVIEW_PIXELS = 512  # along the shorter side
_MOST_AMONG_DICOM = 10


@dataclass(frozen=True)
class UploadedSeries:
    study_uid: str
    uid: str
    texts: dict[str, str]
    files: dict[str, str]  # their names in the folder, by SOP Instance UID


@dataclass(frozen=True)
class Unpacked:
    series: list[UploadedSeries]
    problems: list[str]


def take_upload(file: Path, folder: Path, mm_per_pixel: float | None, in_child: Callable[..., Any]) -> Unpacked:
    """A cephalogram mostly comes as one file, and should not wait a second for the child that `unpack_upload` needs."""
    name = iter([folder / "000.dcm"])
    try:
        series = _keep([read_header(file)], name)
    except InputError:
        if not is_picture(file) or is_zipfile(file):
            return cast(Unpacked, in_child(unpack_upload, file, folder, mm_per_pixel))
        try:
            series = _keep_picture(in_child(wrap_picture, file, file.parent, mm_per_pixel), file.name, name)
        except InputError as error:
            return Unpacked([], [f"{file.name}: {str(error).rstrip('.')}."])
    _tidy_up(file.parent, folder)
    return Unpacked([series], [])


def _tidy_up(scratch: Path, folder: Path) -> None:
    shutil.rmtree(scratch)
    for path in (*folder.iterdir(), folder, folder.parent, folder.parent.parent):
        sync(path)


def unpack_upload(file: Path, folder: Path, mm_per_pixel: float | None) -> Unpacked:
    """As `jawnode run` reads it. The file's own folder is scratch, and is removed."""
    scratch, names = file.parent, (folder / f"{number:03}.dcm" for number in count())
    found = find_series([file], scratch, is_other=is_picture)
    kept, (pictures, problems) = [], _sort_out(found.among_dicom)
    problems = [*found.unreadable, *problems]
    for headers in found.series:
        try:
            kept.append(_keep(headers, names))
        except InputError as error:
            problems.append(f"A series was left out: {error}.")
    for name, path in (found.others | pictures).items():
        try:
            kept.append(_keep_picture(wrap_picture(path, scratch, mm_per_pixel), name, names))
        except InputError as error:
            problems.append(f"{name}: {error}.")
    _tidy_up(scratch, folder)
    return Unpacked(kept, [problem.replace(f"{scratch}/", "").replace(", NIfTI and NRRD", "") for problem in problems])


def _sort_out(among_dicom: dict[str, Path]) -> tuple[dict[str, Path], list[str]]:
    """Those that may be radiographs, and why the others are left out. A disc has a preview of every slice."""
    large = {name: path for name, path in among_dicom.items() if not _is_small(path)}
    small = [name for name in among_dicom if name not in large]
    problems = [f"{name} is small and lies among DICOM, so it was taken for a preview and left out." for name in small]
    if len(large) <= _MOST_AMONG_DICOM:
        return large, problems
    many = f"{len(large)} pictures among DICOM were taken for previews and left out. Upload a cephalogram on its own."
    return {}, [many, *problems]


def _is_small(path: Path) -> bool:
    from PIL import Image

    try:
        with Image.open(path, formats=("PNG", "JPEG", "TIFF")) as picture:
            return min(picture.size) <= _PREVIEW_PIXELS
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):  # reading it will say what is wrong
        return False


def _keep_picture(wrapped: Path, name: str, names: Iterator[Path]) -> UploadedSeries:
    series = _keep([read_header(wrapped)], names)
    series.texts["description"] = series.texts["file_name"] = storable(re.split("[/:]", name)[-1])[-255:]
    return series


def _keep(headers: list[Dataset], names: Iterator[Path]) -> UploadedSeries:
    every = [index_values(header, "") for header in headers]
    files: dict[str, str] = {}
    for header, values in zip(headers, every, strict=True):
        name = Path(header.filename).rename(next(names)).name
        # Of two files under one UID the pipelines must see both, to tell copies from a contradiction.
        files[values["sop_uid"] + f" {name}" * (values["sop_uid"] in files)] = name
    return UploadedSeries(every[0]["study_uid"], every[0]["series_uid"], {key: every[0][key] for key in TEXTS}, files)
