"""Everything that a mandible must be told from: skull base, maxilla, spine, hyoid and soft tissue.

These are caricatures with the right neighbourhood and much random variation, so that a network
cannot lean on their exact look.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from models.resampling import resample
from pipelines.simulator.canvas import FAR_MM, Canvas, Point, Solid, bone_density
from pipelines.simulator.shapes import JawShape
from pipelines.simulator.teeth import Tooth

AIR_HU = -1000.0


class Surroundings:
    def __init__(
        self,
        canvas: Canvas,
        shape: JawShape,
        upper_teeth: list[Tooth],
        rng: np.random.Generator,
        *,
        mouth_open_deg: float,
    ) -> None:
        self._canvas, self._shape, self._rng = canvas, shape, rng
        self._marks = shape.landmarks
        self._opening = Rotation.from_euler("x", -mouth_open_deg, degrees=True)
        self.upper_teeth = [
            replace(
                tooth,
                neck=self._opening.apply(tooth.neck),
                tip=self._opening.apply(tooth.tip),
                apex=self._opening.apply(tooth.apex),
            )
            for tooth in upper_teeth
        ]
        self._incisor = upper_teeth[0].neck * [0, 1, 1]
        self._bone = canvas.full(FAR_MM)
        self._air: list[Solid] = []

    def render(self, jaw_distance: np.ndarray, *, cortex_hu: float) -> np.ndarray:
        canvas, rng = self._canvas, self._rng
        hu = self._soft_tissue()
        self._cranium()
        self._maxilla()
        for side in (0, 1):
            self._temporal_and_cheek_bones(side)
        self._neck()
        for cavity in self._air:
            canvas.paint(hu, cavity, AIR_HU)
        if rng.random() < 0.15:
            self._intubate(hu)
        blotches = canvas.noise(rng, 7)
        bone = self._bone + 0.35 * blotches
        np.maximum(bone, np.float32(rng.uniform(0.7, 2.2)) - jaw_distance, out=bone)  # the joint space
        near = bone < canvas.pitch_mm
        density = bone_density(
            bone[near],
            cortex_mm=rng.uniform(0.8, 2.0),
            cortex_hu=cortex_hu * rng.uniform(0.65, 1.0) * (1 + 0.13 * blotches[near]),
            marrow_hu=rng.uniform(150, 550) + 130 * canvas.noise(rng, 2.2)[near],
        )
        hu[near] += canvas.coverage(bone[near]) * (density - hu[near])
        return hu

    def _skull(self, point: Point, jitter_mm: float = 1.5) -> np.ndarray:
        """A point that moves with the skull when the mouth opens."""
        return np.asarray(self._opening.apply(np.asarray(point) + self._rng.normal(0, jitter_mm, 3)))

    def _about(self, *sizes: float) -> list[float]:
        return [size * self._rng.uniform(0.8, 1.2) for size in sizes]

    def _add(self, *solids: Solid) -> None:
        for solid in solids:
            solid.add_to(self._bone)

    def _air_cell(self, cavity: Solid, *, wall_mm: float, aerated: float = 0.85) -> None:
        cavity.carve_from(self._bone, wall_mm=wall_mm)
        if self._rng.random() < aerated:
            self._air.append(cavity)

    @property
    def _brain(self) -> tuple[np.ndarray, np.ndarray]:
        return self._opening.apply([0, 8, 62]), np.array([self._marks.condyles[1, 0] + 17, 84, 58])

    def _soft_tissue(self) -> np.ndarray:
        rng, chin = self._rng, self._marks.chin
        rough = Canvas(self._canvas.region, 2.5)  # skin and fat need no fine grid
        body, flesh = rough.full(FAR_MM), rng.uniform(7, 17)
        centre, radii = self._brain
        parts = [
            rough.ellipsoid(centre, radii + 10),
            rough.ellipsoid(self._skull((0, -32, -8)), (radii[0] - 10 + flesh, -self._incisor[1] - 24, 62), power=2.4),
            rough.rod((0, 15, 0), (0, 15, -220), 48 + flesh, 40 + flesh),
            rough.rod(chin * [0, 1, 1] + [0, 24, 10], (0, -10, chin[2] - 5), 12 + flesh, 20 + flesh),
            rough.rod(
                self._skull(self._incisor + np.array([0, -14, 22])), self._skull((0, self._incisor[1] + 8, 30)), 11, 7
            ),
        ]
        crest, middle = self._shape.ridge
        for curve in (crest[5::20], middle[5::20], np.array([tooth.neck for tooth in self.upper_teeth])):
            parts += [rough.ellipsoid(point, [flesh + 5] * 3) for point in curve]
        for angle, condyle in zip(self._marks.angles, self._marks.condyles, strict=True):
            parts += rough.tube([chin, angle, condyle], [flesh + 3, flesh + 5, flesh + 10])
        for part in parts:
            part.add_to(body)
        fatty = np.clip(rough.noise(rng, 9) * 2 + rng.uniform(-2.5, 0) + 3 * (body > -7), 0, 1)
        tissue = rng.uniform(35, 75) - 150 * fatty + 12 * rough.noise(rng, 14)
        body, tissue = resample(np.stack([body - FAR_MM, tissue]), rough.lattice, self._canvas.lattice, average=False)
        hu = AIR_HU + self._canvas.coverage(body + FAR_MM) * (tissue - AIR_HU)
        if rng.random() < 0.4:  # carotid and jugular with contrast agent
            for x, y, radius in ((-27, 6, 3.2), (27, 6, 3.2), (-39, 12, 5.5), (39, 12, 5.5)):
                course = [self._skull((x, y, z), 3) for z in (-5, -45, -85, -130)]
                for vessel in self._canvas.tube(course, self._about(*[radius] * 4)):
                    self._canvas.paint(hu, vessel, rng.uniform(180, 380))
        return np.asarray(hu, np.float32)

    def _intubate(self, hu: np.ndarray) -> None:
        rng, mouth = self._rng, self._incisor + np.array([self._rng.normal(0, 10), -25, -11])
        course = [mouth, mouth * [0.5, 0.45, 1], (0, -16, -55), (0, -10, -150)]
        for radius, density in ((5.5, rng.uniform(150, 900)), (3.8, AIR_HU)):
            for solid in self._canvas.tube(course, [radius] * 4):
                self._canvas.paint(hu, solid, density)

    def _cranium(self) -> None:
        canvas = self._canvas
        self._add(*canvas.tube([self._skull((0, 18, -12)), self._skull((0, -12, 14))], self._about(6, 13)))
        for side in (-1, 1):
            self._add(canvas.rod(self._skull((side * 48, 16, 5)), self._skull((side * 14, -3, 6)), *self._about(12, 7)))
            self._add(canvas.ellipsoid(self._skull((side * 28, -18, 8)), self._about(20, 20, 3.5)))
        canvas.ellipsoid(*self._brain, power=2.7).carve_from(self._bone, wall_mm=self._rng.uniform(2.2, 2.9))
        self._air_cell(canvas.ellipsoid(self._skull((0, -24, 14)), self._about(14, 12, 9)), wall_mm=1.2)

    def _maxilla(self) -> None:
        canvas, rng = self._canvas, self._rng
        front, level = self._incisor[1:]
        for tooth in self.upper_teeth:
            crest = tooth.neck + (tooth.apex - tooth.neck) * (0.42 if tooth.present else rng.uniform(0.5, 0.8))
            radius = tooth.depth_mm / 2 + 1 if tooth.present else 3.8
            self._add(canvas.rod(crest, tooth.apex + np.array([0, 0, 3]), radius, radius + 1.5))
        self._add(canvas.ellipsoid(self._skull((0, front + 29, level + 16)), self._about(22, 25, 2.6), power=3))
        self._add(canvas.ellipsoid(self._skull((0, front + 34, level + 36)), self._about(0.9, 26, 20)))
        for side in (-1, 1):
            sinus = canvas.ellipsoid(
                self._skull((side * 25, front + 32, level + 33)), self._about(12, 17, 17), power=2.5
            )
            self._air_cell(sinus, wall_mm=rng.uniform(0.8, 1.8))
            orbit = canvas.ellipsoid(self._skull((side * 31, front + 28, level + 68)), self._about(18, 22, 17))
            orbit.carve_from(self._bone, wall_mm=1.5)
            self._air.append(
                canvas.ellipsoid(self._skull((side * 6, front + 30, level + 33)), self._about(3.5, 32, 14))
            )
            for x, yaw in ((14, 0.0), (22, -0.5 * side)):  # the pterygoid plates
                plate = self._skull((side * x, front + 60, level + 24))
                self._add(canvas.ellipsoid(plate, self._about(1.1, 8, 17), yaw=yaw + 1e-3))
        if rng.random() < 0.7:  # air over the tongue and beside the teeth
            self._air.append(canvas.ellipsoid((0, front + 27, level + rng.uniform(-2, 8)), self._about(16, 24, 5)))
        for tooth in self.upper_teeth:
            if rng.random() < 0.2:
                self._air.append(canvas.ellipsoid(tooth.tip + rng.normal(0, 4, 3), rng.uniform(1.5, 7, 3)))

    def _temporal_and_cheek_bones(self, index: int) -> None:
        canvas, rng, side = self._canvas, self._rng, 2 * index - 1
        condyle, coronoid = self._marks.condyles[index], self._marks.coronoids[index]

        def near(x: float, y: float, z: float, jitter_mm: float = 1.2) -> np.ndarray:
            return self._skull(condyle + np.array([side * x, y, z]), jitter_mm)

        self._add(
            canvas.ellipsoid(near(0, 0, 7), self._about(15, 13, 6.5), power=2.6),  # roof of the fossa
            canvas.rod(near(-9, -12, 4), near(10, -12, 3), *self._about(4.5, 4.5)),  # articular eminence
            canvas.ellipsoid(near(-2, 9, -2), self._about(12, 2.2, 9)),  # tympanic plate
            canvas.ellipsoid(near(3, 27, -4), self._about(10, 12, 19)),  # mastoid
            canvas.rod(near(-10, 14, -6), near(-18, 2, -rng.uniform(18, 48)), *self._about(2.2, 1.1)),  # styloid
        )
        self._air.append(ear := canvas.rod(near(-12, 13, 3), near(32, 15, 3), 3.0, 4.0))
        ear.carve_from(self._bone)
        for _ in range(22):
            self._air_cell(canvas.ellipsoid(near(1, 26, 0, 5), rng.uniform(1, 3.5, 3)), wall_mm=0)
        arch = self._skull((coronoid[0] + side * rng.uniform(10, 15), coronoid[1], condyle[2] + 3))
        cheek = self._skull((coronoid[0] + side * 3, coronoid[1] - rng.uniform(17, 24), condyle[2] + 1))
        for rise in (-2, 2):
            course = [point + np.array([0, 0, rise]) for point in (near(11, -10, 5), arch, cheek)]
            self._add(*canvas.tube(course, self._about(2.6, 2.0, 4.5)))
        molar = self._skull((side * 29, self._incisor[1] + 27, self._incisor[2] + 15))
        self._add(*canvas.tube([molar, cheek, cheek + np.array([0, 1, 36])], self._about(3, 7, 3.5)))

    def _neck(self) -> None:
        canvas, rng, chin = self._canvas, self._rng, self._marks.chin
        lean, spine_y = rng.uniform(-0.2, 0.3), rng.uniform(4, 16)
        for level in np.arange(-24, -190, -17.5):
            y = spine_y + lean * (level + 24)
            self._add(canvas.ellipsoid((0, y, level), self._about(11, 8.5, 7), power=4))
            for side in (-1, 1):
                ring = [
                    (side * 9, y + 2, level),
                    (side * 20, y + 12, level),
                    (0, y + 28, level - 4),
                    (0, y + 40, level - 8),
                ]
                self._add(*canvas.tube(ring, self._about(3.5, 6, 3.2, 3)))
                self._add(canvas.rod(ring[1], (side * rng.uniform(26, 38), y + 3, level), 3.5, 3))
        throat = [(0, spine_y - 21 + lean * (z + 24), z) for z in (-8, -40, -70, -110, -190)]
        self._air += canvas.tube(throat, self._about(9, 6, 9, 6, 8))
        hyoid = np.array([0, chin[1] + rng.uniform(32, 48), chin[2] + rng.uniform(-16, 8)])
        for side in (-1, 1):
            horn = [hyoid, hyoid + np.array([side * 11, 4, 1]), hyoid + np.array([side * 21, 30, rng.uniform(4, 16)])]
            self._add(*canvas.tube(horn, self._about(4, 3.2, 1.8)))
            if rng.random() < 0.6:  # calcified thyroid cartilage
                wing = hyoid + np.array([side * 13, 17, -26])
                self._add(canvas.ellipsoid(wing, self._about(1.3, 17, 11), yaw=-0.6 * side))
