"""A fourth pipeline is one folder, one line and its bundle. The rest is a copy of the source as it stands."""

import json
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from dicom_io.writers.ct import ct_images, save_images
from node.index.database import reading
from node.index.tables import Series
from pipelines.simulator.studies import limb_ct
from tests.helpers.common import REPOSITORY, jawnode, wait_for
from tests.helpers.node_process import Pacs, launch
from tests.helpers.work import reviewer

LINE = '    "toy": Pipeline("pipelines.toy", "Dense bone", takes="ct", section="toy"),\n'
SETTINGS = """
from pydantic import BaseModel

class Settings(BaseModel):
    threshold_hu: int = 300
"""
PIPELINE = """
from dataclasses import replace
import numpy as np
from dicom_io.findings import Code, Findings, Segment

def unvalidated_outputs(bundle):
    return []

def analyse(volume, model, forced, settings):
    def over(level, label):
        mask, whole = volume.voxels > level, tuple(slice(0, count) for count in volume.geometry.shape)
        mm3 = float(mask.sum((1, 2)) @ volume.geometry.voxel_mm3)
        segment = Segment(label, Code("272673000", "SCT", "Bone"), (255, 255, 0), whole, mask, mm3)
        return Findings(label, (segment,), (), 1.0, False, draw=lambda *_: np.zeros((8, 8, 3), np.uint8))

    plan = replace(over(2 * settings.threshold_hu, "Core"), hold="A core is always reviewed.")
    return replace(over(settings.threshold_hu, "Bone"), parts={"core": plan})
"""


@pytest.fixture
def with_toy(tmp_path, monkeypatch):
    source = tmp_path / "source"
    for package in ("dicom_io", "models", "pipelines", "node"):
        shutil.copytree(REPOSITORY / package, source / package)
    (folder := source / "pipelines/toy").mkdir()
    for name, text in {"__init__": "", "settings": SETTINGS, "pipeline": PIPELINE}.items():
        (folder / f"{name}.py").write_text(text)
    registry = source / "pipelines/registry.py"
    registry.write_text(registry.read_text().replace('    "cbct": ', f'{LINE}    "cbct": '))
    manifest = shutil.copytree(source / "models/bundles/ct_mandible", source / "models/bundles/toy") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"pipeline": "toy"}))
    monkeypatch.chdir(source)


def test_it_is_configured_run_served_and_held_in_part(with_toy, tmp_path):
    limb = limb_ct()
    files = save_images(images := ct_images(limb), tmp_path / "in")
    with ExitStack() as stack:
        pacs = Pacs().start()
        node = launch(stack, tmp_path, [pacs], settings="settle_seconds = 1\ntoy.threshold_hu = 400")
        node.send(files)
        jawnode("run", tmp_path / "in", "--out", tmp_path / "out", "--config", node.config, is_fresh=True)
        (entry,) = json.loads((tmp_path / "out/report.json").read_text())["series"]
        assert entry["kind"] == "toy" and len(set(entry["files"])) == 6
        expected_mm3 = np.count_nonzero(limb.voxels > 400) * limb.geometry.spacing_mm.prod()
        assert entry["measurements"]["Bone volume"]["value"] == pytest.approx(expected_mm3, rel=1e-3)

        series = node.wait_for_state(images[0].SeriesInstanceUID, "held")
        wait_for(lambda: len(pacs.stored) == 3)
        with reading(node.sessions) as session:
            standings = {row.content.part: row.standing for row in session.get(Series, series.id).results}
        assert standings == {"": "cleared", "core": "held"} and "A core is always reviewed." in series.reason
        assert 'pipeline="toy"' in node.metrics() and "toy" in node.cli("models", "list").stdout
        node.cli("studies", "release", series.study_id, "--reviewer", reviewer(node))
        node.wait_for_state(series.uid, "delivered")
        assert pacs.has_once(node.objects(series.uid)) and len(pacs.stored) == 6
