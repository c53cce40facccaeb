"""The sandbox in deploy/, with a real Orthanc and DCMTK."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pydicom
import pytest

from tests.support import REPOSITORY, dciodvfy_errors, lacking, system_tool
from tests.test_writers import assert_dcmqi_reads_the_same_voxels


@pytest.fixture
def isolated():
    """Orthanc cannot bind to loopback alone, so it gets a network that has nothing else."""
    system_tool("Orthanc")
    unshare = [system_tool("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    prefix = [*unshare, "sh", "-c", f'{system_tool("ip")} link set lo up && exec "$@"', "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        lacking("a network namespace")
    return prefix


@pytest.mark.parametrize("source", ["generated", "head-ct-male"])
def test_a_study_stored_in_orthanc_gains_three_valid_objects(source, isolated, request, tmp_path):
    if source == "generated":
        folder = request.getfixturevalue("head_files")[0].parent
    else:
        folder = request.getfixturevalue("real_data") / "dicom" / source
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [*isolated, sys.executable, "-m", "tests.orthanc_round_trip", system_tool("storescu"), folder, tmp_path]
    subprocess.run(command, check=True, cwd=REPOSITORY, env=environment, timeout=400)

    results = sorted((pydicom.dcmread(path).Modality, path) for path in tmp_path.glob("result-*.dcm"))
    assert [modality for modality, _ in results] == ["OT", "SEG", "SR"]
    assert [series["state"] for series in json.loads((tmp_path / "index.json").read_text())] == ["delivered"]
    assert [dciodvfy_errors(path) for _, path in results] == [[], [], []]
    assert_dcmqi_reads_the_same_voxels(results[1][1], tmp_path)
