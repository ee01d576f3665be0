"""The style, colours and inline SVG output of all charts."""

import io
import math
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from matchmark._util.text import escape_control_characters, format_count
from matchmark.reports.renderers.html.labels import (
    Point,
    hide_overlapping_ticks,
    label_points,
    truncate_middle,
)
from matchmark.results.schema import Row

# Charts are drawn in placeholder colours, which become the theme variables of page.css.
_SERIES_COLORS = {f"#0100{index:02x}": f"series-{index}" for index in range(12)}
FOREGROUND, MUTED, FAINT, _GRID = "#020000", "#020001", "#020002", "#020003"
_VARIABLES = _SERIES_COLORS | {FOREGROUND: "ink", MUTED: "muted", FAINT: "faint", _GRID: "rule"}
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼"}
MAX_SERIES = len(_SERIES_COLORS)
_WIDTH = 4.4
"""In inches: on a phone a point is then a pixel or more."""
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "matchmark",
    "text.parse_math": False,  # a title may hold dollar signs
    "text.usetex": False,
    "text.hinting": "no_hinting",
    "text.color": FOREGROUND,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],  # wider than system fonts, so the layout fits with those
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": _GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "xtick.minor.size": 0,
    "xtick.major.pad": 7,
    "ytick.major.size": 0,
    "lines.linewidth": 1.5,
}


class LegendEntry(NamedTuple):
    """Legends are HTML text, so they wrap and are never clipped."""

    name: str
    symbol: str
    color: str = "muted"


class SvgChart(NamedTuple):
    """A rendered chart."""

    title: str
    svg: str
    caption: str
    legend: tuple[LegendEntry, ...] = ()


@contextmanager
def use_chart_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser supplies the fonts
        yield


class Canvas:
    """One chart. The first `names` get a colour each, and the rest are grey."""

    def __init__(self, x: str, y: str, names: Iterable[str] = (), height: float = 3.2) -> None:
        self._figure = Figure(figsize=(_WIDTH, height), dpi=72, layout="constrained")
        self.axes: Axes = self._figure.add_subplot()
        self.axes.set_xlabel(truncate_middle(escape_control_characters(x), 44))
        self.axes.set_ylabel(truncate_middle(escape_control_characters(y), 32))
        self._indexes = {name: index for index, name in enumerate(dict.fromkeys(names))}
        self._legend: dict[str, LegendEntry] = {}
        self._unnamed: list[tuple[Any, Any]] = []
        self._points: list[Point] = []

    def get_style(self, name: str) -> dict[str, Any]:
        index = self._indexes.setdefault(name, len(self._indexes))
        if index >= MAX_SERIES:
            return {"color": MUTED, "marker": "o"}
        return {"color": [*_SERIES_COLORS][index], "marker": [*_MARKERS][index % len(_MARKERS)]}

    def draw_series(
        self, name: str, x: Any, y: Any, style_of: str | None = None, **overrides: Any
    ) -> None:
        """Draw a line, and add it to the legend."""
        style = self.get_style(style_of or name)
        if style["color"] == MUTED and "color" not in overrides:
            self.draw_background(x, y)
            return
        zorder = 3 - len(self._legend) / 100  # the first drawn is the best, and stays on top
        style |= {"markersize": 4, "zorder": zorder, **overrides}
        self.axes.plot(x, y, **style)
        stroke = "━" if style.get("linestyle", "-") == "-" else "┅"
        symbol = _MARKERS.get(style["marker"], stroke) if stroke == "━" else stroke
        self._legend.setdefault(name, LegendEntry(name, symbol, _VARIABLES[style["color"]]))

    def draw_background(self, x: Any, y: Any) -> None:
        """Draw an unnamed reference line."""
        self._unnamed.append((x, y))

    def draw_curves(self, rows: list[Row], chart: str, max_named: int = MAX_SERIES) -> None:
        """Draw the curve `chart` of each row, and name the first `max_named`."""
        charted = [row for row in rows if chart in row.charts]
        for row in charted[:max_named]:
            self.draw_series(row.spec, row.charts[chart].x, row.charts[chart].y, marker="")
        for row in charted[max_named:]:
            self.draw_background(row.charts[chart].x, row.charts[chart].y)

    def draw_points(self, points: list[Point], style_of: str | None = None) -> None:
        """Draw labelled points. Earlier points have priority in label placement."""
        for name, x, y in reversed(points):
            color = self.get_style(style_of or name)["color"]
            self.axes.plot(x, y, "o", color=color, ms=5, zorder=4)
        self._points += points

    def highlight_point(self, name: str, x: float, y: float) -> None:
        self.axes.plot(x, y, "o", color=FOREGROUND, fillstyle="none", markersize=11, zorder=4)
        self._legend[name] = LegendEntry(name, "○", "ink")

    def set_log_x(self, values: Sequence[float]) -> None:
        """A logarithmic x axis with decimal labels; symlog if `values` contain 0."""
        smallest = min(filter(None, values), default=1)
        if 0 in values:
            self.axes.set_xscale("symlog", linthresh=smallest, linscale=0.4)
        else:
            self.axes.set_xscale("log")
            if max(values) < 100 * smallest:
                self.axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        self.axes.xaxis.set_major_formatter("{x:g}")
        self.axes.xaxis.set_minor_formatter("")

    def to_chart(self, title: str, caption: str) -> SvgChart:
        """The chart as SVG, in which matplotlib has escaped all text."""
        legend = list(self._legend.values())
        if self._unnamed:
            # As one path with gaps, since there may be a thousand.
            x, y = ([v for line in self._unnamed for v in (*line[i], math.nan)] for i in (0, 1))
            is_point = any(len(line[0]) == 1 for line in self._unnamed)
            self.axes.plot(x, y, color=FAINT, linewidth=0.8, marker="." * is_point, zorder=1.8)
            legend.append(LegendEntry(format_count(len(self._unnamed), "other"), "━", "faint"))
        self._figure.draw_without_rendering()
        self._figure.set_layout_engine(None)
        hide_overlapping_ticks(self.axes)
        numbered = label_points(self.axes, self._points, MUTED)
        legend += [LegendEntry(name, number, "ink") for number, name in numbered.items()]

        buffer = io.StringIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        self._figure.savefig(buffer, format="svg", metadata=metadata, transparent=True)
        return SvgChart(title, _to_inline_svg(buffer.getvalue()), caption, tuple(legend))


def _to_inline_svg(document: str) -> str:
    """The SVG with the page's colour variables, and with unique ids."""
    prefix = f"{zlib.crc32(document.encode()):x}"

    def rewrite_tag(tag: re.Match[str]) -> str:
        text = re.sub(r"#0[12]00\w\w\b", lambda match: f"var(--{_VARIABLES[match[0]]})", tag[0])
        return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>c{prefix}-", text)

    return re.sub("<[^>]*>", rewrite_tag, document[document.index("<svg") :])
