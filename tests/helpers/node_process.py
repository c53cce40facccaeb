"""A real `jawnode serve` process, and scriptable PACS peers, on loopback."""

import json
import os
import re
import socket
import subprocess
from contextlib import suppress
from io import BytesIO
from itertools import cycle
from pathlib import Path
from tempfile import mkdtemp
from urllib.request import ProxyHandler, build_opener

import pydicom
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification
from sqlalchemy import select

from dicom_io.network.storage_scu import Destination, send
from dicom_io.writers.ct import save_images
from node.index.database import open_database, reading
from node.index.tables import AT_REST, Series
from tests.helpers.common import JAWNODE, jawnode, wait_for

# Below the range from which the kernel picks, and apart for each process: a port stays free until it is used.
_FIRST_PORT = 12000 + os.getpid() % 200 * 100
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 100))


def free_ports(count):
    ports = []
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            ports.append(port)
    return ports


class Pacs:
    """Keeps every instance that it stores. `answer` gives the status for each."""

    def __init__(self, ae_title="PACS", refused_classes=(), objects=None):
        self.ae_title, self.objects, (self.port,) = ae_title, objects, free_ports(1)
        self.stored, self.offers, self.answer = [], 0, lambda event: 0
        self._entity = AE(ae_title)
        self._entity.supported_contexts = [
            c for c in AllStoragePresentationContexts if c.abstract_syntax not in refused_classes
        ]
        self._entity.add_supported_context(Verification)

    def start(self):
        self._entity.start_server(("127.0.0.1", self.port), block=False, evt_handlers=[(evt.EVT_C_STORE, self._store)])
        return self

    def stop(self):
        for server in self._entity._servers:
            server.socket.shutdown(socket.SHUT_RDWR)  # or it would look up only after half a second
        self._entity.shutdown()

    def _store(self, event):
        self.offers += 1
        status = self.answer(event)
        if status in (0, 0xB000):
            self.stored.append(pydicom.dcmread(BytesIO(event.encoded_dataset())))
        return status

    @property
    def modalities(self):
        return {dataset.Modality for dataset in self.stored}

    def has_once(self, sop_uids):
        return sorted(dataset.SOPInstanceUID for dataset in self.stored) == sorted(sop_uids)


class Node:
    is_fresh = True  # it and its commands run in new interpreters

    def __init__(self, folder, peers, settings="settle_seconds = 1", server=None, role="all", name="jawnode"):
        """Nodes of other names in one folder share its data."""
        self.server, self.role, self.process, self.sessions = server, role, None, None
        settings += f'\ndatabase_url = "{server}"' * bool(server)
        self.port, self.web_port = free_ports(2)
        self.data_dir, self.config, self.log = folder / "data", folder / f"{name}.toml", folder / f"{name}.log"
        blocks = [f'data_dir = "data"\n{settings}\n[dicom]\nport = {self.port}\n[web]\nport = {self.web_port}']
        for pacs in peers:
            blocks.append(f'[[peers]]\nae_title = "{pacs.ae_title}"\nhost = "127.0.0.1"\nport = {pacs.port}')
            if pacs.objects:
                blocks.append(f"objects = {json.dumps(pacs.objects)}")
            if pacs is peers[0]:
                blocks.append(f"accept_from = true\nresults_to = {json.dumps([peer.ae_title for peer in peers])}")
        self.config.write_text("\n".join(blocks))
        self.address = Destination("JAWNODE", "127.0.0.1", self.port)

    def spawn(self):
        with self.log.open("a") as log:
            self._log_start = log.tell()
            command = [*JAWNODE, "serve", "--config", self.config, "--role", self.role]
            self.process = subprocess.Popen(command, stderr=log)

    def start(self):
        if self.process is None or self.process.poll() is not None:
            self.spawn()

        def answers():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(b"is listening on|is taking studies", self.log.read_bytes()[self._log_start :])

        wait_for(answers)
        self.sessions = self.sessions or open_database(self.data_dir, self.server)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def worker_pids(self):
        found = []
        for task in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):  # a thread or a child has just ended
                children = task.read_text().split()
                found += [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]
        return found

    def usage(self, pid=None):
        folder = Path(f"/proc/{pid or self.process.pid}")
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        megabytes, descriptors = int(status["VmRSS"].split()[0]) // 1024, len(list((folder / "fd").iterdir()))
        return {"megabytes": megabytes, "threads": int(status["Threads"]), "descriptors": descriptors}

    def send(self, files):
        assert {receipt.fate for receipt in send("PACS", self.address, files)} == {"stored"}

    def route(self, images):
        """Returns the Series UID of the first."""
        self.send(save_images(images, Path(mkdtemp(dir=self.data_dir.parent))))
        return images[0].SeriesInstanceUID

    def series(self, uid):
        with reading(self.sessions) as session:
            return session.scalar(select(Series).filter_by(uid=uid))

    def objects(self, uid, *kinds):
        """The SOP Instance UIDs of the series' current results."""
        with reading(self.sessions) as session:
            results = session.scalar(select(Series).filter_by(uid=uid)).current_results
        files = [file for result in results for file in result.content.files]
        return [file.sop_uid for file in files if file.kind in kinds or not kinds]

    def delivers(self, uid, pacs):
        series = self.wait_for_state(uid)
        assert series.state == "delivered", series.reason
        assert pacs.has_once(self.objects(uid))
        return series

    def wait_for_state(self, uid, *states):
        return wait_for(lambda: (series := self.series(uid)).state in (states or AT_REST) and series)

    def shown(self, series):
        every = json.loads(self.cli("studies", "show", series.study_id, "--json").stdout)
        return next(item for item in every if item["series_uid"] == series.uid)

    def cli(self, *arguments, **options):
        return jawnode(*arguments, "--config", self.config, is_fresh=self.is_fresh, **options)

    def metrics(self):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.web_port}/metrics") as response:
            return response.read().decode()


def launch(stack, folder, peers, kind=Node, **options):
    for pacs in peers:
        stack.callback(pacs.stop)
    node = kind(folder, peers, **options)
    stack.callback(node.kill)
    return node.start()
