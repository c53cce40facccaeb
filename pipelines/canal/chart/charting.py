"""Every tooth and gap that the scan shows, with what must be said of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from dicom_io.findings import Callout, Measurement, ToothSite
from pipelines.canal.canal_map import CanalMap
from pipelines.canal.chart.gaps import gap_at, is_crowned, sites_along, usual_width_mm
from pipelines.canal.chart.roots import CONTACT_MM, Approach, Body, approach
from pipelines.canal.frame.arch import Arch
from pipelines.canal.frame.heights import Obstacles, PlacedCanal
from pipelines.canal.labels import TEETH, side_of_tooth, tooth_label, tooth_name
from pipelines.canal.laterality import Side
from pipelines.canal.surroundings import Scene
from pipelines.wording import listed

TO_CANAL = "Root to canal"
_PREMOLAR = 4
_OWN_CANAL_MM = 12  # a back tooth this near to a canal is of that canal's side
_RUNS = {"buccal": "on its buccal side", "lingual": "on its lingual side", "between the roots": "between its roots"}


@dataclass(frozen=True, eq=False)
class Chart:
    sites: tuple[ToothSite, ...] | None = None  # from the patient's right to the left
    along: Mapping[int, float] = field(default_factory=dict)  # each number's place on the arch
    taken: tuple[int, ...] = ()  # the numbers in whose place a tooth or an implant stands
    alerts: tuple[Callout, ...] = ()
    caveats: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> np.ndarray:
        """(n, 2): from each tooth's place to that of the next, unless that is missing."""
        pairs = (pair for pair in pairwise(TEETH) if set(pair) <= set(self.taken))
        return np.reshape([[self.along[number] for number in pair] for pair in pairs], (-1, 2))


