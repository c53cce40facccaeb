"""A CBCT's result sheet, as dentists read it: a panoramic reformat, lettered cross-sections, and the numbers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from string import ascii_uppercase

import numpy as np
from PIL import Image, ImageDraw

from dicom_io.findings import Findings
from models.nnunet.structures import MANDIBLE, SKULL
from pipelines.canal.measurements import Measured
from pipelines.canal.views import cuts
from pipelines.canal.views.panorama import PITCH_MM, SLAB_MM
from pipelines.canal.views.table import draw_table, number_of
from pipelines.canal.views.view import View
from pipelines.pictures.marks import draw_ruler
from pipelines.pictures.planes import draw_shadow
from pipelines.pictures.sheet import GUTTER, compose, stacked, tiled
from pipelines.pictures.style import CARD, FAINT, INK, WARNING, wrap, write

_WIDTH = cuts.COUNT * (cuts.SIZE[0] + GUTTER) - GUTTER
_PANORAMA_HEIGHT, _NUMBERS_HEIGHT = 520, 160
_BLACK = (0, 0, 0)


def draw_sheet(view: View, findings: Findings, provenance: Sequence[str]) -> np.ndarray:
    chosen = dict(zip(ascii_uppercase, cuts.choose_cuts(view), strict=False))
    outlined = [segment for segment in findings.segments if segment.label not in (MANDIBLE, SKULL)][::-1]
    with ThreadPoolExecutor(1) as pool:
        overview = pool.submit(_overview, view, chosen)
        sections = tiled([cuts.draw_cut(view, cut, name, outlined) for name, cut in chosen.items()], cuts.COUNT)
    table = [draw_table(findings.teeth, _WIDTH)] if findings.teeth else []
    figure = stacked(overview.result(), sections)
    return compose(reduce(stacked, [figure, *table, _numbers(view.canals, provenance)]), findings, figure.size)


def _overview(view: View, chosen: dict[str, cuts.Cut]) -> Image.Image:
    panorama, window = view.panorama, view.window
    zoom = min(_PANORAMA_HEIGHT / panorama.shape[0], _WIDTH / panorama.shape[1])
    size = (int(panorama.shape[1] * zoom), int(panorama.shape[0] * zoom))
    corner = np.array([(_WIDTH - size[0]) // 2, (_PANORAMA_HEIGHT - size[1]) // 2])

    def enlarged(values: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BICUBIC))

    def spots(points: np.ndarray) -> np.ndarray:
        return np.asarray(corner + (panorama.place(points) + 0.5) * zoom)

    greys = np.interp(np.nan_to_num(panorama.greys, nan=window[0]), window, (0, 255)).astype(np.uint8)
    pixels = np.repeat(enlarged(greys)[..., None], 3, 2)
    for measured, shadow in zip(view.canals, panorama.shadows, strict=True):
        draw_shadow(pixels, enlarged(shadow), measured.segment.colour)
    panel = Image.new("RGB", (_WIDTH, _PANORAMA_HEIGHT), _BLACK)
    panel.paste(Image.fromarray(pixels), (int(corner[0]), int(corner[1])))

    pen, floor, per_mm, arch = ImageDraw.Draw(panel), _PANORAMA_HEIGHT, zoom / PITCH_MM, view.arch
    for name, cut in chosen.items():
        x, y = spots(arch.points(cut.along, 0, arch.canal_height(cut.along))[None])[0]
        pen.line([(x, y + 4 * per_mm), (x, floor - 30)], FAINT)
        write(panel, (x, floor - 8), name, cut.colour, 17, "mb", outline=2)
    for measured in view.canals:
        if measured.to_crest and view.chart.sites is None:
            draw_ruler(panel, spots(measured.to_crest.points))
        lowest = spots(measured.placed.canal.line)[:, 1].max()
        for ends in measured.placed.canal.gaps:
            x, y = spots(ends).mean(0)
            write(panel, (x, y - 3 * per_mm), "not seen", WARNING, 17, "mb", outline=2)
        if measured.placed.foramen is not None:
            x, y = spots(measured.placed.foramen[None])[0]
            _ring(panel, x, y, 2.2 * per_mm, INK)
            write(panel, (x, lowest + 3 * per_mm), "mental foramen", INK, 14, "mt", outline=2)
    for site in view.chart.sites or ():
        if height := site.measurements.get("height_mm"):
            draw_ruler(panel, spots(height.points))
        if site.is_present:
            crown = view.teeth[site.number]
            top = arch.points(crown.along, 0, crown.places.height.max() - 4)
            write(panel, tuple(spots(top[None])[0]), number_of(site), WARNING if site.is_contact else INK, 17, "mm", 2)
        elif site.measurements:
            write(panel, tuple(spots(site.position[None] + 3 * arch.up)[0]), f"({number_of(site)})", FAINT, 15, "mm", 2)
    for alert in view.chart.alerts:
        x, y = spots(alert.measurement.points[:1])[0]
        _ring(panel, x, y, 3 * per_mm, WARNING)
    write(panel, (10, 8), f"Panoramic reformat in the jaw's own frame, {SLAB_MM:.0f} mm slab", INK, 17, "la", outline=2)
    write(panel, (14, floor / 2), "R", INK, 34, "lm", outline=2)
    write(panel, (_WIDTH - 14, floor / 2), "L", INK, 34, "rm", outline=2)
    pen.line([(_WIDTH - 12 - 20 * per_mm, 34), (_WIDTH - 12, 34)], INK, 2)
    write(panel, (_WIDTH - 12, 8), "20 mm", INK, 14, "ra", outline=2)
    return panel


def _ring(panel: Image.Image, x: float, y: float, radius: float, colour: tuple[int, int, int]) -> None:
    for fill, width, size in ((_BLACK, 4, radius + 1), (colour, 2, radius)):
        ImageDraw.Draw(panel).ellipse((x - size, y - size, x + size, y + size), None, fill, width)


def _numbers(canals: Sequence[Measured], provenance: Sequence[str]) -> Image.Image:
    card, column = Image.new("RGB", (_WIDTH, _NUMBERS_HEIGHT), CARD), _WIDTH // 3
    for left, measured in zip((24, column + 24), canals, strict=False):
        write(card, (left, 28), measured.segment.label, measured.segment.colour, 22)
        for row, found in enumerate(measured.measurements):
            write(card, (left, 68 + 32 * row), found.name, INK, 18)
            write(card, (left + column - 56, 68 + 32 * row), f"{found.value:.1f} mm", INK, 22, "rm")
    for row, line in enumerate(line for fact in provenance for line in wrap(fact, 15, column - 48)):
        write(card, (2 * column + 24, 14 + 20 * row), line, FAINT, 15, "la")
    return card
