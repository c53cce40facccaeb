"""A result's segments, read back from its Segmentation objects: the reviewer sees what a PACS would get."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from highdicom.color import CIELabColor

from dicom_io.reading.segmentation import Segmentation
from dicom_io.reading.volume.frames import Frame
from node.viewing.bricks import Bricks
from pipelines.pictures.planes import Outline


@dataclass(frozen=True)
class Layer:
    label: str
    outline: Outline
    mask: Bricks


def layers_of(stored: Segmentation, frames: list[Frame], folder: Path) -> Iterator[Layer]:
    for segment in stored.segments(frames):
        bricks = Bricks(np.pad(segment.mask.view(np.uint8), 1), folder)  # so that an outline closes at its box
        window = tuple(slice(part.start - 1, part.stop + 1) for part in segment.window)
        colour = CIELabColor.from_dicom_value(segment.cielab).to_rgb(clip=True)
        yield Layer(segment.label, Outline(colour, window, bricks.at), bricks)