class Dentition:
    """The teeth of a map, and whatever else stands among them, laid along the arch."""

    def __init__(
        self,
        found: CanalMap,
        outlines: Sequence[np.ndarray],
        canals: Mapping[Side, PlacedCanal],
        arch: Arch,
        scene: Scene,
    ) -> None:
        """`outlines` are those of the map's `every_tooth`."""
        self._found, self._canals, self._arch, self._scene = found, canals, arch, scene
        numbered = found.teeth or {}
        bodies = [Body(outline, arch) for outline in outlines]
        self.obstacles = Obstacles(found.every_tooth, list(outlines), scene)
        self._nearest = {body: self._approach(body) for body in bodies if len(body.outline)}
        # Left and right are never guessed: a tooth whose number belongs to the other side loses it.
        self.teeth = {
            number: body
            for number, body in zip(numbered, bodies, strict=False)
            if body in self._nearest and not _contradicts(number, self._nearest[body])
        }
        self._misnumbered = [it for it, body in zip(numbered, bodies, strict=False) if it not in self.teeth]
        self._others = [body for body in self._nearest if body not in self.teeth.values()]

    def _approach(self, body: Body) -> Approach:
        canal = min(self._canals.values(), key=lambda it: it.nearest.query(body.outline.mean(0))[0])
        return approach(body, canal, self._scene)

    def chart(self) -> Chart:
        if self._found.teeth is None:
            return Chart()
        along = sites_along({number: body.along for number, body in self.teeth.items()}, self._canals)
        taken = [number for number in along if number not in self.teeth and self._is_taken(number, along[number])]
        sites = [self._tooth(number) if number in self.teeth else self._gap(number, along) for number in along]
        shown = tuple(site for site in sites if site and site.number not in taken)
        gaps = (site for site in shown if not site.is_present and site.measurements)
        crowned = [it.number for it in gaps if is_crowned(it.position, self._arch, self.obstacles, self._scene)]
        shown = tuple(site for site in shown if site.number not in crowned)
        alerts = [_alert(site.number, self._nearest[self.teeth[site.number]]) for site in shown if site.is_contact]
        alerts += [_alert(None, self._nearest[body]) for body in self._others if self._nearest[body].is_contact]
        caveats, notes = _doubts(shown), []
        if self._misnumbered:
            caveats.append(
                f"What was numbered {listed(self._misnumbered)} lies over the other side's canal, so it has no number."
            )
        if crowned:
            caveats.append(
                f"Something as dense as a tooth stands at {_named(crowned)}, where none was outlined, so nothing is "
                "measured there. Look for a missed tooth or a bridge."
            )
        if unsure := [site.number for site in shown if site.may_touch]:
            caveats.append(
                f"Contact with the canal cannot be ruled out at {_named(unsure)}: the model places a root's tip only "
                f"to within {self._found.tip_error_mm:g} mm. Measure at the apex yourself."
            )
        if self.teeth:
            notes.append("A root's tip can be missed, so a distance does not rule out contact. Look at each apex.")
        if taken:
            notes.append(f"At {listed(taken)} stands an implant, a milk tooth or a tooth without a number.")
        if len(self._canals) == 1 and any(site.measurements for site in shown if not site.is_present):
            notes.append("With one side only, upright is judged by the usual lean of the bone: heights are less sure.")
        if not along:
            notes.append("No gap is measured: the scan shows no tooth and no mental foramen to count from.")
        elif not self.teeth:
            notes.append("No tooth has a number, so the gaps are counted from the mental foramen, at usual widths.")
        return Chart(shown, along, (*self.teeth, *taken, *crowned), tuple(alerts), tuple(caveats), tuple(notes))

    def _is_taken(self, number: int, along: float) -> bool:
        return any(abs(body.along - along) < 0.6 * usual_width_mm(number) for body in self._others)

    def _tooth(self, number: int) -> ToothSite:
        body = self.teeth[number]
        near, is_doubtful = self._nearest[body], number in self._found.doubtful
        site = ToothSite(number, True, tooth_label(number), body.outline.mean(0), is_doubtful=is_doubtful)
        if not near.is_contact:
            if number % 10 < _PREMOLAR:
                return site
            if near.is_unseen or near.canal.side != side_of_tooth(number):
                return replace(site, remark="The canal is not seen below.")
            if near.mm < self._found.tip_error_mm:
                site = replace(site, may_touch=True, remark="Near the canal, and may touch it.")
        found = _distance(near, site.label)
        return replace(
            site,
            measurements={"root_to_canal_mm": found},
            canal_side=near.side,
            is_contact=near.is_contact,
            is_part_seen=near.is_part_seen,
        )

    def _gap(self, number: int, along: Mapping[int, float]) -> ToothSite | None:
        canal = self._canals.get(side_of_tooth(number))
        site = gap_at(number, along[number], canal, self._arch, self.obstacles, self._scene)
        at = TEETH.index(number)
        neighbours = (next((it for it in row if it in self.teeth), None) for row in (TEETH[at::-1], TEETH[at:]))
        return site and replace(site, is_doubtful=any(it in self._found.doubtful for it in neighbours))


def _contradicts(number: int, near: Approach) -> bool:
    return number % 10 >= _PREMOLAR and near.canal.side != side_of_tooth(number) and near.mm < _OWN_CANAL_MM


def _distance(near: Approach, segment: str | None = None) -> Measurement:
    return Measurement(f"{TO_CANAL} (part seen)" if near.is_part_seen else TO_CANAL, near.mm, "mm", near.ends, segment)


def _alert(number: int | None, near: Approach) -> Callout:
    side, runs = near.canal.side, _RUNS.get(near.side, f"{near.side} it")
    subject = f"Tooth {number} ({tooth_name(number)})" if number else "An implant or a tooth without a number"
    sentence = f"{subject} touches the {side} canal, or lies within {CONTACT_MM} mm of it. The canal runs {runs}."
    heading = f"Tooth {number} touches the canal" if number else f"Contact with the {side} canal"
    return Callout(heading, _distance(near), sentence)


def _doubts(sites: Sequence[ToothSite]) -> list[str]:
    doubtful = [site.number for site in sites if site.is_doubtful and site.is_present]
    return [
        f"The numbering is in doubt at {_named(numbers)}. Count the teeth on the {side} before you rely on it."
        for side in ("right", "left")
        if (numbers := [number for number in doubtful if side_of_tooth(number) == side])
    ]


def _named(numbers: Sequence[int]) -> str:
    return listed([f"{number} ({tooth_name(number)})" for number in numbers])
