"""A node with a CBCT network that errs as the test wants.

Every CBCT must show the `mouth`. Its brightest voxel says what the network makes of it; by default, no error.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from dicom_io.volume import Volume
from pipelines.canal import pipeline
from pipelines.geometry.fields import Field
from pipelines.geometry.upright import Upright
from tests.helpers import mouths
from tests.helpers.forked_node import QuickNode

OFF_MM, OFF_FROM_MM, OFF_TO_MM = 3.0, 9.0, 24.0  # back from the mental foramen
BEAD = (12.0, 0.7, 6.0)  # back, out and up: in the gap, over the canal
TEETH = (34, 35)
ASTRAY, NO_CANAL = 1401, 1402


def mouth(*, astray=False):
    """The volume, and the network's map of it. If `astray`, that has the canal 3 mm too high for 15 mm."""
    jaw = mouths.Mouth()
    volume, found = jaw.seen({number: mouths.TEETH[number] for number in TEETH})
    if astray:
        course = [(0, 0), (OFF_FROM_MM - 4, 0), (OFF_FROM_MM, OFF_MM), (OFF_TO_MM, OFF_MM), (OFF_TO_MM + 4, 0), (45, 0)]
        points = [mouths.FORAMEN, *((back, 0, up) for back, up in course)]
        rods = jaw._rods(pairwise(points), mouths.RADIUS, mouths.RADIUS)
        found = replace(found, canals=(jaw._field(rods * jaw.bone),))
    return jaw, volume, found


def marked(volume, error):
    voxels = volume.voxels.copy()
    voxels.flat[voxels.argmax()] = error
    return Volume(voxels, volume.geometry)


def with_bead(jaw, volume):
    """And the bead's index, which stays true whatever is done to the geometry."""
    middle = volume.geometry.to_indices(jaw.at(BEAD)[None])[0]
    squares = ((np.moveaxis(np.indices(volume.geometry.shape), 0, -1) - middle) ** 2).sum(-1)
    return Volume((volume.voxels + 12000 * np.exp(-squares / 8)).astype(np.int16), volume.geometry), middle


def _analyse(volume, *_):
    brightest = volume.voxels.max()
    found, corner = mouth(astray=brightest == ASTRAY)[2], [axis[0] for axis in Upright(volume).scan.lattice]

    def placed(field):
        return Field(field.values, tuple(axis + start for axis, start in zip(field.lattice, corner, strict=True)))

    canals = () if brightest == NO_CANAL else tuple(map(placed, found.canals))
    teeth = {number: placed(field) for number, field in found.teeth.items()}
    return pipeline.interpret(replace(found, jaw=placed(found.jaw), canals=canals, teeth=teeth), volume)


class MisledNode(QuickNode):
    @staticmethod
    def prepare_worker():
        QuickNode.prepare_worker()
        pipeline.analyse = _analyse
