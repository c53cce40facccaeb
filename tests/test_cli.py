import json
import shutil

import pydicom
import pytest

from dicom_io.writers.ct import ct_images, save_images
from models.runtimes.selection import count_gpus
from node.demo import free_ports
from tests.support import jawnode, small_volume


def test_run_gives_every_series_a_verdict_and_a_corrupt_file_fails_alone(head_files, head_result, tmp_path):
    folder = tmp_path / "in"
    save_images(ct_images(small_volume(), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), folder)
    (folder / "broken.dcm").write_bytes(head_files[0].read_bytes()[:200])
    archive = shutil.make_archive(tmp_path / "head", "zip", head_files[0].parent)
    jawnode("run", folder, archive, "--out", tmp_path / "out")

    broken, localizer, head = json.loads((tmp_path / "out" / "report.json").read_text())["series"]
    assert (broken["status"], localizer["status"], head["status"]) == ("failed", "skipped", "done")
    assert "broken.dcm" in broken["reason"]
    assert {
        "series_uid",
        "kind",
        "reason",
        "files",
        "landmarks",
        "measurements",
        "seconds",
    } <= broken.keys() & head.keys()
    assert head["measurements"]["Mandible volume"]["unit"] == "mm3"
    uids = [pydicom.dcmread(tmp_path / "out" / name).SOPInstanceUID for name in head["files"]]
    assert uids == [file.sop_uid for file in head_result[0].result.files]


def test_the_demo_runs_the_real_weights(tmp_path):
    assert "Simulated head CT: delivered" in jawnode("demo", "--out", tmp_path).stdout
    results = [pydicom.dcmread(path) for path in (tmp_path / "results").glob("*.dcm")]
    source = pydicom.dcmread(tmp_path / "inputs" / "ct_mandible" / "0001.dcm")
    assert sorted(result.Modality for result in results) == ["OT", "SEG", "SR"]
    assert {result.StudyInstanceUID for result in results} == {source.StudyInstanceUID}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "nowhere", "--out", "out"], "nowhere does not exist"),
        (["run", ".", "--out", "out"], "No DICOM file was found"),
        (["run", ".", "--out", "out", "--pipeline", "knee"], "Choose from: ct_mandible"),
        (["serve"], "jawnode init"),
        (["models", "evaluate", "--data", "."], "neither an nnU-Net dataset.json"),
    ],
)
def test_a_mistake_gets_one_clear_line(arguments, words, tmp_path):
    done = jawnode(*arguments, check=False, cwd=tmp_path)
    assert done.returncode == 1
    assert words in done.stderr


def test_init_never_overwrites(tmp_path):
    jawnode("init", cwd=tmp_path)
    (tmp_path / "jawnode.toml").write_text("# mine")
    assert "already exists" in jawnode("init", check=False, cwd=tmp_path).stderr
    assert (tmp_path / "jawnode.toml").read_text() == "# mine"


@pytest.mark.skipif(count_gpus() > 0, reason="describes a machine without a GPU")
def test_a_pinned_runtime_that_is_absent_stops_the_node_and_fails_the_doctor(tmp_path):
    ports = free_ports(2)
    (tmp_path / "jawnode.toml").write_text(f'dicom.port = {ports[0]}\nweb.port = {ports[1]}\nruntime.use = "tensorrt"')
    for command in (["serve"], ["doctor"], ["models", "build-engines"]):
        done = jawnode(*command, check=False, cwd=tmp_path)
        assert done.returncode == 1
        assert (
            "The pinned runtime cannot be used (tensorrt: the NVIDIA driver reports no GPU 0)"
            in done.stderr + done.stdout
        )
