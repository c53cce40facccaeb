"""Finding studies, looking at them, and acting on them."""

import time
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pydicom
import pytest
from PIL import Image
from sqlalchemy import func, select, text, update

from dicom_io.errors import JawnodeError
from dicom_io.writers.ct import ct_images
from node.audit.table import AuditEvent
from node.index.database import open_database, reading
from node.index.tables import Base, Series, Study
from node.lifecycle.states import change_state
from node.operations import deletion, details, downloads, overview, reprocess, review, search, withdrawal
from node.operations.caller import Caller, Conflict, NotFound
from node.storage.removals import empty_bin
from node.storage.spool import Spool
from tests.helpers.common import one_scan, radiograph, thinned
from tests.helpers.in_process_node import Site
from tests.helpers.work import caller, receive, reviewer, work_off

PATIENTS = ["MÜLLER^Jürgen", "Ødegård^Åse", "O’Brien^Seán", "100%^a_b", "山田^太郎", "Иванов^Иван", "Mueller^Eva"]  # noqa: RUF001
SEARCHES = {
    "müller jürgen": [1], "Jurgen MULLER": [1], "Müller": [7, 1], "Mueller, Juergen": [1], "odegard ase": [2],
    "o'brien": [3], "%": [4], "_": [4], "a%b": [], "\\": [], "' OR 1=1 --": [], "山田": [5], "иванов": [6],
    "ID-3": [3], "acc6": [6], "1.2.5": [5], "eva\0": [7], " ": [7, 6, 5, 4, 3, 2, 1],
}  # fmt: skip


@pytest.fixture
def site(pacs, tmp_path):
    return Site(tmp_path, {"port": pacs.port, "objects": ["sr", "sc"], "rejection_notes": True})


@pytest.fixture
def held(head_result):
    return head_result[0].model_copy(update={"status": "held"}), head_result[1]


def result_of(site, study=1):
    return details.study(caller(site), study).series[0].results[0]


def events(site, name):
    with reading(site.sessions) as session:
        return session.scalars(select(AuditEvent).filter_by(name=name)).all()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_searches_pages_charts_and_deletion_on_either_database(database, site, request, tmp_path):
    server = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    who, now = Caller(open_database(site.data_dir, server), site.config, "anna", "here"), time.time()
    with who.sessions.begin() as session:
        for number, name in enumerate(PATIENTS, 1):
            texts = {"patient_id": f"ID-{number}", "patient_name": name, "accession_number": f"ACC{number}"}
            blanks = dict.fromkeys(("modality", "description", "reason", "uid"), "")
            series = Series(
                **texts,
                **blanks,
                senders=[],
                revision=0,
                state="receiving" if number == 4 else "sending",
                last_received_at=now - 10 * number,
            )
            session.add(Study(uid=f"1.2.{number}", last_received_at=now - 60, series=[series]))
            session.flush()
            change_state(series, {2: "failed", 3: "held", 4: "queued"}.get(number, "delivered"))

    def found(*arguments):
        return [study.id for study in search.find_studies(who, *arguments).studies]

    assert {words: found(words) for words in SEARCHES} == SEARCHES
    assert [found("", only) for only in ("failed", "review", "active", "flagged")] == [[2], [3], [4], []]
    assert found("muller", "delivered") == [1]
    assert sorted(event.patient_name for event in events(who, "listed")) == sorted(PATIENTS)  # once each
    pages = [search.find_studies(who, limit=3)]
    while pages[-1].next:
        pages.append(search.find_studies(who, before=pages[-1].next, limit=3))
    assert [[study.id for study in page.studies] for page in pages] == [[7, 6, 5], [4, 3, 2], [1]]
    with pytest.raises(JawnodeError, match="first page"):
        search.find_studies(who, before="nan_1")

    seen = overview.overview(replace(who, name="bo"), "month")
    assert {event.patient_id for event in events(who, "listed") if event.actor == "bo"} == {"ID-2", "ID-3"}
    assert seen.whole.verdicts == {"delivered": 4, "held": 1, "skipped": 0, "refused": 0, "failed": 1}
    assert sum(part.verdicts["delivered"] for part in seen.intervals[-2:]) == 4
    assert seen.whole.p95_seconds - seen.whole.median_seconds == pytest.approx(20, abs=5)
    assert (
        seen.queue["queued"],
        {kind: count for kind, count in seen.counts.items() if count},
        seen.failed[0].study_id,
    ) == (
        1,
        {"failed": 1, "review": 1},
        2,
    )

    deletion.delete(who, 4, "A test scan")
    assert found("%") == []
    for number in (4, 2**70):
        with pytest.raises(NotFound):
            details.study(who, number)


def test_a_list_offers_a_held_result_without_reading_its_series_outcome(site, held):
    site.publish(held)
    result = result_of(site)
    with site.sessions.begin() as session:
        session.execute(text("UPDATE series SET outcome = '[]'"))  # whatever read this would fail
    (study,) = search.find_studies(caller(site), only="review").studies
    assert study.series[0].held_results == [result.id]


def test_downloads_are_the_results_own_bytes_and_each_is_audited(site, held):
    site.publish(held)
    who, result, folder = caller(site), result_of(site), held[1]
    picture = np.asarray(Image.open(BytesIO(downloads.picture(who, 1, result.id))))
    assert np.array_equal(picture, pydicom.dcmread(folder / "sc.dcm").pixel_array)
    mesh = downloads.file(who, 1, result.id, "mandible.stl")
    assert mesh.content == pydicom.dcmread(folder / "stl.dcm").EncapsulatedDocument and "HELD" in mesh.name
    assert downloads.file(who, 1, result.id, "sr.dcm").content == (folder / "sr.dcm").read_bytes()
    names = {name.split("/")[1] for name in ZipFile(BytesIO(downloads.archive(who, 1, result.id).content)).namelist()}
    assert names == {item.name for item in result.downloads} | {"overview.png"}
    with pytest.raises(NotFound):
        downloads.file(who, 1, result.id, "../../jawnode.sqlite")
    assert [(event.actor, event.origin) for event in events(site, "exported")] == [("anna", "127.0.0.1")] * 3
    assert len(events(site, "viewed")) == 1


