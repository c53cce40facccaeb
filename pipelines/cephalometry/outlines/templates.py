"""The outlines of the average cephalogram, model-labelled on it. In nominal millimetres from sella, facing right."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Places: TypeAlias = dict[str, np.ndarray]

_AVERAGE = {
    "N": (65.6, -11.1), "A": (66.5, 43.2), "B": (60.3, 81.3), "Pog": (61.6, 92.9), "Gn": (60.3, 97.8),
    "Me": (56.2, 100.0), "Go": (-4.5, 72.5), "R": (-9.4, 47.1), "Ar": (-13.8, 30.2), "ANS": (71.1, 39.1),
    "PNS": (19.3, 40.8), "UIT": (72.8, 65.6), "UIA": (61.5, 44.0), "LIT": (67.3, 62.6), "LIA": (54.4, 82.0),
    "UMT": (41.6, 61.3), "LMT": (41.6, 62.8), "NS": (71.6, -6.9), "Pn": (96.4, 32.0), "Sn": (82.6, 43.0),
    "Ls": (84.5, 56.4), "Li": (80.5, 71.7), "PogS": (73.8, 92.0),
}  # fmt: skip
AVERAGE: Places = {symbol: np.array(place) for symbol, place in _AVERAGE.items()}


@dataclass(frozen=True)
class Edge:
    stiffness: float  # the cost of lying a millimetre further out than the point before
    # Of the reach, in each pass. Each looks square to the line that the last one found, and so gets deeper into a fold.
    shares: tuple[float, ...]
    # If the outermost of several edges is meant: how far the greys beyond it may vary, of the face's range.
    beyond: float = 0


BONE = Edge(5, (1, 0.3))
SKIN = Edge(3, (1, 0.5, 0.4), beyond=0.025)  # or the nasal bone's edge would win
LOWEST_BONE = Edge(5, (1, 0.3), beyond=0.04)  # the two sides of a jaw seldom coincide, and a line must keep to one


@dataclass(frozen=True)
class Stroke:
    """It runs clockwise round what is dense. Strokes of one name join, at a corner, into one outline."""

    name: str
    # A landmark or an incisor's crest of bone; or x, y and how far from there the edge may be looked for.
    nodes: tuple[str | tuple[float, float, float], ...]
    guides: tuple[str, ...] = ()  # further landmarks that it moves with
    edge: Edge = BONE
    keeps_width: bool = False  # a tall one is no thicker than a short one


STROKES = (
    Stroke(
        "Forehead, nose and upper lip",
        ((73.6, -26, 5), (73.6, -20, 4.5), (72.3, -13, 2.5), "NS", (73.6, -1.8, 2), (79, 4.5, 4), (85, 12, 5),
         (90.5, 20, 4), (95, 27, 2.5), "Pn", (95, 36.3, 2), (91, 39.6, 3), (86, 41.2, 2), "Sn", (81.4, 46, 2),
         (81.6, 50.5, 2.5), (83.6, 54, 1.2), "Ls", (83, 59.4, 1.8), (80, 61.4, 2.5), (77, 62, 2.5)),
        ("N",),
        edge=SKIN,
    ),
    Stroke(
        "Lower lip and chin",
        ((76, 64.6, 3), (78.6, 65.6, 3), (80.3, 68.5, 1.6), "Li", (79.2, 75.6, 3.5), (75, 77.8, 6), (71.3, 80.6, 7),
         (71.2, 84, 5), (73, 88.3, 2), "PogS", (72.6, 98, 3), (68.5, 103.5, 4.5), (61, 107, 6), (53, 108, 7)),
        ("Me",),
        edge=SKIN,
    ),
    Stroke(
        "Maxilla",
        ("upper crest behind", (57.5, 51, 2), (53.5, 46, 3.5), (48, 43.2, 3.5), (40, 42, 3), (30, 41.7, 2.5),
         (24, 41.7, 1.2), "PNS"),
        ("ANS",),
    ),
    Stroke(
        "Maxilla",
        ("PNS", (23, 38.7, 1), (30, 37.9, 2), (42, 37.9, 2.5), (53, 37.6, 2.5), (61, 37.2, 2), (67, 38, 1), "ANS"),
    ),
    Stroke("Maxilla", ("ANS", (68, 40.6, 0.6), "A", (66.7, 47, 1), "upper crest ahead")),
    Stroke(
        "Symphysis",
        ("lower crest ahead", (61.2, 77, 1.2), "B", (60.6, 87, 1.5), "Pog", "Gn", "Me", (51.5, 98.2, 1.5),
         (48.6, 94, 3.5), (48.2, 88, 4), (50, 81, 3.5), (52.6, 75, 2), "lower crest behind"),
        keeps_width=True,
    ),
    Stroke(
        "Mandibular border",
        ("Me", (50, 99.4, 2.5), (42, 97.4, 5), (31, 92.6, 7), (20, 86.4, 7), (10, 81, 6), (2, 77.6, 3.5), "Go",
         (-7.4, 66.5, 2), (-8.5, 57, 2.5), "R", (-11, 38.5, 2), "Ar"),
        edge=LOWEST_BONE,
    ),
)  # fmt: skip

# A share of the way from the tip to the apex, and mm towards the lip.
INCISORS = {
    "upper": (
        (0, 0), (0.04, 1.0), (0.15, 2.2), (0.3, 3.0), (0.42, 3.1), (0.52, 2.8), (0.7, 2.3), (0.88, 1.5), (0.98, 0.6),
        (1, 0), (0.97, -0.7), (0.86, -1.6), (0.7, -2.5), (0.52, -3.2), (0.42, -3.6), (0.33, -3.2), (0.23, -1.9),
        (0.11, -1.1), (0.02, -0.6),
    ),
    "lower": (
        (0, 0), (0.03, 0.8), (0.14, 1.8), (0.27, 2.6), (0.38, 2.8), (0.5, 2.6), (0.7, 2.2), (0.88, 1.4), (0.98, 0.5),
        (1, 0), (0.97, -0.6), (0.86, -1.5), (0.7, -2.2), (0.5, -2.7), (0.39, -3.0), (0.3, -2.6), (0.2, -1.6),
        (0.1, -1.0), (0.02, -0.6),
    ),
}  # fmt: skip
CRESTS = {"ahead": 5, "behind": 13}  # which of an incisor's nodes the bone ends at

# Millimetres forwards from the mesial cusp's tip, and towards the roots.
MOLARS = {
    "upper": (
        (0, 0), (1.7, 0.9), (2.5, 2.8), (2.1, 5), (1.3, 7), (1.4, 11), (0.9, 15), (-0.5, 17.7), (-1.5, 16.8),
        (-1.8, 13.5), (-2.9, 10.6), (-4.1, 13.2), (-4.9, 16.3), (-6.1, 17.2), (-6.9, 14.5), (-6.9, 10.5), (-6.9, 7),
        (-7.8, 4.8), (-8.1, 2.6), (-7.2, 0.8), (-5.4, 0.1), (-2.8, 1.2),
    ),
    "lower": (
        (0, 0), (1.8, 0.8), (2.5, 2.6), (2, 4.8), (1.1, 7), (1.2, 11.5), (0.3, 16.5), (-1.4, 20), (-2.4, 18.8),
        (-2.4, 14), (-3.4, 10.6), (-4.8, 13.6), (-6.2, 18.2), (-7.7, 19.3), (-8.2, 16), (-7.8, 11), (-7.4, 7),
        (-8.3, 4.8), (-8.6, 2.6), (-7.6, 0.8), (-5.6, 0.1), (-2.9, 1.1),
    ),
}  # fmt: skip
MOLAR_SLOPE_DEG = 11  # of the average first molars' biting surfaces, downwards to the front
