"""Lays out the result sheet. It names no patient, so nothing identifying is burned in."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dicom_io.findings import Findings
from dicom_io.volume import Volume
from pipelines.pictures.planes import draw_plane
from pipelines.pictures.solid import Solid

PANEL = (480, 420)
_GUTTER, _HEADER, _FOOTER = 12, 56, 40
_PAGE, _CARD = (13, 16, 21), (24, 29, 37)
_INK, _FAINT, _WARNING = (236, 240, 245), (150, 160, 174), (255, 150, 120)
_PLANES = {"Axial": ((1, 0, 0), (0, 1, 0)), "Coronal": ((1, 0, 0), (0, 0, -1)), "Sagittal": ((0, 1, 0), (0, 0, -1))}
_VIEWS = {"From the front right": (-32, 18), "From the left": (78, 6)}  # degrees round the patient, and above
_LETTERS = ("RL", "AP", "FH")


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _camera(azimuth_deg: float, elevation_deg: float) -> np.ndarray:
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    right = np.array([np.cos(azimuth), np.sin(azimuth), 0])
    sight = np.array([-np.sin(azimuth) * np.cos(elevation), np.cos(azimuth) * np.cos(elevation), -np.sin(elevation)])
    return np.array([right, np.cross(sight, right), sight])


def draw_sheet(volume: Volume, findings: Findings, provenance: Sequence[str]) -> np.ndarray:
    solid = Solid(findings.segments, volume.geometry)
    points = solid.surface_points
    middle = (points.min(0) + points.max(0)) / 2
    mm_per_pixel = float(np.ptp(points, axis=0).max() + 36) / min(PANEL)
    # Axial through the body, coronal through the highest and rearmost bone (the joints), sagittal through the chin.
    through = {
        "Axial": (2, np.percentile(points[:, 2], 42)),
        "Coronal": (1, np.median(points[(reach := points @ (0, 1, 1)) >= np.percentile(reach, 96), 1])),
        "Sagittal": (0, np.median(points[points[:, 1] <= np.percentile(points[:, 1], 3), 0])),
    }
    panels = []
    for title, directions in _PLANES.items():
        centre, camera = middle.copy(), np.array(directions, float)
        centre[through[title][0]] = through[title][1]
        plane = draw_plane(
            volume, findings.segments, centre=centre, camera=camera, size=PANEL, mm_per_pixel=mm_per_pixel
        )
        panels.append(_annotated(plane, title, camera, mm_per_pixel))
    for title, angles in _VIEWS.items():
        camera = _camera(*angles)
        panels.append(_annotated(solid.render(camera, PANEL, _CARD), title, camera, None))
    return _compose([*panels, _numbers(findings, provenance)], findings)


def _compose(panels: Sequence[Image.Image], findings: Findings) -> np.ndarray:
    width, height = PANEL
    page_width = 3 * width + 4 * _GUTTER
    notes = [line for caveat in findings.caveats for line in _wrap(caveat, 18, page_width - 4 * _GUTTER)]
    notes_top = _HEADER + 2 * (height + _GUTTER)
    page = Image.new("RGB", (page_width, notes_top + 26 * len(notes) + _FOOTER), _PAGE)
    pen = ImageDraw.Draw(page)
    pen.text((_GUTTER + 4, _HEADER / 2), findings.title, _INK, _font(28), "lm")
    pen.text((page_width - _GUTTER - 4, _HEADER / 2), "Machine-made and unverified", _WARNING, _font(20), "rm")

    for number, panel in enumerate(panels):
        page.paste(panel, (_GUTTER + number % 3 * (width + _GUTTER), _HEADER + number // 3 * (height + _GUTTER)))
    for number, line in enumerate(notes):
        pen.text((_GUTTER + 4, notes_top + 26 * number), line, _WARNING, _font(18))
    footer = "Check the outline against the source images before use. jawnode is not a certified medical device."
    pen.text((_GUTTER + 4, page.height - _FOOTER / 2), footer, _FAINT, _font(15), "lm")
    return np.asarray(page)


def _letters(direction: np.ndarray) -> str:
    strongest = np.argsort(-np.abs(direction))
    return "".join(_LETTERS[axis][int(direction[axis] > 0)] for axis in strongest if abs(direction[axis]) > 0.4)


def _annotated(pixels: np.ndarray, title: str, camera: np.ndarray, mm_per_pixel: float | None) -> Image.Image:
    panel = Image.fromarray(pixels)
    width, height = panel.size
    pen = ImageDraw.Draw(panel)
    write = partial(pen.text, fill=_INK, font=_font(17), stroke_width=2, stroke_fill=(0, 0, 0))
    write((10, 8), title)
    right, down = camera[:2]
    write((8, height / 2), _letters(-right), anchor="lm")
    write((width - 8, height / 2), _letters(right), anchor="rm")
    write((width / 2, 10), _letters(-down), anchor="mt")
    write((width / 2, height - 8), _letters(down), anchor="mb")
    if mm_per_pixel:
        pen.line([(12, height - 12), (12 + 20 / mm_per_pixel, height - 12)], _INK, 2)
        write((12, height - 18), "20 mm", anchor="lb", font=_font(14))
    return panel


def _numbers(findings: Findings, provenance: Sequence[str]) -> Image.Image:
    card = Image.new("RGB", PANEL, _CARD)
    pen = ImageDraw.Draw(card)
    pen.text((24, 22), "Volumes", _FAINT, _font(17))
    top = 74
    for segment in findings.segments:
        pen.rounded_rectangle((24, top - 9, 42, top + 9), 4, segment.colour)
        pen.text((56, top), segment.label, _INK, _font(22), "lm")
        pen.text((PANEL[0] - 24, top), f"{segment.volume_mm3 / 1000:.1f} mL", _INK, _font(26), "rm")
        top += 48
    if count := len(findings.caveats):
        pen.text((24, top), f"{count} caveat{'s' * (count > 1)}: see below", _WARNING, _font(20), "lm")
    lines = [line for fact in provenance for line in _wrap(fact, 16, PANEL[0] - 48)]
    for number, line in enumerate(lines):
        pen.text((24, PANEL[1] - 16 - 24 * (len(lines) - number)), line, _FAINT, _font(16))
    return card


def _wrap(sentence: str, size: int, width: int) -> list[str]:
    lines = [""]
    for word in sentence.split():
        if lines[-1] and _font(size).getlength(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines
