"""Run by release 0.2.0's own code: a site with a released study and a held one."""

import sys
from pathlib import Path

import numpy as np
import xxhash

from dicom_io.arrival import Received
from dicom_io.headers import read_header
from dicom_io.volume import Geometry, Volume
from dicom_io.writers.ct import ct_images
from node import review
from node.config import load_config
from node.database import open_database
from node.intake import Intake
from node.outcome import Computed, Outcome, Result, ResultFile
from node.publishing import publish
from node.spool import Spool
from node.tables import Series

config = load_config(Path(sys.argv[1]))
sessions = open_database(config.data_dir, config.server)
intake = Intake(config, Spool(config.data_dir), sessions, "old")
geometry = Geometry(np.outer(range(3), [0, 0, 1.0]), *np.eye(3)[:2], 1, 1, 4, 4)
for number, name in enumerate(["Müller^Zoë", "Doe^Jane"], 1):
    for image in ct_images(Volume(np.zeros((3, 4, 4), np.int16), geometry), PatientName=name, PatientID=f"P{number}"):
        with intake.slot() as path:
            image.save_as(path, enforce_file_format=True)
            digest = xxhash.xxh3_128_hexdigest(path.read_bytes()[128:])
            intake.store("PACS", Received(path, digest, 0, lambda path=path: read_header(path)))
    identity = dict.fromkeys(["job_id", "result_id", "model", "runtime"], str(number) * 64)
    files = [ResultFile(name="sr.dcm", kind="sr", sop_uid=f"1.{number}", series_uid=f"2.{number}")]
    (folder := config.data_dir / f"results/{number}/a").mkdir(parents=True)
    (folder / "sr.dcm").touch()
    result = Result(**identity, replaces=None, confidence=1, caveats=(), measurements={}, files=files)
    outcome = Outcome(kind="cbct", status="held", reason="It awaits review.", results=[result])
    with sessions.begin() as session:
        series = session.get_one(Series, number)
        series.outcome = Computed(outcome=outcome, folder=f"results/{number}/a").model_dump(mode="json")
        publish(series, config)
with sessions.begin() as session:
    study = session.get_one(Series, 1).study
    review.note_export(session, study, config.data_dir, account="ada@desk")
    review.release(session, study, config, reviewer="Dr Ångström", origin="ada@desk")
intake.close()
