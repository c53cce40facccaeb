"""JPEG 2000 slices that are decoded only when they are read."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices, integer_array_indices
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from scipy import ndimage

from dicom_io.reading.headers import read_header
from dicom_io.reading.pixels import encoded_frames, stored_values
from dicom_io.reading.rehearsal import rehearse
from dicom_io.reading.volume.deferred import DeferredVoxels
from dicom_io.reading.volume.series import SeriesReader
from dicom_io.writers.ct import ct_images, save_images
from tests.dicom_io.test_reading import as_enhanced, compress
from tests.helpers.common import small_volume

COARSE = small_volume(shape=(34, 32, 48))
VOLUME = replace(COARSE, geometry=replace(COARSE.geometry, positions=COARSE.geometry.positions / (1, 1, 1.5)))
SPARSE = list(range(0, 34, 4))
TRUE = np.arange(1, 1 + 6 * 4 * 5).reshape(6, 4, 5)


def stand_in():
    """With the numbers of the slices that wait, whose voxels are 0."""
    values, waiting = np.zeros_like(TRUE), set(range(len(TRUE)))

    def decode(numbers):
        values[numbers] = TRUE[numbers]
        waiting.difference_update(numbers)

    return DeferredVoxels.of(values, waiting, decode), waiting


@given(st.permutations(range(3)), st.sets(st.integers(0, 2)), st.data())
def test_an_index_decodes_just_the_slices_that_it_touches(order, flips, data):
    deferred, waiting = stand_in()
    turned, true = (np.flip(each.transpose(order), tuple(flips)) for each in (deferred, TRUE))
    assert (turned.shape, turned.dtype, len(turned), len(waiting)) == (true.shape, true.dtype, len(true), len(TRUE))
    key = data.draw(basic_indices(true.shape, allow_newaxis=True) | integer_array_indices(true.shape))
    np.testing.assert_array_equal(np.asarray(turned[key]), true[key])
    assert waiting == set(range(len(TRUE))) - set(np.ravel((true[key] - 1) // TRUE[0].size).tolist())


@pytest.mark.parametrize(
    "use",
    [
        *(np.ascontiguousarray, np.median, list, lambda it: it > 50, lambda it: 2 * it, lambda it: it[TRUE > 50]),
        *(lambda it: it.astype(float), lambda it: it.T, lambda it: it.max(0), lambda it: bytes(it.data)),
        lambda it: ndimage.maximum_filter(it, 3),
    ],
)
def test_no_other_use_sees_a_voxel_that_was_not_decoded(use):
    np.testing.assert_array_equal(use(stand_in()[0]), use(TRUE))


def in_jpeg_2000(images):
    for image in images:
        compress(image, uid.JPEG2000Lossless)
    return images


def both_ways(images, folder):
    readers = [SeriesReader(list(map(read_header, files))) for files in [save_images(images, folder)] * 2]
    deferred, whole = readers[0].read(defer=True), readers[1].read()
    decoded = np.flatnonzero(deferred.is_decoded).tolist()
    np.testing.assert_array_equal(np.asarray(deferred.volume.voxels), whole.volume.voxels)
    assert (deferred.fingerprint, deferred.caveats) == (whole.fingerprint, whole.caveats)
    assert readers[0].damage == readers[1].damage
    return decoded, readers[0].damage


def test_only_the_sparse_slices_are_decoded_at_once(tmp_path):
    assert both_ways(in_jpeg_2000(ct_images(VOLUME)), tmp_path / "files") == (SPARSE, [])
    frames = [next(generate_frames(image.PixelData)) for image in in_jpeg_2000(ct_images(VOLUME))]
    one = as_enhanced(ct_images(VOLUME))
    one.file_meta.TransferSyntaxUID, one.PixelData = uid.JPEG2000Lossless, encapsulate(frames[::-1])
    one["PixelData"].VR, one["PixelData"].is_undefined_length = "OB", True
    assert both_ways([one], tmp_path / "one") == (SPARSE, [])


def too_many_bits(frame):
    """In the finest band's quantisation, which only its own decoding notices."""
    at = frame.index(b"\xff\x5c")
    end = at + 2 + int.from_bytes(frame[at + 2 : at + 4])
    return frame[: at + 4] + b"\xe0" + frame[at + 5 : end - 1] + b"\xf8" + frame[end:]


DAMAGE = {
    "cut": lambda frame: frame[: len(frame) // 2],
    "cut, with an end marker": lambda frame: frame[:-200] + b"\xff\xd9",
    "no codestream": lambda frame: frame[8:],
    "main header": too_many_bits,
}


@pytest.mark.parametrize("damage", [*DAMAGE, "file's header"])
def test_a_damaged_slice_is_named_though_nothing_reads_it(damage, tmp_path):
    images = in_jpeg_2000(ct_images(replace(VOLUME, voxels=VOLUME.voxels.clip(0) * 16)))  # in 15 bits
    if damage in DAMAGE:
        images[5].PixelData = encapsulate([DAMAGE[damage](next(generate_frames(images[5].PixelData)))])
    else:
        images[5].BitsStored = 40
    decoded, (message,) = both_ways(images, tmp_path)
    assert len(decoded) == len(images) - 1
    assert message.startswith(f"{sorted(tmp_path.iterdir())[5].name} cannot be used: its pixels cannot be decoded")


def test_a_frame_that_passes_for_sound_decodes(tmp_path):
    header = read_header(save_images(in_jpeg_2000(ct_images(VOLUME)[:1]), tmp_path)[0])
    (frame,), random, passed = encoded_frames(header), np.random.default_rng(0), 0
    sound = rehearse(header, frame)
    for _ in range(300):
        at, length = random.integers(random.choice([300, len(frame)])), random.choice([1, 40])
        spoilt = frame[:at] + random.bytes(random.choice([0, length])) + frame[at + length :]
        if rehearse(header, spoilt) == sound:
            passed += stored_values(header, spoilt).shape == VOLUME.voxels[0].shape
    assert 30 < passed < 270


@pytest.mark.parametrize("oddity", ["all 16 bits", "a repeated slice"])
def test_what_needs_every_slice_is_decoded_at_once(oddity, tmp_path):
    images = ct_images(VOLUME)
    if oddity == "all 16 bits":
        for image in images:
            image.PixelData = (image.pixel_array * np.uint16(20)).tobytes()
    else:
        images.append(ct_images(VOLUME, SeriesInstanceUID=images[0].SeriesInstanceUID)[5])
    assert both_ways(in_jpeg_2000(images), tmp_path) == (list(range(34)), [])


def test_the_digest_of_what_was_read_holds_in_any_syntax_until_one_of_those_slices_changes(tmp_path):
    def read(images, name):
        return SeriesReader(list(map(read_header, save_images(images, tmp_path / name)))).read(defer=True)

    source, images = read(in_jpeg_2000(ct_images(VOLUME)), "packed"), ct_images(VOLUME)
    source.reversed().volume.voxels[-7:-5]
    digest = source.digest_of_pixels_read()
    assert np.flatnonzero(source.is_decoded).tolist() == sorted([*SPARSE, 5, 6])
    plain = read(images, "plain")
    assert plain.has_pixels(digest) and source.has_pixels(plain.digest_of_pixels_read())
    images[6].PixelData = images[7].PixelData
    assert not read(images, "changed").has_pixels(digest)
