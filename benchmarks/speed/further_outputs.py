"""Leaves out what jawnode makes and stock does not, so that both are timed for the same outputs.

Every check of the outline stays, and so do decimation and jawnode's fuller pictures.
"""

from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch


@contextmanager
def left_out(models):
    from dicom_io.drawing import Survey
    from pipelines.canal.teeth.outputs import NETWORK

    nothing = {
        "pipelines.mandible.pipeline.examine": SimpleNamespace(defects=(), obstacle=""),  # the search for defects
        "pipelines.mandible.pipeline.measure": ([], []),  # dimensions and curves
        "pipelines.mandible.pipeline.surface_of": None,  # the print of the bone with its teeth
        "pipelines.cephalometry.pipeline.surveyed": Survey(),  # the ruler, and the fit of the outlines
    }
    with ExitStack() as stack:
        for name, result in nothing.items():
            stack.enter_context(patch(name, return_value=result))
        del stack.enter_context(patch.dict(models.load("cbct").networks))[NETWORK]  # teeth, gaps and the mandible
        yield
