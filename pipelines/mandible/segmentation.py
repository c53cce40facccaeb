"""The two stages: find the jaw in the whole scan, then segment it in its own box."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from dicom_io.volume import SPARSE_MM, sparse_step
from models.arrays import HOST, Array, Device
from models.bundle import Bundle
from models.errors import ModelError
from models.preprocessing.ct import Preprocessing, Scan
from models.resampling import Box, Lattice, bounds, crop, resample
from models.runtimes.base import Model
from pipelines.geometry.fields import Field
from pipelines.geometry.finder import Overview
from pipelines.mandible.contrast import Contrast
from pipelines.mandible.cortex import restore_cortex
from pipelines.mandible.labels import BONE, CROWNS, PLATE, VARIANTS
from pipelines.mandible.plate import clear_of, find_plate

_LARGEST_JAW_MM = np.array([140.0, 150.0, 160.0])  # height, depth and width, in any usual pose of the head

_FOUND = 0.4
_SMALLEST_FIND_MM3 = 200
_BONE_HU = 300
# The paper's box correction.
_BORDER_VOXELS = 5
_SETTLED_MM = 2.0
_MAX_PASSES = 20
_COARSEST_CORTEX_MM = 3.5  # larger voxels blur the cortex, so that its density cannot be read


@dataclass(frozen=True, eq=False)
class Sighting:
    box: Box
    cores: np.ndarray  # (z, y, x) in mm of the finder's voxels that are surely jaw
    core_mm3: float  # the volume of each
    elsewhere_mm3: float  # the largest find that lies too far away to belong to this jaw


@dataclass(frozen=True, eq=False)
class Segmentation:
    window: tuple[slice, ...]  # of the scan
    bone: np.ndarray
    crowns: np.ndarray
    plate: np.ndarray  # with its screws; all False if there is none
    confidence: float  # mean probability inside the outline
    box_settled: bool  # at a size that a jaw can have
    sighting: Sighting
    # By label: each shape lies where its field is over a half. All but a plate's are on the segmenter's lattice.
    fields: dict[str, Field]
    contrast: Contrast | None = None


def variants_of(bundle: Bundle) -> list[str]:
    """Those that the segmenter predicts beside the bone, or that further networks predict on its box."""
    outputs = {label for network in bundle.manifest.networks.values() for label in network.outputs}
    return [label for label in VARIANTS if label in outputs]


def overview_of(scan: Scan, model: Model) -> Overview | None:
    """Of all that holds bone; None if nothing does."""
    scan, preprocessing = scan.on(model.runtime.device), model.bundle.preprocessing(Preprocessing)
    skeleton = scan.extent_over(_BONE_HU, every_mm=SPARSE_MM)
    if skeleton is None:
        return None
    lattice = preprocessing.finder_lattice(skeleton.padded(9))
    sparse = scan.every(sparse_step(scan.lattice[0]))  # so that most slices away from the jaw need no decoding
    return Overview(model, scan, preprocessing.intensity.sample(sparse, lattice), lattice, preprocessing.intensity.air)


def segment(scan: Scan, model: Model) -> Segmentation | None:
    """None if no mandible is found."""
    return segment_from(overview) if (overview := overview_of(scan, model)) else None


def segment_from(overview: Overview) -> Segmentation | None:
    """The volume stays on the runtime's device until the masks are made."""
    scan, model = overview.scan, overview.model
    device, preprocessing = scan.device, model.bundle.preprocessing(Preprocessing)
    sighting = _gather(overview.probabilities[0], overview.lattice, preprocessing.finder_spacing_mm)
    if sighting is None:
        return None

    contrast: Contrast | None = None
    anatomy, settled = sighting.box, False
    for _ in range(_MAX_PASSES):
        box = preprocessing.box_around(anatomy)
        lattice = box.lattice(model.bundle.manifest.networks["segmenter"].input_shape)
        hu = preprocessing.intensity.hounsfield(scan, lattice)
        image = preprocessing.intensity.curved(contrast.levelled(hu) if contrast else hu, device)
        probabilities = model.probabilities("segmenter", image)
        jaw = probabilities[0] + probabilities[1]
        inside = jaw > 0.5
        outline = bounds(inside, lattice, device)
        if outline is None:
            return None
        clearance = np.minimum(outline.low - box.low, box.high - outline.high) / box.size * inside.shape
        # The box only grows: a piece that one stage saw is never cropped away from the next pass.
        grown = anatomy.union(outline)
        settled = bool(clearance.min() >= _BORDER_VOXELS - 0.01) or grown.shift_from(anatomy) < _SETTLED_MM
        settled &= (possible := bool((outline.size <= _LARGEST_JAW_MM).all()))
        if contrast is None and scan.spacing_mm.max() <= _COARSEST_CORTEX_MM:
            contrast = Contrast.of(device.download(hu[::2, ::2, ::2][probabilities[0, ::2, ::2, ::2] > 0.5]))
            settled &= contrast.gain == 1
        if settled or not possible:
            break
        anatomy = grown

    assert outline is not None
    confidence = float(device.xp.clip(jaw[inside], 0, 1).mean())
    plate = None
    if contrast:
        both = device.download(probabilities[:2])
        plate = _correct_by_density(both, scan, Field(device.download(hu), lattice), contrast)
        probabilities[:2] = device.upload(both)
        jaw = probabilities[0] + probabilities[1]
        outline = bounds(jaw > 0.5, lattice, device) or outline
    if plate:
        outline = outline.union(Box.covering(plate.lattice))
    window = outline.padded(np.maximum(2 * scan.spacing_mm, 3.0)).window(scan.lattice)
    if any(part.stop - part.start < 2 for part in window):
        return None
    bone, crowns = _masks(jaw, probabilities[1], lattice, crop(scan.lattice, window), device)
    fields = {label: Field(values, lattice) for label, values in _shapes(model, image, probabilities, jaw).items()}
    metal = np.zeros(bone.shape, bool)
    if plate:
        fields[PLATE] = plate
        metal = resample(plate.values, plate.lattice, crop(scan.lattice, window), average=False) > 0.5
        bone, crowns = bone & ~metal, crowns & ~metal
    return Segmentation(
        window,
        bone,
        crowns,
        metal,
        confidence=confidence,
        box_settled=settled,
        sighting=sighting,
        fields=fields,
        contrast=contrast,
    )


