"""A whole node in this process, quick enough for thousands of steps.

Intake, dispatcher, identity, outbox and operations are the node's own. The analysis, the queue, the clocks and the
network are stand-ins, and the PACS is a dictionary.
"""

import errno
import time
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from types import SimpleNamespace
from unittest.mock import patch

import pydicom
import xxhash
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from sqlalchemy import select

from dicom_io.digests import digest_of
from dicom_io.findings import Findings, Landmark
from dicom_io.network.common import WITHHELD, Receipt
from dicom_io.network.incoming_instance import Received
from dicom_io.reading.headers import mixed_patients, read_header
from dicom_io.reading.volume.reconstruction import Reconstruction
from node.config.settings import Config, Limits, Peer
from node.delivery.outbox import Outbox
from node.hosts import clock
from node.index.candidate import Candidate
from node.index.corrections import Attestation, Correction, Edit
from node.index.database import reading
from node.index.outcome import Outcome, ResultFile
from node.index.tables import PublishedResult, Study
from node.lifecycle import corrections
from node.operations import details, review
from node.operations.caller import Caller, result_named, study_numbered
from node.processing.analysis import Analysis, declined
from node.processing.correction import with_signatures
from node.processing.encoding import Written
from node.processing.reconstructions import OtherReconstruction, better_reconstruction, outdone, skipped_for
from node.processing.results import conclude, together
from node.receive.store import Intake
from node.storage.spool import Spool
from tests.helpers.empty_index import opened
from tests.helpers.work import Queue, Works

KINDS = ("sr", "sc", "pr")
IMAGE = "1.3.1"  # the UID of the image that the stand-in traces
THICK, THIN = "1.2.3", "1.2.1"  # series


