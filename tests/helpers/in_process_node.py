"""A node's protocols in this process, without its pipelines. The test publishes results and turns the outboxes."""

import hashlib
import json
import shutil
import time
from contextlib import contextmanager
from uuid import uuid4

import trustme
from sqlalchemy import select
from typer.testing import CliRunner

from dicom_io.errors import JawnodeError
from dicom_io.reading.headers import read_header, text
from node.cli import app
from node.config.settings import load_config
from node.delivery.outbox import Outbox
from node.hosts.status import serving_lock
from node.index.database import reading
from node.index.outcome import Computed
from node.index.tables import Delivery, Instance, Series, Study
from node.lifecycle.arrivals import images_arrived
from node.receive.listeners import listening
from node.receive.store import Intake
from node.storage.spool import Spool
from tests.helpers.empty_index import opened
from tests.helpers.node_process import free_ports
from tests.helpers.work import NO_WAITS, Works

TOKEN = "t" * 32
TOKEN_SHA256 = hashlib.sha256(TOKEN.encode()).hexdigest()


def certificates(folder):
    """The node and the PACS have one authority. The stranger has another."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, issuer in {"node": authority, "pacs": authority, "stranger": trustme.CA()}.items():
        issued = issuer.issue_cert("127.0.0.1", f"{name}.test")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return {"certificate": "node.pem", "key": "node.key", "trusted": "ca.pem"}


def _table(heading, settings):
    return "\n".join([heading, *(f"{key} = {json.dumps(value)}" for key, value in settings.items()), ""])


class Site:
    def __init__(self, folder, *peers, dicom=None, web=None, tls=None, server=None):
        """The first peer is the PACS, and sends."""
        self.port, self.web_port = free_ports(2)
        first = {"ae_title": "PACS", "accept_from": True, **({} if "port" in peers[0] else {"results_to": []})}
        tables = [
            f'database_url = "{server}"\n' if server else "",
            _table("[dicom]", {"port": self.port} | (dicom or {})),
            _table("[web]", {"port": self.web_port} | (web or {})),
            _table("[limits]", {"min_free_gb": 0.1}),
            _table("[tls]", tls) if tls else "",
            *(_table("[[peers]]", {"host": "127.0.0.1"} | peer) for peer in [first | peers[0], *peers[1:]]),
        ]
        self.file = folder / "jawnode.toml"
        self.file.write_text("".join(tables))
        self.config = load_config(self.file)
        self.data_dir = self.config.data_dir
        self.data_dir.mkdir(exist_ok=True)
        self.sessions = opened(self.data_dir, server)
        self._outboxes = [Outbox(self.config, peer, self.sessions) for peer in self.config.destinations.values()]

    @contextmanager
    def listening(self):
        intake = Intake(self.config, Spool(self.data_dir), self.sessions, "test")
        with serving_lock(self.data_dir), listening(self.config, self.sessions, intake) as self.listeners:
            yield self
        intake.close()

    def publish(self, result, *, job=None, study_uid=None, is_rerun=False, **attributes):
        """`result` is an outcome and its folder. Another `job` makes a result that supersedes it."""
        outcome, source = result
        if job:
            changed = outcome.result.model_copy(update={"job_id": job, "result_id": job * 64, "same_findings": ()})
            outcome = outcome.model_copy(update={"results": (changed,)})
        header, folder = read_header(source / "sr.dcm"), f"results/{uuid4().hex}"
        shutil.copytree(source, self.data_dir / folder)
        study_uid = study_uid or header.StudyInstanceUID
        patient = {"patient_id": text(header, "PatientID"), "patient_name": text(header, "PatientName")}
        blanks = dict.fromkeys(("accession_number", "description", "reason"), "")
        with self.sessions.begin() as session:
            study = session.scalar(select(Study).filter_by(uid=study_uid)) or Study(uid=study_uid, last_received_at=0)
            series = next(iter(study.series), None) or Series(
                study=study, uid="1.2.3", modality="CT", senders=["PACS"], revision=0, state="", **blanks
            )
            for name, value in (patient | {"last_received_at": time.time()} | attributes).items():
                setattr(series, name, value)
            session.add_all([study, series])
            session.flush()
            if not is_rerun:
                images_arrived(series)
            series.state, series.outcome = "settling", Computed(outcome=outcome, folder=folder)
        Works(self.config.model_copy(update=NO_WAITS), self.sessions, None).tick()

    def deliver(self, *, now=False):
        """Until nothing is due. `now` skips one wait."""
        if now:
            with self.sessions.begin() as session:
                for delivery in session.scalars(select(Delivery)):
                    delivery.next_attempt_at = 0
        for outbox in self._outboxes:
            while outbox.tick() == 0:
                pass
        return self.series()

    def series(self):
        with reading(self.sessions) as session:
            return session.scalar(select(Series).order_by(Series.id))

    def instances(self):
        with reading(self.sessions) as session:
            return {item.uid: self.data_dir / item.path for item in session.scalars(select(Instance))}

    def strays(self):
        """Files with content that the index does not know."""
        files = {file for file in (self.data_dir / "images").rglob("*.dcm") if _size(file)}
        return files - set(self.instances().values())

    def studies(self, *arguments):
        """What `jawnode studies` prints, and then its error."""
        done = CliRunner().invoke(app, ["studies", *map(str, arguments), "--config", str(self.file)])
        if done.exception and not isinstance(done.exception, JawnodeError):
            raise AssertionError(done.output) from done.exception
        return done.output + (f"Error: {done.exception}" if done.exception else "")

    def shown(self, study=1):
        return json.loads(self.studies("show", study, "--json"))[0]


def _size(file):
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0
