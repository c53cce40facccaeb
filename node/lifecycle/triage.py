"""What a series' headers say before it is queued: whether any pipeline takes it, which kind, and how urgently."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from pathlib import Path
from threading import Event, Thread

from pydicom import Dataset
from sqlalchemy import select

from dicom_io.findings import Declined
from dicom_io.limits import MIN_SLICES
from dicom_io.reading.facts import has_volume_class, slices_among
from dicom_io.reading.headers import read_header, text
from dicom_io.reading.radiograph.image import is_radiograph
from node.config.rules import Policy, Priority, Rule
from node.index.tables import Instance, Series
from node.lifecycle.states import session_of
from node.processing.routing import route_by_rules
from pipelines.registry import PIPELINES, ImageClass

_PRIOR_DAYS = 2  # yesterday's date is no sign of a prior: the scan may be from just before midnight
_READING_SECONDS = 2  # then the worker takes over, which has a deadline for a file that hangs


@dataclass(frozen=True)
class Triage:
    verdict: Declined | None  # if no pipeline takes it
    image_class: ImageClass
    priority: Priority
    images: int


def triage(series: Series, root: Path, policy: Policy) -> Triage:
    paths = select(Instance.path).filter_by(series_id=series.id).order_by(Instance.id)
    files = [root / path for path in session_of(series).scalars(paths)]
    if series.forced:  # by a person, who has overruled the headers and the rules
        return Triage(None, PIPELINES[series.forced].takes, "normal", len(files))
    age_days = None if series.is_asked_for or series.study.uploaded_by else _age_days(series)
    reader = _Reader(files, policy, age_days, is_of_one_class=bool(series.sop_class))
    reader.finish_within(_READING_SECONDS)
    rules, found = reader.rules, reader.found
    usual: Priority = "low" if (age_days or 0) >= _PRIOR_DAYS else "normal"
    priority = next((rule.priority for rule in rules if rule.priority), usual)
    # A series that has a result is kept up to date, whatever its age.
    if (too_old := next((rule for rule in rules if rule.skip and rule.older_than_days), None)) and not series.results:
        found = Declined(
            "skipped",
            f"The study was {age_days:,} days old when it came, and the {too_old} in the config skips it. "
            "To have it processed all the same, retry it or pull it.",
        )
    if isinstance(found, Declined):
        return Triage(found, "ct", priority, len(files))
    return Triage(None, found, priority, len(files))


def _age_days(series: Series) -> int | None:
    """When it came, so that waiting does not age it. None without a valid Study Date."""
    with suppress(ValueError):
        taken = datetime.strptime((series.study_date or "").strip().replace(".", ""), "%Y%m%d").date()
        return (date.fromtimestamp(series.last_received_at) - taken).days
    return None


class _Reader(Thread):
    """It reads as few headers as tell. What it cannot tell counts as a CT, and is left to the worker."""

    def __init__(self, files: Sequence[Path], policy: Policy, age_days: int | None, *, is_of_one_class: bool) -> None:
        super().__init__(name="The reader of headers", daemon=True)
        self._files, self._policy, self._age_days = files, policy, age_days
        self._is_of_one_class, self._is_late = is_of_one_class, Event()
        self.rules: list[Rule] = [rule for rule in policy.rules if not rule.when and rule.matches(str, age_days)]
        self.found: ImageClass | Declined = "ct"

    def finish_within(self, seconds: float) -> None:
        self.start()
        self.join(seconds)
        self._is_late.set()

    def run(self) -> None:
        with suppress(Exception):  # damage and faults of the disk are the worker's to tell apart and to word
            middle = read_header(self._files[len(self._files) // 2])  # the first of a series may be an overview
            self.rules = [rule for rule in self._policy.rules if rule.matches(partial(text, middle), self._age_days)]
            self.found = self._route(middle)

    def _route(self, middle: Dataset) -> ImageClass | Declined:
        found = route_by_rules([middle], self._policy)
        is_foreign = self._is_of_one_class and not has_volume_class(middle) and not is_radiograph(middle)
        if is_foreign or found in ("ct", "cbct"):
            return found
        headers = []
        for file in self._files:
            if self._is_late.is_set():
                return "ct"
            headers.append(middle if len(self._files) == 1 else read_header(file))
        if not slices_among(headers) and slices_among(headers * MIN_SLICES):
            return "ct"  # pictures that say where they lie may be the first slices of a volume
        return route_by_rules(headers, self._policy)
