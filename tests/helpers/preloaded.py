"""Imported by the server that tests/helpers/forks.py forks from."""

import gc
import os
from importlib import import_module

from node.workers.warming import importing_pipelines
from pipelines.registry import PIPELINES
from tests.helpers.remembered import remember_inference

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
gc.disable()
for module in ("openvino", "node.service", "node.offline.run", "node.processing.drafting", "node.viewing.scan"):
    import_module(module)
with importing_pipelines(PIPELINES):
    remember_inference()
gc.freeze()  # or each fork would look through all that, and so copy it
gc.enable()
