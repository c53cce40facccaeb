"""`jawnode demo`: a real node and a small PACS on loopback, with generated studies."""

import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from pydicom import Dataset, dcmread, uid
from sqlalchemy import select

from dicom_io.errors import JawnodeError
from dicom_io.network.incoming_instance import Received, Sink
from dicom_io.network.storage_scp import Receiver
from dicom_io.network.storage_scu import Destination, send
from dicom_io.writers.ct import ct_images, save_images
from dicom_io.writers.dx import dx_image
from node import audit
from node.accounts import users
from node.accounts.passwords import new_password
from node.accounts.roles import UserRole
from node.cli.stopping import idle_until, on_stop_signals
from node.config.settings import Config, Dicom, Peer, Web
from node.index.database import Sessions
from node.index.tables import AT_REST, Series
from node.operations import review
from node.operations.caller import Caller
from node.service import running_node
from pipelines.classify import UNSUPPORTED
from pipelines.simulator.cephalogram import average_cephalogram
from pipelines.simulator.studies import dental_cbct, head_ct, limb_ct

_LOOPBACK, _PACS, _REVIEWER = "127.0.0.1", "DEMO_PACS", "the demo (no clinician)"
_PATIENCE_SECONDS = 600
_ACCOUNTS: dict[UserRole, str] = {"admin": "Demo administrator", "reviewer": "Demo reviewer"}  # named for their roles


def free_ports(count: int) -> list[int]:
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server((_LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


def generate_studies(folder: Path, say: Callable[[str], None]) -> dict[str, list[Path]]:
    """By kind, which is also each patient's ID."""
    recipes: dict[str, tuple[str, Callable[..., list[Dataset]]]] = {
        "ct_mandible": ("Simulated head CT", lambda **tags: ct_images(head_ct(), **tags)),
        "cbct": ("Simulated dental scan", lambda **tags: ct_images(dental_cbct(), **tags)),
        "lateral_ceph": ("Average of many images", lambda **tags: [dx_image(*average_cephalogram()[:2], **tags)]),
        UNSUPPORTED: ("Simulated limb CT", lambda **tags: ct_images(limb_ct(), **tags, BodyPartExamined="EXTREMITY")),
    }
    studies = {}
    for number, (kind, (description, images)) in enumerate(recipes.items(), 1):
        say(f"Generating study {number} of {len(recipes)}: {description} ...")
        for earlier in (folder / kind).glob("[0-9][0-9][0-9][0-9].dcm"):  # these would pass for a second study
            earlier.unlink()
        tags = {"PatientID": kind, "PatientName": f"Simulated^{kind}", "SeriesDescription": description}
        studies[kind] = save_images(images(**tags), folder / kind)
    return studies


def route(files: list[Path], sender: str, destination: Destination) -> None:
    for receipt in send(sender, destination, files):
        if receipt.fate != "stored":
            raise JawnodeError(f"{destination.ae_title} did not take the study: {receipt.detail}.")


def fresh_logins(sessions: Sessions) -> list[str]:
    """Lines that give a new password for an administrator, and one for a reviewer."""
    passwords = {role: new_password() for role in _ACCOUNTS}
    for role, password in passwords.items():
        with sessions.begin() as session:
            if users.user_or_none(session, role):
                users.set_password(session, role, password)
            else:
                users.add_user(session, role, role=role, password=password, full_name=_ACCOUNTS[role])
    return [f"Log in as {role} with the password {password}" for role, password in passwords.items()]


class _Archive:
    """The PACS's disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._classes: dict[str, Counter[str]] = {}  # by patient
        self._pictures: list[Path] = []

    def keep(self, sender: str, received: Received) -> None:
        content = received.path.read_bytes()
        header = dcmread(BytesIO(content))
        folder = self._folder / header.PatientID
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{header.SeriesNumber}-{header.InstanceNumber}-{header.Modality.lower()}.dcm").write_bytes(content)
        name = uid.UID(header.SOPClassUID).name.removesuffix(" Storage")
        self._classes.setdefault(header.PatientID, Counter())[name] += 1
        if header.SOPClassUID == uid.SecondaryCaptureImageStorage:
            self._pictures.append(folder / "overview.png")
            Image.fromarray(header.pixel_array).save(self._pictures[-1])

    def list_results(self, say: Callable[[str], None]) -> None:
        say(f"The PACS received, in {self._folder}:")
        for patient, classes in self._classes.items():
            say(f"  {patient}: {', '.join(f'{count} {name}' for name, count in classes.items())}")
        say(f"To see the results, open {', '.join(map(str, self._pictures))}")


def run_demo(out: Path, say: Callable[[str], None], *, stay: bool = False) -> None:
    on_stop_signals()
    archive = _Archive(out / "results")
    pacs = Receiver(
        ae_title=_PACS,
        address=(_LOOPBACK, 0),
        is_known=lambda caller: caller.ae_title == "JAWNODE",
        sink=Sink(archive.keep),
    )
    with closing(pacs), TemporaryDirectory(prefix="jawnode-demo-") as data_dir:
        dicom_port, web_port = free_ports(2)
        # Not read from the environment, whose JAWNODE_ variables may describe a real node.
        config = Config.model_construct(
            data_dir=Path(data_dir),
            settle_seconds=1,
            incomplete_wait_seconds=1,
            dicom=Dicom(port=dicom_port),
            web=Web(port=web_port),
            peers=(Peer(ae_title=_PACS, host=_LOOPBACK, port=pacs.port, accept_from=True),),
        )
        inputs = generate_studies(out / "inputs", say)
        say("Starting a small PACS and the node on loopback ...")
        with running_node(config) as sessions:
            for files in inputs.values():
                say(f"The PACS routes {len(files)} image(s) from {files[0].parent} ...")
                route(files, _PACS, Destination(config.dicom.ae_title, _LOOPBACK, dicom_port))
            _expect(
                sessions, say, ct_mandible="delivered", cbct="held", lateral_ceph="delivered", unsupported="skipped"
            )
            say("The CBCT model has seen no real scan, so a hospital has a clinician review each of its results.")
            say("This scan is no patient's, so the demo releases the result itself, as `jawnode studies release` does.")
            with sessions.begin() as session:
                study = session.scalars(select(Series).filter_by(patient_id="cbct")).one().study
            review.release(Caller(sessions, config, _REVIEWER, audit.local_account()), study.id, ())
            _expect(sessions, say, cbct="delivered")
            archive.list_results(say)
            if stay:
                _stay(sessions, say, web_port)


def _stay(sessions: Sessions, say: Callable[[str], None], port: int) -> None:
    with suppress(KeyboardInterrupt):
        for line in [f"The dashboard is at http://{_LOOPBACK}:{port}", *fresh_logins(sessions)]:
            say(line)
        say("Ctrl-C stops the demo, and removes the node's data.")
        idle_until(lambda: False)


def _expect(sessions: Sessions, say: Callable[[str], None], **states: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with sessions.begin() as session:
            every = session.scalars(select(Series).where(Series.patient_id.in_(states)).order_by(Series.id)).all()
        if all(series.state in AT_REST for series in every) or time.monotonic() > deadline:
            break
        time.sleep(0.1)
    for series in every:
        say(f"{series.description}: {series.state}. {series.reason}")
    if wrong := next((series for series in every if series.state != states[series.patient_id]), None):
        raise JawnodeError(f"{wrong.description} should have been {states[wrong.patient_id]}.")
