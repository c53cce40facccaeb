"""The decimator's child processes."""

import subprocess
import sys

import psutil
import trimesh

from pipelines import decimator


def cube():
    mesh = trimesh.creation.box((10, 10, 10)).subdivide().subdivide()
    return mesh.vertices, mesh.faces


def test_a_child_that_died_while_idle_is_replaced():
    first = decimator.decimate(cube(), 0.1)
    for child in decimator._idle:
        child.kill()
        child.wait()
    second = decimator.decimate(cube(), 0.1)
    assert len(second[1]) == len(first[1]) < len(cube()[1])


def test_a_child_ends_when_its_parent_is_killed():
    script = (
        "import time, numpy as np; from pipelines import decimator;"
        "decimator.decimate((np.eye(3), np.array([[0, 1, 2]])), 0.1); print(flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) == 1
        parent.kill()
        # The child shares this pipe, which closes only when it has ended.
        assert parent.communicate(timeout=30)[1] == b""
