"""From a CBCT's canals to all that is drawn, measured and said of them, whether a model or a reviewer traced them."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from dicom_io.findings import Code, Declined, Findings, Segment
from dicom_io.volume import Geometry, Volume
from pipelines.canal import plausibility
from pipelines.canal.canal_map import CanalMap
from pipelines.canal.chart.charting import Dentition
from pipelines.canal.course import Canal
from pipelines.canal.frame.heights import PlacedCanal
from pipelines.canal.frame.upward import arch_of
from pipelines.canal.labels import LEFT, RIGHT
from pipelines.canal.laterality import Side, lies_over_the_teeth
from pipelines.canal.measurements import foramen_mark, measure
from pipelines.canal.other_structures import kept_apart, outlined
from pipelines.canal.pieces import confidence_in, field_of, find_pieces
from pipelines.canal.plausibility import Checked
from pipelines.canal.sightings import sightings_in
from pipelines.canal.summary import summarised
from pipelines.canal.surroundings import Scene
from pipelines.canal.views.guide import guide_of
from pipelines.canal.views.series import cut_sections
from pipelines.canal.views.sheet import draw_sheet
from pipelines.canal.views.view import View
from pipelines.geometry.fields import Field
from pipelines.geometry.segments import segment_of
from pipelines.geometry.slice_checks import reaches_an_end
from pipelines.geometry.upright import Upright
from pipelines.pictures.style import Colour

LOOKS: dict[Side, tuple[str, Colour]] = {"right": (RIGHT, (255, 196, 92)), "left": (LEFT, (110, 214, 255))}
UPSIDE_DOWN = Declined(
    "refused",
    "The anatomy contradicts the orientation in the headers: the teeth lie below the canal, so left cannot be told "
    "from right. Correct the patient's orientation at the scanner, and send it again.",
)
_CANAL = Code("7854005", "SCT", "Mandibular canal")
_LEAST_CONFIDENCE = 0.7
_MOST_CANAL_MM3 = 6000  # both together hold about 900


class Interpreter:
    """Of one scan. It outlines each tooth and canal once, as a reviewer's next step leaves most of them alone."""

    def __init__(self, volume: Volume, jaw: Field) -> None:
        self._volume, self.scene = volume, Scene(Upright(volume), jaw)
        self.outline_of = cache(self.scene.outline_of)
        self._drawn = lru_cache(maxsize=4)(partial(_drawn, self.scene))

    def trace(self, found: CanalMap) -> tuple[Checked, float] | Declined:
        """The model's canals, and its confidence in them."""
        sightings = sightings_in(found.canals)
        if sum(len(sighting.inside) * sighting.voxel_mm3 for sighting in sightings) > _MOST_CANAL_MM3:
            return Declined("refused", "Far more of this scan looks like canal than any jaw holds.")
        with ThreadPoolExecutor(2) as pool:
            apart = pool.map(partial(find_pieces, upright=self.scene.upright), sightings)
        if isinstance(checked := plausibility.check([it for own in apart for it in own], self.scene), Declined):
            return checked
        if self._is_upside_down(found, checked):
            return UPSIDE_DOWN
        confidence = min(confidence_in(canal.pieces) for canal in checked.canals.values())
        if confidence < _LEAST_CONFIDENCE:
            return Declined("refused", f"The network is unsure of a canal (mean probability {confidence:.2f}).")
        return checked, confidence

    def _is_upside_down(self, found: CanalMap, checked: Checked) -> bool:
        outlines = map(self.outline_of, found.every_tooth)
        middles = np.reshape([outline.mean(0) for outline in outlines if len(outline)], (-1, 3))
        return any(lies_over_the_teeth(canal, middles) for canal in checked.canals.values())

    def findings(
        self, found: CanalMap, checked: Checked, confidence: float, *, is_draft: bool = False
    ) -> Findings | Declined:
        """A draft has no meshes, and no segments but the canals."""
        if self._is_upside_down(found, checked):
            return UPSIDE_DOWN
        with ThreadPoolExecutor(1) as pool:  # meshing the bone and the teeth takes as long as all the measuring
            others = None if is_draft else pool.submit(outlined, found, self.scene.upright)
            return self._measured(found, checked, confidence, others)

    def _measured(
        self, found: CanalMap, checked: Checked, confidence: float, others: Future[list[Segment]] | None
    ) -> Findings | Declined:
        volume, scene = self._volume, self.scene
        with ThreadPoolExecutor(2) as pool:
            outlines = pool.map(lambda pair: self._drawn(*pair, others is not None), checked.canals.items())
            arch = arch_of(checked.canals, scene)
            drawn, walls = zip(*outlines, strict=True)
        if len(segments := [segment for segment in drawn if segment]) < len(drawn):
            return Declined("refused", "A canal is too thin to be drawn in voxels of this size.")
        placed = {
            side: PlacedCanal.of(side, canal, wall, arch, scene)
            for (side, canal), wall in zip(checked.canals.items(), walls, strict=True)
        }
        dentition = Dentition(found, [self.outline_of(each) for each in found.every_tooth], placed, arch, scene)
        chart = dentition.chart()
        canals = [
            measure(segment, canal, dentition.obstacles, chart.rows, scene)
            for segment, canal in zip(segments, placed.values(), strict=True)
        ]
        beside = kept_apart(others.result(), found, dentition.teeth, scene.upright, taken=segments) if others else []
        has_teeth = chart.sites is not None
        view = View(volume, scene, arch, canals, chart, dentition.teeth)
        findings = Findings(
            "Canals and teeth" if has_teeth else "Mandibular canals",
            (*segments, *beside),
            (*checked.caveats, *(caveat for canal in canals for caveat in canal.caveats), *chart.caveats),
            confidence,
            more_may_arrive=any(reaches_an_end(segment, volume.geometry) for segment in segments),
            draw=partial(draw_sheet, view),
            measurements=tuple(measurement for canal in canals for measurement in canal.measurements),
            notes=(*(note for canal in canals for note in canal.notes), *chart.notes),
            is_partial=checked.is_partial,
            teeth=chart.sites,
            alerts=chart.alerts,
            marks=tuple(mark for canal in placed.values() if has_teeth and (mark := foramen_mark(canal))),
            cut_sections=partial(cut_sections, view),
            guide=partial(guide_of, view),
        )
        return summarised(findings)


def _drawn(scene: Scene, side: Side, canal: Canal, is_meshed: bool) -> tuple[Segment | None, np.ndarray]:
    """Its segment, and points on its wall."""
    field, (label, colour) = field_of(canal.drawn), LOOKS[side]
    segment = segment_of(field, scene.upright, label, _CANAL, colour, side=side, meshed=is_meshed)
    return segment, scene.outline_of(field)


def noting_missing_slices(findings: Findings, geometry: Geometry) -> Findings:
    if not geometry.gaps.size:
        return findings
    caveat = "Slices are missing from the series, away from the mandible."
    return replace(findings, caveats=(*findings.caveats, caveat), more_may_arrive=True)
