"""Who may send, and recording what they sent."""

import socket
import time
from contextlib import suppress
from ipaddress import ip_address
from threading import Lock

from pydicom import Dataset
from sqlalchemy import select
from sqlalchemy.orm import Session

from dicom_io.headers import text
from node.config import Config
from node.database import Sessions
from node.spool import Spool
from node.states import reopen
from node.tables import Instance, Series, Study


def is_listed(config: Config, ae_title: str, address: str) -> bool:
    """An AE title is no secret, so the address must match too."""
    peer = next((peer for peer in config.peers if peer.accept_from and peer.ae_title == ae_title), None)
    if peer is None:
        return False
    caller = ip_address(address)
    caller = getattr(caller, "ipv4_mapped", None) or caller
    if any(caller in network for network in peer.also_sends_from):
        return True
    with suppress(socket.gaierror):
        return any(ip_address(entry[4][0]) == caller for entry in socket.getaddrinfo(peer.host, None))
    return False


class Intake:
    def __init__(self, spool: Spool, sessions: Sessions) -> None:
        self._spool, self._sessions = spool, sessions
        self._lock = Lock()

    def store(self, sender: str, header: Dataset, content: bytes) -> None:
        study_uid = text(header, "StudyInstanceUID")
        path = self._spool.keep_image(study_uid, content)
        with self._lock:  # queueing here is quicker than SQLite's sleep and retry
            if not (self._spool.root / path).exists():  # another association has just replaced that version
                self._spool.keep_image(study_uid, content)
            with self._sessions.begin() as session:
                replaced = _record(session, sender, header, path)
            if replaced:
                (self._spool.root / replaced).unlink(missing_ok=True)


def _record(session: Session, sender: str, header: Dataset, path: str) -> str | None:
    """Returns the path of the instance's earlier version, if this one differs from it."""
    study_uid, series_uid, sop_uid = (text(header, f"{level}InstanceUID") for level in ("Study", "Series", "SOP"))
    now = time.time()
    study = session.scalar(select(Study).filter_by(uid=study_uid)) or Study(uid=study_uid)
    study.last_received_at = now
    session.add(study)
    session.flush()
    series = session.scalar(select(Series).filter_by(study_id=study.id, uid=series_uid)) or Series(
        study_id=study.id, uid=series_uid, senders=[], revision=0, state="", reason=""
    )
    series.last_received_at = now
    series.patient_id, series.patient_name = text(header, "PatientID"), text(header, "PatientName")
    series.accession_number = text(header, "AccessionNumber")
    series.modality, series.description = text(header, "Modality"), text(header, "SeriesDescription")
    session.add(series)
    session.flush()

    instance = session.scalar(select(Instance).filter_by(series_id=series.id, uid=sop_uid))
    earlier = instance.path if instance else None
    if earlier == path and sender in series.senders and series.state != "failed":
        return None  # a plain resend changes nothing, but it does give a failed series another try
    instance = instance or Instance(series_id=series.id, uid=sop_uid)
    instance.path = path
    session.add(instance)
    series.senders = sorted({*series.senders, sender})
    reopen(series)
    return earlier if earlier != path else None
