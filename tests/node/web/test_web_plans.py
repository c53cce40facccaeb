"""A jaw with a defect, from C-STORE to the dashboard, its downloads and the PACS."""

import io
import json
from contextlib import ExitStack
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect
from pydicom import uid

from dicom_io.writers.ct import ct_images
from node.delivery.deliveries import MAX_REJECTIONS
from node.index.outcome import Result
from tests.helpers import plans
from tests.helpers.browser import chromium, open_tab
from tests.helpers.node_process import Pacs
from tests.helpers.review_page import confirm, log_in
from tests.helpers.web import WebSite
from tests.helpers.work import blank_result, receive, work_off

PRINT, CURVE = "mandible-with-teeth.stl", "mandible-repaired-caudolateral-curve-plan.mrk.json"
KEEP_A_CHANGE = """() => {
    const key = `draft ${document.body.dataset.account} ${document.getElementById("workstation").dataset.image}`;
    localStorage[key] = JSON.stringify({ changes: { resection: [[0, 0, 0]] }, at: Date.now() });
}"""


@pytest.fixture
def site(models, pacs, tmp_path, monkeypatch):
    plans.use_boxes(monkeypatch)
    with WebSite(tmp_path, {"port": pacs.port}).listening() as site:
        receive(site, ct_images(plans.boxed_jaw(slice_mm=2.5)))
        work_off(site, models)
        site.deliver()
        yield site


def results(client):
    """The plan and the outline, each with its address."""
    every = client.get("/api/v1/studies/1").json()["series"][0]["results"]
    return [view | {"url": f"/api/v1/studies/1/results/{view['id']}"} for view in every]


def test_the_print_and_the_curves_are_downloads_like_any_other(site, pacs):
    admin, viewer = site.as_role("admin"), site.as_role("viewer")
    plan, outline = results(admin)
    gap = {"kind": "gap", "side": "right", "site": "body", "centre_mm": [-25.5, 67.0, 116.25], "length_mm": 31.25}
    assert plan["defects"] == outline["defects"] == site.shown()["results"][0]["defects"] == [gap]
    assert {"name": PRINT, "kind": "mesh"} in outline["downloads"]
    assert not any(b"with teeth" in it.get("EncapsulatedDocument", b"") for it in pacs.stored)

    answers = {}
    for view, name in ((outline, PRINT), (plan, CURVE)):
        url = f"{view['url']}/files/{name}"
        assert viewer.get(url).status_code == 403
        answers[name] = admin.get(url).raise_for_status()
        assert site.events("exported")[-1].details["note"] == name
        with ZipFile(io.BytesIO(admin.get(f"{view['url']}/archive").content)) as archive:
            assert [archive.read(it) for it in archive.namelist() if it.endswith(name)] == [answers[name].content]
    assert b"too coarse to print" in answers[PRINT].content[:80]
    assert answers[PRINT].headers["content-type"] == "model/stl"
    assert f"-HELD-{CURVE}" in answers[CURVE].headers["content-disposition"]
    assert len(json.loads(answers[CURVE].content)["markups"][0]["controlPoints"]) == 4

    done = admin.post(f"{outline['url']}/withdraw", json={"reason": "It is wrong"}).json()
    assert f"Result {plan['id']}, which rests on it, is withdrawn." in done["message"]
    assert admin.get(f"{plan['url']}/files/{CURVE}").status_code == 409
    assert list(site.data_dir.rglob(PRINT))
    admin.post("/api/v1/studies/1/delete", json={"reason": "Tidying"}).raise_for_status()
    assert not list(site.data_dir.rglob(PRINT)) + list(site.data_dir.rglob(CURVE))


def test_a_reviewer_sees_the_outline_delivered_and_releases_the_plan(site, pacs, monkeypatch):
    assert {it.SeriesNumber // 100 for it in pacs.stored} == {91}
    assert site.series().reason == f"The outline has been sent. {plans.HOLD} {plans.CAVEAT}"
    with chromium() as browser, open_tab(browser, base_url=site.address) as tab:
        page = tab.page
        log_in(page, "rita", "/studies/1")
        plan, outline = (
            page.locator("article", has=page.get_by_role("heading", name=name, exact=True))
            for name in ("Plan", "Outline")
        )
        for article, words in ((plan, ["held", "An estimate for planning"]), (outline, ["current", "7 stored", PRINT])):
            for each in (*words, "Right body", "31.25 mm", "too coarse to print"):
                expect(article).to_contain_text(each, use_inner_text=True)
        page.goto("/review")
        expect(row := page.locator("tbody tr")).to_contain_text("CT mandible: plan")
        expect(row).to_contain_text("Gap, right body: 31 mm")
        row.get_by_role("link", name="Review").click()
        expect(page.get_by_role("button", name="Gap, right body")).to_be_visible()  # it jumps there
        assert tab.errors == []

        monkeypatch.setattr("node.lifecycle.decisions._is_correctable", bool)  # the boxes keep no basis
        page.evaluate(KEEP_A_CHANGE)
        page.route("**/scan?*", lambda route: route.fulfill(status=409, json={"detail": "It cannot be shown."}))
        page.reload()
        expect(page.get_by_role("button", name="Release").first).to_be_disabled()
        page.get_by_role("button", name="Discard my changes").click()
        assert not page.evaluate("Object.keys(localStorage).some((key) => key.startsWith('draft '))")
        tab.errors.clear()  # of the refusal
        page.get_by_role("button", name="Release").first.click()
        confirm(page, "Release")
        page.wait_for_url("/review")
        assert tab.errors == []
    assert site.deliver().state == "delivered"
    assert pacs.has_once([file["sop_uid"] for result in site.shown()["results"] for file in result["files"]])


def test_a_result_of_an_earlier_release_says_nothing_of_defects():
    stored = blank_result().model_dump(mode="json", exclude={"defects", "print_warning"})
    assert Result.model_validate(stored).defects is None


def test_a_pacs_without_the_3d_report_class_gets_the_rest_and_the_series_says_so(models, tmp_path, monkeypatch):
    plans.use_boxes(monkeypatch)
    with ExitStack() as stack:
        stack.callback((pacs := Pacs(refused_classes=[uid.Comprehensive3DSRStorage]).start()).stop)
        site = stack.enter_context(WebSite(tmp_path, {"port": pacs.port}).listening())
        receive(site, ct_images(plans.boxed_jaw()))
        work_off(site, models)
        for _ in range(MAX_REJECTIONS):
            series = site.deliver(now=True)
        assert pacs.modalities == {"SEG", "OT", "M3D"} and len(site.shown()["held_results"]) == 1
    assert series.state == "failed" and "Comprehensive 3D SR" in series.reason
