"""`jawnode demo`: a real node and a small PACS on loopback, with generated studies."""

import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from pydicom import Dataset
from sqlalchemy import select

from dicom_io.errors import JawnodeError
from dicom_io.receiver import Receiver
from dicom_io.sender import Destination, send
from dicom_io.writers.ct import ct_images, save_images
from node.config import Config, Dicom, Peer, Web
from node.database import Sessions
from node.service import running_node
from node.tables import AT_REST, Series
from pipelines.simulator.studies import head_ct, limb_ct

_LOOPBACK, _PACS = "127.0.0.1", "DEMO_PACS"
_PATIENCE_SECONDS = 600


def free_ports(count: int) -> list[int]:
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server((_LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def generate_studies(folder: Path) -> dict[str, list[Path]]:
    studies = {
        "ct_mandible": ct_images(
            head_ct(), SeriesDescription="Simulated head CT", PatientName="Simulated^Head", PatientID="SIM-1"
        ),
        "unsupported": ct_images(
            limb_ct(),
            SeriesDescription="Simulated limb CT",
            PatientName="Simulated^Limb",
            PatientID="SIM-2",
            BodyPartExamined="EXTREMITY",
        ),
    }
    return {kind: save_images(images, folder / kind) for kind, images in studies.items()}


def run_demo(out: Path, say: Callable[[str], None]) -> None:
    say("Simulating a head CT and a limb CT ...")
    inputs = generate_studies(out / "inputs")
    results = out / "results"
    results.mkdir(exist_ok=True)
    returned = []

    def keep(sender: str, header: Dataset, content: bytes) -> None:
        path = results / f"{header.Modality.lower()}.dcm"
        path.write_bytes(content)
        returned.append(f"  {path}: {header.SeriesDescription}")
        if header.get("PhotometricInterpretation") == "RGB":
            Image.fromarray(header.pixel_array).save(results / "overview.png")

    say("Starting a small PACS and the node on loopback ...")
    pacs = Receiver(ae_title=_PACS, address=(_LOOPBACK, 0), is_known=lambda title, _: title == "JAWNODE", store=keep)
    with closing(pacs), TemporaryDirectory(prefix="jawnode-demo-") as data_dir:
        dicom_port, web_port = free_ports(2)
        # Not read from the environment, whose JAWNODE_ variables may describe a real node.
        config = Config.model_construct(
            data_dir=Path(data_dir),
            settle_seconds=1,
            dicom=Dicom(port=dicom_port),
            web=Web(port=web_port),
            peers=(Peer(ae_title=_PACS, host=_LOOPBACK, port=pacs.port, accept_from=True),),
        )
        with running_node(config) as sessions:
            for files in inputs.values():
                say(f"The PACS routes {len(files)} images from {files[0].parent} ...")
                receipts = send(_PACS, Destination(config.dicom.ae_title, _LOOPBACK, dicom_port), files)
                if trouble := next((receipt.detail for receipt in receipts if receipt.fate != "stored"), None):
                    raise JawnodeError(f"The node did not take the study: {trouble}.")
            verdicts = _await_verdicts(sessions)

    for series in verdicts:
        say(f"{series.description}: {series.state}. {series.reason}")
    if [series.state for series in verdicts] != ["delivered", "skipped"]:
        raise JawnodeError("The head should have been delivered and the limb skipped.")
    say("The PACS received:")
    for line in returned:
        say(line)
    say(f"Open {results / 'overview.png'} to see the result.")


def _await_verdicts(sessions: Sessions) -> list[Series]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with sessions.begin() as session:
            every = list(session.scalars(select(Series).order_by(Series.id)))
        if all(series.state in AT_REST for series in every) or time.monotonic() > deadline:
            return every
        time.sleep(0.1)
