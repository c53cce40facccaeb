"""The arch and the places of note, for the review page."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from dicom_io.guide import Guide, Spot, packed
from pipelines.canal.frame.heights import PlacedCanal
from pipelines.canal.measurements import foramen_mark
from pipelines.canal.views.panorama import PITCH_MM, SLAB_MM
from pipelines.canal.views.view import View

_STEP_MM, _LEAN_STEP_MM = 0.5, 2.0


def guide_of(view: View) -> Guide:
    arch, panorama = view.arch, view.panorama
    along = np.arange(0, arch.length_mm, _STEP_MM)
    shadows = [255 * shadow for shadow in panorama.shadows]
    alerts = (_spot(alert.sentence, alert.measurement.points[:1]) for alert in view.chart.alerts)
    teeth = (_spot(f"{site.number} (", site.position[None]) for site in view.chart.sites or ())
    return Guide(
        up=arch.up.tolist(),
        step_mm=_STEP_MM,
        stations=arch.points(along, 0, 0).round(3).tolist(),
        outward=arch.outward(along).round(5).tolist(),
        midline_mm=next((float(place) for place in along if view.is_left(place)), arch.length_mm + 1),
        heights_mm=(panorama.heights[0], panorama.heights[-1]),
        lean_mm=ndimage.zoom(panorama.lean, PITCH_MM / _LEAN_STEP_MM, order=1, mode="nearest").round(2).tolist(),
        length_mm=(panorama.shape[1] - 1) * PITCH_MM,
        slab_mm=SLAB_MM,
        shadowed=[canal.segment.label for canal in view.canals],
        layers=packed(np.array([np.nan_to_num(panorama.greys, nan=np.iinfo(np.int16).min), *shadows])),
        window=view.window,
        spots=[*alerts, *teeth, *(spot for canal in view.canals for spot in _on_canal(canal.placed))],
    )


def _on_canal(placed: PlacedCanal) -> Iterator[Spot]:
    canal, name = placed.canal, f"{placed.side} canal"
    ends, kinds = canal.line[[0, -1]], np.array(placed.ends)
    places = {
        f"{name} was not seen": np.reshape([gap.mean(0) for gap in canal.gaps], (-1, 3)),
        f"cuts the {name}": ends[kinds == "edge"],
        f"{name} is lost": ends[kinds == "inside"],
        f"{name} is short": ends,
        f"{name} widens": canal.line[[canal.diameters.argmax()]],
        name: canal.line[[len(canal.line) // 2]],
    }
    yield from (_spot(cue, points) for cue, points in places.items() if len(points))
    if mark := foramen_mark(placed):
        yield Spot(cue=mark.heading, points=mark.measurement.points.round(2).tolist(), is_landmark=True)


def _spot(cue: str, points: np.ndarray) -> Spot:
    return Spot(cue=cue, points=points.round(2).tolist())
