"""Helpers that several test modules share."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from dicom_io.reading.headers import read_header
from dicom_io.reading.volume.series import SeriesReader
from dicom_io.volume import Geometry, Volume
from dicom_io.writers.ct import ct_images, save_images
from dicom_io.writers.dx import dx_image
from node.processing.analysis import Task
from node.processing.series import process_files
from pipelines.simulator.cephalogram import average_cephalogram
from tests.helpers.forks import Fork, run_command

REPOSITORY = Path(__file__).parents[2]
JAWNODE = [sys.executable, "-m", "node"]


def lacking(what):
    """A user's machine may lack a real part; CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is required in CI")
    pytest.skip(f"{what} is not available")


def system_tool(name):
    # Not from the virtual environment, where pynetdicom puts a storescu of its own.
    return shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin:/opt/homebrew/bin") or lacking(name)


def isolated():
    """The start of a command line that runs the rest in a network with nothing but its own loopback."""
    unshare = [system_tool("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]
    prefix = [*unshare, "sh", "-c", f'{system_tool("ip")} link set lo up && exec "$@"', "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        lacking("a network namespace")
    return prefix


def _forked(arguments, cwd):
    with TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        (process := Fork(target=run_command, args=(arguments, cwd))).start(out.fileno(), err.fileno())
        try:
            process.wait()
        finally:
            process.kill()
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read(), err.read())


def jawnode(*arguments, check=True, cwd=None, is_fresh=False, **options):
    """With `is_fresh`, or any of `subprocess`'s other options, it runs in a new interpreter."""
    if is_fresh or options:
        done = subprocess.run([*JAWNODE, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, **options)
    else:
        done = _forked(arguments, cwd)
    assert "Traceback" not in done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def wait_for(condition, seconds=90):
    """The dearer the question, the less often it is asked: the answer needs the same cores."""
    deadline, before = time.monotonic() + seconds, time.thread_time()
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(np.clip(25 * (time.thread_time() - before), 0.02, 0.25))
        before = time.thread_time()
    return value


def write_series(volume, folder, **attributes):
    return save_images(ct_images(volume, **attributes), folder)


def radiograph(**attributes):
    return dx_image(*average_cephalogram()[:2], **attributes)


def thinned(volume, step=1, start=0, stop=None):
    """Another reconstruction of the same scan: thicker, or of fewer slices."""
    chosen = slice(start, stop, step)
    return Volume(volume.voxels[chosen], replace(volume.geometry, positions=volume.geometry.positions[chosen]))


def one_scan():
    """The attributes that reconstructions of one scan share."""
    return {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid(), "AcquisitionTime": "101500"}


def read_series(paths):
    reader = SeriesReader([read_header(path) for path in paths])
    return reader.read(), reader.damage


def process(paths, models, folder, **options):
    return process_files(paths, Task(models, folder, **options))


def small_volume(seed=0, shape=(12, 21, 19)):
    """Odd sizes and unequal spacing, so that no swap of axes can hide."""
    voxels = np.random.default_rng(seed).integers(-1000, 2000, shape).astype(np.int16)
    positions = np.array([-30.0, 12.5, 100]) + np.outer(np.arange(shape[0]), [0, 0, 1.5])
    return Volume(voxels, Geometry(positions, np.array([1.0, 0, 0]), np.array([0, 1.0, 0]), 0.8, 0.6, *shape[1:]))


def repack(volume, order, flips):
    """The same axial volume in the same place, stored with its axes swapped and reversed."""
    geometry = volume.geometry
    corner = np.array([(count - 1) * (axis in flips) for axis, count in enumerate(geometry.shape)])
    axes = np.array([-direction if axis in flips else direction for axis, direction in enumerate(geometry.axes)])
    axes, spacing = axes[list(order)], geometry.spacing_mm[list(order)]
    voxels = np.flip(volume.voxels, flips).transpose(order)
    positions = geometry.to_patient(corner) + np.outer(np.arange(len(voxels)) * spacing[0], axes[0])
    if axes[0] @ np.cross(axes[2], axes[1]) < 0:  # a volume's slices ascend along their normal
        voxels, positions = voxels[::-1], positions[::-1]
    return Volume(voxels, Geometry(positions, axes[2], axes[1], spacing[1], spacing[2], *voxels.shape[1:]))


def segment_points(seg_path, number=1):
    """Patient coordinates of a segment's voxels, from the SEG's own positions alone."""
    seg = pydicom.dcmread(seg_path)
    shared = seg.SharedFunctionalGroupsSequence[0]
    points = []
    for frame, group in zip(
        seg.pixel_array.reshape(-1, seg.Rows, seg.Columns), seg.PerFrameFunctionalGroupsSequence, strict=True
    ):
        if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number:
            to_patient = hd.spatial.PixelToReferenceTransformer(
                image_position=group.PlanePositionSequence[0].ImagePositionPatient,
                image_orientation=shared.PlaneOrientationSequence[0].ImageOrientationPatient,
                pixel_spacing=shared.PixelMeasuresSequence[0].PixelSpacing,
            )
            points.append(to_patient(np.argwhere(frame)[:, ::-1]))
    return np.concatenate(points)


def segment_mask(seg_path, geometry, number=1):
    indices = geometry.to_indices(segment_points(seg_path, number))
    assert np.abs(indices - indices.round()).max() < 0.01, "the SEG is off the source grid"
    mask = np.zeros(geometry.shape, bool)
    mask[tuple(indices.round().astype(int).T)] = True
    return mask


def dciodvfy_errors(path):
    done = subprocess.run([system_tool("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    assert done.stderr, "dciodvfy names the IOD of every file that it reads"
    return [line for line in done.stderr.splitlines() if line.startswith("Error")]
