"""No object refers to one of the node's that its destination does not get."""

import pydicom
import pytest

from node.config.settings import Config, Peer
from node.delivery.deliveries import wanted
from node.index.tables import PublishedResult
from pipelines.mandible.resection import Resection
from tests.helpers import plans
from tests.helpers.common import dciodvfy_errors, process, write_series


@pytest.mark.parametrize(
    ("settings", "cited"),
    [({}, [3, 4]), ({"planning_shapes": False}, [1, 4]), ({"objects": ["sr", "pdf"]}, [0, 0])],
    ids=str,
)
def test_a_report_cites_just_the_segmentations_that_go_with_it(settings, cited, models, tmp_path, monkeypatch):
    plans.use_boxes(monkeypatch)
    peer, printer = (
        Peer(ae_title=title, host="localhost", port=1, **own)
        for title, own in (("PACS", settings), ("PRINTER", {"objects": ["stl"], "planning_shapes": False}))
    )
    config, images = Config(peers=(peer, printer)), write_series(plans.boxed_jaw(has_gap=False), tmp_path / "in")
    options = {"requested": config.requested_objects, "resection": Resection.between("chin", "left-angle")}
    for result, count in zip(process(images, models, tmp_path, policy=config, **options).results, cited, strict=True):
        sent = [file for _, file in wanted(PublishedResult(content=result), [peer])]
        named = {
            file.name: {it.value for it in pydicom.dcmread(tmp_path / file.name).iterall() if it.VR == "UI"}
            for file in sent
        }
        assert not set().union(*named.values()) & {file.sop_uid for file in result.files if file not in sent}
        (report,) = (file.name for file in sent if file.kind == "sr")
        assert len(named[report] & {file.sop_uid for file in result.files if file.kind == "seg"}) == count
        assert b"Mandible Class V" in (tmp_path / report).read_bytes()
    assert not dciodvfy_errors(tmp_path / "sr.dcm")
