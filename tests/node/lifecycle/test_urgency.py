"""What goes first, what goes at once, and what never reaches a worker."""

import os
import time
from datetime import date, timedelta
from unittest.mock import patch

import pytest
from pydantic import ValidationError
from pydicom import uid
from sqlalchemy import event, select, update

from node.config.rules import Rule
from node.config.settings import Limits, Retention
from node.index.database import reading
from node.index.tables import Instance, Series, Study
from node.lifecycle import decisions
from node.operations import reprocess
from node.storage.retention import apply_retention, remove_unused
from tests.helpers import stand_in

CEPHALOGRAM = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}
MR = {"SOPClassUID": uid.MRImageStorage, "Modality": "MR"}
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
PLACED = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [0, 1, 0, 0, 0, -1], "PixelSpacing": [1, 1]}
PLACED |= {"Rows": 200, "Columns": 200}
CBCT = {"SeriesDescription": "CBCT"}
DAY = 86400


def aged(days):
    return {"StudyDate": f"{date.fromtimestamp(time.time()) - timedelta(days):%Y%m%d}"}


def send(node, number, tags=None, *, is_released=True, **options):
    """One association with one image, of series 2.NUMBER, by default in a study of its own."""
    names, make = {"study": f"1.{number}", "series": f"2.{number}"} | options, stand_in._instance
    with patch.object(stand_in, "_instance", lambda **given: make(**given | (tags or {}))):
        node.receive(**names)
    if is_released:
        node.works.dispatcher.transfer_ended({(names["study"], names["series"])})


def configure(node, **changes):
    node.config = node.config.model_copy(update=changes)
    node.start()


def every(node, column, *order):
    with reading(node.sessions) as session:
        return session.scalars(select(column).order_by(*order, Series.id)).all()


def states(node, after=0):
    node.wait(after)
    node.works.work_off()
    return every(node, Series.state)


def queue_of(node):
    node.wait(1)
    node.works.tick()
    return [int(name[2:]) for name in every(node, Series.uid, Series.priority)]


def test_only_a_radiograph_whose_association_was_released_is_published_at_once(node):
    configure(node, settle_seconds=30)
    send(node, 1, CEPHALOGRAM)
    send(node, 2, CEPHALOGRAM, is_released=False)
    send(node, 3)
    send(node, 4, CAPTURE | PLACED | {"Modality": "OT"})  # it may be a volume's first slice
    send(node, 5, CEPHALOGRAM)
    send(node, 5, CEPHALOGRAM, image="1.3.2", is_released=False)
    send(node, 6, CEPHALOGRAM)
    node.works.arriving.add("1.6")  # on a second association
    assert states(node, 1) == ["sending", *["settling"] * 5]
    assert states(node, 30) == [*["sending"] * 5, "settling"]
    node.works.arriving.clear()
    assert states(node) == ["sending"] * 6


@pytest.mark.parametrize("study", ["1.1", "1.9"])
def test_a_corrected_patients_radiograph_settles_first_and_the_wrong_result_is_flagged(node, study):
    configure(node, settle_seconds=30)
    send(node, 1, CEPHALOGRAM)
    assert states(node) == ["sending"]
    node.deliver()
    send(node, 1, CEPHALOGRAM, patient="Bob", study=study)
    assert states(node, 1)[-1] == "settling"
    assert node.settle().state == "delivered"
    with reading(node.sessions) as session:
        assert [(row.patient_name, row.flag) for row in node.rows(session)] == [("Ann", "wrong patient"), ("Bob", None)]


def test_the_end_of_an_association_starts_work_on_a_volume_but_not_again_and_again(node, monkeypatch):
    monkeypatch.setattr("node.lifecycle.starting._PAUSE_SECONDS", 20)
    configure(node, settle_seconds=30)
    jobs = []
    for number in range(5):
        send(node, 1, image=f"1.3.{number}")
        states(node, 0.1)
        jobs.append(node.jobs)
    assert jobs == [1] * 5
    assert (node.settle().state, node.jobs, len(node.pacs.results)) == ("delivered", 2, 1)


