"""python -m benchmarks.gpu

The CUDA half needs torch and NumPy alone. With the full install, the whole pipelines and TensorRT follow.
Each line is printed and saved as it comes, in gpu-check.txt under $OUT or here, so a run that is cut short keeps them.
"""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.gpu.networks import cases_in, check, on_cuda
from models.errors import ModelError
from models.runtimes.gpu import Gpu

ROOT = Path(__file__).parents[2]
BUNDLES = ROOT / "models" / "bundles"
_FULL_INSTALL = ("SimpleITK", "onnx", "openvino", "pydantic", "pytest")


def every_network(title, load, gpu, say):
    """One that fails does not cost the figures of the others."""
    say(f"== Networks in {title} on {gpu.name}")
    passed = []
    for case in cases_in(BUNDLES):
        try:
            passed.append(check(case, load, gpu, say))
        except (ModelError, RuntimeError) as error:
            say(f"{case}: FAILED. {error}")
            passed.append(False)
    return bool(passed) and all(passed)


def on_tensorrt(engine_folder, case, gpu):
    from models.bundle import Bundle
    from models.runtimes.tensorrt_gpu import TensorRtRuntime

    bundle, runtime = Bundle.open(case.folder), TensorRtRuntime(gpu, engine_folder)
    execute = runtime.load(bundle, bundle.manifest.networks[case.name])
    execute.runtime = runtime  # which must outlive its engine
    return execute


def run(title, arguments, say):
    say(f"== {title}")
    command, environment = [sys.executable, "-u", "-m", *arguments], os.environ | {"JAWNODE_REQUIRE_GPU": "1"}
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        for line in child.stdout:
            say(line.rstrip())
    return child.returncode == 0


def halves(gpu, say):
    """Whether each step passed. Those that build TensorRT's engines take longest, and come last."""
    yield every_network(f"torch {torch.__version__} fp16", on_cuda, gpu, say)
    if missing := [name for name in _FULL_INSTALL if not find_spec(name)]:
        say(f"Not run: the whole pipelines and TensorRT, for lack of {', '.join(missing)}")
        return
    agreement = ["pytest", "-qs", "tests/models/test_runtime_agreement.py", "-k"]
    yield run("Pipelines' agreement in torch", [*agreement, "a_runtime_agrees and not tensorrt and not openvino"], say)
    yield run("Pipelines' timing", ["benchmarks.runtimes"], say)
    if not (find_spec("tensorrt") or find_spec("tensorrt_rtx")):
        say("Not run: TensorRT, which is not installed")
        return
    with TemporaryDirectory() as engines:
        yield every_network("TensorRT", partial(on_tensorrt, Path(engines)), gpu, say)
    yield run("Pipelines' agreement in TensorRT", [*agreement, "a_runtime_agrees and tensorrt"], say)


def main():
    try:
        gpu = Gpu(0)
    except ModelError as error:
        return f"There is no GPU to check: {error}."
    folder = Path(os.environ.get("OUT") or ".")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "gpu-check.txt").open("w", encoding="utf-8") as record:

        def say(line):
            for file in (record, sys.stdout):
                print(line, file=file, flush=True)

        failures = list(halves(gpu, say)).count(False)
        say(f"{failures} step(s) failed" if failures else "Every step that ran passed")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
