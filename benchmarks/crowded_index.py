"""Fills a SQLite index with half a year of a busy site, by copying the rows of two studies that a node has processed.

The copies have no images, as after retention, and their audit events are not truly chained.
"""

import random
import sqlite3
import time
from contextlib import closing

from node.index.patient_search import searchable
from node.storage.spool import sync

STUDIES, EVENTS, DAYS = 100_000, 1_000_000, 180
FAMILIES = ["Smith", "Müller", "García", "Nguyen", "Ødegård", "O'Brien", "Kowalski", "Иванов", "Okafor", "van der Berg"]
GIVEN = ["Anna", "José", "Wei", "Fatima", "Jürgen", "Mary Anne", "Søren", "Chidi", "Olga", "Alexander"]
OLDEST_NAME = "Zebedee^Quentin"
_SKIPPED_PER_CT = 3
_VERDICTS = {"delivered": 92, "held": 5, "refused": 2, "failed": 1}
_EVENTS = ["received", "sending", "sent", "viewed", "viewed", "searched", "exported", "login", "sent", "viewed"]

# Series 1 is the CT and series 2 the image. A copy's number is ten times its study's, plus its place in the study.
_COPIES = """
INSERT INTO study (id, uid, last_received_at, kept) SELECT id, uid, at, 'results' FROM plan;

INSERT INTO series (id, study_id, uid, patient_id, patient_name, accession_number, search_text, modality, description,
    senders, last_received_at, verdict_at, turnaround_seconds, revision, state, reason, pipeline, outcome)
SELECT 10 * p.id + place, p.id, p.uid || '.' || place, p.patient_id, name, accession, p.search_text, modality,
    description, senders, at, at + seconds, seconds, 1, iif(place, 'skipped', p.state), s.reason,
    iif(place, NULL, pipeline),
    iif(place, '{"outcome": {"kind": "unsupported", "status": "skipped", "seconds": {}}, "folder": ""}', outcome)
FROM plan p CROSS JOIN series s ON s.id = model CROSS JOIN places ON place = 0 OR model = 1;

INSERT INTO state_change (series_id, at, state, reason)
SELECT 10 * p.id, p.at + c.id, c.state, c.reason FROM plan p CROSS JOIN state_change c ON series_id = model;

INSERT INTO result (id, series_id, folder, content, patient_id, patient_name, is_latest, standing, flag)
SELECT 10 * p.id, 10 * p.id, folder, content, p.patient_id, name, 1, iif(p.state = 'held', 'held', 'cleared'),
    iif(p.id % 200 = 0, 'superseded', NULL)
FROM plan p CROSS JOIN result ON series_id = model WHERE p.state <> 'refused';

INSERT INTO delivery (result_id, destination, file_name, state, may_be_held, attempts, rejections, next_attempt_at,
    detail)
SELECT 10 * p.id, destination, file_name, 'stored', 1, 1, 0, 0, ''
FROM plan p CROSS JOIN delivery ON result_id = model WHERE p.state = 'delivered';

INSERT INTO audit_event (at, name, event_code, action, outcome, actor, origin, study_uid, series_uid, patient_id,
    patient_name, details, digest)
SELECT at + step, event, '110104', 'R', iif((p.id + step) % 997 = 0, 4, 0),
    iif(step < 3, 'PACS', 'user' || (p.id % 20)), '10.0.0.7',
    uid, '', patient_id, name, '{"count": 300}', hex(randomblob(32))
FROM plan p CROSS JOIN steps;

INSERT INTO audit_patient (study_uid, patient_id, patient_name, words)
SELECT uid, patient_id, name, search_text FROM plan;

INSERT INTO milestone (series_id, state, results, at, turnaround_seconds)
SELECT id, state, 1, verdict_at, iif(state IN ('delivered', 'held'), turnaround_seconds, NULL) FROM series WHERE id > 2;

INSERT INTO review (subject, pipeline, model, verdict, mm)
SELECT uid, 'cbct', id / 20000, iif(id % 5, 'accepted', 'corrected'), iif(id % 5, NULL, seconds)
FROM plan WHERE id % 3 = 0;
"""


def _plan(rng):
    start = time.time() - DAYS * 86400 - 60
    for number in range(3, STUDIES + 3):
        name = OLDEST_NAME if number == 3 else f"{rng.choice(FAMILIES)}^{rng.choice(GIVEN)}"
        patient, accession = f"P{rng.randrange(10**8):08}", f"ACC{number:09}"
        (state,) = rng.choices(list(_VERDICTS), _VERDICTS.values())
        at, uid = start + number * DAYS * 86400 / STUDIES, f"2.25.{rng.getrandbits(128)}"
        identity = (patient, name, accession, searchable(patient, name, accession))
        yield number, uid, at, *identity, state, 5 + rng.lognormvariate(0, 0.7), 1 + number % 2


def fill(file):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        run = database.executescript
        run("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-400000; PRAGMA threads=2")
        run(
            "CREATE TEMP TABLE plan (id INTEGER PRIMARY KEY, uid, at, patient_id, name, accession, search_text, state,"
            " seconds, model); CREATE TEMP TABLE places (place); CREATE TEMP TABLE steps (step, event); BEGIN"
        )
        database.executemany(f"INSERT INTO plan VALUES ({', '.join('?' * 10)})", _plan(random.Random(0)))
        database.executemany("INSERT INTO places VALUES (?)", zip(range(1 + _SKIPPED_PER_CT)))
        database.executemany("INSERT INTO steps VALUES (?, ?)", enumerate(_EVENTS[: EVENTS // STUDIES]))
        # Sorting once is far quicker than keeping an index in order.
        found = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name = 'audit_event'"
        indexes = dict(database.execute(found))
        run("".join(f"DROP INDEX {name};" for name in indexes) + _COPIES + ";".join(indexes.values()))
        run("PRAGMA journal_mode=WAL")
    sync(file)  # or the first pages' audit events would wait for all of it to reach the disk