def test_today_goes_before_priors_and_short_before_long_unless_a_rule_says_otherwise(node):
    rules = [Rule(when={"StationName": "ER"}, priority="high"), Rule(when={"StationName": "LAB"}, priority="low")]
    configure(node, rules=rules)
    arrivals = [
        aged(2),
        {"StationName": "LAB"},
        CBCT,
        CBCT,
        aged(1),
        {"StudyDate": ""},
        CEPHALOGRAM,
        aged(900) | {"StationName": "ER"},
    ]
    for number, tags in enumerate(arrivals):
        send(node, number, tags)
    assert queue_of(node) == [7, 6, 4, 5, 2, 3, 0, 1]


def test_a_flood_of_short_jobs_from_one_sender_starves_no_other(node):
    for number in range(12):
        send(node, number)
    queue_of(node)
    for _ in range(4):
        node.works.compute()
    send(node, 20, CBCT)
    send(node, 21)
    with node.sessions.begin() as session:
        session.execute(update(Series).where(Series.uid.in_(["2.20", "2.21"])).values(senders=["DENTAL"]))
    waiting = [number for number in queue_of(node) if number >= 4]
    assert waiting[:3] == [21, 4, 20]


def test_todays_result_interrupts_the_delivery_of_priors(node):
    send(node, 1, aged(400))
    send(node, 2, aged(400))
    node.work_off()
    node.pacs.during_store.append(lambda: send(node, 3, CEPHALOGRAM) or node.works.work_off())
    node.deliver()
    assert "".join(item.StudyInstanceUID[-1] for item in node.pacs.log)[:4] == "1333"
    assert (states(node), len(node.pacs.log)) == (["delivered"] * 3, 9)


def test_what_no_pipeline_takes_is_skipped_without_a_worker_and_a_mixed_series_is_not(node):
    configure(node, rules=[Rule(when={"StationName": "LAB"}, skip=True)])
    scout, mip = {"ImageType": ["ORIGINAL", "LOCALIZER"]}, {"ImageType": ["DERIVED", "MIP"]}
    unwanted = {
        "MR Image": MR,
        "localizer": scout,
        "MIP": mip,
        "screen capture": CAPTURE,
        "LAB": {"StationName": "LAB"},
    }
    for number, tags in enumerate(unwanted.values()):
        send(node, number, tags)
    node.work_off()
    assert (states(node), node.jobs) == (["skipped"] * 5, 0)
    assert all(words in reason for words, reason in zip(unwanted, every(node, Series.reason), strict=True))
    for number, odd in ((10, MR), (11, scout)):
        for image, tags in enumerate([{}, odd, odd]):
            send(node, number, tags, image=f"1.3.{image}")
    node.work_off()
    assert states(node)[5:] == ["sending"] * 2


def test_a_file_that_hangs_is_left_to_the_worker(node, monkeypatch):
    monkeypatch.setattr("node.lifecycle.triage._READING_SECONDS", 0.05)
    send(node, 1, MR)
    with reading(node.sessions) as session:
        (file := node.spool.root / session.scalar(select(Instance.path))).unlink()
    os.mkfifo(file)
    assert (queue_of(node), every(node, Series.state)) == ([1], ["queued"])
    file.write_bytes(b"")


def test_a_rule_skips_old_studies_unless_a_person_asks_or_they_have_a_result(node):
    send(node, 0, aged(5000))
    assert node.settle().state == "delivered", "no rule, no limit"
    configure(node, rules=[Rule(older_than_days=365, skip=True)])
    send(node, 0, aged(5000), patient="Bob")
    for number, tags in enumerate([aged(366), aged(366), aged(365), {"StudyDate": "00000000"}], 1):
        send(node, number, tags)
    assert node.settle() and states(node) == ["delivered", "skipped", "skipped", "delivered", "delivered"]
    assert '366 days old when it came, and the rule "older_than_days = 365"' in node.series(2).reason
    reprocess.retry(node.caller(), 2)
    with node.sessions.begin() as session:
        decisions.pulled(session.get_one(Series, 3))
    assert node.settle() and states(node) == ["delivered"] * 5


