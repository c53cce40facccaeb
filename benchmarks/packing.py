"""The same images as other devices would save them."""

import imagecodecs
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

_CODECS = {
    uid.JPEGLosslessSV1: lambda pixels, bits: imagecodecs.jpeg8_encode(
        pixels, lossless=True, predictor=1, bitspersample=bits
    ),
    uid.JPEGLSLossless: lambda pixels, bits: _without_spiff(imagecodecs.jpegls_encode(pixels)),
    uid.JPEG2000Lossless: lambda pixels, bits: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True, bitspersample=bits
    ),
}
_SHARED = {
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
}


def _without_spiff(stream):
    """DICOM has the bare codestream."""
    return stream[:2] + stream[stream.index(b"\xff\xf7") :]


def compressed(image, syntax):
    image.PixelData = encapsulate([bytes(_CODECS[syntax](image.pixel_array, image.BitsStored))])
    image["PixelData"].VR, image["PixelData"].is_undefined_length = "OB", True
    image.file_meta.TransferSyntaxUID = syntax
    return image


def _item(**attributes):
    item = Dataset()
    item.update(attributes)
    return [item]


def multi_frame(images):
    """One Enhanced CT image, with a position for each frame."""
    frames = [
        _item(
            PlanePositionSequence=_item(ImagePositionPatient=image.ImagePositionPatient),
            FrameContentSequence=_item(StackID="1", InStackPositionNumber=number, DimensionIndexValues=[1, number]),
            CTImageFrameTypeSequence=_item(FrameType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]),
        )[0]
        for number, image in enumerate(images, 1)
    ]
    whole = images[0]
    groups = {name: _item(**{key: whole.pop(key).value for key in keys}) for name, keys in _SHARED.items()}
    del whole.ImagePositionPatient
    whole.SharedFunctionalGroupsSequence, whole.PerFrameFunctionalGroupsSequence = _item(**groups), frames
    whole.SOPClassUID, whole.NumberOfFrames = uid.EnhancedCTImageStorage, len(images)
    whole.PixelData = b"".join(image.PixelData for image in images)
    return whole


def as_new_study(folder, to, most_images=None):
    """A copy that no node has seen."""
    study, series = uid.generate_uid(), uid.generate_uid()
    to.mkdir()
    for file in sorted(folder.iterdir())[:most_images]:
        image = pydicom.dcmread(file)
        image.StudyInstanceUID, image.SeriesInstanceUID, image.SOPInstanceUID = study, series, uid.generate_uid()
        image.save_as(to / file.name, enforce_file_format=True)
    return series