def _correct_by_density(probabilities: np.ndarray, scan: Scan, hu: Field, contrast: Contrast) -> Field | None:
    """Gives the bone's and the crowns' probabilities their thin cortex, and takes out a plate, which it returns."""
    bone, crowns = probabilities
    restore_cortex(bone, crowns, hu.values, cortex_hu=contrast.cortex_hu)
    if plate := find_plate(scan, hu, bone > 0.5, crowns > 0.5, cortex_hu=contrast.cortex_hu):
        probabilities *= clear_of(plate, Field(bone + crowns, hu.lattice))
    return plate


def _masks(jaw: Array, crowns: Array, source: Lattice, target: Lattice, device: Device) -> tuple[np.ndarray, ...]:
    """Jaw where bone and crown add up to over a half, and there the likelier of them."""
    either = resample(jaw, source, target, average=False, device=device)
    inside = device.download(either > 0.5)
    is_crown = np.zeros(inside.shape, bool)
    if extent := bounds(crowns > 0.25, source, device):  # elsewhere they cannot be the likelier
        near = extent.padded(np.array([axis[1] - axis[0] for axis in source])).window(target)
        if is_crown[near].size:
            share = resample(crowns, source, crop(target, near), average=False, device=device)
            is_crown[near] = inside[near] & device.download(2 * share > either[near])
            inside[near] &= ~is_crown[near]
    return inside, is_crown


def _shapes(model: Model, image: Array, probabilities: Array, jaw: Array) -> dict[str, np.ndarray]:
    networks, download = model.bundle.manifest.networks, model.runtime.device.download
    shapes = dict(zip(networks["segmenter"].outputs, download(probabilities), strict=True))
    for name, network in networks.items():
        if name not in ("finder", "segmenter"):
            if network.input_shape != networks["segmenter"].input_shape:
                raise ModelError(f"The network {name} in {model.bundle.folder} must take the segmenter's input.")
            shapes.update(zip(network.outputs, download(model.probabilities(name, image)), strict=True))
    either = download(jaw)

    def as_in_the_masks(label: str) -> None:
        """The lesser of the two's sum, and of a half plus half its lead over the other."""
        lead = either * np.float32(-0.5)
        lead += shapes[label]
        lead += 0.5
        shapes[label] = np.minimum(either, lead, out=lead)

    HOST.for_each(as_in_the_masks, (BONE, CROWNS))
    return shapes


def _gather(probability: np.ndarray, lattice: Lattice, spacing_mm: float) -> Sighting | None:
    """Join the largest find with every other that one jaw could reach: a jaw may be in pieces."""
    pieces, _ = ndimage.label(probability > _FOUND, np.ones((3, 3, 3)))
    windows = ndimage.find_objects(pieces)
    sizes = [probability[part][pieces[part] == number].sum() * spacing_mm**3 for number, part in enumerate(windows, 1)]
    box, cores, elsewhere_mm3 = None, [], 0.0
    for index in np.argsort(sizes)[::-1]:
        if sizes[index] < _SMALLEST_FIND_MM3:
            break
        part = windows[index]
        centres = crop(lattice, part)
        piece = Box(np.array([axis[0] for axis in centres]), np.array([axis[-1] for axis in centres]))
        piece = piece.padded(spacing_mm / 2)
        if box is not None and (box.union(piece).size > _LARGEST_JAW_MM).any():
            elsewhere_mm3 = max(elsewhere_mm3, float(sizes[index]))
            continue
        box = box.union(piece) if box else piece
        cores.append(
            piece.low + (np.argwhere((pieces[part] == index + 1) & (probability[part] > 0.8)) + 0.5) * spacing_mm
        )
    return Sighting(box, np.concatenate(cores), spacing_mm**3, elsewhere_mm3) if box else None
