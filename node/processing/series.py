"""One series, from its headers to its verdict and result files. `run` and `serve` both call this."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from dicom_io.errors import InputError
from dicom_io.findings import Declined
from dicom_io.reading.facts import series_facts
from dicom_io.reading.headers import mixed_patients, read_header, text
from dicom_io.reading.radiograph.image import RadiographSource, is_radiograph, read_radiograph
from dicom_io.reading.volume.series import SHARED_UID, damage_message
from node.index.outcome import Outcome, RadiographVerdict
from node.processing.analysis import Choice, Task, analyse, declined
from node.processing.correction import as_corrected, with_signatures
from node.processing.damage import despite
from node.processing.encoding import Encoder
from node.processing.results import conclude
from node.processing.routing import route, unsuited_image
from node.processing.volumes import process_volume

_MOST_TELLING = ("held", "done", "failed", "refused", "skipped")


def process_files(files: Sequence[Path], task: Task, names: Mapping[Path, str] = {}) -> Outcome:
    """`names` are for files whose own say nothing to a reader."""
    headers, damage = [], []
    for file in files:
        name = names.get(file, file.name)
        try:
            headers.append(header := read_header(file))
            header.known_as = name
        except InputError as error:
            damage.append(f"{name} cannot be used: {error}.")
    outcome = process_series(headers, task) if headers else Outcome(status="failed", reason="No image is left.")
    return despite(damage, outcome)


def process_series(headers: Sequence[Dataset], task: Task) -> Outcome:
    task, facts = replace(task), series_facts(headers)  # a copy, whose stopwatch starts at 0
    if isinstance(image_class := route(headers, facts, task.forced), Declined):
        outcome = declined(image_class)
    elif image_class == "radiograph":
        outcome = _process_radiographs(list(filter(is_radiograph, headers)), task)
    else:
        outcome = process_volume(headers, facts, task)
    return outcome.model_copy(update={"seconds": task.seconds})


def _process_radiographs(headers: Sequence[Dataset], task: Task) -> Outcome:
    """A series may hold a frontal radiograph, photographs and several lateral cephalograms. Each is judged alone."""
    if verdict := mixed_patients(headers):
        return declined(verdict)
    images = dict(sorted({text(header, "SOPInstanceUID"): header for header in headers}.items()))
    if len(images) < len(headers) and len(images) < len(set(map(_content_of, headers))):
        return declined(SHARED_UID)
    outcomes = {sop_uid: _process_radiograph(header, len(images), task) for sop_uid, header in images.items()}
    leading = min(outcomes.values(), key=lambda outcome: _MOST_TELLING.index(outcome.status))
    if len(outcomes) == 1:
        return leading
    remarks = tuple(
        f"Image {text(images[sop_uid], 'InstanceNumber') or sop_uid} {outcome.status}: {outcome.reason}"
        for sop_uid, outcome in outcomes.items()
        if outcome.status in ("failed", "refused")
    )
    reasons = [outcome.reason for outcome in outcomes.values() if outcome.results]
    return Outcome(
        kind=leading.kind,
        status=leading.status,
        reason=" ".join(dict.fromkeys(filter(None, [*reasons, *remarks]))) if reasons or remarks else leading.reason,
        remarks=remarks,
        results=tuple(result for outcome in outcomes.values() for result in outcome.results),
        films=tuple(
            RadiographVerdict(sop_uid=key, status=item.status, reason=item.reason) for key, item in outcomes.items()
        ),
    )


def _content_of(header: Dataset) -> str:
    """Copies of one image may differ in their encoding."""
    with suppress(InputError):
        if isinstance(source := read_radiograph(header), RadiographSource):
            return source.fingerprint
    return text(header, "SOPInstanceUID")


def _process_radiograph(header: Dataset, count: int, task: Task) -> Outcome:
    choice = Choice.of(header, ("radiograph",), task)
    if verdict := unsuited_image(header, count, choice):
        return declined(verdict)
    try:
        with task.stage("load"):
            source = read_radiograph(header)
    except InputError as error:
        return Outcome(status="failed", reason=damage_message(header, error))
    if isinstance(source, Declined):
        return declined(source)
    sop_uid = text(header, "SOPInstanceUID")
    analysis = as_corrected(source, sop_uid, task) or analyse(source.radiograph, choice.kinds("radiograph"), task)
    if isinstance(analysis, Outcome):
        return analysis
    suffix = f"-{hashlib.sha256(sop_uid.encode()).hexdigest()[:8]}" * (count > 1)
    name = f"Image {text(header, 'InstanceNumber') or suffix[1:5]}" if count > 1 else ""
    write = Encoder(task.folder, task.exports, suffix).radiograph
    outcome = conclude(analysis, source, write, task, film_uid=sop_uid, image_name=name)
    return with_signatures(outcome, analysis, task)
