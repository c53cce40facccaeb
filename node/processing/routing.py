"""What the headers alone decide about a series, before any pixel is read."""

from collections.abc import Sequence

from pydicom import Dataset

from dicom_io.findings import Declined, SeriesFacts
from dicom_io.reading.facts import has_volume_class, series_facts, slices_among
from dicom_io.reading.radiograph.image import is_radiograph
from node.config.rules import Policy
from node.processing.analysis import Choice
from pipelines import classify
from pipelines.registry import PIPELINES, ImageClass


def route(headers: Sequence[Dataset], facts: SeriesFacts, forced: str | None) -> ImageClass | Declined:
    """The class of image that it seems to be. Its voxels may yet show a CT to be CBCT."""
    is_volume = bool(slices_among(headers))
    if verdict := classify.rule_out(facts):
        return verdict
    if not is_volume and not any(map(is_radiograph, headers)):
        what = "a colour picture, such as a preview" if has_volume_class(headers[0]) else facts.sop_class_name
        return Declined("skipped", f"This is neither CT nor a radiograph but {what}.")
    if verdict := unsuited_to(forced, is_volume=is_volume) if forced else classify.rule_out_volume(facts):
        return verdict
    return "radiograph" if not is_volume else "cbct" if classify.is_named_cone_beam(facts) else "ct"


def route_by_rules(headers: Sequence[Dataset], policy: Policy) -> ImageClass | Declined:
    """As `route`. It also declines a series if the rules or its modality leave none of its images a pipeline."""
    if isinstance(image_class := route(headers, series_facts(headers), None), Declined):
        return image_class
    if image_class == "radiograph":
        images = list(filter(is_radiograph, headers))
        choices = [(image, Choice.under(policy, image, ["radiograph"])) for image in images]
        ways = [unsuited_image(image, len(images), choice) or choice.kinds("radiograph") for image, choice in choices]
    else:
        choice = Choice.under(policy, slices_among(headers)[0], ["ct", "cbct"])
        ways = [choice.kinds(image_class), choice.kinds("cbct")]
    verdicts = [way for way in ways if isinstance(way, Declined)]
    return verdicts[0] if len(verdicts) == len(ways) else image_class


def unsuited_image(header: Dataset, count: int, choice: Choice) -> Declined | None:
    """For one of a series' `count` 2D images."""
    facts = series_facts([header])
    return classify.rule_out(facts) or (None if choice.forced else classify.rule_out_radiographs(facts, count))


def unsuited_to(kind: str, *, is_volume: bool) -> Declined | None:
    if (PIPELINES[kind].takes == "radiograph") == is_volume:
        what = "a volume" if is_volume else "a 2D image"
        return Declined("skipped", f"This is {what}, which the {PIPELINES[kind].title} pipeline cannot take.")
    return None
