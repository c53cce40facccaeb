"""Hundreds of tests show a network the same few images. Within one run of the suite, all processes share its answers.

An answer is found by the network's manifest, its precision and every byte of its input, so none can be stale.
"""

import os
from pathlib import Path

import numpy as np
import xxhash

from models.runtimes.openvino_cpu import OpenVinoRuntime

FOLDER_VARIABLE = "TESTS_ANSWERS"  # set by tests/conftest.py, and so never for a benchmark
_load = OpenVinoRuntime.load


def remember_inference():
    if os.environ.get(FOLDER_VARIABLE):
        OpenVinoRuntime.load = _load_remembering


def _load_remembering(runtime, bundle, network):
    execute, folder = _load(runtime, bundle, network), Path(os.environ[FOLDER_VARIABLE])
    name = f"{xxhash.xxh3_128_hexdigest(network.model_dump_json().encode())}-{runtime.precision}"

    def answer(image):
        digest = xxhash.xxh3_128_hexdigest(np.ascontiguousarray(image).data)
        if (file := folder / f"{name}-{digest}.npy").exists():
            return np.load(file)
        logits = execute(image)
        if (mark := file.with_suffix(".seen")).exists():  # answers are large, and most are needed only once
            np.save(draft := file.with_suffix(f".{os.getpid()}.npy"), logits)
            draft.replace(file)
        mark.touch()
        return logits

    return answer
