"""NIfTI and NRRD volumes, as training sets hold them."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from dicom_io.errors import InputError
from models.preprocessing import Scan


def read_scan(path: Path) -> Scan:
    try:
        image = sitk.DICOMOrient(sitk.ReadImage(path), "LPS")
    except RuntimeError as error:
        raise InputError(f"{path} is not a readable 3D image: {str(error).splitlines()[-1]}") from error
    lattice = tuple(np.arange(count) * step for count, step in zip(image.GetSize(), image.GetSpacing(), strict=True))
    return Scan(sitk.GetArrayFromImage(image), lattice[::-1])
