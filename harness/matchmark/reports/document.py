"""The format-independent elements of a report. Every string in them is plain text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

BEST_MARK, TIE_MARK, PAPER_TIE_MARK = "*", "=", "†"
EXPERIMENT_FILE = "experiment.toml"


class Statement(NamedTuple):
    """One entry of the verdict."""

    topic: str
    text: str
    subject: str = ""
    """The model, policy or learner with which `text` starts, if any."""


@dataclass(frozen=True)
class ReportTable:
    """A titled grid of formatted cells."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    protocol: str = ""
    """The subtitle, which states how the values were measured."""
    notes: list[str] = field(default_factory=list)
    text_columns: tuple[int, ...] = (0,)
    """The left-aligned columns. All others are numeric."""
    footer_rows: int = 0
    """The number of trailing rows that describe the columns, and are excluded from sorting."""
    quoted: bool = False
    """Whether its values are cited, and were not measured in this run."""
    sort_metric: str | None = None
    """The metric that orders a leaderboard."""

    @property
    def alignments(self) -> list[str]:
        return ["left" if i in self.text_columns else "right" for i in range(len(self.headers))]

    @classmethod
    def from_columns(
        cls, title: str, columns: dict[str, list[str]], *args: Any, **kwargs: Any
    ) -> Self:
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls(title, list(columns), rows, *args, **kwargs)


class PaperCell(NamedTuple):
    text: str
    bold: bool = False
    mark: str = ""


class PaperColumn(NamedTuple):
    """Adjacent columns of one `group` have a common heading. `cells` are by row key."""

    group: str
    header: str
    cells: Mapping[str, PaperCell]
    higher_is_better: bool | None = None


class PaperTable(NamedTuple):
    """A table with two levels of headings, bold values and significance marks."""

    title: str
    row_header: str
    names: Mapping[str, str]
    """Each row's name, by its key."""
    columns: list[PaperColumn]
    caption: str


class Reproduction(NamedTuple):
    """A command and an experiment file that reproduce a result from its working directory."""

    command: str
    experiment: str
    """TOML. It is empty for `worst-case`, which takes no file."""
    needs_file: bool
    """Whether the command only runs that file, because no command line can express the options."""
