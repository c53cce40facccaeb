"""One decoded scan, and the images that are drawn of it. This runs in a child process."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dicom_io.errors import InputError
from dicom_io.findings import Declined
from dicom_io.guide import Guide, unpacked
from dicom_io.reading.headers import intact_headers
from dicom_io.reading.segmentation import Segmentation
from dicom_io.reading.volume.series import SeriesReader
from dicom_io.reading.volume.source import Source
from dicom_io.volume import Geometry
from node.viewing.bricks import Bricks
from node.viewing.orders import NO_RESULT, Framing, Plane, ScanFacts, SegmentFacts, Shown, Unrolled
from node.viewing.overlay import Layer, layers_of
from pipelines.pictures import planes

_MOST_SAMPLES = 1_000_000
_OTHER_IMAGES = "The result is not drawn: the series' images have changed since it was made."
_UNPLACED = "The file places only one slice, so the order of the others is not known: the views may be mirrored."


@dataclass(frozen=True, eq=False)
class _Overlaid:
    geometry: Geometry
    is_reversed: bool
    layers: list[tuple[int, Layer]]  # each with the number of its file
    guide: Guide | None = None
    panorama: Sequence[Image.Image] = ()
    warnings: tuple[str, ...] = ()


class Scan:
    def __init__(self, files: Sequence[Path], folder: Path, least_free_gb: float, first: Shown = NO_RESULT) -> None:
        """The `first` result to be shown is read while the voxels are laid out."""
        source = _read(files)
        voxels = source.volume.voxels
        if shutil.disk_usage(folder).free - 2 * voxels.nbytes < least_free_gb * 1e9:
            raise InputError("The scan cannot be shown: the node's disk is nearly full, and new images come first.")
        self._folder, self._warnings = folder, source.caveats
        black, white = np.percentile(voxels[::4, ::8, ::8], (1, 99.8))
        self._window = float(black), float(max(white, black + 1))
        ways = [source] if source.volume.placed_slice is None else [source, source.reversed()]
        self._ways = [(way.volume.geometry, list(way.frames)) for way in ways]
        self._overlaid = lru_cache(maxsize=3)(self._overlay)
        self._touched: list[Bricks] = []
        with ThreadPoolExecutor(1) as pool:
            bricks = pool.submit(Bricks, voxels, folder)
            self._overlaid(first)
        self._voxels = bricks.result()

    def _overlay(self, shown: Shown) -> _Overlaid:
        files = [Segmentation(path) for path in shown.segmentations]
        for way, (geometry, frames) in enumerate(self._ways):
            if files and all(file.slices_among(frames) is not None for file in files):
                layers = [
                    (number, it) for number, file in enumerate(files) for it in layers_of(file, frames, self._folder)
                ]
                guide = Guide.model_validate_json(shown.guide.read_bytes()) if shown.guide else None
                panorama = [Image.fromarray(it.astype(np.float32)) for it in unpacked(guide.layers)] if guide else []
                return _Overlaid(geometry, bool(way), layers, guide, panorama)
        doubts = {_OTHER_IMAGES: bool(files), _UNPLACED: len(self._ways) > 1}
        warnings = (*(doubt for doubt, applies in doubts.items() if applies), *self._warnings)
        return _Overlaid(self._ways[0][0], False, [], warnings=warnings)

    def facts(self, shown: Shown) -> ScanFacts:
        overlaid = self._overlaid(shown)
        geometry, guide = overlaid.geometry, overlaid.guide

        def box(window: Sequence[slice]) -> dict[str, Any]:
            corners = geometry.to_patient(np.array([*product(*((it.start, it.stop - 1) for it in window))], float))
            return {"low": corners.min(0).tolist(), "high": corners.max(0).tolist()}

        return ScanFacts(
            **box([slice(0, count) for count in geometry.shape]),
            voxel_mm=geometry.spacing_mm.tolist(),
            steps_mm=geometry.spacing_mm[np.abs(geometry.axes).argmax(0)].tolist(),
            window=self._window,
            warnings=list(overlaid.warnings),
            segments=[
                SegmentFacts(label=it.label, colour=it.outline.colour, series=number, **box(it.outline.window))
                for number, it in overlaid.layers
            ],
            guide=guide and guide.model_copy(update={"layers": b""}),
        )

    def plane(self, shown: Shown, order: Plane) -> bytes:
        overlaid, size = self._overlaid(shown), (order.width, order.height)
        geometry, layers = overlaid.geometry, _chosen(overlaid, order)
        finest = order.mm_per_pixel * max(1, np.sqrt(order.width * order.height / _MOST_SAMPLES))
        pitch_mm = max(order.pitch_mm, finest, geometry.spacing_mm.min() / 2)
        camera = np.array([order.right, order.down])
        indices = planes.plane_indices(geometry, np.array(order.centre), camera, size, order.mm_per_pixel, pitch_mm)

        def stored(places: np.ndarray) -> np.ndarray:
            if overlaid.is_reversed:
                places = np.vstack([geometry.shape[0] - 1 - places[:1], places[1:]])
            return self._voxels.at(places)

        self._touched = [self._voxels, *(layer.mask for layer in layers)]
        greys, outlines = planes.greys_at(stored, geometry, indices), [layer.outline for layer in reversed(layers)]
        return _jpeg(planes.paint(greys, indices, outlines, size, (order.black, order.white)))

    def panorama(self, shown: Shown, order: Unrolled) -> bytes:
        overlaid = self._overlaid(shown)
        if not (guide := overlaid.guide):
            raise InputError("Only a CBCT's result has a panoramic view.")
        (greys, *shadows), size = overlaid.panorama, (order.width, order.height)
        pitch_mm = guide.length_mm / (greys.width - 1)
        scale = order.mm_per_pixel / pitch_mm
        centre = np.array([order.along_mm, guide.heights_mm[0] - order.height_mm]) / pitch_mm + 0.5
        left, top = centre - scale * np.array(size) / 2

        def framed(values: np.ndarray) -> Image.Image:
            moved = (scale, 0, left, 0, scale, top)
            return Image.fromarray(values).transform(size, Image.Transform.AFFINE, moved, Image.Resampling.BILINEAR)

        picture = np.array(framed(planes.windowed(np.asarray(greys), (order.black, order.white))).convert("RGB"))
        colours = {layer.label: layer.outline.colour for layer in _chosen(overlaid, order)}
        for label, shadow in zip(guide.shadowed, shadows, strict=True):
            if label in colours:
                shares = np.asarray(framed(np.asarray(shadow).astype(np.uint8))) / np.float32(255)
                planes.draw_shadow(picture, shares, colours[label])
        return _jpeg(picture)

    def rest(self) -> None:
        """Between two images."""
        while self._touched:
            self._touched.pop().let_go()


def _read(files: Sequence[Path]) -> Source:
    headers = intact_headers(files)
    source = SeriesReader(headers).read() if headers else Declined("refused", "None of its files can be read.")
    if isinstance(source, Declined):
        raise InputError(f"The scan cannot be shown. {source.reason}")
    return source


def _chosen(overlaid: _Overlaid, order: Framing) -> list[Layer]:
    return [layer for index, (_, layer) in enumerate(overlaid.layers) if index in order.outline]


def _jpeg(picture: np.ndarray) -> bytes:
    """With colour at full resolution, since an outline is two pixels wide."""
    Image.fromarray(picture).save(encoded := BytesIO(), "JPEG", quality=92, subsampling=0)
    return encoded.getvalue()
