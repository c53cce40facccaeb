"""Which kind of series this is: first from its headers, then from its voxels."""

import re
from dataclasses import dataclass

import numpy as np

from dicom_io.findings import SeriesFacts
from dicom_io.volume import Volume
from pipelines.mandible.labels import PIPELINE as CT_MANDIBLE

CBCT = "cbct"
UNSUPPORTED = "unsupported"

_REFORMATS = {"REFORMATTED", "MPR", "CSA MPR", "CSA MPR THICK", "MIP", "CSA MIP", "CSA MIP THIN", "MINIP", "VRT"}
_CONE_BEAM_MAKERS = re.compile(
    r"carestream|dabi|imaging sciences|xoran|i-?cat\b|morita|myray|\bnim\b|newtom|planmeca|prexion|sirona"
    r"|instrumentarium|soredex|vatech|kavo|dolphin|cefla",
    re.IGNORECASE,
)
_CONE_BEAM_WORDS = re.compile(r"cbct|cone.?beam", re.IGNORECASE)
_HELICAL_MAKERS = re.compile(
    r"siemens|philips|^ge\b|general electric|toshiba|canon|hitachi|fujifilm|^uih\b|neusoft", re.IGNORECASE
)


@dataclass(frozen=True)
class Unsuited:
    kind: str
    reason: str


def by_headers(facts: SeriesFacts, *, forced: str | None = None) -> str | Unsuited:
    """The pipeline to try. Forcing one cannot make a volume of what is none."""
    if facts.is_own_result:
        return Unsuited(UNSUPPORTED, "This is one of jawnode's own results.")
    if "LOCALIZER" in facts.image_type:
        return Unsuited(UNSUPPORTED, "This is a localizer, not a volume.")
    if "Secondary Capture" in facts.sop_class_name:
        return Unsuited(UNSUPPORTED, "This is a screen capture, not a volume.")
    if not facts.is_ct_image:
        return Unsuited(UNSUPPORTED, f"This is not a CT image but {facts.sop_class_name}.")
    if forced:
        return forced
    if facts.image_type & _REFORMATS:
        return Unsuited(UNSUPPORTED, "This is a reformat; the series that it was made from is used instead.")
    if _CONE_BEAM_MAKERS.search(facts.maker) or _CONE_BEAM_WORDS.search(facts.description):
        return _cone_beam("its headers name a cone-beam device or protocol")
    return CT_MANDIBLE


def by_voxels(facts: SeriesFacts, volume: Volume) -> Unsuited | None:
    """CBCT calls itself CT, and a volume that may be CBCT is never treated as CT."""
    geometry = volume.geometry
    coarsest_mm = geometry.spacing_mm.max()
    field_mm = max(geometry.lattice[1][-1], geometry.lattice[2][-1])
    if not _HELICAL_MAKERS.search(facts.maker) and coarsest_mm <= (0.501 if field_mm < 240 else 0.401):
        return _cone_beam(f"its voxels are {coarsest_mm:.2f} mm and its maker is not known to build helical CT")
    sample = volume.voxels[tuple(slice(None, None, max(1, count // 40)) for count in geometry.shape)]
    if np.percentile(sample, 0.5) > -700:
        return _cone_beam("its grey values are not Hounsfield units (nothing in it reads as air)")
    body = sample[(sample > -500) & (sample < 1000)]
    # A dry skull or an empty table has no soft tissue to judge by; the pipeline finds no mandible in those.
    if body.size > 0.02 * sample.size:
        counts, edges = np.histogram(body, bins=30, range=(-500, 1000))
        if not -150 <= edges[counts.argmax()] <= 100:
            return _cone_beam("its grey values are not Hounsfield units (soft tissue does not read near 0)")
    return None


def _cone_beam(sign: str) -> Unsuited:
    return Unsuited(CBCT, f"This may be cone-beam CT: {sign}. The mandible model is for conventional CT only.")
