"""The templates on one face's landmarks, before any edge is looked for. Complex numbers stand for places."""

import numpy as np
from scipy.interpolate import CubicSpline

from pipelines.cephalometry.outlines.templates import AVERAGE, CRESTS, INCISORS, MOLAR_SLOPE_DEG, MOLARS, Places, Stroke

STEP_MM = 0.7  # between an outline's points
_JAWS = {"upper": ("UIT", "UIA", "UMT", "PNS", "ANS"), "lower": ("LIT", "LIA", "LMT", "Go", "Me")}
_ROOTWARDS = {"upper": -1, "lower": 1}


def _complex(places: np.ndarray) -> np.ndarray:
    return np.asarray(places @ np.array([1, 1j]))


def _real(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], -1)


def _incisor(jaw: str, landmarks: Places) -> np.ndarray:
    tip, apex = (_complex(landmarks[symbol]) for symbol in _JAWS[jaw][:2])
    shares, labial = np.transpose(INCISORS[jaw])
    return _real(tip + (apex - tip) * shares - 1j * _ROOTWARDS[jaw] * np.sign(apex - tip) * labial)


def _molar(jaw: str, landmarks: Places) -> np.ndarray:
    """It tilts with the mean of its jaw's base and the line to the incisor's tip."""
    tip, _, cusp, back, front = _JAWS[jaw]
    tilts = [
        np.angle(_complex(landmarks[end] - landmarks[start]) / _complex(AVERAGE[end] - AVERAGE[start]))
        for start, end in ((cusp, tip), (back, front))
    ]
    turn = np.exp(1j * (np.mean(tilts) + np.radians(MOLAR_SLOPE_DEG)))
    return _real(_complex(landmarks[cusp]) + turn * _complex(np.multiply(MOLARS[jaw], (1, _ROOTWARDS[jaw]))))


def teeth(landmarks: Places) -> dict[str, np.ndarray]:
    return {
        f"{jaw.capitalize()} {tooth}": through(np.vstack([nodes, nodes[:1]]))[0]
        for jaw in _JAWS
        for tooth, nodes in (("incisor", _incisor(jaw, landmarks)), ("first molar", _molar(jaw, landmarks)))
    }


def with_crests(landmarks: Places) -> Places:
    """So that the bone's outlines end on the incisors'."""
    incisors = {jaw: _incisor(jaw, landmarks) for jaw in _JAWS}
    return landmarks | {f"{jaw} crest {side}": incisors[jaw][node] for jaw in _JAWS for side, node in CRESTS.items()}


_AVERAGE = with_crests(AVERAGE)


def bent(stroke: Stroke, landmarks: Places) -> tuple[np.ndarray, np.ndarray]:
    """Its points, and how far from each the edge may be looked for. `landmarks` include the crests."""
    guides = [*(node for node in stroke.nodes if isinstance(node, str)), *stroke.guides]
    nodes = np.array([(*_AVERAGE[node], 0) if isinstance(node, str) else node for node in stroke.nodes])
    start, end = (_complex(np.array([places[name] for name in guides])) for places in (_AVERAGE, landmarks))
    points, positions = through(_real(_carried(_complex(nodes[:, :2]), start, end, stroke.keeps_width)))
    return points, np.interp(positions, np.arange(len(nodes)), nodes[:, 2])


def _carried(places: np.ndarray, start: np.ndarray, end: np.ndarray, is_rigid: bool) -> np.ndarray:
    """Moving least squares (Schaefer et al. 2006): each place is turned, scaled and moved as the guides near it are."""
    weights = 1 / (np.abs(places[:, None] - start) ** 2 + 1e-6)
    weights /= weights.sum(1, keepdims=True)
    before, after = start - (weights @ start)[:, None], end - (weights @ end)[:, None]
    change = (weights * after * before.conj()).sum(1) / (weights * np.abs(before) ** 2).sum(1)
    return np.asarray(weights @ end + (np.sign(change) if is_rigid else change) * (places - weights @ start))


def through(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smooth line that has each node among its points, and each point's position in counts of nodes."""
    lengths = np.linalg.norm(np.diff(nodes, axis=0), axis=1).clip(1e-3)
    counts = np.ceil(lengths / STEP_MM).astype(int)
    positions = np.append(np.concatenate([n + np.arange(count) / count for n, count in enumerate(counts)]), len(counts))
    knots = np.append(0, np.sqrt(lengths).cumsum())  # by the root, a spline makes no loops
    spline = CubicSpline(knots, nodes, bc_type="periodic" if (nodes[0] == nodes[-1]).all() else "natural")
    return spline(np.interp(positions, np.arange(len(nodes)), knots)), positions