def test_a_stale_page_decides_nothing_and_a_rejected_result_never_goes_out(site, pacs, held, head_result):
    site.publish(held, job="a")
    stale = result_of(site).id
    site.publish(held)
    for decide in (review.release, review.reject):
        with pytest.raises(Conflict, match="no longer is"):
            decide(caller(site), 1, [stale], "Seen")
    assert "never be sent" in site.studies("reject", 1, "--reviewer", reviewer(site), "--reason", "Half a jaw")
    site.publish(head_result)  # as after a resend, with the hold lifted
    series = site.deliver()
    assert series.state == "refused" and "rejected by Dr A: Half a jaw" in series.reason
    assert result_of(site).standing == "rejected" and result_of(site).actions == []
    assert "Only a result that was sent" in site.studies("resend", 1)
    site.publish(head_result, job="b")  # as after an upgrade
    series = site.deliver()
    assert series.state == "held" and "Dr A rejected an earlier result" in series.reason and not pacs.stored
    review.release(caller(site), 1, [result_of(site).id])
    assert site.deliver().state == "delivered"


def test_a_rejection_follows_a_series_to_another_study(site, pacs, held, head_result):
    site.publish(held)
    review.reject(caller(site), 1, (), "Half a jaw")
    site.publish(head_result, job="b", study_uid="1.2.99", patient_id="someone else")
    site.deliver()
    assert "rejected an earlier result" in site.shown(2)["reason"] and not pacs.stored


def test_a_resend_repeats_the_objects_and_a_withdrawal_still_knows_that_they_are_out(site, pacs, head_result):
    site.publish(head_result)
    site.deliver()
    assert "not to 'OTHER'" in site.studies("resend", 1, "--to", "OTHER")
    assert "2 object(s)" in site.studies("resend", 1, "--to", "PACS")
    assert site.deliver().state == "delivered" and pacs.stored[2:] == pacs.stored[:2]
    reprocess.resend(caller(site), 1)
    with pytest.raises(Conflict, match="on its way to PACS"):
        deletion.delete(caller(site), 1, "Wrong")
    ((recall,),) = withdrawal.withdraw(caller(site), 1, (), "Wrong").values()
    assert recall.fate == "note stored" and len(recall.stored) == 2


def test_a_resend_goes_to_no_other_destination_than_the_one_named(site, pacs, head_result, tmp_path):
    site.publish(head_result)
    site.deliver()
    first = {"port": pacs.port, "objects": ["sr"], "results_to": ["PACS", "LAB"]}
    site = Site(tmp_path, first, {"ae_title": "LAB", "port": pacs.port, "objects": ["sc"]})
    assert reprocess.resend(caller(site), 1, destination="PACS") == 1
    assert {item.destination for item in result_of(site).deliveries} == {"PACS"}


def test_a_deletion_outlasts_a_crash_leaves_only_the_trail_and_frees_no_number(site, held, monkeypatch):
    image = radiograph(PatientName="Roe^Jane")
    with site.listening():
        receive(site, [image])
    site.publish(held, study_uid=image.StudyInstanceUID, patient_name="Roe^Jane")
    assert "still arriving" in site.studies("delete", 1, "--reason", "A test", "--yes")
    with site.sessions.begin() as session:
        session.execute(update(Study).values(last_received_at=0))
    with monkeypatch.context() as crash:
        crash.setattr(deletion, "empty_bin", lambda *_: None)
        assert "is deleted" in site.studies("delete", 1, "--reason", "A test", "--yes")
    empty_bin(Spool(site.data_dir), site.sessions)

    assert not [file for file in site.data_dir.rglob("*.dcm") if file.stat().st_size]
    with reading(site.sessions) as session:
        for name in ("study", "series", "instance", "result", "delivery", "state_change", "removal"):
            assert session.scalar(select(func.count()).select_from(Base.metadata.tables[name])) == 0
        assert not session.execute(text("PRAGMA foreign_key_check")).all()
    assert [(event.patient_name, event.details["note"]) for event in events(site, "deleted")] == [
        ("Roe^Jane", "A test")
    ]
    with site.listening():
        receive(site, [image])
    assert (site.series().study_id, site.series().id) == (2, 2)
    assert "Roe^Jane" in site.studies("list", "--search", "jane roe") and "Roe^Jane" in site.studies("list")
    assert [event.patient_name for event in events(site, "listed")] == ["Roe^Jane"]


def test_forcing_the_best_reconstruction_does_not_send_a_lesser_one(site, pacs, head, models):
    scan, volume = one_scan(), thinned(head.volume, 2)
    with site.listening():
        receive(site, [image for number in (1, 2) for image in ct_images(volume, SeriesNumber=number, **scan)])
    work_off(site, models)
    with pytest.raises(JawnodeError, match="for one series"):
        reprocess.rerun(caller(site), 1, "ct_mandible")
    assert "1 series" in site.studies("rerun", 1, "--pipeline", "ct_mandible", "--series", 1)
    work_off(site, models)
    site.deliver()
    assert [series.state for series in details.study(caller(site), 1).series] == ["held", "skipped"] and not pacs.stored
    reprocess.rerun(caller(site), 1, series_id=2)  # as a retry or a pull does too
    work_off(site, models)
    site.deliver()
    assert [series.state for series in details.study(caller(site), 1).series] == ["held", "held"] and not pacs.stored