@pytest.mark.parametrize(
    "rule",
    [
        {"skip": True},
        {"older_than_days": 1},
        {"older_than_days": 1, "force": "cbct"},
        {"older_than_days": 1, "skip": True, "priority": "low"},
    ],
)
def test_a_rule_needs_a_condition_and_one_effect_that_suits_it(rule):
    with pytest.raises(ValidationError):
        Rule(**rule)


@pytest.mark.parametrize("tags", [MR, CEPHALOGRAM], ids=["MR", "radiographs"])
def test_series_that_wait_for_their_study_cost_a_round_nothing(node, tags):
    """Else each round of a study of hundreds would take longer than the pause between rounds."""

    def statements(numbers):
        for number in numbers:
            send(node, number, tags, study="1.1")
        assert set(states(node, 6)) == {"settling"}
        made, engine = [], node.sessions.kw["bind"]
        event.listen(engine, "before_cursor_execute", note := lambda *_: made.append(1))
        node.works.dispatcher.tick()
        event.remove(engine, "before_cursor_execute", note)
        return len(made)

    node.works.arriving.add("1.1")
    with patch("node.lifecycle.settling._BUSY_TICK_SECONDS", 60):
        assert statements(range(2)) == statements(range(2, 8))


def images_of(node):
    with reading(node.sessions) as session:
        counts = dict(session.execute(select(Study.uid, Study.image_count)).all())
    assert sum(counts.values()) == sum(bool(file.stat().st_size) for file in node.spool.root.glob("images/*/*/*"))
    return list(counts.values())


def test_unused_images_go_after_an_hour_or_as_soon_as_the_disk_is_short(node, monkeypatch):
    def after(seconds, least_gb=0):
        node.wait(seconds)
        config = node.config.model_copy(update={"limits": Limits(min_free_gb=least_gb)})
        remove_unused(config, node.spool, node.sessions, lambda: True)
        return images_of(node)

    monkeypatch.setattr("node.storage.retention._HEADROOM_GB", 0)
    send(node, 1, MR)
    send(node, 2, MR)
    send(node, 3, study="1.2", pixels="blank")
    node.work_off()
    send(node, 4, MR)
    node.work_off()
    send(node, 4, image="1.3.2")  # so it is a CT after all
    node.work_off()
    assert (after(3000), after(600)) == ([1, 2, 2], [0, 1, 2])
    assert reprocess.retry(node.caller(), 1) == 0 and "MR Image" in node.series(1).reason
    send(node, 5, MR)
    assert after(0, 1e6) == [0, 1, 2, 1], "not before its verdict"
    node.work_off()
    assert after(0, 1e6) == [0, 1, 2, 0]


def test_a_refused_study_is_kept_for_longer_and_a_held_one_for_ever(node):
    def after(days, **retention):
        node.wait(days * DAY)
        apply_retention(Retention(**retention), node.spool, node.sessions, lambda: True)
        return images_of(node)

    for number, pixels in enumerate(["first", "blank", "blank"]):
        send(node, number, pixels=pixels)
    node.settle()
    node.parts = {"": ("It awaits review.",)}
    send(node, 3)
    assert node.settle().state == "held"
    with node.sessions.begin() as session:  # as an upgrade does, 50 days on
        session.get_one(Study, 3).retained_from = time.time() + 50 * DAY
    assert after(89, images_days=30) == [0, 1, 1, 1]
    assert after(2) == after(0, images_days=100) == [0, 1, 1, 1]
    assert after(0, images_days=30) == [0, 0, 1, 1]
    assert after(50, images_days=30) == [0, 0, 0, 1]
