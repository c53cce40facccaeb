"""Quadric decimation in child processes.

pyfqmr holds Python's lock throughout, which would halt every other thread for a quarter of a CT's time.
A child is this file run as a script. It serves one caller at a time, and ends when its parent does.
"""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import TypeAlias

import numpy as np

Mesh: TypeAlias = tuple[np.ndarray, np.ndarray]  # vertices and triangles

_idle: list["subprocess.Popen[bytes]"] = []
os.register_at_fork(after_in_child=_idle.clear)


def decimate(mesh: Mesh, tolerance_mm: float) -> Mesh:
    """An edge collapses only if its new vertex is within the tolerance of every original triangle's plane."""
    child = _living_child()
    assert child.stdin and child.stdout
    try:
        pickle.dump((mesh, tolerance_mm), child.stdin, pickle.HIGHEST_PROTOCOL)
        child.stdin.flush()
        fewer: Mesh = pickle.load(child.stdout)
    except (EOFError, OSError, pickle.UnpicklingError) as error:
        raise RuntimeError(f"The decimator ended with exit code {child.wait()}.") from error
    _idle.append(child)
    return fewer


def _living_child() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            pass
        return child
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the parent, which may want to finish its series
    )


def _serve() -> None:
    import pyfqmr

    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            mesh, tolerance_mm = pickle.load(sys.stdin.buffer)
            decimator = pyfqmr.Simplify()
            decimator.setMesh(*mesh)
            # With no aggressiveness, alpha is a fixed bound on the sum of the squared distances.
            decimator.simplify_mesh(
                0, aggressiveness=0, alpha=tolerance_mm**2, max_iterations=4, preserve_border=False, verbose=False
            )
            pickle.dump(decimator.getMesh()[:2], sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
