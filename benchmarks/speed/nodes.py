"""A real `jawnode serve` or the stock node on loopback, with the senders and the PACS that both get."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import httpx
from sqlalchemy import select

from benchmarks.speed.cold import JAWNODE, STOCK
from benchmarks.speed.processes import kill, watch
from benchmarks.speed.table import NotMeasuredError
from dicom_io.network.incoming_instance import Sink
from dicom_io.network.storage_scp import Receiver
from dicom_io.reading.headers import text
from models.bundle import SHIPPED_BUNDLES, Bundle, Evidence
from node.index.database import open_database, reading
from node.index.tables import Series
from pipelines.canal.pipeline import unvalidated_outputs
from tests.helpers.node_process import free_ports

_TOKEN = token_hex(16)
_HTTP = httpx.Client(timeout=120, trust_env=False, headers={"Connection": "close"})
_CONFIG = """
data_dir = "data"
{settings}
[models]
cbct = "cbct"
[dicom]
port = {node.dicom_port}
[web]
port = {node.web_port}
[[peers]]
ae_title = "PACS"
host = "127.0.0.1"
port = {pacs_port}
accept_from = true
stow_token_sha256 = "{digest}"
"""


def tool(name):
    # Not from the virtual environment, where pynetdicom puts a storescu of its own.
    if found := shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin"):
        return found
    raise NotMeasuredError(f"{name} is not installed")


@dataclass
class Node:
    folder: Path
    dicom_port: int
    web_port: int
    stored: list[tuple[float, str]] = field(default_factory=list)  # in the PACS: when, and for which study
    process: subprocess.Popen | None = None
    start_seconds: float = 0

    def series(self):
        """Each one's state, reason and the times of its changes, oldest first. The stock node has no index."""
        if not (self.folder / "data").exists():
            return []
        sessions = open_database(self.folder / "data")
        with reading(sessions) as session:
            every = session.scalars(select(Series).order_by(Series.id))
            return [(item.state, item.reason, {change.state: change.at for change in item.changes}) for item in every]

    def wait(self, condition, pause=0.05):
        def is_over():
            time.sleep(pause)
            if self.process.poll() is not None:
                raise NotMeasuredError(f"the node ended: {(self.folder / 'log').read_text()[-200:]}")
            return condition()

        watch(self.process.pid, is_over)

    def listens(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.dicom_port)):
            return True
        return False

    def logged(self, words):
        return words in (self.folder / "log").read_text()


@contextmanager
def _running(command_for):
    with ExitStack() as stack:
        node = Node(Path(stack.enter_context(TemporaryDirectory())), *free_ports(2))
        sink = Sink(lambda _, got: node.stored.append((time.time(), text(got.header(), "StudyInstanceUID"))))
        pacs = Receiver(ae_title="PACS", address=("127.0.0.1", 0), is_known=lambda *_: True, sink=sink)
        stack.enter_context(closing(pacs))
        command, log = command_for(node, pacs.port), stack.enter_context((node.folder / "log").open("w"))
        started = time.perf_counter()
        node.process = stack.enter_context(subprocess.Popen(list(map(str, command)), stderr=log))
        stack.callback(kill, node.process.pid)
        node.wait(node.listens)
        node.start_seconds = time.perf_counter() - started
        yield node


def _without_its_hold(folder):
    """The shipped CBCT model has no evidence from real scans, so its results are never sent. This copy claims some."""
    bundle = Bundle.open(shutil.copytree(SHIPPED_BUNDLES / "cbct", folder))
    claim = {"images": "real", "dataset": "none: for timing only", "cases": 1000, "scores": {"dice": 1}}
    bundle.with_evidence([Evidence(output=label, **claim) for label in unvalidated_outputs(bundle)]).save()


def our_node(settings="", role="all"):
    def command(node, pacs_port):
        _without_its_hold(node.folder / "cbct")
        config = _CONFIG.format(
            settings=settings, node=node, pacs_port=pacs_port, digest=sha256(_TOKEN.encode()).hexdigest()
        )
        (node.folder / "jawnode.toml").write_text(config)
        return [*JAWNODE, "serve", "--config", node.folder / "jawnode.toml", "--role", role]

    return _running(command)


@contextmanager
def further_host(first, role):
    """Of a node on PostgreSQL, with ports of its own."""
    host = Node(first.folder, *free_ports(2), first.stored)
    ports = {"JAWNODE_DICOM__PORT": str(host.dicom_port), "JAWNODE_WEB__PORT": str(host.web_port)}
    command = [*JAWNODE, "serve", "--config", first.folder / "jawnode.toml", "--role", role]
    with (
        (first.folder / f"{role}.log").open("w") as log,
        subprocess.Popen(command, stderr=log, env=os.environ | ports) as host.process,
    ):
        try:
            host.wait(lambda: "Ready:" in Path(log.name).read_text())
            yield host
        finally:
            kill(host.process.pid)


def stock_node(kind, *warm_up):
    return _running(
        lambda node, pacs: [*STOCK, "serve", kind, node.folder, node.dicom_port, node.web_port, pacs, *warm_up]
    )


def c_store(port, *folders, ae_title="JAWNODE", options=()):
    """One of DCMTK's storescu for each folder, all at once. Without TCP_NODELAY it waits 40 ms for each image."""
    command = [tool("storescu"), "-aet", "PACS", "-aec", ae_title, "+sd", *options, "127.0.0.1", str(port)]
    senders = [subprocess.Popen([*command, folder], env={**os.environ, "TCP_NODELAY": "1"}) for folder in folders]
    if {sender.wait() for sender in senders} != {0}:
        raise NotMeasuredError("storescu failed")


def by_c_store(node, folder, options=()):
    c_store(node.dicom_port, folder, options=options)


def by_stow(node, folder):
    """The whole study in one request."""
    files, boundary = sorted(folder.iterdir()), token_hex(16)
    start, end = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode(), f"--{boundary}--".encode()
    headers = {
        "Authorization": f"Bearer {_TOKEN}",
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Content-Length": str(sum(len(start) + file.stat().st_size + 2 for file in files) + len(end)),
    }
    body = chain((start + file.read_bytes() + b"\r\n" for file in files), [end])
    url = f"http://127.0.0.1:{node.web_port}/dicom-web/studies"
    _HTTP.post(url, content=body, headers=headers).raise_for_status()
