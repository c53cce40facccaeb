"""A body part with bones but no jaw, which a finder must learn to leave alone."""

import numpy as np

from models.resampling import Box
from pipelines.simulator.canvas import FAR_MM, Canvas, bone_density
from pipelines.simulator.head import Head
from pipelines.simulator.surroundings import AIR_HU


def build_limb(rng: np.random.Generator, *, pitch_mm: float = 1.5) -> Head:
    canvas = Canvas(Box(np.full(3, -100.0), np.full(3, 100.0)), pitch_mm)
    hu, bone = canvas.full(AIR_HU), canvas.full(FAR_MM)
    for _ in range(rng.integers(1, 4)):
        start, end = rng.uniform(-1, 1, (2, 3)) * [60, 80, 130]
        girth = rng.uniform(28, 65)
        canvas.paint(hu, canvas.rod(start, end, girth, girth * rng.uniform(0.7, 1.1)), rng.uniform(-60, 60))
        for _ in range(rng.integers(2, 9)):
            first, last = (start + share * (end - start) + rng.normal(0, girth / 3.5, 3) for share in rng.random(2))
            if rng.random() < 0.6:
                bend = (first + last) / 2 + rng.normal(0, 9, 3)
                solids = list(canvas.tube([first, bend, last], list(rng.uniform(0.6, 1.4, 3) * rng.uniform(3, 13))))
            else:
                solids = [canvas.ellipsoid(first, rng.uniform(3, 28, 3), yaw=rng.uniform(0.1, 3))]
            for solid in solids:
                solid.add_to(bone)
    bone += canvas.noise(rng, 12)
    density = bone_density(
        bone,
        cortex_mm=rng.uniform(1, 4),
        cortex_hu=rng.uniform(700, 1800),
        marrow_hu=rng.uniform(0, 400) + 90 * canvas.noise(rng, 5),
    )
    hu += canvas.coverage(bone) * (density - hu)
    return Head(canvas, 1.0, hu, canvas.full(0), canvas.full(0))
