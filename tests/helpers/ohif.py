"""Drives OHIF as a radiologist would, and reads what it shows."""

import os
import re
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

_YES = "[data-cy=yes-hydrate-btn]"
_NEXT = "[data-cy=viewport-pane] .flex.h-6 > div.cursor-pointer:last-child > svg"
_PATIENCE_SECONDS, _LABEL_SECONDS = 90, 20
_VALUE = re.compile(r"(?:(?P<name>.*): )?(?P<value>\S*) (?P<unit>mL|mm|px|deg|°|%)(?: [A-Za-z]+)?")
_WORDS = re.compile(r".*: |363698007: .*")  # a comment; a landmark, under the code for a finding site
_UNITS = {"°": "deg", "mm³": "mm3"}
_HELPERS = """
localStorage.setItem('shownTours', '["basicViewerTour"]');
window.view = () => window.cornerstone?.getEnabledElements()[0]?.viewport;
window.isShown = uid => view()?.viewportStatus == 'rendered' && view().getCurrentImageId()?.includes(uid);
window.isInColour = () => {
    const canvas = view()?.canvas;
    const bytes = canvas?.width ? canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data : [];
    return bytes.some((red, at) => at % 4 == 0 && Math.abs(red - bytes[at + 1]) > 20);
};
window.labels = () => [...document.querySelectorAll('svg.svg-layer text')].map(text => {
    const [box, frame] = [text, view().element].map(element => element.getBoundingClientRect());
    return {
        uid: text.closest('[data-annotation-uid]').dataset.annotationUid,
        lines: [...text.children].map(line => line.textContent),
        isCut: box.left < frame.left || box.right > frame.right,
    };
});
window.misplaced = uid => seriesOf(uid).measurements.filter(group => group.imageId == view().getCurrentImageId())
    .filter(group => {
        const drawn = cornerstoneTools.annotation.state.getAnnotation(group.TrackingUniqueIdentifier);
        const pixel = view().getImageData().imageData.worldToIndex(drawn.data.handles.points[0]);
        return [0, 1].some(axis => !(Math.abs(pixel[axis] + 0.5 - group.coords[0].GraphicData[axis]) < 0.5));
    }).map(group => group.TrackingIdentifier);
window.loadSlices = async () => {
    await Promise.all(view().getImageIds().map(id => cornerstone.imageLoader.loadAndCacheImage(id)));
};
window.seriesOf = uid => services.displaySetService.getDisplaySetsForSeries(uid)[0];
window.overlays = uid => services.segmentationService.getSegmentation(seriesOf(uid).displaySetInstanceUID)
    .representationData.Labelmap.imageIds.map(id => cornerstone.cache.getImage(id)).map(overlay => {
        let checksum = 0;
        const pixels = overlay.voxelManager.getScalarData();
        for (let at = 0; at < pixels.length; at++) checksum += pixels[at] * (at + 1);
        return [overlay.referencedImageId.split('/instances/')[1], checksum];
    }).filter(([, checksum]) => checksum);
const alreadyRead = new WeakSet();
window.newVolumes = uid => {
    const found = services.segmentationService.getSegmentation(seriesOf(uid).displaySetInstanceUID);
    const volumes = Object.values(found.segments).map(item => [item.label, item.cachedStats?.namedStats?.volume]);
    return volumes.every(([, volume]) => volume && !alreadyRead.has(volume) && alreadyRead.add(volume)) && volumes;
};
"""


class ViewerError(AssertionError):
    pass


class NeverShownError(ViewerError):
    pass


@dataclass(frozen=True)
class Reading:
    stage: str  # "preview", or "tracked" after the answer Yes
    group: str  # the tracking UID of a segment or of a report's group
    name: str
    value: float
    unit: str


def groups_of(report):
    """By tracking UID."""
    (measurements,) = (item for item in report.ContentSequence if item.ConceptNameCodeSequence[0].CodeValue == "126010")
    return {group.ContentSequence[1].UID: group.ContentSequence for group in measurements.ContentSequence}