def _instance(**attributes):
    instance = Dataset()
    instance.update({"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "CT"} | attributes)
    instance.file_meta = FileMetaDataset()
    instance.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return instance


def _candidate(header):
    """For the two reconstructions of one scan."""
    if not (millimetres := {THICK: 3, THIN: 1}.get(header.SeriesInstanceUID)):
        return None
    unknown = {"date": "", "seconds": (), "acquisitions": (), "irradiations": (), "is_lossy": False}
    box = {"voxel_mm": (1, 1, millimetres), "low_mm": (0, 0, 0), "high_mm": (9, 9, 9), "is_original": True}
    space = f"{header.StudyInstanceUID} {header.PatientID}"
    return Candidate(reconstruction=Reconstruction(header.SeriesInstanceUID, "1", space, **unknown, **box))


def _signed(result, folder, signature, *, into):
    """In place of the writers'. It marks each copy with its signer."""
    assert not result.signatures
    into.mkdir(exist_ok=True)
    for file in result.files:
        instance = pydicom.dcmread(folder / file.name)
        assert "OperatorsName" not in instance
        instance.OperatorsName = signature.reviewer
        instance.save_as(into / file.name)
    return result.model_copy(update={"signatures": (signature,)})


class Archive:
    """It keeps what it is sent, and hides what a rejection note names."""

    def __init__(self):
        self.objects, self.log = {}, []  # by UID; and the result of each object that came, in order
        self.is_down, self.during_store = False, []  # each is called while one object is on the wire

    def send(self, config, peer, files, may_send=lambda _: True, on_receipt=None):
        if self.is_down:
            return [Receipt("unreached", "it is down")] * len(files)
        return [self._store(pydicom.dcmread(file)) if may_send(file) else WITHHELD for file in files]

    def _store(self, instance):
        if instance.Modality == "KO":
            for item in instance.ContentSequence[1:]:
                self.objects.pop(item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID, None)
            return Receipt("stored")
        self.log.append(instance)
        receipt = self.during_store.pop(0)() if self.during_store else None
        self.objects[instance.SOPInstanceUID] = instance
        return receipt or Receipt("stored")

    @property
    def results(self):
        return {instance.ImageComments for instance in self.objects.values()}


class StandInNode(ExitStack):
    def __init__(self, folder, *, rejection_notes=True, server=None):
        super().__init__()
        pacs = Peer(ae_title="PACS", host="127.0.0.1", port=1, accept_from=True, rejection_notes=rejection_notes)
        self.config = Config(data_dir=folder, database_url=server, peers=(pacs,), limits=Limits(min_free_gb=0))
        self.pacs, self.queue, self.wall_ahead = Archive(), Queue(), 0
        self.parts = {"": ()}  # what the analysis gives: the holds on each part
        self.model, self.fault, self.jobs = "1", None, 0
        self.wording = "As ever."  # which a later release may change, with no new IDs
        wall = time.time
        self.enter_context(patch("time.time", lambda: wall() + self.wall_ahead))
        self.enter_context(patch.object(clock, "_ORIGIN", clock._ORIGIN))
        self.enter_context(patch("node.storage.preallocation._BATCH_FILES", 4))
        for module in ("node.delivery.outbox", "node.operations.withdrawal"):
            self.enter_context(patch(f"{module}.send_to", self.pacs.send))
        for module in ("node.processing.signing", "node.processing.correction"):
            self.enter_context(patch(f"{module}.signed", _signed))
        self.spool, self.sessions = Spool(folder), opened(folder, server)
        self.callback(self.sessions.kw["bind"].dispose)
        self._intake = Intake(self.config, self.spool, self.sessions, "test")
        self.callback(self._intake.close)
        self.start()

    def start(self):
        """Whatever the node had in memory is lost."""
        self.works = Works(self.config, self.sessions, self._analyse, self.queue)
        self.outbox = Outbox(self.config, self.config.peers[0], self.sessions)
        self.works.tick()

    def receive(self, patient="Ann", *, study="1.1", series="1.2", image=IMAGE, pixels="first"):
        names = {"StudyInstanceUID": study, "SeriesInstanceUID": series, "SOPInstanceUID": image}
        names["SOPClassUID"] = uid.CTImageStorage  # which its header alone does not rule out
        instance = _instance(PatientID=patient.upper(), PatientName=patient, ImageComments=pixels, **names)
        instance.save_as(buffer := BytesIO(), enforce_file_format=True)
        content = buffer.getvalue()
        with self._intake.slot() as path:
            path.write_bytes(content)
            digest = xxhash.xxh3_128_hexdigest(content[128:])
            self._intake.store("PACS", Received(path, digest, len(content), lambda: read_header(path)))

    def wait(self, seconds):
        """Time passes on both clocks."""
        self.works.heartbeat._leads_until += seconds
        self.wall_ahead += seconds
        clock._ORIGIN += seconds

    def work_off(self):
        """Until all that can be is published."""
        self.works.tick()
        for _ in range(2):
            self.wait(61)
            self.works.work_off()

    def deliver(self):
        self.wait(61)
        while self.outbox.tick() == 0:
            pass

    def settle(self):
        self.work_off()
        self.deliver()
        return self.series()

    def caller(self, name="Dr A"):
        return Caller(self.sessions, self.config, name, "here")

    def study_numbers(self):
        with reading(self.sessions) as session:
            return session.scalars(select(Study.id).order_by(Study.id)).all()

    def series(self, study=None):
        """The study's first, as its page has it. By default of the latest study."""
        return details.study(self.caller(), study or self.study_numbers()[-1]).series[0]

    def rows(self, session):
        return session.scalars(select(PublishedResult)).all()

    def correct(self, view, by="Dr B", *, says_what_was_seen=True):
        """As the operation does, once it has measured the moves."""
        signature = review.signature_of(self.caller(by))
        with self.sessions.begin() as session:
            row = result_named(study_numbered(session, view.study_id), view.id)
            correction = Correction(
                model=row.content.model,
                runtime="",
                pixels=row.content.notes[-1],
                moved=("A",),
                reviewer=by,
                at=signature.at,
                edits=(Edit(reviewer=by, at=signature.at, moved=("A",)),),
                attestation=Attestation(signature=signature, subject=row.patient_name, values={}, caveat_count=0),
            )
            corrections.correct(row.series, row, correction, view.seen if says_what_was_seen else None, None)

    def _analyse(self, job):
        self.jobs += 1
        if self.fault:
            raise OSError(self.fault, errno.errorcode[self.fault])
        headers = sorted(map(read_header, job.files), key=lambda header: header.SOPInstanceUID)
        if verdict := mixed_patients(headers):
            return declined(verdict)
        first, task, pixels = headers[0], job.task(None, self.config), " ".join(item.ImageComments for item in headers)
        if "blank" in pixels:
            return Outcome(status="refused", reason="There is no jaw.", candidate=_candidate(first))
        whose = {key: str(first[key].value) for key in ("PatientID", "PatientName", "StudyInstanceUID")}
        source = SimpleNamespace(
            header=first, caveats=(), fingerprint=digest_of([whose, first.SeriesInstanceUID, pixels])
        )
        candidate = None if job.forced else _candidate(first)
        if candidate and (better := better_reconstruction(candidate, job.others, has_sent=bool(job.sent))):
            return skipped_for(candidate, better)
        replaced = candidate and outdone(OtherReconstruction(candidate, "lateral_ceph", True), job.others)
        correction = job.corrections.get(IMAGE)
        correction = correction if correction and correction.pixels == pixels else None

        def write(findings, context):
            files = []
            for kind in KINDS:
                names = {
                    "SOPInstanceUID": context.uid(kind, "instance"),
                    "SeriesInstanceUID": context.uid(kind, "series"),
                }
                name = f"{findings.title}{kind}.dcm"
                instance = _instance(ImageComments=context.result_id[:12], **names, **whose)
                instance.StudyID = first.SeriesInstanceUID
                instance.SeriesDescription = "to be released" if reasons and not own else "free"
                instance.DerivationDescription = self.wording
                instance.save_as(job.folder / name, enforce_file_format=True)
                files.append(
                    ResultFile(
                        name=name, kind=kind, sop_uid=instance.SOPInstanceUID, series_uid=instance.SeriesInstanceUID
                    )
                )
            return Written(tuple(files))

        outcomes = []
        for part, holds in self.parts.items():
            findings = Findings(
                part, (), (), 1, False, landmarks=(Landmark("A", "A", 0, 0, 0, False),), notes=(self.wording, pixels)
            )
            reasons, own = tuple(filter(None, [*holds, task.hold])), None if part else correction
            analysis = Analysis(
                "lateral_ceph", findings, own.model if own else self.model, "", [], "", reasons, own, part
            )
            analysis = replace(analysis, is_attested=bool(own) and own.attestation.subject == whose["PatientName"])
            outcome = conclude(analysis, source, write, task, film_uid=IMAGE, outdone=replaced)
            outcomes.append(with_signatures(outcome, analysis, task))
        return together(outcomes).model_copy(update={"candidate": candidate})
