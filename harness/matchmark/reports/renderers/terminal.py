"""The verdict, tables and tracebacks as terminal text. Control characters are escaped."""

import shutil
import textwrap

from tabulate import tabulate

from matchmark._util.text import escape_control_characters, join_names
from matchmark.reports.document import ReportTable, Statement
from matchmark.results.schema import Row

_WIDTH, _COLUMN_GAP, _MIN_NAME_WIDTH = 80, 2, 17


def render_verdict(statements: list[Statement]) -> str:
    if not statements:
        return ""
    indent, lines = " " * (4 + max(len(statement.topic) for statement in statements)), ["Verdict"]
    wrapper = textwrap.TextWrapper(
        _WIDTH, "", indent, break_long_words=False, break_on_hyphens=False
    )
    for topic, text, _ in statements:
        wrapper.initial_indent = f"  {topic}".ljust(len(indent))
        lines += wrapper.wrap(escape_control_characters(text))
    return "\n".join(lines)


def render_tracebacks(rows: list[Row]) -> list[str]:
    """Each distinct traceback, under the specs of the rows that it failed."""
    specs: dict[str, dict[str, None]] = {}
    for row in rows:
        if row.traceback:
            specs.setdefault(row.traceback, {})[row.spec] = None
    blocks = (
        [f"{join_names(names, 4)} failed:", *text.split("\n")] for text, names in specs.items()
    )
    return ["\n".join(map(escape_control_characters, lines)) for lines in blocks]


def render_table(table: ReportTable) -> str:
    """Plain text for 80 columns, or for the terminal if that is wider."""
    width = max(_WIDTH, shutil.get_terminal_size().columns)

    def wrap_prose(text: str, indent: str = "") -> list[str]:
        return _wrap_text(escape_control_characters(text), min(width, 100), indent)

    grid = [[*map(escape_control_characters, row)] for row in (table.headers, *table.rows)]
    blocks = [_render_block(grid, table.alignments, c, width) for c in _split_columns(grid, width)]
    notes = [line for note in table.notes for line in wrap_prose(note, "  ")]
    body = ["\n\n".join(blocks)] if table.rows else []
    return "\n".join([*wrap_prose(table.title), *wrap_prose(table.protocol), "", *body, *notes])


def _wrap_text(text: str, width: int, indent: str = "  ") -> list[str]:
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)


def _split_columns(grid: list[list[str]], width: int) -> list[list[int]]:
    """Columns that do not fit go into further blocks, each of which repeats the first column."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    available = width - min(widths[0], _MIN_NAME_WIDTH)
    blocks, used = [[0]], 0
    for column in range(1, len(widths)):
        required = _COLUMN_GAP + (_MIN_NAME_WIDTH if _is_prose(grid, column) else widths[column])
        if used and used + required > available:
            blocks.append([0])
            used = 0
        blocks[-1].append(column)
        used += required
    return blocks


def _is_prose(grid: list[list[str]], column: int) -> bool:
    """A long last column is wrapped, not moved."""
    return 0 < column == len(grid[0]) - 1 and any(len(row[column]) > 30 for row in grid)


def _render_block(
    grid: list[list[str]], alignments: list[str], columns: list[int], width: int
) -> str:
    rows = [[row[column] for column in columns] for row in grid]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if prose := _is_prose(grid, columns[-1]):
        widths[-1] = max(30, width - sum(widths[:-1]) - _COLUMN_GAP * (len(widths) - 1))
    available = max(_MIN_NAME_WIDTH, width - sum(widths[1:]) - _COLUMN_GAP * (len(widths) - 1))

    # A name too long for its column goes on a separate line, above its values.
    layout: list[list[str]] = []
    long_names = {}
    for name, *cells in rows:
        if len(name) > available:
            long_names[len(layout)], name = name, ""
        last = _wrap_text(cells[-1], widths[-1]) if prose else cells[-1:]
        layout.append([name, *cells[:-1], *(last[:1] or [""] * bool(cells))])
        layout += [[""] * len(cells) + [line] for line in last[1:]]
    colalign = [alignments[column] for column in columns]
    lines = tabulate(
        layout, tablefmt="plain", disable_numparse=True, preserve_whitespace=True, colalign=colalign
    ).split("\n")
    rule = "-" * max(map(len, lines))
    for index, name in long_names.items():
        lines[index] = f"{name}\n{lines[index]}"
    return "\n".join([lines[0], rule, *lines[1:]])
