"""Findings as files. Drawing is mostly outside the GIL and encoding mostly inside it, so the two run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from pydicom import Dataset

from dicom_io import guide
from dicom_io.findings import Findings, ObjectKind, slug_of
from dicom_io.reading.radiograph.image import RadiographSource
from dicom_io.reading.volume.source import Source
from dicom_io.volume import Geometry
from dicom_io.writers import markups
from dicom_io.writers.context import Context, Origin
from dicom_io.writers.cross_sections import write_cross_sections
from dicom_io.writers.encapsulated_stl import stl_bytes, write_stls
from dicom_io.writers.presentation_state import write_presentation
from dicom_io.writers.secondary_capture import write_capture
from dicom_io.writers.segmentation import write_segs
from dicom_io.writers.segments import series_of
from dicom_io.writers.sr.radiograph import write_radiograph_report
from dicom_io.writers.sr.volume import write_report
from dicom_io.writers.surface_segmentation import write_surfaces
from node.index.outcome import ResultFile
from pipelines.pictures.sheet import Sheet


class Written(NamedTuple):
    files: tuple[ResultFile, ...] = ()
    masks: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()
    figure: tuple[int, int, int, int] | tuple[()] = ()  # where the picture shows images


@dataclass(frozen=True)
class Encoder:
    folder: Path
    exports: bool
    suffix: str = ""  # tells apart the images of one series, and the parts of their findings
    requested: frozenset[ObjectKind] = frozenset()

    def for_part(self, context: Context[Origin]) -> "Encoder":
        return replace(self, suffix=f"{self.suffix}-{context.part}") if context.part else self

    def volume(self, findings: Findings, context: Context[Source]) -> Written:
        own, geometry = self.for_part(context), context.source.volume.geometry

        def outlines() -> Written:
            segs = write_segs(findings, context)
            return Written(own._save("seg", segs) + own._save("sr", [write_report(findings, segs, context)]))

        def meshes() -> Written:
            surfaces = own._save("surface", write_surfaces(findings, context))
            stls = own._save("stl", write_stls(findings, context))
            return Written(surfaces + stls, exports=own.plain_shapes(findings, geometry, context.marking))

        def capture() -> Written:
            return own._capture(draw(findings, context, describe(geometry)), findings, context)

        def sections() -> Written:
            if "sections" not in self.requested or findings.cut_sections is None:
                return Written()
            return Written(own._save("sections", write_cross_sections(findings.cut_sections(), context)))

        def for_review() -> Written:
            if findings.guide and not self.exports:
                (self.folder / guide.FILE_NAME).write_text(findings.guide().model_dump_json())
            return Written()

        return side_by_side(outlines, capture, meshes, sections, for_review)

    def radiograph(self, findings: Findings, context: Context[RadiographSource]) -> Written:
        own = self.for_part(context)

        def annotations() -> Written:
            report = own._save("sr", [write_radiograph_report(findings, context)])
            return Written(report + own._save("pr", [write_presentation(findings, context)]))

        picture = draw(findings, context)  # first: its many short steps would each wait for the writers
        return side_by_side(annotations, lambda: own._capture(picture, findings, context))

    def plain_shapes(self, findings: Findings, geometry: Geometry, marking: str) -> tuple[str, ...]:
        """Prints and curves are in no DICOM object, so the service keeps these files too."""
        segments = [(it, series.nature) for series in series_of(findings) for it in series.segments if it.surface]
        return (
            *(
                self._export(segment.label, ".stl", stl_bytes(segment, geometry, marking, nature))
                for segment, nature in (segments if self.exports else ())
            ),
            *(self._export(it.label, ".stl", stl_bytes(it, geometry, marking)) for it in findings.prints),
            *(self._export(it.label, markups.ENDING, markups.markups_bytes(it, marking)) for it in findings.curves),
        )

    def _export(self, label: str, ending: str, content: bytes) -> str:
        (self.folder / (name := f"{slug_of(label)}{self.suffix}{ending}")).write_bytes(content)
        return name

    def plain_picture(self, picture: np.ndarray) -> Written:
        written = Written(figure=picture.figure if isinstance(picture, Sheet) else ())
        if not self.exports:
            return written
        name = f"overview{self.suffix}.png"
        Image.fromarray(picture).save(self.folder / name, compress_level=1)
        return written._replace(exports=(name,))

    def _capture(self, picture: np.ndarray, findings: Findings, context: Context[Origin]) -> Written:
        files = self._save("sc", [write_capture(np.asarray(picture), findings, context)])
        return self.plain_picture(picture)._replace(files=files)

    def _save(self, kind: ObjectKind, datasets: Sequence[Dataset]) -> tuple[ResultFile, ...]:
        return tuple(
            saved(dataset, kind, self.folder / f"{kind}{self.suffix}{f'-{number}' * (number > 1)}.dcm")
            for number, dataset in enumerate(datasets, 1)
        )


def saved(dataset: Dataset, kind: ObjectKind, path: Path) -> ResultFile:
    dataset.save_as(path, enforce_file_format=True)
    return ResultFile(name=path.name, kind=kind, sop_uid=dataset.SOPInstanceUID, series_uid=dataset.SeriesInstanceUID)


def describe(geometry: Geometry) -> str:
    step, row, column = geometry.spacing_mm
    return f"Source: {geometry.shape[0]} slices of {column:.2f} x {row:.2f} x {step:.2f} mm"


def draw(findings: Findings, context: Context[Origin], *source: str) -> np.ndarray:
    assert findings.draw is not None
    replaces = ["Replaces an earlier result"] if context.replaces else []
    makers = [f"Model: {context.algorithm} {context.model_version}", f"Runtime: {context.runtime}"]
    return findings.draw(findings, [*replaces, *source, *makers])


def side_by_side(*jobs: Callable[[], Written]) -> Written:
    with ThreadPoolExecutor(len(jobs)) as pool:
        parts = list(pool.map(lambda job: job(), jobs))
    return Written(*(sum(field, ()) for field in zip(*parts, strict=True)))
