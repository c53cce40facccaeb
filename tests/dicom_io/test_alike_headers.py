"""A header that is read by its likeness to the last one must be what the parser gives."""

from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from dicom_io.errors import InputError
from dicom_io.network import alike_headers
from dicom_io.network.alike_headers import START_BYTES, AlikeHeaders
from dicom_io.reading.headers import read_header
from dicom_io.writers.ct import ct_images
from dicom_io.writers.items import item
from tests.helpers.common import small_volume

SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


def encoded(syntax, *changes):
    files = []
    for image, change in zip(ct_images(small_volume(shape=(len(changes), 4, 4))), changes, strict=True):
        image.update({"ReferencedStudySequence": [item(ReferencedSOPInstanceUID="1.2")], "ImageComments": "x" * 3000})
        image.update({"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller", **change})
        image.file_meta.TransferSyntaxUID = syntax
        image.save_as(buffer := BytesIO(), enforce_file_format=True)
        files.append(buffer.getvalue())
    return files


def values(read):
    try:
        header = read()
    except InputError:
        return "refused"
    found = {}
    for tag in set(header.keys()) - {0x7FE00010}:
        try:
            found[tag] = str(header[tag].value)
        except Exception:
            found[tag] = "unreadable"
    return found


def agree(files, path):
    headers = AlikeHeaders()
    for content in files:
        path.write_bytes(content)
        start = content[:START_BYTES]
        assert values(lambda start=start: headers.read(path, start)) == values(lambda: read_header(path))


@pytest.mark.parametrize("syntax", [*SYNTAXES, uid.DeflatedExplicitVRLittleEndian])
def test_whatever_changes_between_two_slices_is_seen(syntax, tmp_path):
    changes = [
        {"PatientName": "Another^Patient", "PatientID": ""},
        {"SpecificCharacterSet": "ISO_IR 192"},
        {"SeriesInstanceUID": ""},
        {"PatientWeight": 70},
        {"ReferencedStudySequence": []},
        {"EncapsulatedDocument": bytes(2 * START_BYTES)},
    ]
    agree(encoded(syntax, *(each for change in changes for each in ({}, change))), tmp_path / "file")


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_series_is_parsed_once(syntax, tmp_path, monkeypatch):
    parsed, headers = [], AlikeHeaders()
    monkeypatch.setattr(alike_headers, "read_header", lambda source: parsed.append(source) or read_header(source))
    uids = {headers.read(tmp_path, content).SOPInstanceUID for content in encoded(syntax, *[{}] * 11)}
    assert (len(uids), len(parsed)) == (11, 1)


PAIRS = [encoded(syntax, *[{"ImageComments": ""}] * 2) for syntax in SYNTAXES]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(PAIRS), st.integers(132, len(PAIRS[0][1])), st.binary(max_size=3), st.integers(0, 3))
def test_damage_is_read_or_refused_as_the_parser_does(tmp_path_factory, pair, at, noise, cut):
    first, second = pair
    agree([first, second[:at] + noise + second[at + cut :], second], tmp_path_factory.getbasetemp() / "alike")
