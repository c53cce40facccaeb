"""A series' place in the queue, as one number. DBOS takes the lowest first.

The numbers fall into bands: high before normal before low priority, and in each of those radiographs before volumes.
Within a band the senders share the workers by fair queueing: each sender's next job is placed behind its last one of
that length by the time that it will take. So a short job passes long ones, and a flood delays only its own sender.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import get_args

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from node.config.rules import Priority
from node.index.tables import Series
from pipelines.registry import ImageClass

BAND = 10**8  # band 0 holds what an earlier release has queued
_SECONDS: dict[ImageClass, int] = {"radiograph": 1, "ct": 2, "cbct": 5}  # roughly; only their ratios count
_IMAGES_PER_STEP = 1000  # each further thousand takes as long again


def is_radiograph_job(priority: int) -> bool:
    return priority // BAND % 2 == 1


def is_low(priority: int) -> bool:
    return priority >= _band("low", "radiograph")


def _band(priority: Priority, image_class: ImageClass) -> int:
    return BAND * (1 + 2 * get_args(Priority).index(priority) + (image_class != "radiograph"))


@dataclass
class _Band:
    now: int = 0  # the seconds of work that have been handed out since it was last empty
    ends: dict[tuple[str, int], int] = field(default_factory=dict)  # of the last job, by sender and length


class Turns:
    """After a restart it has forgotten who sent what, and new jobs take turns with those that wait."""

    def __init__(self) -> None:
        self._bands: defaultdict[int, _Band] = defaultdict(_Band)

    def place(self, session: Session, sender: str, priority: Priority, image_class: ImageClass, images: int) -> int:
        low = _band(priority, image_class)
        waiting = Series.state == "queued", Series.priority.between(low, low + BAND - 1)
        if (first := session.scalar(select(func.min(Series.priority)).where(*waiting))) is None:
            self._bands.pop(low, None)
        band = self._bands[low]
        band.now = max(band.now, (first or low) - low - max(_SECONDS.values()))
        seconds = _SECONDS[image_class] * (1 + images // _IMAGES_PER_STEP)
        end = band.ends[sender, seconds] = max(band.now, band.ends.get((sender, seconds), 0)) + seconds
        return low + min(end, BAND - 1)
