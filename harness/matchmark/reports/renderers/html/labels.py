"""Placing chart labels without overlap. Lengths are in points."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox
from rich.cells import cell_len, chop_cells

from matchmark._util.text import escape_control_characters

_FONT_SIZE, _LINE_HEIGHT = 9.5, 12.5
_CLEARANCE, _STEP = 5, 7
_MAX_NAME_DISTANCE, _MAX_NUMBER_DISTANCE = 50, 200
_MAX_SHORT_NAME_LENGTH = 20
# Horizontal directions first, then increasingly vertical ones.
_ANGLES = [math.radians(a) for d in range(0, 91, 15) for a in (d, -d, 180 - d, 180 + d)]


class Point(NamedTuple):
    """A named point, in the units of the data."""

    name: str
    x: float
    y: float


def truncate_middle(text: str, max_width: int) -> str:
    """`text` within `max_width` cells. The middle is elided, as specs differ at their ends."""
    if cell_len(text) <= max_width:
        return text
    start, end = (chop_cells(side, max_width // 2 - 1)[0] for side in (text, text[::-1]))
    return f"{start}…{end[::-1]}"


def hide_overlapping_ticks(axes: Axes) -> None:
    """Hide each label of the x axis that would touch the one before it, or leave the chart."""
    edge, end = -math.inf, axes.figure.bbox.x1
    for text in axes.get_xticklabels():
        box = text.get_window_extent()
        if box.x0 < max(edge + _CLEARANCE, 0) or box.x1 > end:
            text.set_visible(False)
        else:
            edge = box.x1


def label_points(axes: Axes, points: list[Point], color: str) -> dict[str, str]:
    """Label each point with its name, or else with a number. Returns the numbered names."""
    positions = {point: tuple(axes.transData.transform(point[1:])) for point in points}
    dots = [Bbox([position, position]).padded(_CLEARANCE) for position in positions.values()]
    labels: list[Bbox] = []
    bounds = Bbox.from_extents(axes.bbox.x0, axes.bbox.y0, *axes.figure.bbox.padded(-1).max)

    def draw_label(point: Point, text: str, max_distance: int) -> bool:
        position, used = positions[point], np.array([box.extents for box in dots + labels])
        width = _measure_text(text)
        for box, end in _generate_label_boxes(position[0], position[1], width, max_distance):
            inside = bounds.contains(*box.min) and bounds.contains(*box.max)
            if not inside or ((used[:, :2] < box.max) & (used[:, 2:] > box.min)).all(1).any():
                continue
            labels.append(box)
            centre_and_end = np.array([box.get_points().mean(0), end])
            (x, y), anchor = axes.transData.inverted().transform(centre_and_end)
            axes.text(x, y, text, ha="center", va="center", fontsize=_FONT_SIZE, zorder=5)
            # Draw a leader line, unless the label is adjacent to its point and no other.
            if math.dist(end, position) > _STEP or box.padded(_STEP / 2).count_overlaps(dots) > 1:
                ends = zip(point[1:], anchor, strict=True)
                axes.plot(*ends, color=color, lw=0.6, scalex=False, scaley=False, clip_on=False)
                samples = np.linspace(position, end, 6)[1:-1]
                labels.extend(Bbox([sample, sample]).padded(1) for sample in samples)
            return True
        return False

    numbered: dict[str, str] = {}
    # Where most names are long, a few of them would crowd out the rest.
    use_names = 2 * sum(cell_len(p.name) <= _MAX_SHORT_NAME_LENGTH for p in points) > len(points)
    for point in points:
        name = escape_control_characters(point.name)
        if not (use_names and draw_label(point, name, _MAX_NAME_DISTANCE)):
            number = str(len(numbered) + 1)
            draw_label(point, number, _MAX_NUMBER_DISTANCE)
            numbered[number] = point.name
    return numbered


def _measure_text(text: str) -> float:
    font = FontProperties(size=_FONT_SIZE)
    measured: float = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    n_wide = max(cell_len(text) - len(text), 0)  # which matplotlib's font lacks
    return measured + n_wide * _FONT_SIZE / 2 + 3


def _generate_label_boxes(
    x: float, y: float, width: float, max_distance: int
) -> Iterator[tuple[Bbox, tuple[float, float]]]:
    """Candidate boxes for a label, nearest first, each with the end of its leader line."""
    for distance in range(_CLEARANCE + 1, max_distance, _STEP):
        for angle in _ANGLES:
            dx, dy = round(math.cos(angle), 9), math.sin(angle)
            end = x + distance * dx, y + distance * dy
            left = end[0] - width * (0.5 if dx == 0 else dx < 0)
            bottom = end[1] - _LINE_HEIGHT * (1 - dy) / 2
            yield Bbox.from_bounds(left, bottom, width, _LINE_HEIGHT), end