class Viewer:
    def __init__(self, tab, address, screenshots):
        self._tab, self._page, self._screenshots = tab, tab.page, screenshots
        self._page.add_init_script(_HELPERS)
        self._page.goto(address)
        self._study, self._has_shown_report = None, False

    def look_at(self, result, most_groups=None):
        """Every number that OHIF shows for a SEG, an SR or a Secondary Capture."""
        try:
            return self._open(result, most_groups)
        except NeverShownError:  # on a busy machine OHIF can lose a race of its own, and opens a report with no label
            self._study = None
            return self._open(result, most_groups)

    def spacing_of(self, image):
        """The size of its pixels, with which OHIF measures."""
        self._choose(image)
        self._until("uid => isShown(uid)", image.SOPInstanceUID)
        self._photograph(image, "preview")
        return self._page.evaluate("view().getImageData().spacing.slice(0, 2)")

    def _choose(self, result):
        self._enter(result.StudyInstanceUID)
        shown = self._until("uid => seriesOf(uid)?.displaySetInstanceUID", result.SeriesInstanceUID)
        self._page.locator(f"#thumbnail-{shown}").dblclick()

    def _open(self, result, most_groups):
        if result.Modality == "SR" and self._has_shown_report:  # OHIF would not come to a second report's labels
            self._study = None
        self._choose(result)
        self._has_shown_report |= result.Modality == "SR"
        report = partial(self._report, most_groups=most_groups)
        readings = {"SEG": self._segmentation, "SR": report}.get(result.Modality, self._picture)(result)
        self._raise_errors()
        return readings

    def _enter(self, study):
        """By way of the study list, which forgets what was tracked. That is far quicker than loading OHIF again."""
        if study != self._study or self._tab.errors:
            self._go("/")
            self._page.locator("[data-cy=study-list-results]").wait_for()
            self._tab.errors.clear()
            self._go(f"/viewer?StudyInstanceUIDs={study}")
            self._until("uid => isShown(uid)", study)
            self._page.evaluate("loadSlices()")  # as scrolling does: OHIF works out no volume while any is missing
            self._study, self._has_shown_report = study, False

    def _go(self, path):
        self._page.evaluate("path => { history.pushState({}, '', path); dispatchEvent(new Event('popstate')) }", path)

    def _picture(self, picture):
        self._until("uid => isShown(uid) && isInColour()", picture.SOPInstanceUID)
        self._photograph(picture, "preview")
        return []

    def _segmentation(self, seg):
        self._until(f"document.querySelector('{_YES}') && isInColour()")
        readings = self._volumes(seg, "preview")
        self._page.click(_YES)
        self._until("!document.querySelector('[data-cy^=ModalityLoadBadge]') && isShown('') && isInColour()")
        if dict(self._page.evaluate("uid => overlays(uid)", seg.SeriesInstanceUID)) != _checksums(seg):
            raise ViewerError("The segments are not on the pixels that the SEG names")
        return readings + self._volumes(seg, "tracked")

    def _volumes(self, seg, stage):
        volumes = self._until("uid => newVolumes(uid)", seg.SeriesInstanceUID)
        self._photograph(seg, stage)
        groups = {segment.SegmentLabel: segment.TrackingUID for segment in seg.SegmentSequence}
        return [Reading(stage, groups[label], "Volume", it["value"], _UNITS[it["unit"]]) for label, it in volumes]

    def _report(self, report, most_groups):
        self._until("labels().length", seconds=_LABEL_SECONDS)
        if self._page.evaluate("uid => seriesOf(uid).isRehydratable", report.SeriesInstanceUID):
            readings = self._labels(report, "preview")
            self._page.click(_YES)
            self._study = None
            return readings + self._tracked(report)
        readings = []
        for number, group in enumerate(list(groups_of(report))[:most_groups], 1):
            if readings:
                self._page.click(_NEXT)
            self._until("uid => labels().some(label => label.uid == uid)", group)
            readings += self._labels(report, f"preview {number}")
        return readings

    def _labels(self, report, stage):
        labels = self._page.evaluate("labels()")
        self._photograph(report, stage)
        if cut := [label["lines"] for label in labels if label["isCut"]]:
            raise ViewerError(f"Labels run off the edge: {cut}")
        if misplaced := self._page.evaluate("uid => misplaced(uid)", report.SeriesInstanceUID):
            raise ViewerError(f"Points are not on the pixels that the report names: {misplaced}")
        lines = [(label["uid"], line) for label in labels for line in label["lines"]]
        return [_reading("preview", group, line) for group, line in lines if not _WORDS.fullmatch(line)]

    def _tracked(self, report):
        """OHIF computes each value when it draws it, and lists it by name."""
        listed = self._until(
            """() => {
                const tracked = services.measurementService.getMeasurements();
                const drawn = new Map(labels().map(label => [label.uid, label.lines]));
                return tracked.length && tracked.every(item => drawn.has(item.uid))
                    && tracked.map(item => [item.label, ...drawn.get(item.uid), ...item.displayText.primary]);
            }"""
        )
        self._photograph(report, "tracked")
        return [_reading("tracked", "", line, name) for name, *lines in listed for line in set(lines) - {name}]

    def _until(self, condition, argument=None, seconds=_PATIENCE_SECONDS):
        deadline = time.monotonic() + seconds
        while not (value := self._page.evaluate(condition, argument)):
            self._raise_errors()
            if time.monotonic() > deadline:
                self._page.screenshot(path=self._screenshots / "stuck.png")
                raise NeverShownError(f"OHIF never came to {condition}")
            self._page.wait_for_timeout(100)
        return value

    def _raise_errors(self):
        if troubles := [*self._tab.errors, *self._tab.outside]:
            raise ViewerError(troubles)

    def _photograph(self, result, stage):
        """Drawn in software, each costs more than the check that it shows."""
        if not os.environ.get("JAWNODE_SCREENSHOTS"):
            return
        name = f"{result.PatientID} {result.SeriesNumber} {result.SOPInstanceUID[-4:]} {stage}.jpg"
        self._page.screenshot(path=self._screenshots / name.replace(" ", "-"))


def _checksums(seg):
    """Of the segments' numbers and pixels, for each source frame that has any."""
    checksums = Counter()
    for frame, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        place = f"{source.ReferencedSOPInstanceUID}/frames/{source.get('ReferencedFrameNumber', 1)}"
        number = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        checksums[place] += number * int((np.flatnonzero(frame) + 1).sum())
    return +checksums


def _reading(stage, group, line, name=None):
    parts = _VALUE.fullmatch(line)
    name = name or parts["name"] or "Length"  # which OHIF prints without its name
    return Reading(stage, group, name, float(parts["value"] or "nan"), _UNITS.get(parts["unit"], parts["unit"]))
