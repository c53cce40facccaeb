"""How long `jawnode studies export-training` takes for a reviewed study of each kind. All images are simulated.

python -m benchmarks.exports
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import SIZES
from dicom_io.library_settings import configure_pydicom
from dicom_io.network.storage_scu import Destination, send
from node.config.rules import Holds
from node.config.settings import load_or_default
from node.model_store.loading import load_models
from node.operations import review, training_export
from pipelines.registry import PIPELINES
from tests.helpers.in_process_node import Site
from tests.helpers.work import caller, work_off


def measure(scan, models, folder):
    site = Site(folder, {"port": 1})  # nothing is delivered
    site.config = site.config.model_copy(update={"holds": Holds(pipelines=list(PIPELINES))})
    with site.listening():
        send("PACS", Destination("JAWNODE", "127.0.0.1", site.port), sorted(scan.studies()[0].iterdir()))
    work_off(site, models)
    review.release(caller(site), 1, ())
    started = time.perf_counter()
    exported = training_export.export(caller(site), folder / "sets")
    seconds = time.perf_counter() - started
    assert exported.counts == {scan.kind: [1, 0]}, exported.left_out
    return seconds, sum(file.stat().st_size for file in folder.glob("sets/**/*.*")) / 1e6


def main():
    configure_pydicom()
    models = load_models(load_or_default(None), lazy=True)
    print("| Study | Export | Size |\n|---|---|---|")
    for name, sizes in SIZES.items():
        with TemporaryDirectory() as folder:
            seconds, megabytes = measure(sizes.usual, models, Path(folder))
        print(
            f"| {name}, {' x '.join(map(str, sizes.usual.shape))} | {seconds:.1f} s | {megabytes:.0f} MB |", flush=True
        )


if __name__ == "__main__":
    main()
