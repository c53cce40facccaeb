"""Two real hosts on PostgreSQL, which would wait ten minutes for a study to settle."""

import os
import signal
from contextlib import ExitStack
from datetime import date

from pynetdicom import AE
from sqlalchemy import select

from dicom_io.writers.ct import ct_images
from node.index.database import reading
from node.index.tables import Series, StateChange
from tests.helpers.common import radiograph, small_volume
from tests.helpers.forked_node import QuickNode
from tests.helpers.node_process import Pacs, launch


def send_and_abort(node, image):
    (entity := AE("PACS")).add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
    association = entity.associate("127.0.0.1", node.port, ae_title="JAWNODE")
    assert association.send_c_store(image).Status == 0
    association.abort()


def test_a_cephalogram_passes_a_busy_worker_and_goes_when_its_association_is_released(postgres, tmp_path):
    with ExitStack() as stack:
        pacs, site = Pacs().start(), {"settings": "settle_seconds = 600", "server": postgres.new_database()}
        leader = launch(stack, tmp_path, [pacs], QuickNode, **site)
        stack.callback((other := QuickNode(tmp_path, [pacs], role="receiver", name="other", **site)).kill)
        other.start()
        (worker,) = leader.worker_pids()
        os.kill(worker, signal.SIGSTOP)
        stack.callback(os.kill, worker, signal.SIGCONT)
        volumes = []
        for day in ("20090101", "20090101", f"{date.today():%Y%m%d}"):
            volumes.append(other.route(ct_images(small_volume(), StudyDate=day)[:1]))
            other.wait_for_state(volumes[-1], "queued" if volumes[1:] else "processing")

        send_and_abort(other, aborted := radiograph())
        other.wait_for_state(aborted.SeriesInstanceUID, "settling")
        series = other.delivers(other.route([first := radiograph()]), pacs)
        same = {keyword: first[keyword].value for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "PatientID")}
        other.delivers(other.route([radiograph(**same)]), pacs)
        assert [result["flag"] for result in other.shown(series)["results"]] == [None, None]
        assert other.series(aborted.SeriesInstanceUID).state == "settling"

        os.kill(worker, signal.SIGCONT)
        other.wait_for_state(volumes[1], "settling")
        with reading(other.sessions) as session:
            begun = (
                select(Series.uid).join(StateChange).where(StateChange.state == "processing", Series.uid.in_(volumes))
            )
            assert session.scalars(begun.order_by(StateChange.id)).all() == [volumes[0], volumes[2], volumes[1]]
