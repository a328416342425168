"""The two forms of chart, as parts.html.j2 draws them: estimates with their intervals, and panels of lines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shiftset.report.cells import written

COLOURS = ("#3b82cc", "#e08a1e", "#9673cc", "#2fa36b", "#d9534a", "#a3775a", "#d46fae", "#8a929c", "#a5a52b", "#24a8b8")
GREY = COLOURS[7]
SET_COLOURS = dict(zip(("id_test", "da", "ood", "ood_da", "near_ood", "far_ood"), (GREY, *COLOURS)))
WIDTH, HEIGHT = 200, 140  # of a panel, inside its axes


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str = ""

    @property
    def span(self) -> float:
        return self.high - self.low or 1

    def at(self, value: Any, length: float = 100) -> Any:
        return np.round(length * (value - self.low) / self.span, 1)

    @property
    def ticks(self) -> dict[str, float]:
        """Up to five round values, by their text."""
        steps = 10 ** np.floor(np.log10(self.span / 4)) * np.array([1, 2, 2.5, 5, 10])
        step = steps[steps * 4.001 >= self.span][0]
        values = step * np.arange(np.ceil(self.low / step - 1e-6), self.high / step + 1e-6)
        return {written(value + 0, "g"): value for value in values}


@dataclass(frozen=True)
class Label:
    name: str
    note: str = ""
    tag: str = ""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    colour: str = COLOURS[0]
    wider: Sequence[float] = ()  # the limits for other kinds and environments like these


@dataclass(frozen=True)
class Estimates:
    """A grid of bars on one scale. Each starts at `reference`, the value that means no effect or no skill."""

    cells: dict[tuple[Label, Label], Estimate]  # by row and column
    reference: float = 0
    top: float = 1  # the scale reaches at least this far
    spec: str = ".1f"

    @property
    def rows(self) -> list[Label]:
        return list(dict.fromkeys(row for row, _ in self.cells))

    @property
    def columns(self) -> list[Label]:
        return list(dict.fromkeys(column for _, column in self.cells))

    @property
    def axis(self) -> Axis:
        ends = [end for each in self.cells.values() for end in (each.value, each.low, each.high, *each.wider)]
        return Axis(np.nanmin([self.reference, *ends]), np.nanmax([self.top, *ends]))


@dataclass
class Panel:
    title: str
    x: Axis
    y: Axis  # an axis without a label is not drawn
    paths: list[tuple[str, str, str]] = field(default_factory=list)  # the style, colour and SVG path of each
    labels: list[tuple[str, str, float, float]] = field(default_factory=list)  # the text, colour and place of each

    def draw(self, x: Any, y: Any, colour: str, style: str = "line") -> None:
        """`style` is line, dotted, area or dots."""
        points = [f"{across:g},{down:g}" for across, down in zip(*self.place(x, y)) if np.isfinite(across + down)]
        path = "".join(f"M{point}h0" for point in points) if style == "dots" else "M" + " ".join(points)
        if points:
            self.paths.append((style, colour, path))

    def place(self, x: Any, y: Any) -> tuple[Any, Any]:
        return self.x.at(np.asarray(x, float), WIDTH), HEIGHT - self.y.at(np.asarray(y, float), HEIGHT)


@dataclass
class Chart:
    caption: str
    legend: dict[str, str]  # the colour of each name
    panels: list[Panel] = field(default_factory=list)

    def panel(self, title: str, x: Axis, y: Axis) -> Panel:
        self.panels.append(Panel(title, x, y))
        return self.panels[-1]
