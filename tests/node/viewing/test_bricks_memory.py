import gc

import numpy as np
import psutil
import pytest

from node.viewing.bricks import Bricks


def test_sampling_leaves_nothing_for_the_garbage_collector(tmp_path):
    bricks = Bricks(np.arange(27, dtype=np.int16).reshape(3, 3, 3), tmp_path)
    gc.collect()
    assert bricks.at(np.full((3, 1), 0.5)).tolist() == [6.5]
    assert gc.collect() == 0


@pytest.mark.parametrize("axis", range(3))
def test_a_plane_maps_a_small_part_of_the_scan(tmp_path, axis):
    values, process = np.ones((128, 512, 512), np.int16), psutil.Process()
    bricks, along = Bricks(values, tmp_path), [np.arange(0, count, 8) for count in values.shape]
    along[axis] = [40]
    indices = np.array(np.meshgrid(*along), np.float32).reshape(3, -1)
    before = process.memory_info().rss
    assert (bricks.at(indices) == 1).all()
    assert process.memory_info().rss - before < values.nbytes / 2
