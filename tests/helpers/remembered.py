"""What all the processes of one run of the suite share: large inputs, and the networks' answers to the usual images."""

import fcntl
import os
import pickle
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import xxhash

from models.runtimes.openvino_cpu import OpenVinoRuntime

FOLDER_VARIABLE = "TESTS_SHARED"  # set by tests/conftest.py, and so never for a benchmark
_load = OpenVinoRuntime.load


def made_once(name, make):
    """`make` is given an empty folder, which lasts as long as the run."""
    (folder := Path(os.environ[FOLDER_VARIABLE], name)).mkdir(exist_ok=True)
    with (folder / "value").open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, os.SEEK_END):
            file.write(pickle.dumps(make(Path(mkdtemp(dir=folder)))))
        file.seek(0)
        return pickle.load(file)


def remember_inference():
    """An answer is found by the network's manifest, its precision and every byte of its input, so none is stale."""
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
