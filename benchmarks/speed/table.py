"""What a row holds, and how it is printed."""

from dataclasses import dataclass, field, replace

HEADINGS = (
    *("Row", "jawnode", "Peak GB", "Stock", "Peak GB", "Ratio", "Stock's outputs alone", "Ratio"),
    *("Peer", "jawnode's stages, s", "Notes"),
)
PER_HOUR = "an hour"


class NotMeasuredError(Exception):
    """Its text goes in the table."""


@dataclass(frozen=True)
class Figure:
    value: float | None = None
    peak_gb: float | None = None
    stages: dict[str, float] = field(default_factory=dict)
    problem: str = ""
    found: str = ""  # its first measurement, which more slices should not change
    made: object = None  # by which the two sides' results are compared

    def shown(self, unit):
        if self.value is None:
            return self.problem
        decimals = 0 if self.value >= 100 else 1 if self.value >= 10 else 2
        return f"{self.value:,.{decimals}f} {unit}"


@dataclass(frozen=True)
class Line:
    ours: Figure
    stock: Figure = field(default_factory=Figure)
    peer: str = ""
    note: str = ""
    unit: str = "s"
    alike: Figure = field(default_factory=Figure)  # jawnode, making only the outputs that stock makes

    @property
    def ratio(self):
        if not (self.ours.value and self.stock.value):
            return None
        return self.ours.value / self.stock.value if self.unit == PER_HOUR else self.stock.value / self.ours.value


def attempt(measure, *arguments):
    """One side's failure leaves the other side's figure, and the rest of the table."""
    try:
        return measure(*arguments)
    except Exception as error:
        return Figure(problem=described(error))


def described(error):
    return str(error) if isinstance(error, NotMeasuredError) else f"failed: {error!r:.200}"


def stages_text(stages):
    return ", ".join(f"{name} {seconds:.2f}" for name, seconds in stages.items())


def _markdown(cells):
    return "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"


def head():
    return f"{_markdown(HEADINGS)}\n{'|---' * len(HEADINGS)}|"


def formatted(name, line):
    sides = [
        cell
        for figure in (line.ours, line.stock)
        for cell in (figure.shown(line.unit), f"{figure.peak_gb:.2f}" if figure.peak_gb else "")
    ]
    whole, alike = (f"{ratio:.1f}" if ratio else "" for ratio in (line.ratio, replace(line, ours=line.alike).ratio))
    ratios = (whole, line.alike.shown(line.unit), alike)
    return _markdown([name, *sides, *ratios, line.peer, stages_text(line.ours.stages), line.note])
