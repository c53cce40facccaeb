"""Headers and grey values narrow down what a series may be. Each pipeline then declines what is not its own."""

import re
from dataclasses import dataclass

import numpy as np

from dicom_io.findings import Declined, SeriesFacts
from dicom_io.volume import Volume, about_forty

UNSUPPORTED = "unsupported"

_MOST_RADIOGRAPHS = 40
_THINNEST_PROJECTION_MM = 1.9  # that shifts a volume by 3%
_CONVENTIONAL = "Only a conventional series in thin slices is outlined."
NO_SKULL_RADIOGRAPHS = {"CT", "MR", "US", "PT", "NM", "MG", "IO", "OPT", "ES", "ECG", "SM", "DOC", "SR"}
_CONE_BEAM_MAKERS = re.compile(
    r"carestream|dabi|imaging sciences|xoran|i-?cat\b|morita|myray|\bnim\b|newtom|planmeca|prexion|sirona"
    r"|instrumentarium|soredex|vatech|kavo|dolphin|cefla|mercuray",
    re.IGNORECASE,
)
_CONE_BEAM_WORDS = re.compile(r"cbct|cone.?beam|\bdvt\b", re.IGNORECASE)
_HELICAL_MAKERS = re.compile(
    r"siemens|philips|^ge\b|general electric|toshiba|canon|hitachi|fujifilm|^uih\b|neusoft", re.IGNORECASE
)


@dataclass(frozen=True)
class ConeBeamSign:
    words: str
    is_circumstantial: bool = False  # a helical scanner can look so too, as a site may know of its own

    def __str__(self) -> str:
        return f"This may be cone-beam CT: {self.words}."


def rule_out(facts: SeriesFacts) -> Declined | None:
    """What no pipeline takes, even by force."""
    if facts.is_own_result:
        return Declined("skipped", "This is one of jawnode's own results.")
    if "LOCALIZER" in facts.image_type:
        return Declined("skipped", "This is a localizer, not a volume.")
    return None


def rule_out_volume(facts: SeriesFacts) -> Declined | None:
    """DERIVED alone is no reason: real CBCT says so."""
    if facts.voxels.not_ct:
        return Declined("skipped", f"This is {facts.voxels.not_ct}, in which bone has a false size. {_CONVENTIONAL}")
    return None


def rule_out_values(facts: SeriesFacts, volume: Volume) -> Declined | None:
    """A helical scanner writes Hounsfield units, so that other values of its are some map and no CBCT."""
    if is_by_helical_maker(facts) and not _cone_beam_field(volume) and (flaw := _unlike_hounsfield(volume)):
        cause = f"The grey values are not Hounsfield units ({flaw}), as in a spectral map or a windowed copy."
        return Declined("skipped", f"{cause} {_CONVENTIONAL}")
    return None


def projection_caveats(facts: SeriesFacts, volume: Volume) -> tuple[str, ...]:
    """Slabs that do not overlap leave no trace of how they were made."""
    step_mm, is_unstated = (
        volume.geometry.spacing_mm[0],
        volume.thickness_mm is not None and not volume.thickness_mm.any(),
    )
    if step_mm < _THINNEST_PROJECTION_MM or not (facts.voxels.may_be_projection or is_unstated):
        return ()
    return (
        f"The series does not say how its slabs of {step_mm:.1f} mm were made. "
        "If they are thicker, or maximum-intensity projections (MIP), the bone is drawn up to a tenth too large.",
    )


def rule_out_radiographs(facts: SeriesFacts, count: int) -> Declined | None:
    if facts.modality in NO_SKULL_RADIOGRAPHS:
        return Declined(
            "skipped", f"This is a screen capture or an image of modality {facts.modality}, not a skull radiograph."
        )
    if count > _MOST_RADIOGRAPHS:
        return Declined("skipped", f"With {count} images, this is a stack of pictures, and too many to be radiographs.")
    return None


def is_by_helical_maker(facts: SeriesFacts) -> bool:
    return bool(_HELICAL_MAKERS.search(facts.maker)) and not is_named_cone_beam(facts)


def cone_beam_sign(facts: SeriesFacts, volume: Volume) -> ConeBeamSign | None:
    """CBCT calls itself CT, and a volume that may be CBCT is never treated as CT."""
    if is_named_cone_beam(facts):
        return ConeBeamSign("its headers name a cone-beam device, protocol or format")
    if flaw := _unlike_hounsfield(volume):
        return ConeBeamSign(f"its grey values are not Hounsfield units ({flaw})")
    coarsest_mm = volume.geometry.spacing_mm.max()
    if is_by_helical_maker(facts):
        return ConeBeamSign(words, is_circumstantial=True) if (words := _cone_beam_field(volume)) else None
    if coarsest_mm <= (0.601 if _is_cubic(volume) else 0.501 if _field_mm(volume) < 240 else 0.401):
        words = f"its voxels are {coarsest_mm:.2f} mm and its maker is not known to build helical CT"
        return ConeBeamSign(words, is_circumstantial=True)
    return None


def _is_cubic(volume: Volume) -> bool:
    return bool(volume.geometry.spacing_mm.max() <= 1.01 * volume.geometry.spacing_mm.min())


def _field_mm(volume: Volume) -> float:
    return float(max(axis[-1] for axis in volume.geometry.lattice[1:]))


def _cone_beam_field(volume: Volume) -> str:
    """Helical CT seldom has fine voxels that are cubes: its pixels follow from the field, and its slices overlap."""
    voxel_mm, field_mm = volume.geometry.spacing_mm.max(), _field_mm(volume)
    overlaps = volume.thickness_mm is not None and volume.thickness_mm.max() > max(1.4 * voxel_mm, 0.39)
    if not _is_cubic(volume) or overlaps or field_mm >= 240 or voxel_mm > 0.501:
        return ""
    if (is_round := _is_round(volume)) or voxel_mm <= 0.301:
        return f"it has cubic voxels of {voxel_mm:.2f} mm in a {'round ' * is_round}field of {field_mm:.0f} mm"
    return ""


def _is_round(volume: Volume) -> bool:
    """Whether all that lies outside the circle is one value, and not all that lies just inside it."""
    sample = _sample(volume)
    down, across = np.ix_(*(np.linspace(-1, 1, count) for count in sample.shape[1:]))
    radius, is_blank = np.hypot(down, across), (sample == sample[len(sample) // 2, 0, 0]).mean(0) > 0.95
    return bool(is_blank[radius > 1.1].mean() > 0.98 and is_blank[(radius > 0.7) & (radius < 0.9)].mean() < 0.9)


def _sample(volume: Volume) -> np.ndarray:
    within = (slice(None, None, max(1, count // 40)) for count in volume.geometry.shape[1:])
    return np.asarray(volume.voxels[about_forty(volume.geometry.lattice[0]), *within])


def is_named_cone_beam(facts: SeriesFacts) -> bool:
    named = _CONE_BEAM_MAKERS.search(facts.maker) or _CONE_BEAM_WORDS.search(f"{facts.maker} {facts.description}")
    return facts.is_cone_beam_class or bool(named)


def _unlike_hounsfield(volume: Volume) -> str:
    sample = _sample(volume)
    if np.percentile(sample, 0.5) > -700:
        return "nothing in it reads as air"
    body = sample[(sample > -500) & (sample < 1000)]
    # A dry skull or an empty table has no soft tissue to judge by; the pipeline finds no mandible in those.
    if body.size > 0.02 * sample.size:
        counts, edges = np.histogram(body, bins=30, range=(-500, 1000))
        if not -150 <= edges[counts.argmax()] <= 100:
            return "soft tissue does not read near 0"
    return ""
