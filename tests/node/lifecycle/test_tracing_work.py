from unittest.mock import Mock

from node.operations import correction, details
from node.processing import correction as processing
from node.processing import drafting
from tests.helpers.common import radiograph
from tests.helpers.in_process_node import Site
from tests.helpers.work import caller, receive, work_off


def test_a_tracing_opens_its_result_once_and_digests_its_pixels_once(models, tmp_path, monkeypatch):
    monkeypatch.setattr(correction, "draft_in_child", drafting.draft)
    monkeypatch.setattr(drafting, "_desks", {})
    with Site(tmp_path, {"port": 1}).listening() as site:
        receive(site, [radiograph()])
    who, latest = caller(site), lambda: details.study(who, 1).series[0].results[0].id
    work_off(site, models)
    point = correction.tracing(who, 1, latest()).landmarks[0]
    correction.correct(who, 1, latest(), {"moved": {point.symbol: (point.x + 3, point.y)}})
    work_off(site, models)

    drafting._desks.clear()
    monkeypatch.setattr(correction, "_open", opening := Mock(wraps=correction._open))
    monkeypatch.setattr(processing, "pixel_digest", digesting := Mock(wraps=processing.pixel_digest))
    assert correction.tracing(who, 1, latest()).landmarks[0].is_moved
    assert (opening.call_count, digesting.call_count) == (1, 1)
